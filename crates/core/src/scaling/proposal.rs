//! From what a policy wishes for to what may be done: free slots, the quota, switches and excluded periods.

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
    /// The way down for a job that takes more slots than its quota, if its limits leave one.
    pub(super) fn to_quota(survey: &Survey, need: &[f64]) -> Option<Self> {
        let quota = survey.settings.slot_quota?;
        let current = survey.current();
        let slots = survey.slots(&current);
        if slots <= quota {
            return None;
        }
        // Twice the need, so that the job keeps as much headroom as the quota has room for.
        let need: Vec<f64> = need.iter().map(|need| need * 2.0).collect();
        let sizes = largest_within(survey, quota, |share| {
            let sizes = survey.size_for(|position| need[position] * share);
            sizes
                .into_iter()
                .zip(&current)
                .map(|(size, &current)| size.min(current))
                .collect()
        });
        let vertex =
            (0..sizes.len()).max_by_key(|&position| current[position] - sizes[position])?;
        let cause = Cause::OverQuota { slots, quota };
        (survey.slots(&sizes) < slots).then_some(Self {
            sizes,
            need,
            vertex,
            cause,
        })
    }

    fn outcome(self, survey: &Survey, room: Room, now: Time) -> Outcome {
        let settings = survey.settings;
        let current = survey.current();
        let (held, wished) = (survey.slots(&current), survey.slots(&self.sizes));
        let quota = settings
            .slot_quota
            .map_or(u32::MAX, |quota| quota.max(held));
        let (available, shortfall) = match room {
            Room::Elastic => (quota, None),
            Room::Limited {
                free_slots,
                slots_per_taskmanager,
            } => {
                let available = held.saturating_add(free_slots).min(quota);
                let slots = wished.min(quota).saturating_sub(available);
                let taskmanagers = slots.div_ceil(slots_per_taskmanager.max(1));
                (
                    available,
                    (slots > 0).then_some(Shortfall {
                        slots,
                        taskmanagers,
                    }),
                )
            }
        };
        let sizes = if wished > available {
            self.trimmed(survey, &current, available)
        } else {
            self.sizes.clone()
        };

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
                slots_short: shortfall
                    .map_or(wished.saturating_sub(available), |short| short.slots),
            }
        };
        let grows = |sizes: &[u32]| sizes[self.vertex] > current[self.vertex];
        let mut periods = settings.excluded_periods.iter();
        let mut proposal = None;
        let verdict = if sizes == current || (grows(&self.sizes) && !grows(&sizes)) {
            let wanted = rescale(&self.sizes);
            match shortfall {
                Some(Shortfall { taskmanagers, .. }) => Verdict::NoFreeSlots {
                    wanted,
                    taskmanagers,
                },
                None => Verdict::AtQuota { wanted, quota },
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

    fn trimmed(&self, survey: &Survey, current: &[u32], slots: u32) -> Vec<u32> {
        largest_within(survey, slots, |share| {
            let mut sizes = survey.size_for(|position| self.need[position] * share);
            for ((size, &wished), &current) in sizes.iter_mut().zip(&self.sizes).zip(current) {
                *size = (*size).max(current).min(wished);
            }
            sizes
        })
    }
}

/// The size for the largest share of a need that fits in `slots`. Every vertex gets the same
/// share, because the job is only as fast as the one that gets least.
fn largest_within(survey: &Survey, slots: u32, size_for: impl Fn(f64) -> Vec<u32>) -> Vec<u32> {
    let (mut fits, mut too_much) = (0.0_f64, 1.0);
    for _ in 0..FITTING_STEPS {
        let share = fits.midpoint(too_much);
        if survey.slots(&size_for(share)) <= slots {
            fits = share;
        } else {
            too_much = share;
        }
    }
    size_for(fits)
}
