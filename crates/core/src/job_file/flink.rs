//! The `flink` part of a job file.

use std::sync::Arc;

use super::fields::Fields;
use crate::config::yaml::Node;
use crate::config::{self, ConfigError, Keys, Origin, Warning};
use crate::id::ClusterId;

/// Flink has at most this many key groups.
pub(crate) const MAX_PARALLELISM: u32 = 1 << 15;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FlinkJob {
    /// May be left out where Weir has one cluster.
    pub cluster: Option<ClusterId>,
    /// A path, relative to the job file.
    pub jar: String,
    pub entry_class: Option<String>,
    pub parallelism: Option<u32>,
    pub args: Vec<String>,
    /// Handed to Flink as it is, so it may hold secrets.
    pub configuration: Keys,
}

impl FlinkJob {
    /// Whether `configuration` turns checkpointing on or off. The jar or the cluster may do so too.
    pub fn checkpointing(&self) -> Option<bool> {
        let interval = self.configuration.get("execution.checkpointing.interval")?;
        Some(!config::parse_duration(interval).ok()?.is_zero())
    }

    pub(super) fn read(
        file: &Arc<str>,
        node: &Node,
        warnings: &mut Vec<Warning>,
    ) -> Result<Self, ConfigError> {
        let allowed = [
            "cluster",
            "jar",
            "entry-class",
            "parallelism",
            "args",
            "configuration",
        ];
        let fields = Fields::of(file, "`flink`", node, &allowed)?;
        let mut configuration = Keys::new();
        for field in fields.flat("configuration")? {
            if config::is_scaling_or_own(&field.key) {
                let origin = Origin::File {
                    name: Arc::clone(file),
                    line: field.line,
                };
                warnings.push(Warning::no_effect(
                    &origin,
                    &field.key,
                    "Weir reads it only under `config`",
                ));
            }
            configuration.insert(field.key.to_string(), flink_value(&field.value));
        }
        Ok(Self {
            cluster: fields.text("cluster")?.map(ClusterId::from),
            jar: fields.required("jar", Fields::text)?,
            entry_class: fields.text("entry-class")?,
            parallelism: fields.count("parallelism", MAX_PARALLELISM)?,
            args: fields.texts("args")?,
            configuration,
        })
    }
}

/// Every Flink reads a list as `a;b`, while `[a, b]` needs 1.19 and a `config.yaml`.
fn flink_value(node: &Node) -> String {
    match node.texts() {
        Some(items) if !items.iter().any(|item| item.contains([';', '"', '\''])) => items.join(";"),
        _ => node.to_text(),
    }
}
