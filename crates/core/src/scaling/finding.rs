//! What each vertex is: the bottleneck, its victim, oversized, and so on.

use std::fmt;

use serde::Serialize;

use super::VertexAssessment;
use super::limits::Ceiling;
use super::survey::{Survey, Surveyed};
use super::wording::{Name, Rate, Share};
use crate::reason::Reason;
use crate::text::Count;

/// Flink's own interface calls a vertex backpressured from this share of its time.
pub(super) const BACKPRESSURED: f64 = 0.1;

/// Skew is worth a mention from this ratio of the busiest subtask to the average one.
const SKEWED: f64 = 1.5;

#[derive(Serialize)]
struct Finding {
    vertex: Name,
    #[serde(flatten)]
    kind: Kind,
    #[serde(skip_serializing_if = "Option::is_none")]
    skew: Option<f64>,
}

#[derive(Serialize)]
#[serde(tag = "code", rename_all = "snake_case")]
enum Kind {
    Finished,
    Excluded {
        parallelism: u32,
    },
    NoBusyTime {
        parallelism: u32,
    },
    Unmeasured {
        parallelism: u32,
    },
    AtCeiling {
        busy: Share,
        demand: Rate,
        capacity: Rate,
        ceiling: Ceiling,
    },
    Bottleneck {
        busy: Share,
        demand: Rate,
        capacity: Rate,
        wanted: u32,
    },
    Backpressured {
        backpressured: Share,
        busy: Share,
        by: Option<Name>,
    },
    Undersized {
        busy: Share,
        parallelism: u32,
        wanted: u32,
    },
    Oversized {
        busy: Share,
        demand: Rate,
        parallelism: u32,
        wanted: u32,
    },
    RightSized {
        busy: Share,
        demand: Rate,
        capacity: Rate,
    },
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ", self.vertex)?;
        match &self.kind {
            Kind::Finished => f.write_str("has finished"),
            Kind::Excluded { parallelism } => {
                write!(f, "is excluded from scaling, and stays at {parallelism}")
            }
            Kind::NoBusyTime { parallelism } => write!(
                f,
                "reports no busy time, as legacy sources do not, so its {} cannot be judged",
                Count(*parallelism, "subtask")
            ),
            Kind::Unmeasured { parallelism } => write!(
                f,
                "has taken no record yet, so its {} cannot be judged",
                Count(*parallelism, "subtask")
            ),
            Kind::AtCeiling {
                busy,
                demand,
                capacity,
                ceiling,
            } => write!(
                f,
                "is {busy} busy, with {demand} to take and capacity for {capacity}, and cannot grow: {ceiling}"
            ),
            Kind::Bottleneck {
                busy,
                demand,
                capacity,
                wanted,
            } => write!(
                f,
                "is the bottleneck: {busy} busy, with {demand} to take and capacity for {capacity}; it calls for {}",
                Count(*wanted, "subtask")
            ),
            Kind::Backpressured {
                backpressured,
                busy,
                by,
            } => {
                f.write_str("is a victim of backpressure")?;
                if let Some(by) = by {
                    write!(f, " from {by}")?;
                }
                write!(f, ": blocked {backpressured} of the time, and {busy} busy")
            }
            Kind::Undersized {
                busy,
                parallelism,
                wanted,
            } => write!(
                f,
                "keeps up at {busy} busy, but would be given {wanted} subtasks for its {parallelism}"
            ),
            Kind::Oversized {
                busy,
                demand,
                parallelism,
                wanted,
            } => write!(
                f,
                "is oversized: {busy} busy with {demand} to take, so {wanted} of its {parallelism} subtasks would do"
            ),
            Kind::RightSized {
                busy,
                demand,
                capacity,
            } => write!(
                f,
                "is the right size: {busy} busy, with {demand} to take and capacity for {capacity}"
            ),
        }?;
        match self.skew {
            Some(skew) => write!(
                f,
                " (its busiest subtask has {skew:.1} times the average load)"
            ),
            None => Ok(()),
        }
    }
}

