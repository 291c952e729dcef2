//! Checks that growing a saturated vertex bought something, and takes the step back if not.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::capacity::WORTHWHILE_GAIN;
use super::proposal::Wish;
use super::survey::{Survey, Surveyed};
use super::verdict::Cause;
use super::wording::Rate;
use crate::time::Time;

/// A difference in capacity that noise does not explain.
const CLEARLY_MORE: f64 = 1.25;

/// A vertex this busy shows its capacity in what it takes.
const STRAINED: f64 = 0.85;

/// A step is condemned only if it has looked useless for this long, however short the window.
pub(super) const LEAST_EVIDENCE_S: f64 = 30.0;

/// A new size that comes longer than this after a proposal is somebody else's doing.
const LONGEST_RESCALE: Duration = Duration::from_mins(30);

/// A limit that is found again is believed for twice as long each time, within these bounds.
const SHORTEST_BELIEF: Duration = Duration::from_mins(5);
const LONGEST_BELIEF: Duration = Duration::from_hours(24);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Trials {
    /// The job as it was when growth was last proposed, until that growth has been judged.
    before: Option<Before>,
    limits: Vec<Limit>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Before {
    sizes: Vec<u32>,
    /// The saturated vertices, with the records a second that each could take.
    saturated: Vec<(usize, f64)>,
    proposed: Time,
    is_applied: bool,
    /// The vertex whose growth bought nothing.
    failed: Option<usize>,
}

/// A rate that a vertex did not pass with more subtasks.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Limit {
    position: usize,
    pub size: u32,
    pub tried: u32,
    pub rate: f64,
    found: Time,
    believed_for: Duration,
}

/// That the last growth bought nothing.
pub(super) enum Suspicion {
    Unproven,
    /// For the vertex at this position.
    Proven(usize),
}

impl Trials {
    pub(super) fn limit(&self, position: usize, now: Time) -> Option<Limit> {
        let holds =
            |limit: &&Limit| limit.position == position && now < limit.found + limit.believed_for;
        self.limits.iter().find(holds).copied()
    }

    /// Notes the job as it is while growth is being proposed.
    pub(super) fn begin(&mut self, survey: &Survey, now: Time) {
        let saturated = (survey.vertices.iter().enumerate())
            .filter(|(_, vertex)| vertex.busy() >= STRAINED)
            .map(|(position, vertex)| (position, vertex.achieved()));
        self.before = Some(Before {
            sizes: survey.current(),
            saturated: saturated.collect(),
            proposed: now,
            is_applied: false,
            failed: None,
        });
    }

    pub(super) fn resized(&mut self, now: Time) {
        self.before
            .take_if(|before| before.is_applied || now.since(before.proposed) > LONGEST_RESCALE);
        if let Some(before) = &mut self.before {
            before.is_applied = true;
        }
    }

    /// Judges the last growth by the size that was really applied, once the job is warm.
    pub(super) fn judge(&mut self, survey: &Survey, now: Time) -> Option<Suspicion> {
        self.limits.retain(|limit| {
            let vertex = survey.vertices.get(limit.position);
            vertex.is_some_and(|vertex| vertex.rates.records_in <= limit.rate * CLEARLY_MORE)
        });
        let before = self
            .before
            .as_mut()
            .filter(|before| before.is_applied && before.failed.is_none())?;
        let failure = before.saturated.iter().find_map(|&(position, rate)| {
            let (vertex, size) = (survey.vertices.get(position)?, *before.sizes.get(position)?);
            bought_nothing(vertex, size, rate).then_some((position, vertex, size, rate))
        });
        let Some((position, vertex, size, rate)) = failure else {
            self.before = None;
            return None;
        };
        if survey.warm < LEAST_EVIDENCE_S {
            return Some(Suspicion::Unproven);
        }
        before.failed = Some(position);
        let earlier = self
            .limits
            .extract_if(.., |limit| limit.position == position)
            .last();
        let belief = earlier.map_or(survey.settings.scale_down_interval, |limit| {
            limit.believed_for * 2
        });
        self.limits.push(Limit {
            position,
            size,
            tried: vertex.node.parallelism,
            rate: rate.max(vertex.achieved()),
            found: now,
            believed_for: belief.clamp(SHORTEST_BELIEF, LONGEST_BELIEF),
        });
        Some(Suspicion::Proven(position))
    }

    /// The way back from a step that bought nothing, for as long as its limit holds.
    pub(super) fn retreat(&self, survey: &Survey, now: Time) -> Option<Wish> {
        let before = self.before.as_ref()?;
        let limit = self.limit(before.failed?, now)?;
        let sizes: Vec<u32> = (survey.vertices.iter().zip(&before.sizes))
            .map(|(vertex, &size)| vertex.limits.clamp(size.min(vertex.node.parallelism)))
            .collect();
        let vertex = survey.vertices.get(limit.position)?;
        (sizes.len() == survey.vertices.len() && sizes[limit.position] < vertex.node.parallelism)
            .then(|| Wish {
                need: vec![0.0; sizes.len()],
                sizes: survey.tied(sizes),
                vertex: limit.position,
                cause: Cause::BoughtNothing {
                    capacity: Rate(limit.rate),
                },
            })
    }
}

fn bought_nothing(vertex: &Surveyed, size_before: u32, rate_before: f64) -> bool {
    let spread = vertex.node.spread;
    let promised = spread.fullest(size_before) / spread.fullest(vertex.node.parallelism);
    let gained = vertex.achieved() / rate_before;
    vertex.busy() >= STRAINED && promised >= CLEARLY_MORE && gained < promised.powf(WORTHWHILE_GAIN)
}
