//! The `lag` policy: the fewest slots, and few restarts, that keep the lag within an objective.
//!
//! The `guard` looks at every poll and calls for growth when the objective is at risk. What size
//! to take, and when to shrink, comes from a `plan`: it weighs slots against restarts, by a
//! `schedule` over a `forecast` from the job's `history`.

mod forecast;
mod guard;
mod history;
mod plan;
mod schedule;
mod smoothing;
mod timing;

use serde::{Deserialize, Serialize};

use self::forecast::Forecast;
use self::guard::{Guard, Situation};
use self::history::History;
use self::plan::{Ladder, Plan, STEADY_WITHIN};
pub(super) use self::timing::Timing;
use super::estimator::Change;
use super::finding::Sizing;

use super::proposal::{Decision, Wish};
use super::survey::Survey;
use super::verdict::{Cause, Verdict};
use super::wording::{Rate, Share, SlotHours};
use crate::time::Time;

/// A size is taken only if it carries this many times the present traffic, since it starts cold
/// and with a backlog.
const ROOM_TO_RESTART: f64 = 1.1;

/// The steps of traffic that have to be seen before a size is planned on them.
const FIRST_STEPS: usize = 2;

/// A ceiling that has held a job back for this many steps is no passing fault.
const LASTING_STEPS: f64 = 4.0;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Lag {
    history: History,
    guard: Guard,
    plan: Option<Plan>,
    /// Whether the plan was wished for at the last poll.
    advising: bool,
    /// Whether the plan was made to recover from a backlog.
    recovering: bool,
}

impl Lag {
    pub(super) fn follow(&mut self, change: Change, timing: &Timing, now: Time) {
        match change {
            Change::None => return,
            Change::Replaced => self.guard = Guard::default(),
            _ => self.guard.restarted(change == Change::Resized, timing, now),
        }
        (self.plan, self.advising) = (None, false);
    }

    /// The traffic that the standing plan expects at present.
    pub(super) fn expected(&self) -> Option<f64> {
        self.plan.as_ref()?.expected
    }

    /// The sizes that the demand calls for, without acting on them.
    pub(super) fn preview(survey: &Survey) -> Sizing {
        let demand = survey.carry(|_, source| source.rates.arrivals());
        let need: Vec<f64> = demand
            .iter()
            .map(|demand| demand * ROOM_TO_RESTART)
            .collect();
        let passable = survey.passable(&need, 1.0);
        let wanted = survey.size_for(|position| passable[position]);
        Sizing {
            demand,
            need,
            wanted,
        }
    }

    pub(super) fn decide(
        &mut self,
        survey: &Survey,
        timing: &Timing,
        now: Time,
    ) -> (Sizing, Decision) {
        let seen = self.guard.observe(survey, timing, now);
        self.history
            .record(seen.rate, timing.step, timing.slack(), now);
        self.plan
            .take_if(|plan| plan.sizes.len() != survey.vertices.len());
        let growth = (self.guard.alarm(survey, &seen, timing))
            .and_then(|(vertex, cause)| self.recover(survey, &seen, timing, vertex, cause));
        let decision =
            growth.map_or_else(|| self.follow_plan(survey, &seen, timing), Decision::Change);
        self.advising = matches!(decision, Decision::Change(_));

        let mut sizing = Self::preview(survey);
        let is_shown = self.advising || seen.strained_for.is_none();
        if let Some(plan) = self.plan.as_ref().filter(|_| is_shown) {
            let planned = survey.vertices.iter().zip(&plan.sizes);
            sizing.wanted = planned
                .map(|(vertex, &size)| vertex.limits.clamp(size))
                .collect();
        }
        (sizing, decision)
    }

    fn recover(
        &mut self,
        survey: &Survey,
        seen: &Situation,
        timing: &Timing,
        vertex: usize,
        cause: Cause,
    ) -> Option<Wish> {
        let need = seen.recovery(survey, timing);
        let nearly = survey.size_for(|position| need[position] / ROOM_TO_RESTART);
        let step = self.history.step();
        let standing = self.plan.take().filter(|plan| {
            self.recovering
                && plan
                    .sizes
                    .iter()
                    .zip(&nearly)
                    .all(|(size, nearly)| size >= nearly)
        });
        let plan = match standing {
            Some(plan) if plan.step == step => plan,
            standing => {
                let floor = survey.size_for(|position| need[position]);
                let forecast = Forecast::new(&self.history, seen.rate, true);
                let advised = standing.map(|plan| plan.sizes);
                Ladder::new(survey, seen.usable).plan(&forecast, Some(&floor), advised, step)
            }
        };
        let sizes = survey.step_towards(&plan.sizes);
        (self.plan, self.recovering) = (Some(plan), true);
        (sizes[vertex] > survey.vertices[vertex].node.parallelism).then_some(Wish {
            sizes,
            need,
            vertex,
            cause,
        })
    }

