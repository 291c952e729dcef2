//! The `utilization` policy: keep each vertex's busy time within a band around a target.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Settings;
use super::capacity::SATURATED;
use super::estimator::Span;
use super::finding::Sizing;
use super::proposal::{Decision, Wish};
use super::survey::{Survey, Surveyed};
use super::verdict::{Cause, Verdict};
use super::wording::{Rate, Share};
use crate::time::Time;

/// Advice that stands is kept while the need that it was sized for moves by less than this.
const STEADY_WITHIN: f64 = 0.1;

/// The most sizes that are remembered for a vertex that waits to shrink.
const MOST_PEAKS: usize = 6;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Utilization {
    /// The sizes behind the change that was wished for last time; empty if none was.
    advised: Vec<u32>,
    /// In the order of the graph.
    shrinks: Vec<Option<Shrink>>,
}

/// An unbroken wish to shrink a vertex.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Shrink {
    since: Time,
    /// When each size was last wanted, unless a larger one has been since. Largest first.
    peaks: Vec<(Time, u32)>,
    /// Whether the vertex was below the band when the largest size was last wanted.
    underused: bool,
}

impl Shrink {
    fn record(&mut self, wanted: u32, underused: bool, interval: Duration, now: Time) {
        self.peaks
            .retain(|&(at, size)| size > wanted && now.since(at) < interval);
        self.peaks.push((now, wanted));
        if self.peaks.len() > MOST_PEAKS {
            // The larger of two neighbours stands in for both, which errs on the large side.
            let closest =
                (1..self.peaks.len()).min_by_key(|&i| self.peaks[i].0.since(self.peaks[i - 1].0));
            if let Some(later) = closest {
                self.peaks[later - 1].0 = self.peaks.remove(later).0;
            }
        }
        if self.peaks.len() == 1 {
            self.underused = underused;
        }
    }
}

/// The capacity that each vertex needs at the target and at either edge of the band.
struct Needs {
    demand: Vec<f64>,
    unlimited: Vec<f64>,
    at_target: Vec<f64>,
    at_least: Vec<f64>,
    at_most: Vec<f64>,
    upper_edge: f64,
    is_backlogged: bool,
}

impl Needs {
    fn of(survey: &Survey, is_advising: bool) -> Self {
        let settings = survey.settings;
        let target = settings.utilization_target.clamp(0.01, 1.0);
        let is_backlogged = survey
            .lag()
            .is_some_and(|lag| lag > settings.backlog_threshold.as_secs_f64());
        // Advice, once given, holds until the vertex is well inside the band.
        let edge = |edge: f64| {
            if is_advising {
                edge + (target - edge) / 4.0
            } else {
                edge
            }
        };
        let upper = if is_backlogged {
            1.0
        } else {
            settings.utilization_max
        };
        let upper_edge = edge(upper.min(SATURATED).max(target));
        let lower_edge = edge(settings.utilization_min.min(target)).max(1e-9);

        let drain = match settings.catch_up {
            Duration::ZERO => 0.0,
            catch_up => 1.0 / catch_up.as_secs_f64(),
        };
        let need = |utilization: f64, downtime: Duration| {
            survey.carry(|_, source| {
                let arrivals = source.rates.arrivals();
                let backlog = source.backlog() + arrivals * downtime.as_secs_f64();
                arrivals / utilization + backlog * drain
            })
        };
        let downtime = settings.assumed_downtime();
        let unlimited = need(target, downtime);
        Self {
            demand: survey.carry(|_, source| source.rates.arrivals()),
            at_target: survey.passable(&unlimited, target),
            at_least: survey.passable(&need(upper_edge, Duration::ZERO), upper_edge),
            at_most: need(lower_edge, downtime),
            unlimited,
            upper_edge,
            is_backlogged,
        }
    }

    fn is_underused(&self, position: usize, vertex: &Surveyed) -> bool {
        let is_below_band = vertex
            .capacity()
            .is_none_or(|capacity| capacity > self.at_most[position]);
        is_below_band && !self.is_backlogged
    }
}

impl Utilization {
    pub(super) fn span(settings: &Settings) -> Span {
        Span {
            warm_up: settings.stabilization,
            window: settings.window,
            memory: settings.window,
        }
    }

    /// The sizes that the window calls for, without acting on them.
    pub(super) fn preview(survey: &Survey) -> Sizing {
        let needs = Needs::of(survey, false);
        Sizing {
            wanted: survey.size_for(|position| needs.at_target[position]),
            demand: needs.demand,
            need: needs.unlimited,
        }
    }

