//! The size that a person asks for, checked against the job's graph.

use std::collections::BTreeMap;

use crate::graph::{Graph, Parallelism, Vertex};

use super::commands::CommandError;

#[derive(Clone, Debug, Default)]
pub struct RescaleRequest {
    /// By vertex id or name.
    pub vertices: BTreeMap<String, u32>,
    /// For every other vertex, up to its ceiling.
    pub all: Option<u32>,
}

impl RescaleRequest {
    pub(super) fn size_for(
        &self,
        graph: &Graph,
        current: &Parallelism,
    ) -> Result<Parallelism, CommandError> {
        if self.all.is_none() && self.vertices.is_empty() {
            return Err(CommandError::invalid("no parallelism was given"));
        }
        if self
            .all
            .iter()
            .chain(self.vertices.values())
            .any(|&parallelism| parallelism == 0)
        {
            return Err(CommandError::invalid("a parallelism must be at least 1"));
        }
        let ceiling = |vertex: &Vertex| {
            vertex
                .max_parallelism
                .min(vertex.partitions.unwrap_or(u32::MAX))
        };
        let mut size = current.clone();
        if let Some(all) = self.all {
            size.extend(
                graph
                    .vertices()
                    .iter()
                    .map(|vertex| (vertex.id.clone(), all.min(ceiling(vertex)))),
            );
        }
        for (wanted, &parallelism) in &self.vertices {
            let vertex = Self::find_vertex(graph, wanted)?;
            if parallelism > ceiling(vertex) {
                let limit = if ceiling(vertex) < vertex.max_parallelism {
                    "its partition count"
                } else {
                    "its max parallelism"
                };
                return Err(CommandError::Invalid(format!(
                    "`{}` cannot go above {}, {limit}",
                    vertex.name,
                    ceiling(vertex)
                )));
            }
            size.insert(vertex.id.clone(), parallelism);
        }
        Ok(size)
    }

    fn find_vertex<'a>(graph: &'a Graph, wanted: &str) -> Result<&'a Vertex, CommandError> {
        let vertices = graph.vertices();
        let found: Vec<_> = vertices
            .iter()
            .filter(|vertex| vertex.id.as_str() == wanted || vertex.name == wanted)
            .collect();
        if let [vertex] = found[..] {
            return Ok(vertex);
        }
        let known: Vec<_> = vertices
            .iter()
            .take(20)
            .map(|vertex| format!("`{}` ({})", vertex.name, vertex.id))
            .collect();
        let problem = if found.is_empty() {
            "no vertex is"
        } else {
            "several vertices are"
        };
        Err(CommandError::Invalid(format!(
            "{problem} called `{wanted}`; the job has {}",
            known.join(", ")
        )))
    }
}
