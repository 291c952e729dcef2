//! The `vertices` and `edges` of a job file.

use std::sync::Arc;

use super::fields::Fields;
use crate::config::ConfigError;
use crate::config::yaml::Node;
use crate::regions::{Exchange, Pattern};
use crate::workers::{EdgeSpec, MAX_KEY_GROUPS, Spec, VertexSpec};

pub(super) fn read(file: &Arc<str>, job: &Fields<'_>) -> Result<Spec, ConfigError> {
    let vertices = job.list("vertices")?.iter().map(|node| vertex(file, node));
    let edges = job.list("edges")?.iter().map(|node| edge(file, node));
    let spec = Spec {
        vertices: vertices.collect::<Result<_, _>>()?,
        edges: edges.collect::<Result<_, _>>()?,
    };
    spec.graph(false)
        .map_err(|error| job.error("vertices", error.to_string()))?;
    Ok(spec)
}

fn vertex(file: &Arc<str>, node: &Node) -> Result<VertexSpec, ConfigError> {
    let allowed = [
        "id",
        "parallelism",
        "max-parallelism",
        "partitions",
        "stateful",
        "command",
        "env",
        "directory",
    ];
    let fields = Fields::of(file, "a vertex", node, &allowed)?;
    let environment = fields.flat("env")?.into_iter().map(|field| {
        // As written: `1.10` is not `1.1` to a program.
        let value = field
            .value
            .text()
            .map_or_else(|| field.value.to_text(), str::to_owned);
        (field.key.to_string(), value)
    });
    Ok(VertexSpec {
        id: fields.required("id", Fields::text)?.into(),
        parallelism: fields.count("parallelism", MAX_KEY_GROUPS)?.unwrap_or(1),
        max_parallelism: fields.count("max-parallelism", MAX_KEY_GROUPS)?,
        partitions: fields.count("partitions", u32::MAX)?,
        stateful: fields
            .choice("stateful", &[("true", true), ("false", false)])?
            .unwrap_or(false),
        command: fields.texts("command")?,
        environment: environment.collect(),
        directory: fields.text("directory")?.unwrap_or_default(),
    })
}

fn edge(file: &Arc<str>, node: &Node) -> Result<EdgeSpec, ConfigError> {
    let fields = Fields::of(
        file,
        "an edge",
        node,
        &["from", "to", "pattern", "exchange"],
    )?;
    let patterns = [
        ("pointwise", Pattern::Pointwise),
        ("all-to-all", Pattern::AllToAll),
    ];
    let exchanges = [
        ("pipelined", Exchange::Pipelined),
        ("blocking", Exchange::Blocking),
    ];
    Ok(EdgeSpec {
        from: fields.required("from", Fields::text)?.into(),
        to: fields.required("to", Fields::text)?.into(),
        // Assuming that every task depends on every other restarts too much, but never too little.
        pattern: fields
            .choice("pattern", &patterns)?
            .unwrap_or(Pattern::AllToAll),
        exchange: fields.choice("exchange", &exchanges)?,
    })
}
