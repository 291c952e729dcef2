//! How small and how large each vertex may be made.

use std::fmt;

use serde::Serialize;

use super::Settings;
use super::capacity::Shape;
use super::topology::Node;
use super::trial::Limit;
use super::wording::{Name, Rate, Share};

/// What keeps a vertex from growing further.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(super) enum Ceiling {
    Partitions {
        count: u32,
    },
    KeyGroups {
        count: u32,
    },
    Configured {
        most: u32,
    },
    HotKey {
        share: Share,
    },
    Outside {
        size: u32,
        tried: u32,
        capacity: Rate,
    },
    Excluded,
    Finished,
    Forward {
        vertex: Name,
    },
}

impl fmt::Display for Ceiling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Partitions { count } => write!(f, "its partition count is {count}"),
            Self::KeyGroups { count } => write!(f, "its max parallelism is {count}"),
            Self::Configured { most } => {
                write!(f, "job.autoscaler.vertex.max-parallelism is {most}")
            }
            Self::HotKey { share } => write!(
                f,
                "a hot key or partition puts {share} of its load on one subtask, however many there are"
            ),
            Self::Outside {
                size,
                tried,
                capacity,
            } => write!(
                f,
                "it took {capacity} with {tried} subtasks as with {size}, so something outside the job, such as a database, holds it back"
            ),
            Self::Excluded => f.write_str("it is excluded from scaling"),
            Self::Finished => f.write_str("it has finished"),
            Self::Forward { vertex } => {
                write!(f, "a forward edge ties it to {vertex}, which cannot grow")
            }
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Limits {
    pub least: u32,
    pub most: u32,
    pub ceiling: Ceiling,
}

impl Limits {
    pub(super) fn of(
        node: &Node,
        shape: Shape,
        finished: bool,
        outside: Option<Limit>,
        settings: &Settings,
    ) -> Self {
        let (vertex, current) = (node.vertex, node.parallelism);
        let excluded = &settings.excluded_vertices;
        if excluded.contains(vertex.id.as_str()) || excluded.contains(&vertex.name) {
            return Self::fixed(current, Ceiling::Excluded);
        }
        if finished {
            return Self::fixed(current, Ceiling::Finished);
        }
        let count = vertex.max_parallelism.max(1);
        let mut limits = Self::fixed(count, Ceiling::KeyGroups { count });
        // As in Flink, the configured bounds stop a move but force none.
        limits.least = settings.min_parallelism.clamp(1, current).min(count);
        let most = settings.max_parallelism;
        limits.cap(most.max(current), Ceiling::Configured { most });
        let share = Share(shape.hot);
        limits.cap(
            shape.hot_key_ceiling().max(current),
            Ceiling::HotKey { share },
        );
        if let Some(Limit {
            size, tried, rate, ..
        }) = outside
        {
            let ceiling = if shape.hot_key_ceiling() <= tried {
                Ceiling::HotKey { share }
            } else {
                Ceiling::Outside {
                    size,
                    tried,
                    capacity: Rate(rate),
                }
            };
            limits.cap(size, ceiling);
        }
        if let Some(count) = node.partitions.filter(|&count| count <= limits.most) {
            limits.most = u32::MAX;
            limits.cap(count, Ceiling::Partitions { count });
        }
        limits
    }

    fn fixed(size: u32, ceiling: Ceiling) -> Self {
        Self {
            least: size,
            most: size,
            ceiling,
        }
    }

    fn cap(&mut self, most: u32, ceiling: Ceiling) {
        if most < self.most {
            self.least = self.least.min(most);
            self.most = most;
            self.ceiling = ceiling;
        }
    }

    /// Narrows the limits of vertices that scale together to what suits them all.
    pub(super) fn tie(all: &mut [Self], nodes: &[Node]) {
        let mut least = vec![1; all.len()];
        let mut tightest: Vec<usize> = (0..all.len()).collect();
        for (position, node) in nodes.iter().enumerate() {
            least[node.tie] = all[position].least.max(least[node.tie]);
            if all[position].most < all[tightest[node.tie]].most {
                tightest[node.tie] = position;
            }
        }
        for (position, node) in nodes.iter().enumerate() {
            let (tightest, least) = (tightest[node.tie], least[node.tie]);
            let most = all[tightest].most;
            if most < all[position].most {
                let vertex = Name::of(nodes[tightest].vertex);
                all[position].cap(most, Ceiling::Forward { vertex });
            }
            // A vertex that may not shrink holds the others, even a source above its partitions.
            if least > most && least == node.parallelism {
                all[position].most = least;
            }
            all[position].least = least.min(all[position].most);
        }
    }

    pub(super) fn clamp(&self, size: u32) -> u32 {
        size.clamp(self.least, self.most)
    }

    /// As far towards `wanted` as one rescale may go.
    pub(super) fn step(&self, current: u32, wanted: u32, settings: &Settings) -> u32 {
        // Without the allowance 10 x (1 - 0.7) would round up to 4.
        let times = |factor: f64| (f64::from(current) * factor - 1e-9).ceil() as u32;
        wanted
            .max(times(1.0 - settings.largest_shrink()).min(current))
            .min(times(1.0 + settings.scale_up_max_factor).max(current))
            .clamp(self.least, self.most)
    }
}
