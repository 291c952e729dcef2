//! Why a job should change size, or why not.

use std::fmt;

use serde::Serialize;

use super::limits::Ceiling;
use super::wording::{Name, Rate, Seconds, Share, SlotHours};
use crate::text::Count;

/// A change of size, told by the vertex that calls for it most.
#[derive(Clone, Debug, Serialize)]
pub(super) struct Move {
    pub vertex: Name,
    pub from: u32,
    pub to: u32,
    /// How many other vertices change with it.
    pub others: u32,
}

impl fmt::Display for Move {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            vertex,
            from,
            to,
            others,
        } = self;
        let verb = if to > from { "grow" } else { "shrink" };
        write!(f, "{verb} {vertex} from {from} to {to}")?;
        match others {
            0 => Ok(()),
            1 => f.write_str(" and resize 1 other vertex"),
            _ => write!(f, " and resize {others} other vertices"),
        }
    }
}

/// Why a policy wants a change.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "cause", rename_all = "snake_case")]
pub(super) enum Cause {
    Overloaded {
        busy: Share,
        demand: Rate,
        capacity: Rate,
        target: Share,
    },
    Backlog {
        lag: Seconds,
        catch_up: Seconds,
        demand: Rate,
        capacity: Rate,
    },
    Underused {
        busy: Share,
        floor: Share,
    },
    NeverKeptUp {
        demand: Rate,
        capacity: Rate,
    },
    Behind {
        lag: Seconds,
        objective: Seconds,
        demand: Rate,
        capacity: Rate,
    },
    Saturated {
        duration: Seconds,
        objective: Seconds,
    },
    Forecast {
        rate: Rate,
        carries: Rate,
    },
    Saving {
        slots: u32,
        saving: SlotHours,
        price: SlotHours,
    },
    BoughtNothing {
        capacity: Rate,
    },
    OverQuota {
        slots: u32,
        quota: u32,
    },
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Overloaded {
                busy,
                demand,
                capacity,
                target,
            } => write!(
                f,
                "it is {busy} busy against a target of {target}, with {demand} to take and capacity for {capacity}"
            ),
            Self::Backlog {
                lag,
                catch_up,
                demand,
                capacity,
            } => write!(
                f,
                "with {demand} to take and capacity for {capacity}, it would not drain {lag} of backlog within {catch_up}"
            ),
            Self::NeverKeptUp { demand, capacity } => write!(
                f,
                "it has been saturated from the start, with {demand} to take and capacity for {capacity}"
            ),
            Self::Behind {
                lag,
                objective,
                demand,
                capacity,
            } => write!(
                f,
                "with {demand} to take and capacity for {capacity}, a lag of {lag} puts the objective of {objective} at risk"
            ),
            Self::Saturated {
                duration,
                objective,
            } => write!(
                f,
                "the job has been saturated for {duration} and a source reports no backlog, so the objective of {objective} may be at risk"
            ),
            Self::Forecast { rate, carries } => write!(
                f,
                "the traffic, now {rate}, is about to outgrow the job, and the new size carries {carries}"
            ),
            Self::Saving {
                slots,
                saving,
                price,
            } => write!(
                f,
                "freeing {} should save {saving}, and a restart is priced at {price}",
                Count(*slots, "slot")
            ),
            Self::OverQuota { slots, quota } => {
                write!(f, "the job takes {slots} slots, and its quota is {quota}")
            }
            Self::BoughtNothing { capacity } => write!(
                f,
                "the last step bought nothing, since it still takes only {capacity}"
            ),
            Self::Underused { busy, floor } => {
                write!(f, "it is {busy} busy, and the band starts at {floor}")
            }
        }
    }
}

/// A change of size with its cause.
#[derive(Clone, Debug, Serialize)]
pub(super) struct Rescale {
    #[serde(flatten)]
    pub change: Move,
    #[serde(flatten)]
    pub cause: Cause,
    /// The slots that it would take on top of those that it can have.
    pub slots_short: u32,
}

