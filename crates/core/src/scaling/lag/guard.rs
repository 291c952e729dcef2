//! Watches each poll for a job that is about to break its objective.

use serde::{Deserialize, Serialize};

use super::Timing;
use crate::scaling::capacity::SATURATED;
use crate::scaling::finding::BACKPRESSURED;
use crate::scaling::survey::{Survey, Surveyed};
use crate::scaling::verdict::Cause;
use crate::scaling::wording::Rate;
use crate::time::Time;

/// An overload that a cold start does not explain.
const CLEAR_OVERLOAD: f64 = 1.5;

/// The least headroom that a growth leaves.
const HEADROOM: f64 = 0.1;

/// A job that is grown is given this many objectives to drain its backlog.
const DRAIN_OBJECTIVES: f64 = 4.0;

/// It is given this many if it has just failed and may again, or if it cannot see its backlog.
const URGENT_OBJECTIVES: f64 = 0.75;

/// How full the other vertices are made when one that cannot grow sets the pace.
const BESIDE_A_CEILING: f64 = 0.8;

/// Without a backlog metric, arrivals at a saturated job are taken to double in this many
/// seconds, and never to be more than double what it reads.
const BLIND_DOUBLING_S: f64 = 420.0;

/// Without a backlog metric a burst cannot be ridden out, so sizes are planned to be this full.
const BLIND_USABLE: f64 = 0.9;

/// A job may be blocked while its busiest vertex is only this busy, as when records come in
/// bursts. With less, the cause is not a lack of subtasks.
const LEAST_USABLE: f64 = 0.6;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Guard {
    polled: Option<Time>,
    /// Whether the job has been seen to keep up, or has been rescaled since it was first seen.
    proven: bool,
    /// When it last restarted without being rescaled.
    failed: Option<Time>,
    /// The seconds for which it has been strained, and for which it has been too slow to recover.
    strained_for: f64,
    stalled_for: f64,
    /// Seconds of lag that no metric shows.
    unseen: f64,
    /// What is thought to arrive at the sources that report no backlog.
    assumed: Option<f64>,
    /// The share of its capacity that the job was unable to use when it was last blocked.
    unusable: f64,
}

/// How a job is doing just now.
pub(super) struct Situation {
    /// Records a second that arrive at all sources, and for each vertex.
    pub rate: f64,
    pub demand: Vec<f64>,
    pub lag: f64,
    /// The seconds for which some vertex has had no time to spare, if that is so.
    pub strained_for: Option<f64>,
    /// Whether backpressure has no busy vertex behind it.
    pub is_unexplained: bool,
    /// The share of a size's capacity that plans count on.
    pub usable: f64,
    /// The vertex with the highest ratio of demand to capacity, among those that can grow.
    pub fullest: Option<(usize, f64)>,
    is_blind: bool,
    /// Whether the job has just failed. Failures come in runs, so it has to be ready for another.
    has_failed: bool,
    /// The seconds in which a job that is grown should be rid of its backlog.
    drain: f64,
    /// The capacity that each vertex needs for the demand alone.
    need: Vec<f64>,
}

fn is_blind(vertex: &Surveyed) -> bool {
    vertex.is_source() && !vertex.finished && vertex.pending.is_none()
}

/// Seconds of lag gained each second at this ratio of demand to capacity.
fn slippage(load: f64) -> f64 {
    1.0 - 1.0 / load.max(1e-3)
}

impl Guard {
    pub(super) fn restarted(&mut self, is_rescale: bool, timing: &Timing, now: Time) {
        self.proven |= is_rescale;
        if !is_rescale {
            self.failed = Some(now);
        }
        // What waited in network buffers is back in the sources' backlog, where there is one.
        self.unseen = self.assumed.map_or(0.0, |_| self.unseen + timing.downtime);
        (self.polled, self.strained_for, self.stalled_for) = (None, 0.0, 0.0);
    }