    /// Changes size if that saves more than a restart costs, and the restart fits the objective.
    fn follow_plan(&mut self, survey: &Survey, seen: &Situation, timing: &Timing) -> Decision {
        let is_capped = seen
            .strained_for
            .is_some_and(|seconds| seconds >= LASTING_STEPS * timing.step)
            && survey.limited(&seen.demand).is_some();
        // The first minutes of a run say little about the hours after them.
        let settling = (timing.step / 2.0 - survey.warm)
            .max(FIRST_STEPS.saturating_sub(self.history.steps().len()) as f64 * timing.step);
        if settling > 0.0 || (seen.strained_for.is_some() && !is_capped) {
            return Decision::Hold(status(survey, seen, timing));
        }
        let mut ladder = Ladder::new(survey, seen.usable);
        let step = self.history.step();
        let was_recovering = std::mem::take(&mut self.recovering);
        let is_advising = self.advising && !was_recovering;
        let plan = match self.plan.take().filter(|_| !was_recovering) {
            Some(plan) if plan.step == step => plan,
            earlier => {
                if is_capped {
                    let need = seen.recovery(survey, timing);
                    ladder = ladder.starting_at(survey.size_for(|position| need[position]));
                }
                let forecast = Forecast::new(&self.history, seen.rate, earlier.is_none());
                let advised = earlier.filter(|_| is_advising).map(|plan| plan.sizes);
                ladder.plan(&forecast, None, advised, step)
            }
        };
        let plan = self.plan.insert(plan);

        let (current, sizes) = (survey.current(), survey.step_towards(&plan.sizes));
        let (from, to) = (survey.slots(&current), survey.slots(&sizes));
        let in_hours = |slot_steps: f64| SlotHours(slot_steps.max(0.0) * timing.step / 3600.0);
        let (saving, price) = (in_hours(plan.saving), in_hours(plan.price));
        let (share_of_price, room) = if is_advising {
            (1.0 - STEADY_WITHIN, 1.0)
        } else {
            (1.0, ROOM_TO_RESTART)
        };
        let pays = plan.saving > plan.price * share_of_price;
        let is_enough = is_capped || plan.carries >= seen.rate * room;
        let verdict = if to == from || !is_enough || (to > from && !pays) || (is_capped && !pays) {
            status(survey, seen, timing)
        } else if !pays {
            Verdict::NotWorthARestart {
                slots: from - to,
                saving,
                price,
            }
        } else if timing.restart() > timing.objective && !is_capped {
            Verdict::RestartTooSlow {
                downtime: timing.downtime.into(),
                objective: timing.objective.into(),
            }
        } else {
            let moved = |position: &usize| {
                (i64::from(sizes[*position]) - i64::from(current[*position]))
                    * (i64::from(to) - i64::from(from))
            };
            let vertex = (0..sizes.len()).max_by_key(moved).unwrap_or(0);
            let (rate, carries) = (Rate(seen.rate), Rate(plan.carries));
            let cause = if to < from {
                Cause::Saving {
                    slots: from - to,
                    saving,
                    price,
                }
            } else {
                Cause::Forecast { rate, carries }
            };
            let need = ladder.needs(plan.carries);
            return Decision::Change(Wish {
                sizes,
                need,
                vertex,
                cause,
            });
        };
        Decision::Hold(verdict)
    }
}

/// What a job that keeps its size is doing.
fn status(survey: &Survey, seen: &Situation, timing: &Timing) -> Verdict {
    let Some(busiest) = survey.busiest() else {
        return Verdict::NoBusyTime;
    };
    let (vertex, busy) = (busiest.name(), Share(busiest.busy()));
    let (lag, objective) = (seen.lag.into(), timing.objective.into());
    let load = seen.fullest.map_or(0.0, |(_, load)| load);
    survey
        .limited(&seen.demand)
        .unwrap_or(match seen.strained_for {
            None => Verdict::KeepingUp {
                busiest: vertex,
                busy,
                objective,
            },
            Some(_) if seen.is_unexplained => Verdict::Blocked {
                busiest: vertex,
                busy,
            },
            Some(_) if load < 1.0 && seen.lag >= 1.0 => Verdict::Draining { lag },
            Some(_) => Verdict::RidingOut {
                vertex,
                lag,
                objective,
            },
        })
}
