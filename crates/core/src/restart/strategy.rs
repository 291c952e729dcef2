//! The strategies and their spelling in Flink's keys.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::config::{Keys, format_duration};

pub(crate) mod key {
    pub(crate) const TYPE: &str = "restart-strategy.type";
    pub(crate) const FIXED_ATTEMPTS: &str = "restart-strategy.fixed-delay.attempts";
    pub(crate) const FIXED_DELAY: &str = "restart-strategy.fixed-delay.delay";
    pub(crate) const RATE_FAILURES: &str =
        "restart-strategy.failure-rate.max-failures-per-interval";
    pub(crate) const RATE_INTERVAL: &str = "restart-strategy.failure-rate.failure-rate-interval";
    pub(crate) const RATE_DELAY: &str = "restart-strategy.failure-rate.delay";
    pub(crate) const INITIAL_BACKOFF: &str = "restart-strategy.exponential-delay.initial-backoff";
    pub(crate) const MAX_BACKOFF: &str = "restart-strategy.exponential-delay.max-backoff";
    pub(crate) const MULTIPLIER: &str = "restart-strategy.exponential-delay.backoff-multiplier";
    pub(crate) const RESET_THRESHOLD: &str =
        "restart-strategy.exponential-delay.reset-backoff-threshold";
    pub(crate) const JITTER_FACTOR: &str = "restart-strategy.exponential-delay.jitter-factor";
    pub(crate) const BACKOFF_ATTEMPTS: &str =
        "restart-strategy.exponential-delay.attempts-before-reset-backoff";
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Strategy {
    /// The first failure is final.
    None,
    /// Restarts `attempts` times in the job's life.
    FixedDelay { attempts: u32, delay: Duration },
    /// Restarts while no `interval` holds more than `max_failures` failures.
    FailureRate {
        max_failures: u32,
        interval: Duration,
        delay: Duration,
    },
    /// Waits longer at each attempt, and starts over once the job has run for `reset_threshold`.
    ExponentialDelay {
        initial_backoff: Duration,
        max_backoff: Duration,
        multiplier: f64,
        reset_threshold: Duration,
        jitter_factor: f64,
        attempts: u32,
    },
}

impl Strategy {
    /// The largest count that Flink takes, which is its way to say "no limit".
    pub const UNLIMITED: u32 = i32::MAX.unsigned_abs();

    /// The value of `restart-strategy.type`.
    pub fn type_name(&self) -> &'static str {
        match self {
            Self::None => "none",
            Self::FixedDelay { .. } => "fixed-delay",
            Self::FailureRate { .. } => "failure-rate",
            Self::ExponentialDelay { .. } => "exponential-delay",
        }
    }

    /// Flink's keys for this strategy. All are given, so that no version's defaults play a part.
    pub fn to_keys(&self) -> Keys {
        let parameters = match *self {
            Self::None => vec![],
            Self::FixedDelay { attempts, delay } => vec![
                (key::FIXED_ATTEMPTS, attempts.to_string()),
                (key::FIXED_DELAY, format_duration(delay)),
            ],
            Self::FailureRate {
                max_failures,
                interval,
                delay,
            } => vec![
                (key::RATE_FAILURES, max_failures.to_string()),
                (key::RATE_INTERVAL, format_duration(interval)),
                (key::RATE_DELAY, format_duration(delay)),
            ],
            Self::ExponentialDelay {
                initial_backoff,
                max_backoff,
                multiplier,
                reset_threshold,
                jitter_factor,
                attempts,
            } => vec![
                (key::INITIAL_BACKOFF, format_duration(initial_backoff)),
                (key::MAX_BACKOFF, format_duration(max_backoff)),
                (key::MULTIPLIER, format!("{multiplier:?}")),
                (key::RESET_THRESHOLD, format_duration(reset_threshold)),
                (key::JITTER_FACTOR, format!("{jitter_factor:?}")),
                (key::BACKOFF_ATTEMPTS, attempts.to_string()),
            ],
        };
        parameters
            .into_iter()
            .chain([(key::TYPE, self.type_name().to_owned())])
            .map(|(key, value)| (key.to_owned(), value))
            .collect()
    }
}

impl fmt::Display for Strategy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (", self.type_name())?;
        match *self {
            Self::None => f.write_str("no restart"),
            Self::FixedDelay { attempts, delay } => {
                let (attempts, delay) = (allowance(attempts), format_duration(delay));
                write!(f, "{attempts}, each after {delay}")
            }
            Self::FailureRate {
                max_failures,
                interval,
                delay,
            } => write!(
                f,
                "{} in any {}, each after {}",
                allowance(max_failures),
                format_duration(interval),
                format_duration(delay),
            ),
            Self::ExponentialDelay {
                initial_backoff,
                max_backoff,
                multiplier,
                reset_threshold,
                jitter_factor,
                attempts,
            } => write!(
                f,
                "{}, from {} x{multiplier} up to {}, jitter {jitter_factor}, reset after {}",
                allowance(attempts),
                format_duration(initial_backoff),
                format_duration(max_backoff),
                format_duration(reset_threshold),
            ),
        }?;
        f.write_str(")")
    }
}

pub(super) fn allowance(attempts: u32) -> String {
    match attempts {
        1 => "1 attempt".to_owned(),
        Strategy::UNLIMITED.. => "unlimited attempts".to_owned(),
        _ => format!("{attempts} attempts"),
    }
}