    pub(super) fn decide(&mut self, survey: &Survey, now: Time) -> (Sizing, Decision) {
        let advised = std::mem::take(&mut self.advised);
        let is_advising = advised.len() == survey.vertices.len();
        let needs = Needs::of(survey, is_advising);
        let size_at = |scale: f64| survey.size_for(|position| needs.at_target[position] * scale);
        let mut wanted = size_at(1.0);
        if is_advising {
            let (low, high) = (size_at(1.0 - STEADY_WITHIN), size_at(1.0 + STEADY_WITHIN));
            for (position, advised) in advised.into_iter().enumerate() {
                let grows = |size| size > survey.vertices[position].node.parallelism;
                let is_close = (low[position]..=high[position]).contains(&advised);
                if is_close && (grows(advised) || !grows(wanted[position])) {
                    wanted[position] = advised;
                }
            }
            wanted = survey.tied(wanted);
        }
        let sizes = self.delay_shrinking(survey, &needs, &wanted, now);
        let decision = match self.cause(survey, &needs, &sizes, now) {
            Some((vertex, cause)) => {
                self.advised.clone_from(&wanted);
                let need = needs.at_target;
                Decision::Change(Wish {
                    sizes,
                    need,
                    vertex,
                    cause,
                })
            }
            None => Decision::Hold(self.why_not(survey, &needs, now)),
        };
        let sizing = Sizing {
            demand: needs.demand,
            need: needs.unlimited,
            wanted,
        };
        (sizing, decision)
    }

    /// The size to take now. A vertex shrinks only to the most that it has wanted throughout the
    /// scale-down interval.
    fn delay_shrinking(
        &mut self,
        survey: &Survey,
        needs: &Needs,
        wanted: &[u32],
        now: Time,
    ) -> Vec<u32> {
        let interval = survey.settings.scale_down_interval;
        self.shrinks.resize(wanted.len(), None);
        let mut sizes = Vec::with_capacity(wanted.len());
        for (position, vertex) in survey.vertices.iter().enumerate() {
            let current = vertex.node.parallelism;
            let mut size = vertex
                .limits
                .step(current, wanted[position], survey.settings);
            let shrink = &mut self.shrinks[position];
            if size >= current || needs.is_backlogged {
                *shrink = None;
                size = size.max(current);
            } else {
                let shrink = shrink.get_or_insert(Shrink {
                    since: now,
                    peaks: Vec::new(),
                    underused: false,
                });
                shrink.record(size, needs.is_underused(position, vertex), interval, now);
                let is_due = now.since(shrink.since) >= interval;
                size = if is_due { shrink.peaks[0].1 } else { current };
            }
            sizes.push(size.clamp(vertex.limits.least, vertex.limits.most));
        }
        survey.tied(sizes)
    }

    /// The vertex that is furthest outside the band among those that would change.
    fn cause(
        &self,
        survey: &Survey,
        needs: &Needs,
        sizes: &[u32],
        now: Time,
    ) -> Option<(usize, Cause)> {
        let settings = survey.settings;
        let overloaded = survey.highest(|position, vertex| {
            let load = needs.at_least[position] / vertex.capacity()?;
            (load > 1.0 && sizes[position] > vertex.node.parallelism).then_some(load)
        });
        if let Some((position, vertex)) = overloaded {
            let (demand, capacity) = (Rate(needs.demand[position]), Rate(vertex.capacity()?));
            let cause = match survey.lag() {
                Some(lag) if demand.0 < capacity.0 * needs.upper_edge => Cause::Backlog {
                    lag: lag.into(),
                    catch_up: settings.catch_up.into(),
                    demand,
                    capacity,
                },
                _ => Cause::Overloaded {
                    busy: Share(vertex.busy()),
                    demand,
                    capacity,
                    target: Share(settings.utilization_target),
                },
            };
            return Some((position, cause));
        }
        let (position, vertex) = survey.highest(|position, vertex| {
            let shrink = self.shrinks[position].as_ref()?;
            let is_due = now.since(shrink.since) >= settings.scale_down_interval;
            let freed = vertex.node.parallelism.saturating_sub(sizes[position]);
            (shrink.underused && is_due && freed > 0).then_some(f64::from(freed))
        })?;
        let cause = Cause::Underused {
            busy: Share(vertex.busy()),
            floor: Share(settings.utilization_min),
        };
        Some((position, cause))
    }

    fn why_not(&self, survey: &Survey, needs: &Needs, now: Time) -> Verdict {
        let settings = survey.settings;
        if let Some(limited) = survey.limited(&needs.demand) {
            return limited;
        }
        let Some(busiest) = survey.busiest() else {
            return Verdict::NoBusyTime;
        };
        if let Some(lag) = survey.lag().filter(|_| needs.is_backlogged) {
            return Verdict::Draining { lag: lag.into() };
        }
        let left = |position: usize| {
            let shrink = self.shrinks[position].as_ref()?;
            let waiting_since = if shrink.underused {
                shrink.since
            } else {
                shrink.peaks.first()?.0
            };
            Some(
                settings
                    .scale_down_interval
                    .saturating_sub(now.since(waiting_since)),
            )
        };
        let next_to_shrink = survey.highest(|position, vertex| {
            needs
                .is_underused(position, vertex)
                .then_some(-left(position)?.as_secs_f64())
        });
        match next_to_shrink {
            Some((position, vertex)) => Verdict::ShrinkDelayed {
                vertex: vertex.name(),
                busy: Share(vertex.busy()),
                left: left(position).unwrap_or_default().into(),
            },
            None => Verdict::Balanced {
                busiest: busiest.name(),
                busy: Share(busiest.busy()),
                min: Share(settings.utilization_min),
                max: Share(settings.utilization_max),
            },
        }
    }
}
