//! One failover question and its answer, as scripts write and read them.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Exchange, FailoverStrategy, Pattern, Regions, Task, Topology, TopologyError};
use crate::graph::{Graph, GraphError, Input, Ship, Vertex};
use crate::id::VertexId;

#[derive(Clone, Debug, Deserialize)]
pub struct Case {
    graph: CaseGraph,
    failed: String,
    #[serde(default)]
    unavailable: Vec<Partition>,
    #[serde(default)]
    not_started: Vec<String>,
}

#[derive(Clone, Debug, Deserialize)]
struct CaseGraph {
    vertices: Vec<CaseVertex>,
    #[serde(default)]
    edges: Vec<CaseEdge>,
}

#[derive(Clone, Debug, Deserialize)]
struct CaseVertex {
    id: VertexId,
    parallelism: u32,
}

#[derive(Clone, Debug, Deserialize)]
struct CaseEdge {
    from: VertexId,
    to: VertexId,
    pattern: Pattern,
    exchange: Exchange,
}

#[derive(Clone, Copy, Debug, Deserialize)]
struct Partition {
    edge: usize,
    subtask: u32,
}

/// Tasks are sorted by vertex id and then by subtask, and regions by their first task.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Answer {
    pub regions: Vec<Vec<String>>,
    pub restart: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CaseError {
    #[error(transparent)]
    Topology(#[from] TopologyError),
    #[error(transparent)]
    Graph(#[from] GraphError),
    #[error("edge {edge} has no partition {subtask}: edges and subtasks count from 0")]
    UnknownPartition { edge: usize, subtask: u32 },
}

impl Case {
    pub fn answer(&self, strategy: FailoverStrategy) -> Result<Answer, CaseError> {
        let regions = Regions::new(self.graph.topology()?);
        let topology = regions.topology();
        let failed = topology.named(&self.failed)?;
        let not_started = self.not_started.iter().map(|name| topology.named(name));
        let not_started = not_started.collect::<Result<BTreeSet<_>, _>>()?;
        let lost = self.unavailable.iter().map(|lost| lost.locate(topology));
        let lost = lost.collect::<Result<BTreeSet<_>, _>>()?;

        let touched = regions.to_restart(strategy, [failed], |at, task| lost.contains(&(at, task)));
        let mut restart: Vec<_> = regions.tasks_in(&touched).collect();
        restart.retain(|task| !not_started.contains(task));
        restart.sort_unstable();
        let names = |tasks: &[Task]| tasks.iter().map(|&task| topology.name(task)).collect();
        Ok(Answer {
            regions: regions.all().map(|at| names(regions.tasks(at))).collect(),
            restart: names(&restart),
        })
    }
}

impl CaseGraph {
    fn topology(&self) -> Result<Topology, CaseError> {
        let sizes = self.vertices.iter().map(|v| (v.id.clone(), v.parallelism));
        let mut sizes: Vec<_> = sizes.collect();
        sizes.sort_unstable();
        let edges = self.edges.iter();
        let edges = edges.map(|edge| (&edge.from, &edge.to, edge.pattern, edge.exchange));
        let topology = Topology::new(sizes, edges)?;
        refuse_cycles(&topology)?;
        Ok(topology)
    }
}

fn refuse_cycles(topology: &Topology) -> Result<(), GraphError> {
    let ids = topology.ids();
    let vertices = ids.iter().enumerate().map(|(at, id)| Vertex {
        id: id.clone(),
        name: String::new(),
        max_parallelism: 1,
        partitions: None,
        slot_group: None,
        inputs: (topology.inputs(at))
            .map(|(_, edge)| Input {
                from: ids[edge.from].clone(),
                ship: Ship::Rebalance,
                blocking: false,
            })
            .collect(),
    });
    Graph::new(vertices.collect()).map(drop)
}

impl Partition {
    fn locate(self, topology: &Topology) -> Result<(usize, Task), CaseError> {
        let Self { edge, subtask } = self;
        (topology.edges().get(edge))
            .and_then(|found| topology.tasks_of(found.from).nth(subtask as usize))
            .map(|producer| (edge, producer))
            .ok_or(CaseError::UnknownPartition { edge, subtask })
    }
}
