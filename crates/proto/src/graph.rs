//! A graph and its size, which travel as one list of vertices.

use weir_core::graph::{Graph, Input, Parallelism, Ship, Vertex};

use crate::v1;
use crate::wire::{Invalid, same_variants};

same_variants!(Ship, v1::Ship: Forward, Rescale, Hash, Broadcast, Rebalance);

pub(crate) fn vertices(graph: &Graph, parallelism: &Parallelism) -> Vec<v1::Vertex> {
    let input = |input: &Input| v1::Input {
        from: input.from.to_string(),
        ship: v1::Ship::from(input.ship).into(),
        blocking: input.blocking,
    };
    let vertex = |vertex: &Vertex| v1::Vertex {
        id: vertex.id.to_string(),
        name: vertex.name.clone(),
        parallelism: parallelism.get(&vertex.id).copied().unwrap_or(0),
        max_parallelism: vertex.max_parallelism,
        partitions: vertex.partitions,
        slot_group: vertex.slot_group.clone(),
        inputs: vertex.inputs.iter().map(input).collect(),
    };
    graph.vertices().iter().map(vertex).collect()
}

pub fn graph(vertices: Vec<v1::Vertex>) -> Result<(Graph, Parallelism), Invalid> {
    let sized = vertices.iter().filter(|vertex| vertex.parallelism > 0);
    let parallelism = sized
        .map(|vertex| (vertex.id.as_str().into(), vertex.parallelism))
        .collect();
    let input = |input: v1::Input| {
        Ok(Input {
            ship: input.ship().try_into()?,
            from: input.from.into(),
            blocking: input.blocking,
        })
    };
    let vertex = |vertex: v1::Vertex| {
        Ok(Vertex {
            id: vertex.id.into(),
            name: vertex.name,
            max_parallelism: vertex.max_parallelism,
            partitions: vertex.partitions,
            slot_group: vertex.slot_group,
            inputs: vertex
                .inputs
                .into_iter()
                .map(input)
                .collect::<Result<_, Invalid>>()?,
        })
    };
    let graph = Graph::new(
        vertices
            .into_iter()
            .map(vertex)
            .collect::<Result<_, Invalid>>()?,
    );
    Ok((
        graph.map_err(|error| Invalid(error.to_string()))?,
        parallelism,
    ))
}
