//! The shape of a job: its vertices and how records move between them.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use serde::{Deserialize, Serialize};

use crate::id::VertexId;

/// The number of subtasks of each vertex.
pub type Parallelism = BTreeMap<VertexId, u32>;

/// How a producer's records are spread over a consumer's subtasks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Ship {
    /// Subtask to subtask, while both ends have the same parallelism.
    Forward,
    /// Round-robin over a few neighbouring subtasks.
    Rescale,
    /// By key group.
    Hash,
    /// Every record to every subtask.
    Broadcast,
    /// Over all subtasks in any other way.
    #[serde(other)]
    Rebalance,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Input {
    pub from: VertexId,
    pub ship: Ship,
    /// The consumer starts only once the producer has finished.
    pub blocking: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Vertex {
    pub id: VertexId,
    /// What people call it.
    pub name: String,
    /// The number of key groups, and so the most subtasks it can have.
    pub max_parallelism: u32,
    /// The number of partitions that a source reads, where known.
    pub partitions: Option<u32>,
    /// Vertices of one group share slots. A vertex without a group has slots of its own.
    pub slot_group: Option<String>,
    pub inputs: Vec<Input>,
}

impl Vertex {
    pub fn is_source(&self) -> bool {
        self.inputs.is_empty()
    }

    pub fn is_keyed(&self) -> bool {
        self.inputs.iter().any(|input| input.ship == Ship::Hash)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum GraphError {
    #[error("vertex `{0}` is listed twice")]
    Duplicate(VertexId),
    #[error("vertex `{vertex}` reads from `{from}`, which is not a vertex")]
    UnknownInput { vertex: VertexId, from: VertexId },
    #[error("vertex `{0}` is in a cycle, or reads from one")]
    Cycle(VertexId),
    #[error("vertex `{0}` has a max parallelism or a partition count of 0")]
    NoRoom(VertexId),
}

/// An acyclic job graph whose vertices are in topological order.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Graph {
    vertices: Vec<Vertex>,
}

impl Graph {
    /// Checks and orders the vertices. The result does not depend on the order given.
    pub fn new(vertices: Vec<Vertex>) -> Result<Self, GraphError> {
        let mut unplaced = BTreeMap::new();
        for vertex in vertices {
            if vertex.max_parallelism == 0 || vertex.partitions == Some(0) {
                return Err(GraphError::NoRoom(vertex.id));
            }
            if let Some(twin) = unplaced.insert(vertex.id.clone(), vertex) {
                return Err(GraphError::Duplicate(twin.id));
            }
        }
        let order = topological_order(&unplaced)?;
        Ok(Self {
            vertices: order.iter().filter_map(|id| unplaced.remove(id)).collect(),
        })
    }

    /// Producers come before their consumers.
    pub fn vertices(&self) -> &[Vertex] {
        &self.vertices
    }

    pub fn vertex(&self, id: &VertexId) -> Option<&Vertex> {
        self.vertices.iter().find(|vertex| vertex.id == *id)
    }

    /// The slots that a size takes: the sum, over slot groups, of each one's largest parallelism.
    pub fn slots(&self, parallelism: &Parallelism) -> u32 {
        let mut groups: BTreeMap<&str, u32> = BTreeMap::new();
        let mut own = 0_u32;
        for vertex in &self.vertices {
            let subtasks = parallelism.get(&vertex.id).copied().unwrap_or(0);
            match &vertex.slot_group {
                Some(group) => {
                    let largest = groups.entry(group).or_default();
                    *largest = subtasks.max(*largest);
                }
                None => own = own.saturating_add(subtasks),
            }
        }
        groups.into_values().fold(own, u32::saturating_add)
    }
}

fn topological_order(vertices: &BTreeMap<VertexId, Vertex>) -> Result<Vec<VertexId>, GraphError> {
    let mut waiting_for = BTreeMap::new();
    let mut consumers: BTreeMap<&VertexId, Vec<&VertexId>> = BTreeMap::new();
    let mut ready = VecDeque::new();
    for vertex in vertices.values() {
        let producers: BTreeSet<_> = vertex.inputs.iter().map(|input| &input.from).collect();
        for &from in &producers {
            if !vertices.contains_key(from) {
                return Err(GraphError::UnknownInput {
                    vertex: vertex.id.clone(),
                    from: from.clone(),
                });
            }
            consumers.entry(from).or_default().push(&vertex.id);
        }
        if producers.is_empty() {
            ready.push_back(&vertex.id);
        } else {
            waiting_for.insert(&vertex.id, producers.len());
        }
    }
    let mut order = Vec::with_capacity(vertices.len());
    while let Some(id) = ready.pop_front() {
        order.push(id.clone());
        for consumer in consumers.remove(id).unwrap_or_default() {
            match waiting_for.remove(consumer) {
                Some(producers @ 2..) => drop(waiting_for.insert(consumer, producers - 1)),
                _ => ready.push_back(consumer),
            }
        }
    }
    match waiting_for.into_keys().next() {
        Some(stuck) => Err(GraphError::Cycle(stuck.clone())),
        None => Ok(order),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn vertex(id: &str, from: &[&str], slot_group: Option<&str>) -> Vertex {
        let input = |from: &&str| Input {
            from: (*from).into(),
            ship: Ship::Hash,
            blocking: false,
        };
        Vertex {
            id: id.into(),
            name: id.to_owned(),
            max_parallelism: 128,
            partitions: None,
            slot_group: slot_group.map(str::to_owned),
            inputs: from.iter().map(input).collect(),
        }
    }

    #[test]
    fn producers_come_before_their_consumers() {
        let graph = Graph::new(vec![
            vertex("a", &["b", "c", "c"], None),
            vertex("b", &["c"], None),
            vertex("c", &[], None),
        ]);
        let order: Vec<_> = graph
            .unwrap()
            .vertices()
            .iter()
            .map(|v| v.name.clone())
            .collect();
        assert_eq!(order, ["c", "b", "a"]);
    }

    #[test]
    fn a_cycle_is_refused() {
        let graph = Graph::new(vec![vertex("a", &["b"], None), vertex("b", &["a"], None)]);
        assert_eq!(graph, Err(GraphError::Cycle("a".into())));
    }

    #[test]
    fn a_slot_group_costs_its_largest_vertex() {
        let graph = Graph::new(vec![
            vertex("a", &[], Some("g")),
            vertex("b", &["a"], Some("g")),
            vertex("c", &["b"], None),
        ]);
        let size = [("a".into(), 2), ("b".into(), 5), ("c".into(), 3)].into();
        assert_eq!(graph.unwrap().slots(&size), 8);
    }
}
