//! What a job's configuration says about its size.

use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::ExcludedPeriod;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Policy {
    Lag,
    Utilization,
}

impl fmt::Display for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Lag => "lag",
            Self::Utilization => "utilization",
        })
    }
}

/// Which subtask's busy time stands for its vertex.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BusyAggregator {
    Max,
    Avg,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// Off: nothing is measured or advised.
    pub enabled: bool,
    /// Off: decisions are advice only.
    pub scaling_enabled: bool,
    pub policy: Policy,
    /// How old an unread record may get. Without it, 2 minutes or what the job's restarts need.
    pub lag_objective: Option<Duration>,
    /// The most slots that the job may take.
    pub slot_quota: Option<u32>,
    /// The share of time in garbage collection above which a job is not rescaled.
    pub gc_threshold: f64,
    pub stabilization: Duration,
    pub window: Duration,
    pub busy_aggregator: BusyAggregator,
    pub utilization_target: f64,
    pub utilization_min: f64,
    pub utilization_max: f64,
    pub scale_down_interval: Duration,
    pub scale_down_max_factor: Option<f64>,
    pub scale_up_max_factor: f64,
    pub min_parallelism: u32,
    pub max_parallelism: u32,
    /// Ids or names.
    pub excluded_vertices: BTreeSet<String>,
    pub excluded_periods: Vec<ExcludedPeriod>,
    /// The zone of `excluded_periods`.
    pub time_zone: jiff::tz::TimeZone,
    pub catch_up: Duration,
    pub restart_time: Option<Duration>,
    /// Backlog, in time of input, above which a job that is draining is left alone.
    pub backlog_threshold: Duration,
    /// The partition count of sources whose metrics do not reveal it.
    pub source_partitions: Option<u32>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            enabled: true,
            scaling_enabled: true,
            policy: Policy::Lag,
            lag_objective: None,
            slot_quota: None,
            gc_threshold: 0.3,
            stabilization: Duration::from_mins(5),
            window: Duration::from_mins(15),
            busy_aggregator: BusyAggregator::Max,
            utilization_target: 0.7,
            utilization_min: 0.4,
            utilization_max: 1.0,
            scale_down_interval: Duration::from_hours(1),
            scale_down_max_factor: None,
            scale_up_max_factor: 100_000.0,
            min_parallelism: 1,
            max_parallelism: 200,
            excluded_vertices: BTreeSet::new(),
            excluded_periods: Vec::new(),
            time_zone: jiff::tz::TimeZone::UTC,
            catch_up: Duration::from_mins(30),
            restart_time: None,
            backlog_threshold: Duration::from_mins(5),
            source_partitions: None,
        }
    }
}

impl Settings {
    /// The downtime that the `utilization` policy sizes for. The `lag` policy measures its own.
    pub(crate) fn assumed_downtime(&self) -> Duration {
        self.restart_time.unwrap_or(Duration::from_mins(5))
    }

    /// The largest share of a vertex's subtasks that one step removes. The `lag` policy prices each
    /// restart, so it takes one large step rather than several small ones.
    pub(crate) fn largest_shrink(&self) -> f64 {
        self.scale_down_max_factor.unwrap_or(match self.policy {
            Policy::Lag => 1.0,
            Policy::Utilization => 0.6,
        })
    }
}
