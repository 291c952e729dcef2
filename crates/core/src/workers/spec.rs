//! What a worker job runs.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::config::printable;
use crate::graph::{Graph, GraphError, Input, Parallelism, Ship, Vertex};
use crate::id::VertexId;
use crate::regions::{Exchange, Pattern, Regions, Topology, TopologyError};

/// With these, a job's record fits one NATS message.
pub(super) const MAX_TASKS: u64 = 20_000;
const MAX_VERTICES: usize = 128;
const MAX_EDGES: usize = 256;
const MAX_ID_BYTES: usize = 64;
const MAX_TEXT_BYTES: usize = 64 << 10;
/// As in Flink.
pub const MAX_KEY_GROUPS: u32 = 1 << 15;
const MIN_DEFAULT_KEY_GROUPS: u32 = 128;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spec {
    pub vertices: Vec<VertexSpec>,
    pub edges: Vec<EdgeSpec>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct VertexSpec {
    pub id: VertexId,
    /// The size that it starts at.
    pub parallelism: u32,
    pub max_parallelism: Option<u32>,
    /// The partitions that a source reads, beyond which the autoscaler does not grow it.
    pub partitions: Option<u32>,
    /// Its tasks answer checkpoints with tokens of their own.
    pub stateful: bool,
    pub command: Vec<String>,
    /// It may hold secrets.
    pub environment: BTreeMap<String, String>,
    /// Empty for the worker's own.
    pub directory: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EdgeSpec {
    pub from: VertexId,
    pub to: VertexId,
    pub pattern: Pattern,
    /// If absent: pipelined in a streaming job, and blocking in a batch job.
    pub exchange: Option<Exchange>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SpecError {
    #[error("a job needs at least one vertex")]
    Empty,
    #[error("the job has {found} {what}, and the limit is {limit}")]
    TooLarge {
        what: &'static str,
        found: u64,
        limit: u64,
    },
    #[error(
        "`{0}` cannot be a vertex id: it takes 1 to {MAX_ID_BYTES} bytes, with no control character"
    )]
    BadId(String),
    #[error("vertex `{0}` needs a `command`: the program and its arguments")]
    NoCommand(VertexId),
    #[error(
        "vertex `{0}` has a NUL in its command, environment or directory, or a variable whose name is empty or holds `=`"
    )]
    BadText(VertexId),
    #[error(
        "vertex `{vertex}` has a max-parallelism of {max}, and it must be from 1 to {MAX_KEY_GROUPS}"
    )]
    BadKeyGroups { vertex: VertexId, max: u32 },
    #[error(
        "vertex `{vertex}` cannot have a parallelism of {parallelism}: it must be from 1 to its max-parallelism, {max}"
    )]
    BadParallelism {
        vertex: VertexId,
        parallelism: u32,
        max: u32,
    },
    #[error(transparent)]
    Graph(#[from] GraphError),
    #[error(transparent)]
    Topology(#[from] TopologyError),
}

fn at_most(what: &'static str, found: u64, limit: u64) -> Result<(), SpecError> {
    if found > limit {
        return Err(SpecError::TooLarge { what, found, limit });
    }
    Ok(())
}

impl VertexSpec {
    /// The default is Flink's: half as many again as the first size, up to a power of two.
    pub fn key_groups(&self) -> u32 {
        let first = self.parallelism.min(MAX_KEY_GROUPS);
        let default = (first + first / 2).next_power_of_two();
        (self.max_parallelism).unwrap_or(default.clamp(MIN_DEFAULT_KEY_GROUPS, MAX_KEY_GROUPS))
    }

    fn texts(&self) -> impl Iterator<Item = &String> {
        let environment = self
            .environment
            .iter()
            .flat_map(|(name, value)| [name, value]);
        self.command
            .iter()
            .chain(environment)
            .chain([&self.directory])
    }

    fn check(&self) -> Result<(), SpecError> {
        let id = self.id.as_str();
        if id.is_empty() || id.len() > MAX_ID_BYTES || id.contains(char::is_control) {
            return Err(SpecError::BadId(printable(id)));
        }
        let bad_name = |name: &String| name.is_empty() || name.contains('=');
        if self.texts().any(|text| text.contains('\0')) || self.environment.keys().any(bad_name) {
            return Err(SpecError::BadText(self.id.clone()));
        }
        match self.key_groups() {
            1..=MAX_KEY_GROUPS => Ok(()),
            max => Err(SpecError::BadKeyGroups {
                vertex: self.id.clone(),
                max,
            }),
        }
    }
}

impl Spec {
    pub fn parallelism(&self) -> Parallelism {
        let vertices = self.vertices.iter();
        vertices
            .map(|vertex| (vertex.id.clone(), vertex.parallelism))
            .collect()
    }

    /// Checks the shape of the job, which is enough to reason about it.
    pub fn graph(&self, batch: bool) -> Result<Graph, SpecError> {
        if self.vertices.is_empty() {
            return Err(SpecError::Empty);
        }
        at_most("vertices", self.vertices.len() as u64, MAX_VERTICES as u64)?;
        at_most("edges", self.edges.len() as u64, MAX_EDGES as u64)?;
        self.vertices.iter().try_for_each(VertexSpec::check)?;
        let mut inputs: BTreeMap<&VertexId, Vec<Input>> = BTreeMap::new();
        let size = self.parallelism();
        for edge in &self.edges {
            inputs.entry(&edge.to).or_default().push(Input {
                from: edge.from.clone(),
                ship: match edge.pattern {
                    // Ends that start out equal are scaled together, so their regions stay small.
                    Pattern::Pointwise if size.get(&edge.from) == size.get(&edge.to) => {
                        Ship::Forward
                    }
                    Pattern::Pointwise => Ship::Rescale,
                    // Weir does not know how records are spread, but each task owns key groups.
                    Pattern::AllToAll => Ship::Hash,
                },
                blocking: edge
                    .exchange
                    .map_or(batch, |exchange| exchange == Exchange::Blocking),
            });
        }
        let vertices = self.vertices.iter().map(|vertex| Vertex {
            id: vertex.id.clone(),
            name: vertex.id.to_string(),
            max_parallelism: vertex.key_groups(),
            partitions: vertex.partitions,
            slot_group: None,
            inputs: inputs.remove(&vertex.id).unwrap_or_default(),
        });
        let vertices = vertices.collect();
        match inputs.into_keys().next() {
            Some(unknown) => Err(TopologyError::UnknownVertex(unknown.clone()).into()),
            None => Ok(Graph::new(vertices)?),
        }
    }

    /// Checks all that the job needs in order to run.
    pub fn check(&self, batch: bool) -> Result<(), SpecError> {
        regions(&self.graph(batch)?, &self.parallelism())?;
        let idle = |vertex: &&VertexSpec| vertex.command.first().is_none_or(String::is_empty);
        if let Some(vertex) = self.vertices.iter().find(idle) {
            return Err(SpecError::NoCommand(vertex.id.clone()));
        }
        let texts = self.vertices.iter().flat_map(VertexSpec::texts);
        let bytes: usize = texts.map(|text| text.len() + 1).sum();
        at_most(
            "bytes of commands and environment",
            bytes as u64,
            MAX_TEXT_BYTES as u64,
        )
    }
}

/// The regions of a job at a size that it can run at.
pub(super) fn regions(graph: &Graph, size: &Parallelism) -> Result<Regions, SpecError> {
    for vertex in graph.vertices() {
        let (parallelism, max) = (
            size.get(&vertex.id).copied().unwrap_or(0),
            vertex.max_parallelism,
        );
        if !(1..=max).contains(&parallelism) {
            let vertex = vertex.id.clone();
            return Err(SpecError::BadParallelism {
                vertex,
                parallelism,
                max,
            });
        }
    }
    at_most(
        "tasks",
        size.values().copied().map(u64::from).sum(),
        MAX_TASKS,
    )?;
    Ok(Regions::new(Topology::of(graph, size)?))
}