/// What a policy makes of each vertex, in the order of the graph.
pub(super) struct Sizing {
    /// Records a second that arrive for it.
    pub demand: Vec<f64>,
    /// The capacity that the policy would give it, were there no ceilings.
    pub need: Vec<f64>,
    pub wanted: Vec<u32>,
}

pub(super) fn describe(survey: &Survey, sizing: &Sizing) -> Vec<VertexAssessment> {
    let culprits = culprits(survey);
    let describe_one = |(position, vertex): (usize, &Surveyed)| {
        let culprit = culprits[position].map(|culprit| &survey.vertices[culprit]);
        let skew = vertex.shape.skew(vertex.node.parallelism);
        let finding = Finding {
            vertex: vertex.name(),
            kind: kind(vertex, position, sizing, culprit),
            skew: (vertex.timed && skew >= SKEWED).then_some(skew),
        };
        let share = |share: f64| vertex.timed.then_some(share.clamp(0.0, 1.0));
        VertexAssessment {
            id: vertex.node.vertex.id.clone(),
            name: vertex.node.vertex.name.clone(),
            parallelism: vertex.node.parallelism,
            wanted: sizing.wanted[position],
            finding: Reason::of(&finding),
            busy: share(vertex.rates.busy),
            backpressured: share(vertex.rates.backpressured),
            idle: share(1.0 - vertex.rates.busy - vertex.rates.backpressured),
            demand: (!vertex.finished).then_some(sizing.demand[position]),
            capacity: vertex.capacity(),
            pending_records: vertex.pending,
            partitions: vertex.node.partitions,
        }
    };
    survey
        .vertices
        .iter()
        .enumerate()
        .map(describe_one)
        .collect()
}

/// For each vertex, the busiest one downstream of it.
fn culprits(survey: &Survey) -> Vec<Option<usize>> {
    let busy = |position: &usize| survey.vertices[*position].busy();
    let mut culprits = vec![None; survey.vertices.len()];
    for (position, vertex) in survey.vertices.iter().enumerate().rev() {
        for &(from, _) in &vertex.node.inputs {
            let suspects = [culprits[from], Some(position), culprits[position]];
            culprits[from] =
                (suspects.into_iter().flatten()).max_by(|a, b| busy(a).total_cmp(&busy(b)));
        }
    }
    culprits
}

fn kind(vertex: &Surveyed, position: usize, sizing: &Sizing, culprit: Option<&Surveyed>) -> Kind {
    let (parallelism, wanted) = (vertex.node.parallelism, sizing.wanted[position]);
    let (busy, demand) = (Share(vertex.busy()), Rate(sizing.demand[position]));
    let oversized = Kind::Oversized {
        busy,
        demand,
        parallelism,
        wanted,
    };
    let capacity = match (&vertex.limits.ceiling, vertex.capacity()) {
        _ if vertex.finished => return Kind::Finished,
        (Ceiling::Excluded, _) => return Kind::Excluded { parallelism },
        (_, Some(capacity)) => Rate(capacity),
        _ if !vertex.timed => return Kind::NoBusyTime { parallelism },
        _ if wanted < parallelism => return oversized,
        _ => return Kind::Unmeasured { parallelism },
    };
    let is_blocked = vertex.rates.backpressured >= BACKPRESSURED && !vertex.is_saturated();
    if is_blocked {
        Kind::Backpressured {
            backpressured: Share(vertex.rates.backpressured.min(1.0)),
            busy,
            by: culprit.map(Surveyed::name),
        }
    } else if vertex.is_capped() && sizing.need[position] > capacity.0 {
        let ceiling = vertex.limits.ceiling.clone();
        Kind::AtCeiling {
            busy,
            demand,
            capacity,
            ceiling,
        }
    } else if vertex.is_saturated() {
        Kind::Bottleneck {
            busy,
            demand,
            capacity,
            wanted,
        }
    } else if wanted > parallelism {
        Kind::Undersized {
            busy,
            parallelism,
            wanted,
        }
    } else if wanted < parallelism {
        oversized
    } else {
        Kind::RightSized {
            busy,
            demand,
            capacity,
        }
    }
}
