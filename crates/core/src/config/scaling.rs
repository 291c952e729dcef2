//! Fills the scaling settings from their keys.

use super::layer::{Layer, Owner, Written};
use super::table::{
    AGGREGATOR, BACKLOG_THRESHOLD, BOUNDARY, LAG_OBJECTIVE, MAX_PARALLELISM, MIN_PARALLELISM,
    POLICY, RESTART_TIME, SHRINK_FACTOR, TARGET, UTILIZATION_MAX, UTILIZATION_MIN, WINDOW,
};
use super::{ConfigError, Keys, Origin, Warning};
use crate::scaling::{BusyAggregator, Policy, Settings};

const DEFAULT_BOUNDARY: f64 = 0.3;

/// A job that sets one of these was tuned for Flink's rule, and keeps it unless it names a policy.
const UTILIZATION_KEYS: [&str; 5] = [TARGET, BOUNDARY, UTILIZATION_MIN, UTILIZATION_MAX, WINDOW];

/// The settings that these keys give, such as those of [`super::JobConfig::scaling_keys`].
pub fn scaling_settings(keys: &Keys) -> Result<Settings, ConfigError> {
    settings(&Layer::read(
        Written::all(keys, Origin::Job),
        Owner::Job,
        &mut Vec::new(),
    ))
}

pub(super) fn settings(layer: &Layer) -> Result<Settings, ConfigError> {
    let mut s = Settings::default();
    layer.fill("job.autoscaler.enabled", &mut s.enabled)?;
    layer.fill("job.autoscaler.scaling.enabled", &mut s.scaling_enabled)?;
    layer.fill(
        "job.autoscaler.stabilization.interval",
        &mut s.stabilization,
    )?;
    layer.fill(WINDOW, &mut s.window)?;
    layer.fill(
        "job.autoscaler.scale-down.interval",
        &mut s.scale_down_interval,
    )?;
    layer.fill(SHRINK_FACTOR, &mut s.scale_down_max_factor)?;
    layer.fill(
        "job.autoscaler.scale-up.max-factor",
        &mut s.scale_up_max_factor,
    )?;
    layer.fill(MIN_PARALLELISM, &mut s.min_parallelism)?;
    layer.fill(MAX_PARALLELISM, &mut s.max_parallelism)?;
    layer.fill(
        "job.autoscaler.vertex.exclude.ids",
        &mut s.excluded_vertices,
    )?;
    layer.fill("job.autoscaler.excluded.periods", &mut s.excluded_periods)?;
    layer.fill("weir.autoscaler.time-zone", &mut s.time_zone)?;
    layer.fill("job.autoscaler.catch-up.duration", &mut s.catch_up)?;
    layer.fill(RESTART_TIME, &mut s.restart_time)?;
    layer.fill(BACKLOG_THRESHOLD, &mut s.backlog_threshold)?;
    layer.fill(
        "weir.autoscaler.source-partitions",
        &mut s.source_partitions,
    )?;
    layer.fill(LAG_OBJECTIVE, &mut s.lag_objective)?;
    layer.fill("weir.autoscaler.slot-quota", &mut s.slot_quota)?;
    layer.fill(
        "job.autoscaler.memory.gc-pressure.threshold",
        &mut s.gc_threshold,
    )?;
    s.policy = match layer.get(POLICY)? {
        Some("utilization") => Policy::Utilization,
        None if UTILIZATION_KEYS
            .iter()
            .any(|key| layer.setting(key).is_some()) =>
        {
            Policy::Utilization
        }
        _ => Policy::Lag,
    };
    if layer.get(AGGREGATOR)? == Some("AVG") {
        s.busy_aggregator = BusyAggregator::Avg;
    }
    fill_band(layer, &mut s)?;

    let (min, max) = (s.min_parallelism, s.max_parallelism);
    if min > max {
        let problem = format!("min-parallelism ({min}) must not be above max-parallelism ({max})");
        return Err(layer.conflict(&[MIN_PARALLELISM, MAX_PARALLELISM], problem));
    }
    Ok(s)
}

fn fill_band(layer: &Layer, s: &mut Settings) -> Result<(), ConfigError> {
    layer.fill(TARGET, &mut s.utilization_target)?;
    let target = s.utilization_target;
    let boundary = layer.get(BOUNDARY)?.unwrap_or(DEFAULT_BOUNDARY);
    // Rounded, so that 0.7 - 0.3 is 0.4.
    let edge = |share: f64| (share * 1e9).round() / 1e9;
    let min = layer
        .get(UTILIZATION_MIN)?
        .unwrap_or(edge(target - boundary).clamp(0.0, target));
    let max = layer
        .get(UTILIZATION_MAX)?
        .unwrap_or(edge(target + boundary).clamp(target, 1.0));
    if min > target {
        let problem = format!("utilization.min ({min}) must not be above the target ({target})");
        return Err(layer.conflict(&[UTILIZATION_MIN, TARGET], problem));
    }
    if max < target {
        let problem = format!("utilization.max ({max}) must not be below the target ({target})");
        return Err(layer.conflict(&[UTILIZATION_MAX, TARGET], problem));
    }
    (s.utilization_min, s.utilization_max) = (min, max);
    Ok(())
}

/// Warns of scaling keys that are valid and change nothing.
pub(super) fn idle_settings(layer: &Layer, policy: Policy) -> impl Iterator<Item = Warning> {
    let both_edges = layer
        .setting(UTILIZATION_MIN)
        .and(layer.setting(UTILIZATION_MAX));
    let boundary = both_edges
        .and(layer.setting(BOUNDARY))
        .map(|boundary| boundary.no_effect("utilization.min and utilization.max are both set"));
    let aggregator = layer
        .setting(AGGREGATOR)
        .filter(|aggregator| aggregator.text.eq_ignore_ascii_case("MIN"))
        .map(|aggregator| aggregator.no_effect("Weir does not support MIN, and uses MAX"));
    let unused = match policy {
        Policy::Lag => [&UTILIZATION_KEYS[..], &[BACKLOG_THRESHOLD]].concat(),
        Policy::Utilization => vec![LAG_OBJECTIVE],
    };
    let unused = (unused.into_iter().filter_map(|key| layer.setting(key)))
        .map(move |setting| setting.no_effect(format!("`{POLICY}` is `{policy}`")));
    boundary.into_iter().chain(aggregator).chain(unused)
}
