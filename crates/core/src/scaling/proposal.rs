//! From what a policy wishes for to what may be done: free slots, switches and excluded periods.

use super::survey::Survey;
use super::verdict::{Cause, Move, Rescale, Verdict};
use super::{Room, Shortfall};
use crate::graph::Parallelism;
use crate::time::Time;

/// Halvings in the search for the growth that fits: enough to tell apart any two parallelisms.
const FITTING_STEPS: u32 = 16;

pub(super) enum Decision {
    Hold(Verdict),
    Change(Wish),
}

/// A size that a policy would take now, within each vertex's limits.
pub(super) struct Wish {
    pub sizes: Vec<u32>,
    /// The capacity that each vertex was sized for.
    pub need: Vec<f64>,
    /// The vertex that `cause` speaks of.
    pub vertex: usize,
    pub cause: Cause,
}

pub(super) struct Outcome {
    pub verdict: Verdict,
    pub proposal: Option<Parallelism>,
    pub shortfall: Option<Shortfall>,
}

impl Decision {
    pub(super) fn outcome(self, survey: &Survey, room: Room, now: Time) -> Outcome {
        match self {
            Self::Hold(verdict) => Outcome {
                verdict,
                proposal: None,
                shortfall: None,
            },
            Self::Change(wish) => wish.outcome(survey, room, now),
        }
    }
}

impl Wish {
    fn outcome(self, survey: &Survey, room: Room, now: Time) -> Outcome {
        let settings = survey.settings;
        let current = survey.current();
        let grows = |sizes: &[u32]| sizes[self.vertex] > current[self.vertex];
        let (sizes, shortfall) = self.fit(survey, &current, room);
        let rescale = |sizes: &[u32]| {
            let changes = sizes.iter().zip(&current).filter(|(to, from)| to != from);
            Rescale {
                change: Move {
                    vertex: survey.vertices[self.vertex].name(),
                    from: current[self.vertex],
                    to: sizes[self.vertex],
                    others: changes.skip(1).count() as u32,
                },
                cause: self.cause.clone(),
                slots_short: shortfall.map_or(0, |shortfall| shortfall.slots),
            }
        };
        let mut periods = settings.excluded_periods.iter();
        let mut proposal = None;
        let verdict =
            if let Some(shortfall) = shortfall.filter(|_| grows(&self.sizes) && !grows(&sizes)) {
                Verdict::NoFreeSlots {
                    wanted: rescale(&self.sizes),
                    taskmanagers: shortfall.taskmanagers,
                }
            } else if !settings.scaling_enabled {
                Verdict::ScalingDisabled(rescale(&sizes))
            } else if let Some(period) =
                periods.find(|period| period.contains(now, &settings.time_zone))
            {
                Verdict::ExcludedPeriod {
                    wanted: rescale(&sizes),
                    period: period.to_string(),
                }
            } else {
                proposal = Some(survey.parallelism(&sizes));
                if grows(&sizes) {
                    Verdict::ScaleUp(rescale(&sizes))
                } else {
                    Verdict::ScaleDown(rescale(&sizes))
                }
            };
        Outcome {
            verdict,
            proposal,
            shortfall,
        }
    }

    /// Trims growth to the free slots. Every vertex gets the same share of its need, because the
    /// job is only as fast as the one that gets least.
    fn fit(&self, survey: &Survey, current: &[u32], room: Room) -> (Vec<u32>, Option<Shortfall>) {
        let Room::Limited {
            free_slots,
            slots_per_taskmanager,
        } = room
        else {
            return (self.sizes.clone(), None);
        };
        let available = survey.slots(current).saturating_add(free_slots);
        let slots = survey.slots(&self.sizes).saturating_sub(available);
        if slots == 0 {
            return (self.sizes.clone(), None);
        }
        let trimmed = |share: f64| {
            let mut sizes = survey.size_for(|position| self.need[position] * share);
            for ((size, &wished), &current) in sizes.iter_mut().zip(&self.sizes).zip(current) {
                *size = (*size).max(current).min(wished);
            }
            sizes
        };
        let (mut fits, mut too_much) = (0.0_f64, 1.0);
        for _ in 0..FITTING_STEPS {
            let share = fits.midpoint(too_much);
            if survey.slots(&trimmed(share)) <= available {
                fits = share;
            } else {
                too_much = share;
            }
        }
        let taskmanagers = slots.div_ceil(slots_per_taskmanager.max(1));
        (
            trimmed(fits),
            Some(Shortfall {
                slots,
                taskmanagers,
            }),
        )
    }
}
