//! A job graph at one size, with its tasks numbered.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::graph::{Graph, Parallelism, Ship};
use crate::id::VertexId;

/// The most tasks in a topology, and the most ends of edges, counting one for each task on
/// either side. Together they bound the time and memory that any graph can take.
const MAX_TASKS: u64 = 2_000_000;
const MAX_EDGE_ENDS: u64 = 20_000_000;

/// A task's number. The subtasks of a vertex are consecutive, in the order of the vertices.
pub type Task = u32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Pattern {
    Pointwise,
    AllToAll,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Exchange {
    Pipelined,
    Blocking,
}

/// An edge between two vertices, which are given by position.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edge {
    pub from: usize,
    pub to: usize,
    pub pattern: Pattern,
    pub exchange: Exchange,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TopologyError {
    #[error("vertex `{0}` is listed twice")]
    Duplicate(VertexId),
    #[error("vertex `{0}` has a parallelism of 0")]
    NoTasks(VertexId),
    #[error("an edge names `{0}`, which is not a vertex")]
    UnknownVertex(VertexId),
    #[error("the graph has {0} tasks, and the limit is {MAX_TASKS}")]
    TooManyTasks(u64),
    #[error("the graph's edges touch {0} tasks in all, and the limit is {MAX_EDGE_ENDS}")]
    TooManyEdges(u64),
    #[error("there is no task `{0}`: name one as VERTEX:SUBTASK, counting subtasks from 0")]
    UnknownTask(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Topology {
    ids: Vec<VertexId>,
    positions: BTreeMap<VertexId, usize>,
    /// The first task of each vertex, and then the number of tasks.
    starts: Vec<Task>,
    edges: Vec<Edge>,
    /// The positions in `edges` of each vertex's inputs and outputs.
    inputs: Vec<Vec<usize>>,
    outputs: Vec<Vec<usize>>,
}

impl Topology {
    /// Takes each vertex with its parallelism, and each edge from producer to consumer.
    pub fn new<'a>(
        vertices: impl IntoIterator<Item = (VertexId, u32)>,
        edges: impl IntoIterator<Item = (&'a VertexId, &'a VertexId, Pattern, Exchange)>,
    ) -> Result<Self, TopologyError> {
        let (ids, sizes): (Vec<_>, Vec<u32>) = vertices.into_iter().unzip();
        let tasks = sizes.iter().copied().map(u64::from).sum();
        if tasks > MAX_TASKS {
            return Err(TopologyError::TooManyTasks(tasks));
        }
        let mut positions = BTreeMap::new();
        let mut starts = vec![0];
        for (position, (id, size)) in ids.iter().zip(&sizes).enumerate() {
            if *size == 0 {
                return Err(TopologyError::NoTasks(id.clone()));
            }
            if positions.insert(id.clone(), position).is_some() {
                return Err(TopologyError::Duplicate(id.clone()));
            }
            starts.push(starts[position] + size);
        }
        let mut topology = Self {
            inputs: vec![Vec::new(); ids.len()],
            outputs: vec![Vec::new(); ids.len()],
            edges: Vec::new(),
            ids,
            positions,
            starts,
        };
        let mut ends = 0;
        for (from, to, pattern, exchange) in edges {
            let known = |id: &VertexId| {
                let position = topology.vertex(id.as_str());
                position.ok_or_else(|| TopologyError::UnknownVertex(id.clone()))
            };
            let (from, to) = (known(from)?, known(to)?);
            ends += u64::from(sizes[from]) + u64::from(sizes[to]);
            topology.outputs[from].push(topology.edges.len());
            topology.inputs[to].push(topology.edges.len());
            topology.edges.push(Edge {
                from,
                to,
                pattern,
                exchange,
            });
        }
        if ends > MAX_EDGE_ENDS {
            return Err(TopologyError::TooManyEdges(ends));
        }
        Ok(topology)
    }

    /// The vertices keep the graph's order, so producers come before their consumers.
    pub fn of(graph: &Graph, parallelism: &Parallelism) -> Result<Self, TopologyError> {
        let vertices = graph.vertices().iter().map(|vertex| {
            let size = parallelism.get(&vertex.id).copied().unwrap_or(0);
            (vertex.id.clone(), size)
        });
        let edges = graph.vertices().iter().flat_map(|vertex| {
            vertex.inputs.iter().map(|input| {
                let pattern = match input.ship {
                    Ship::Forward | Ship::Rescale => Pattern::Pointwise,
                    Ship::Hash | Ship::Broadcast | Ship::Rebalance => Pattern::AllToAll,
                };
                let exchange = if input.blocking {
                    Exchange::Blocking
                } else {
                    Exchange::Pipelined
                };
                (&input.from, &vertex.id, pattern, exchange)
            })
        });
        Self::new(vertices, edges)
    }

    pub fn ids(&self) -> &[VertexId] {
        &self.ids
    }

    pub fn vertex(&self, id: &str) -> Option<usize> {
        self.positions.get(id).copied()
    }

    pub fn edges(&self) -> &[Edge] {
        &self.edges
    }

    /// The edges into a vertex, each with its position.
    pub fn inputs(&self, vertex: usize) -> impl Iterator<Item = (usize, &Edge)> {
        self.inputs[vertex].iter().map(|&at| (at, &self.edges[at]))
    }

    /// The edges out of a vertex, each with its position.
    pub fn outputs(&self, vertex: usize) -> impl Iterator<Item = (usize, &Edge)> {
        self.outputs[vertex].iter().map(|&at| (at, &self.edges[at]))
    }

    pub fn tasks(&self) -> Range<Task> {
        0..self.starts[self.ids.len()]
    }

    pub fn tasks_of(&self, vertex: usize) -> Range<Task> {
        self.starts[vertex]..self.starts[vertex + 1]
    }

    pub fn parallelism(&self, vertex: usize) -> u32 {
        self.starts[vertex + 1] - self.starts[vertex]
    }

    /// A task's vertex and subtask.
    pub fn locate(&self, task: Task) -> (usize, u32) {
        let vertex = self.starts.partition_point(|&start| start <= task) - 1;
        (vertex, task - self.starts[vertex])
    }

    pub fn task(&self, vertex: &str, subtask: u32) -> Option<Task> {
        let vertex = self.vertex(vertex)?;
        (subtask < self.parallelism(vertex)).then(|| self.starts[vertex] + subtask)
    }

    /// A task as people write it: `vertex:subtask`.
    pub fn name(&self, task: Task) -> String {
        let (vertex, subtask) = self.locate(task);
        format!("{}:{subtask}", self.ids[vertex])
    }

    /// The reverse of [`name`](Self::name).
    pub fn named(&self, name: &str) -> Result<Task, TopologyError> {
        name.rsplit_once(':')
            .and_then(|(vertex, subtask)| self.task(vertex, subtask.parse().ok()?))
            .ok_or_else(|| TopologyError::UnknownTask(name.to_owned()))
    }

    /// The tasks that one subtask of an edge's consumer reads.
    pub fn producers(&self, edge: &Edge, subtask: u32) -> Range<Task> {
        if edge.pattern == Pattern::AllToAll {
            return self.tasks_of(edge.from);
        }
        let (producers, consumers) = self.widths(edge);
        let first = u64::from(subtask) * producers / consumers;
        let next = (u64::from(subtask) + 1) * producers / consumers;
        self.span(edge.from, first, next)
    }

    /// The tasks that read one subtask of an edge's producer.
    pub fn consumers(&self, edge: &Edge, subtask: u32) -> Range<Task> {
        if edge.pattern == Pattern::AllToAll {
            return self.tasks_of(edge.to);
        }
        let (producers, consumers) = self.widths(edge);
        let next = ((u64::from(subtask) + 1) * consumers).div_ceil(producers);
        let first = (u64::from(subtask) * consumers).div_ceil(producers);
        self.span(edge.to, first.min(next - 1), next)
    }

    fn widths(&self, edge: &Edge) -> (u64, u64) {
        let width = |vertex| u64::from(self.parallelism(vertex));
        (width(edge.from), width(edge.to))
    }

    /// The subtasks from `first` up to `next`, and at least one.
    fn span(&self, vertex: usize, first: u64, next: u64) -> Range<Task> {
        let start = self.starts[vertex];
        start + first as u32..start + next.max(first + 1) as u32
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_ends_of_a_pointwise_edge_agree_on_its_wiring() {
        let (a, b) = (VertexId::from("a"), VertexId::from("b"));
        for (p, q) in (1..=17).flat_map(|p| (1..=17).map(move |q| (p, q))) {
            let edges = [(&a, &b, Pattern::Pointwise, Exchange::Blocking)];
            let topology = Topology::new([(a.clone(), p), (b.clone(), q)], edges).unwrap();
            let edge = &topology.edges()[0];
            for (i, j) in (0..p).flat_map(|i| (0..q).map(move |j| (i, j))) {
                let reads = topology.producers(edge, j).contains(&i);
                let feeds = topology.consumers(edge, i).contains(&(p + j));
                assert_eq!(reads, feeds, "{i} of {p} to {j} of {q}");
            }
        }
    }

    #[test]
    fn a_graph_past_the_limit_is_refused() {
        let vertices = [("a".into(), u32::MAX), ("b".into(), u32::MAX)];
        let refused = Topology::new(vertices, []).unwrap_err();
        assert_eq!(refused, TopologyError::TooManyTasks(8_589_934_590));
    }
}
