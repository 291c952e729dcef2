//! A subtask that is always busy while its siblings have time to spare.

use std::collections::BTreeMap;

use super::symptom::{Symptom, short_name};
use crate::id::VertexId;
use crate::observation::{JobObservation, Reading, Sample, Skew};

/// Long enough for a burst on one key to even out.
const SPAN_MS: f64 = 120_000.0;
const SATURATED: f64 = 0.9;
const SPARE: f64 = 0.5;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Stragglers {
    /// The skew and the clock at the start of each vertex's current span.
    marks: BTreeMap<VertexId, (Skew, f64)>,
    found: BTreeMap<VertexId, Symptom>,
}

impl Stragglers {
    pub(super) fn take_in(&mut self, seen: &JobObservation, sample: &Sample) {
        for vertex in seen.graph.vertices() {
            let subtasks = seen.parallelism.get(&vertex.id).copied().unwrap_or(0);
            let Some(Reading::Counters(counters)) = sample.vertices.get(&vertex.id) else {
                continue;
            };
            // A source's subtasks without a partition have nothing to do.
            let comparable = subtasks > 1 && vertex.partitions.is_none_or(|it| it >= subtasks);
            let Some((skew, times)) = counters.skew.zip(counters.times).filter(|_| comparable)
            else {
                continue;
            };
            let now = (skew, times.clock_ms());
            let mark = self.marks.entry(vertex.id.clone()).or_insert(now);
            let passed = now.1 - mark.1;
            if passed < SPAN_MS {
                continue;
            }
            let (before, _) = std::mem::replace(mark, now);
            let busiest = (skew.busiest_ms - before.busiest_ms) / passed;
            let all = (skew.average_ms - before.average_ms) / passed * f64::from(subtasks);
            let others = (all - busiest) / f64::from(subtasks - 1);
            self.found.remove(&vertex.id);
            if busiest >= SATURATED && others <= SPARE {
                let straggler = Symptom::Straggler {
                    vertex: short_name(&vertex.name),
                    busiest: busiest.min(1.0),
                    others: others.max(0.0),
                };
                self.found.insert(vertex.id.clone(), straggler);
            }
        }
    }

    pub(super) fn symptom(&self) -> Option<Symptom> {
        self.found.values().next().cloned()
    }
}
