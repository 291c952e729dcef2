//! A job's graph by position, which is how the rest of the autoscaler names a vertex.

use std::collections::HashMap;

use super::JobView;
use super::capacity::Spread;
use crate::graph::{Ship, Vertex};

pub(super) struct Node<'a> {
    pub vertex: &'a Vertex,
    pub parallelism: u32,
    pub inputs: Vec<(usize, Ship)>,
    /// The number of edges that leave it.
    pub outputs: usize,
    pub partitions: Option<u32>,
    pub spread: Spread,
    /// The first of the vertices that forward edges join it to, or itself.
    pub tie: usize,
}

/// The vertices in topological order, or nothing if one has no parallelism.
pub(super) fn nodes<'a>(job: &JobView<'a>) -> Option<Vec<Node<'a>>> {
    let vertices = job.graph.vertices();
    let mut positions = HashMap::with_capacity(vertices.len());
    let mut nodes: Vec<Node> = Vec::with_capacity(vertices.len());
    for (position, vertex) in vertices.iter().enumerate() {
        let parallelism = *job.parallelism.get(&vertex.id).filter(|&&size| size > 0)?;
        let inputs = (vertex.inputs.iter())
            .map(|input| Some((*positions.get(&input.from)?, input.ship)))
            .collect::<Option<Vec<(usize, Ship)>>>()?;
        let partitions = (vertex.partitions.or(job.settings.source_partitions))
            .filter(|&partitions| vertex.is_source() && partitions > 0);
        let mut node = Node {
            vertex,
            parallelism,
            inputs,
            outputs: 0,
            partitions,
            spread: partitions.map_or(Spread::Even, Spread::Pieces),
            tie: position,
        };
        for &(from, ship) in &node.inputs {
            nodes[from].outputs += 1;
            // Between unequal ends a forward edge has already become a shuffle.
            if ship == Ship::Forward && nodes[from].parallelism == parallelism {
                node.spread = nodes[from].spread;
                let other = first_of_tie(&mut nodes, from);
                let (first, last) = (node.tie.min(other), node.tie.max(other));
                if let Some(joined) = nodes.get_mut(last) {
                    joined.tie = first;
                }
                node.tie = first;
            }
        }
        if vertex.is_keyed() {
            node.spread = Spread::Pieces(vertex.max_parallelism.max(1));
        }
        positions.insert(&vertex.id, position);
        nodes.push(node);
    }
    for position in 0..nodes.len() {
        nodes[position].tie = nodes[nodes[position].tie].tie;
    }
    Some(nodes)
}

fn first_of_tie(nodes: &mut [Node], mut position: usize) -> usize {
    while nodes[position].tie != position {
        nodes[position].tie = nodes[nodes[position].tie].tie;
        position = nodes[position].tie;
    }
    position
}
