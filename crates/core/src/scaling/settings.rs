//! What a job's configuration says about its size.

use std::collections::BTreeSet;
use std::time::Duration;

use super::ExcludedPeriod;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    Utilization,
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
    pub stabilization: Duration,
    pub window: Duration,
    pub busy_aggregator: BusyAggregator,
    pub utilization_target: f64,
    pub utilization_min: f64,
    pub utilization_max: f64,
    pub scale_down_interval: Duration,
    pub scale_down_max_factor: f64,
    pub scale_up_max_factor: f64,
    pub min_parallelism: u32,
    pub max_parallelism: u32,
    /// Ids or names.
    pub excluded_vertices: BTreeSet<String>,
    pub excluded_periods: Vec<ExcludedPeriod>,
    /// The zone of `excluded_periods`.
    pub time_zone: jiff::tz::TimeZone,
    pub catch_up: Duration,
    pub restart_time: Duration,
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
            policy: Policy::Utilization,
            stabilization: Duration::from_mins(5),
            window: Duration::from_mins(15),
            busy_aggregator: BusyAggregator::Max,
            utilization_target: 0.7,
            utilization_min: 0.4,
            utilization_max: 1.0,
            scale_down_interval: Duration::from_hours(1),
            scale_down_max_factor: 0.6,
            scale_up_max_factor: 100_000.0,
            min_parallelism: 1,
            max_parallelism: 200,
            excluded_vertices: BTreeSet::new(),
            excluded_periods: Vec::new(),
            time_zone: jiff::tz::TimeZone::UTC,
            catch_up: Duration::from_mins(30),
            restart_time: Duration::from_mins(5),
            backlog_threshold: Duration::from_mins(5),
            source_partitions: None,
        }
    }
}