impl fmt::Display for Rescale {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.change, self.cause)?;
        match self.slots_short {
            0 => Ok(()),
            short => write!(
                f,
                "; the full size would take {}",
                Count(short, "more slot")
            ),
        }
    }
}

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "code", rename_all = "snake_case")]
pub(super) enum Verdict {
    Disabled,
    NotRunning,
    MetricsMissing {
        vertex: Name,
    },
    MetricsStale {
        age: Seconds,
    },
    Stuck {
        vertex: Name,
        duration: Seconds,
    },
    Stabilizing {
        uptime: Seconds,
        interval: Seconds,
    },
    Collecting {
        measured: Seconds,
        window: Seconds,
    },
    Balanced {
        busiest: Name,
        busy: Share,
        min: Share,
        max: Share,
    },
    NoBusyTime,
    KeepingUp {
        busiest: Name,
        busy: Share,
        objective: Seconds,
    },
    RidingOut {
        vertex: Name,
        lag: Seconds,
        objective: Seconds,
    },
    Blocked {
        busiest: Name,
        busy: Share,
    },
    NotWorthARestart {
        slots: u32,
        saving: SlotHours,
        price: SlotHours,
    },
    RestartTooSlow {
        downtime: Seconds,
        objective: Seconds,
    },
    MemoryPressure {
        share: Share,
        threshold: Share,
    },
    AtQuota {
        #[serde(flatten)]
        wanted: Rescale,
        quota: u32,
    },
    Draining {
        lag: Seconds,
    },
    Limited {
        vertex: Name,
        demand: Rate,
        capacity: Rate,
        ceiling: Ceiling,
    },
    ShrinkDelayed {
        vertex: Name,
        busy: Share,
        left: Seconds,
    },
    NoFreeSlots {
        #[serde(flatten)]
        wanted: Rescale,
        taskmanagers: u32,
    },
    ScalingDisabled(Rescale),
    ExcludedPeriod {
        #[serde(flatten)]
        wanted: Rescale,
        period: String,
    },
    ScaleUp(Rescale),
    ScaleDown(Rescale),
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Disabled => f.write_str("job.autoscaler.enabled is false"),
            Self::NotRunning => f.write_str("waiting for every task to run"),
            Self::MetricsMissing { vertex } => write!(f, "waiting for the metrics of {vertex}"),
            Self::MetricsStale { age } => write!(f, "the job's metrics have not moved for {age}"),
            Self::Stuck { vertex, duration } => write!(
                f,
                "{vertex} has been busy for {duration} without taking a record, which more subtasks would not cure"
            ),
            Self::Stabilizing { uptime, interval } => {
                write!(
                    f,
                    "letting the job settle: it has run for {uptime} of {interval}"
                )
            }
            Self::Collecting { measured, window } => {
                write!(f, "collecting metrics: {measured} of {window} so far")
            }
            Self::Balanced {
                busiest,
                busy,
                min,
                max,
            } => write!(
                f,
                "no rescale is called for: the busiest vertex, {busiest}, is {busy} busy, and the band is {min} to {max}"
            ),
            Self::KeepingUp {
                busiest,
                busy,
                objective,
            } => write!(
                f,
                "keeping within the objective of {objective}: the busiest vertex, {busiest}, is {busy} busy"
            ),
            Self::RidingOut {
                vertex,
                lag,
                objective,
            } => write!(
                f,
                "riding out a burst: {vertex} is saturated, with a lag of {lag} against an objective of {objective}"
            ),
            Self::Blocked { busiest, busy } => write!(
                f,
                "the job is backpressured while its busiest vertex, {busiest}, is only {busy} busy, which more subtasks would not cure"
            ),
            Self::NotWorthARestart {
                slots,
                saving,
                price,
            } => write!(
                f,
                "freeing {} would save only {saving}, and a restart is priced at {price}",
                Count(*slots, "slot")
            ),
            Self::RestartTooSlow {
                downtime,
                objective,
            } => write!(
                f,
                "another size would pay, but a restart of {downtime} does not fit the objective of {objective}"
            ),
            Self::MemoryPressure { share, threshold } => write!(
                f,
                "a TaskManager spends {share} of its time collecting garbage, above the threshold of {threshold}: the job is short of memory, not of subtasks"
            ),
            Self::AtQuota { wanted, quota } => write!(
                f,
                "the quota of {} is used up, or Weir would {wanted}",
                Count(*quota, "slot")
            ),
            Self::NoBusyTime => {
                f.write_str("no running vertex reports its busy time, so the job keeps its size")
            }
            Self::Draining { lag } => {
                write!(f, "leaving the job to drain {lag} of backlog")
            }
            Self::Limited {
                vertex,
                demand,
                capacity,
                ceiling,
            } => write!(
                f,
                "{vertex} limits the job, with {demand} to take and capacity for {capacity}, and cannot grow: {ceiling}"
            ),
            Self::ShrinkDelayed { vertex, busy, left } => write!(
                f,
                "{vertex} is only {busy} busy, and shrinks in {left} if that lasts"
            ),
            Self::NoFreeSlots {
                wanted,
                taskmanagers,
            } => write!(
                f,
                "it takes {} ({} or {}) to {}: {}",
                Count(wanted.slots_short, "more slot"),
                Count(*taskmanagers, "TaskManager"),
                if *taskmanagers == 1 {
                    "worker"
                } else {
                    "workers"
                },
                wanted.change,
                wanted.cause
            ),
            Self::ScalingDisabled(wanted) => {
                write!(
                    f,
                    "job.autoscaler.scaling.enabled is false, or Weir would {wanted}"
                )
            }
            Self::ExcludedPeriod { wanted, period } => {
                write!(
                    f,
                    "outside the excluded period `{period}` Weir would {wanted}"
                )
            }
            Self::ScaleUp(rescale) | Self::ScaleDown(rescale) => rescale.fmt(f),
        }
    }
}