    pub(super) fn observe(&mut self, survey: &Survey, timing: &Timing, now: Time) -> Situation {
        let passed = now
            .since(self.polled.replace(now).unwrap_or(now))
            .as_secs_f64();
        let passed = passed.min(timing.objective);
        let vertices = || survey.vertices.iter();
        let is_full = |vertex: &&Surveyed| vertex.busy() + vertex.rates.backpressured >= SATURATED;
        let is_strained = vertices().any(|vertex| is_full(&vertex));
        let is_blocked = vertices()
            .filter(is_full)
            .any(|vertex| vertex.rates.backpressured >= BACKPRESSURED);
        let busiest = vertices().map(Surveyed::busy).fold(0.0, f64::max);
        if is_blocked && busiest >= LEAST_USABLE {
            self.unusable = 1.0 - busiest;
        } else {
            self.unusable *= (-passed / (timing.step * super::forecast::HORIZON as f64)).exp();
        }
        self.proven |= !is_strained;
        self.strained_for = if is_strained {
            self.strained_for + passed
        } else {
            0.0
        };

        let boost = self.blind_boost(survey, is_strained, passed);
        let arrivals = |source: &Surveyed| {
            source.rates.arrivals() * if is_blind(source) { boost } else { 1.0 }
        };
        let demand = survey.carry(|_, source| arrivals(source));
        let need: Vec<f64> = demand
            .iter()
            .map(|demand| demand / (1.0 - self.unusable))
            .collect();
        let passable = survey.passable(&need, 1.0);
        let load = |position: usize, vertex: &Surveyed| {
            (!vertex.is_capped()).then_some(passable[position] / vertex.capacity()?)
        };
        let fullest = survey
            .highest(load)
            .and_then(|(at, vertex)| Some((at, load(at, vertex)?)));

        let reported = survey.lag().unwrap_or(0.0);
        let is_blind = self.assumed.is_some();
        if !is_strained {
            self.unseen = 0.0;
        } else if is_blind || reported < 1.0 {
            let load = if is_blind {
                boost
            } else {
                fullest.map_or(1.0, |(_, load)| load)
            };
            self.unseen = (self.unseen + slippage(load) * passed).max(0.0);
        }
        let stalls = fullest.is_some_and(|(_, load)| load <= 1.0) && is_strained;
        self.stalled_for = if stalls && survey.limited(&demand).is_none() {
            self.stalled_for + passed
        } else {
            0.0
        };
        // What a job that has time to spare leaves unread is only on its way.
        let lag = match (is_strained, is_blind) {
            (false, _) => 0.0,
            (true, false) => reported + self.unseen,
            (true, true) => reported.max(self.unseen),
        };
        let patience = DRAIN_OBJECTIVES * timing.objective;
        let has_failed = self
            .failed
            .is_some_and(|at| now.since(at).as_secs_f64() < patience);
        // A long backlog gets longer, rather than a huge job for a few minutes.
        let long_drain = (lag / 3.0).min(survey.settings.catch_up.as_secs_f64());
        Situation {
            rate: vertices()
                .filter(|vertex| vertex.is_source())
                .map(|source| source.rates.arrivals())
                .sum(),
            demand,
            lag,
            has_failed,
            drain: long_drain.max(if has_failed || is_blind {
                URGENT_OBJECTIVES * timing.objective
            } else {
                patience
            }),
            strained_for: is_strained.then_some(self.strained_for),
            is_unexplained: is_blocked && busiest < LEAST_USABLE,
            usable: (1.0 - self.unusable) * if is_blind { BLIND_USABLE } else { 1.0 },
            fullest,
            is_blind,
            need,
        }
    }

    /// How many times what they read is thought to arrive at the sources without a backlog metric.
    fn blind_boost(&mut self, survey: &Survey, is_strained: bool, passed: f64) -> f64 {
        let blind = survey.vertices.iter().filter(|vertex| is_blind(vertex));
        let read = blind
            .map(|source| source.rates.records_in)
            .reduce(|a, b| a + b);
        let doublings = passed / BLIND_DOUBLING_S;
        self.assumed = read.map(|read| match self.assumed {
            _ if !is_strained => read,
            Some(assumed) if self.proven => {
                (assumed.max(read / 2.0) * doublings.exp2()).min(2.0 * read)
            }
            _ => 2.0 * read,
        });
        self.assumed
            .zip(read)
            .filter(|&(_, read)| read > 0.0)
            .map_or(1.0, |(assumed, read)| assumed / read)
    }

    /// Why the job has to grow now, if it has to, and which vertex calls for it.
    pub(super) fn alarm(
        &self,
        survey: &Survey,
        seen: &Situation,
        timing: &Timing,
    ) -> Option<(usize, Cause)> {
        let (position, load) = seen.fullest.filter(|_| seen.strained_for.is_some())?;
        let demand = Rate(seen.demand[position]);
        let capacity = Rate(survey.vertices[position].capacity()? * (1.0 - self.unusable));
        let (lag, objective, slippage) = (seen.lag, timing.objective, slippage(load));

        let is_warm = timing.span.is_filled_by(survey.warm);
        if !self.proven
            && load
                > if is_warm && !seen.is_blind {
                    1.0
                } else {
                    CLEAR_OVERLOAD
                }
        {
            return Some((position, Cause::NeverKeptUp { demand, capacity }));
        }
        let safe = objective - timing.restart();
        let is_due = if load > 1.0 {
            // Once a restart would itself break the objective, it pays only if waiting would too.
            let is_too_late =
                lag + timing.downtime > objective && lag + slippage * objective < objective;
            lag + slippage * (timing.reaction + timing.span.seconds()) > safe && !is_too_late
        } else {
            let limit = if seen.has_failed { safe } else { objective };
            self.stalled_for > timing.span.seconds() && lag + slippage * seen.drain > limit
        };
        let (lag, objective) = (lag.into(), objective.into());
        is_due.then(|| match seen.strained_for.filter(|_| seen.is_blind) {
            Some(duration) => (
                position,
                Cause::Saturated {
                    duration: duration.into(),
                    objective,
                },
            ),
            None => (
                position,
                Cause::Behind {
                    lag,
                    objective,
                    demand,
                    capacity,
                },
            ),
        })
    }
}

impl Situation {
    /// The capacity that each vertex needs to keep up, and to drain the backlog and a restart's.
    pub(super) fn recovery(&self, survey: &Survey, timing: &Timing) -> Vec<f64> {
        // Traffic that has outrun the job is seldom at its peak yet.
        let overload = self
            .fullest
            .map_or(0.0, |(_, load)| (load - 1.0).clamp(0.0, 1.0));
        let growth = 1.0 + HEADROOM + if self.is_blind { 0.0 } else { overload / 2.0 };
        let need = survey.carry(|position, source| {
            let arrivals = self.need[position];
            let backlog = source
                .pending
                .map_or(arrivals * self.lag, |pending| pending as f64);
            arrivals * growth + (backlog + arrivals * timing.downtime) / self.drain
        });
        survey.passable(&need, BESIDE_A_CEILING)
    }
}
