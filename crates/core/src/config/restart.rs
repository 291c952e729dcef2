//! Chooses a job's restart strategy.
//!
//! The first of job and cluster that has a type supplies the type and every parameter. What it
//! lacks comes from the defaults, never from the other level.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::kind::Version;
use super::layer::{Layer, Owner, Setting, Written};
use super::table::{CHECKPOINT_INTERVAL, FLINK_VERSION, Group};
use super::{ConfigError, Facts, Keys, Origin, Warning, format_duration};
use crate::restart::{Strategy, key};

const ONE_SECOND: Duration = Duration::from_secs(1);
const OWN_VERSION: Version = Version(1, 18);
const NEWER_DEFAULTS_SINCE: Version = Version(1, 19);

/// Who set a job's restart strategy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RestartLevel {
    /// The job's own keys, or a rule.
    Job,
    Cluster,
    /// Nobody: it follows from whether the job takes checkpoints.
    Default,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RestartChoice {
    pub strategy: Strategy,
    pub level: RestartLevel,
    pub warnings: Vec<Warning>,
}

/// The strategy of a job with these keys on a cluster with those. Only what bears on the choice
/// is checked.
pub fn choose_restart(
    job: &Keys,
    cluster: &Keys,
    facts: Facts<'_>,
) -> Result<RestartChoice, ConfigError> {
    let mut warnings = Vec::new();
    let job = Layer::read(Written::all(job, Origin::Job), Owner::Job, &mut warnings);
    let cluster = Layer::read(
        Written::all(cluster, Origin::Cluster),
        Owner::Job,
        &mut warnings,
    );
    let (strategy, level) = choose(&job, &cluster, facts)?;
    warnings.extend(idle_parameters(&job)?);
    warnings.extend(idle_parameters(&cluster)?);
    Ok(RestartChoice {
        strategy,
        level,
        warnings,
    })
}

/// The strategy that these keys set by themselves, as in a job's `flink.configuration`.
pub fn restart_strategy_in(keys: &Keys, facts: Facts<'_>) -> Result<Option<Strategy>, ConfigError> {
    let choice = choose_restart(keys, &Keys::new(), facts)?;
    Ok((choice.level == RestartLevel::Job).then_some(choice.strategy))
}

pub(super) fn choose(
    job: &Layer,
    cluster: &Layer,
    facts: Facts<'_>,
) -> Result<(Strategy, RestartLevel), ConfigError> {
    let reported = facts.flink_version.and_then(Version::parse);
    let version = job
        .get(FLINK_VERSION)?
        .or(reported)
        .or(cluster.get(FLINK_VERSION)?);
    let newer = version.unwrap_or(OWN_VERSION) >= NEWER_DEFAULTS_SINCE;
    let interval: Option<Duration> = job
        .get(CHECKPOINT_INTERVAL)?
        .or(cluster.get(CHECKPOINT_INTERVAL)?);

    let cluster_type = type_of(cluster)?;
    if let Some(job_type) = type_of(job)? {
        // As in Flink, the overridden strategy must parse, but its ranges do not matter.
        for parameter in cluster.group(Group::RestartParameter) {
            if Some(strategy_of(parameter)) == cluster_type {
                parameter.parsed()?;
            }
        }
        return Ok((build(job_type, job, newer)?, RestartLevel::Job));
    }
    if let Some(cluster_type) = cluster_type {
        return Ok((build(cluster_type, cluster, newer)?, RestartLevel::Cluster));
    }
    let checkpointing = facts
        .checkpointing
        .unwrap_or(interval.is_some_and(|interval| !interval.is_zero()));
    let strategy = match (checkpointing, newer) {
        (false, _) => Strategy::None,
        (true, false) => Strategy::FixedDelay {
            attempts: Strategy::UNLIMITED,
            delay: ONE_SECOND,
        },
        (true, true) => exponential_delay(&Layer::default(), newer)?,
    };
    Ok((strategy, RestartLevel::Default))
}

/// Warns of parameters that belong to a strategy which this level does not choose.
pub(super) fn idle_parameters(level: &Layer) -> Result<Vec<Warning>, ConfigError> {
    let chosen = type_of(level)?;
    let idle = level
        .group(Group::RestartParameter)
        .filter(|parameter| Some(strategy_of(parameter)) != chosen);
    let warn = |parameter: &Setting| {
        let needed = strategy_of(parameter);
        parameter.no_effect(match chosen {
            Some(chosen) => format!("`{}` is {chosen}, not {needed}", key::TYPE),
            None => format!("it needs `{}: {needed}` beside it", key::TYPE),
        })
    };
    Ok(idle.map(warn).collect())
}

fn type_of(level: &Layer) -> Result<Option<&'static str>, ConfigError> {
    Ok(level.get(key::TYPE)?.filter(|name| *name != "fallback"))
}

fn strategy_of(parameter: &Setting) -> &'static str {
    parameter
        .known
        .key
        .name
        .split('.')
        .nth(1)
        .unwrap_or_default()
}

fn build(type_name: &str, level: &Layer, newer: bool) -> Result<Strategy, ConfigError> {
    Ok(match type_name {
        "fixed-delay" => Strategy::FixedDelay {
            attempts: level.get(key::FIXED_ATTEMPTS)?.unwrap_or(1),
            delay: level.get(key::FIXED_DELAY)?.unwrap_or(ONE_SECOND),
        },
        "failure-rate" => Strategy::FailureRate {
            max_failures: level.get(key::RATE_FAILURES)?.unwrap_or(1),
            interval: level
                .get(key::RATE_INTERVAL)?
                .unwrap_or(Duration::from_mins(1)),
            delay: level.get(key::RATE_DELAY)?.unwrap_or(ONE_SECOND),
        },
        "exponential-delay" => exponential_delay(level, newer)?,
        _ => Strategy::None,
    })
}

fn exponential_delay(level: &Layer, newer: bool) -> Result<Strategy, ConfigError> {
    let (cap_minutes, multiplier) = if newer { (1, 1.5) } else { (5, 2.0) };
    let initial_backoff = level.get(key::INITIAL_BACKOFF)?.unwrap_or(ONE_SECOND);
    let max_backoff = level
        .get(key::MAX_BACKOFF)?
        .unwrap_or(Duration::from_mins(cap_minutes));
    if initial_backoff > max_backoff {
        let (initial, max) = (
            format_duration(initial_backoff),
            format_duration(max_backoff),
        );
        let problem = format!("initial-backoff ({initial}) must not be above max-backoff ({max})");
        return Err(level.conflict(&[key::INITIAL_BACKOFF, key::MAX_BACKOFF], problem));
    }
    Ok(Strategy::ExponentialDelay {
        initial_backoff,
        max_backoff,
        multiplier: level.get(key::MULTIPLIER)?.unwrap_or(multiplier),
        reset_threshold: level
            .get(key::RESET_THRESHOLD)?
            .unwrap_or(Duration::from_hours(1)),
        jitter_factor: level.get(key::JITTER_FACTOR)?.unwrap_or(0.1),
        attempts: level
            .get(key::BACKOFF_ATTEMPTS)?
            .unwrap_or(Strategy::UNLIMITED),
    })
}
