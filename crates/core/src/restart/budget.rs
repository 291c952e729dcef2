//! What a job has used of its restart strategy.

use std::collections::VecDeque;
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::strategy::{Strategy, allowance};
use crate::config::format_duration;
use crate::time::{Time, millis};

/// A failure rate is exact up to this many failures in its interval. Beyond that, failures are
/// dated to within this fraction of the interval, which bounds the stored record.
const EXACT_FAILURES: u32 = 4096;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Decision {
    Restart {
        /// Counted from the failure.
        delay: Duration,
        /// False if the failure joined a restart that was already waiting.
        new_attempt: bool,
    },
    Fail(Exhausted),
}

/// Why a strategy allows no further restart.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Exhausted {
    NoRestarts,
    Attempts {
        allowed: u32,
    },
    FailureRate {
        failures: u32,
        allowed: u32,
        interval: Duration,
    },
    Backoff {
        allowed: u32,
        reset_threshold: Duration,
    },
}

impl fmt::Display for Exhausted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::NoRestarts => f.write_str("the restart strategy is none"),
            Self::Attempts { allowed } => {
                write!(
                    f,
                    "fixed-delay allows {}, and none is left",
                    allowance(allowed)
                )
            }
            Self::FailureRate {
                failures,
                allowed,
                interval,
            } => write!(
                f,
                "{failures} failures within {}, and failure-rate allows {allowed}",
                format_duration(interval)
            ),
            Self::Backoff {
                allowed,
                reset_threshold,
            } => write!(
                f,
                "exponential-delay allows {} until the job has run for {}, and none is left",
                allowance(allowed),
                format_duration(reset_threshold)
            ),
        }
    }
}

/// The failures that count against a job.
///
/// New parameters apply to the failures counted so far. A strategy of another type counts in
/// another way, so it starts from nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Budget {
    /// The type of the strategy that did the counting.
    counted_by: String,
    attempts: u32,
    /// For exponential-delay: when the latest restart was due.
    restart_at: Option<Time>,
    /// For failure-rate: failures in the interval, each with the number of attempts before it.
    recent: VecDeque<(Time, u32)>,
}

impl Budget {
    /// Restarts granted so far; under exponential-delay, since the backoff was last reset.
    pub fn attempts(&self) -> u32 {
        self.attempts
    }

    /// Counts a failure at `now`. `jitter` is a random number, uniform in -1..=1.
    pub fn on_failure(&mut self, strategy: &Strategy, now: Time, jitter: f64) -> Decision {
        if *strategy != Strategy::None && self.counted_by != strategy.type_name() {
            *self = Self {
                counted_by: strategy.type_name().to_owned(),
                ..Self::default()
            };
        }
        match *strategy {
            Strategy::None => Decision::Fail(Exhausted::NoRestarts),
            Strategy::FixedDelay { attempts, .. } if self.attempts >= attempts => {
                Decision::Fail(Exhausted::Attempts { allowed: attempts })
            }
            Strategy::FixedDelay { delay, .. } => self.grant(delay),
            Strategy::FailureRate {
                max_failures,
                interval,
                delay,
            } => {
                let earlier = self.failures_within(interval, now);
                if earlier >= max_failures {
                    return Decision::Fail(Exhausted::FailureRate {
                        failures: earlier.saturating_add(1),
                        allowed: max_failures,
                        interval,
                    });
                }
                self.remember(now, interval);
                self.grant(delay)
            }
            Strategy::ExponentialDelay {
                initial_backoff,
                max_backoff,
                multiplier,
                reset_threshold,
                jitter_factor,
                attempts,
            } => {
                // A cap that was lowered, or a clock that was set back, shortens the wait.
                self.restart_at = self.restart_at.map(|due| due.min(now + max_backoff));
                match self.restart_at {
                    Some(due) if now <= due => {
                        return Decision::Restart {
                            delay: due.since(now),
                            new_attempt: false,
                        };
                    }
                    Some(due) if now.since(due) >= reset_threshold => self.attempts = 0,
                    _ => {}
                }
                if self.attempts >= attempts {
                    return Decision::Fail(Exhausted::Backoff {
                        allowed: attempts,
                        reset_threshold,
                    });
                }
                let growth = multiplier.powf(f64::from(self.attempts));
                let delay = backoff(
                    initial_backoff,
                    growth,
                    jitter_factor * jitter.clamp(-1.0, 1.0),
                )
                .max(initial_backoff)
                .min(max_backoff);
                self.restart_at = Some(now + delay);
                self.grant(delay)
            }
        }
    }

    fn grant(&mut self, delay: Duration) -> Decision {
        self.attempts = self.attempts.saturating_add(1);
        Decision::Restart {
            delay,
            new_attempt: true,
        }
    }

    /// Forgets failures older than `interval`, and counts the rest.
    fn failures_within(&mut self, interval: Duration, now: Time) -> u32 {
        while let Some(&(at, attempts_before)) = self.recent.front() {
            if now.since(at) <= interval {
                return self.attempts.saturating_sub(attempts_before);
            }
            self.recent.pop_front();
        }
        0
    }

    fn remember(&mut self, now: Time, interval: Duration) {
        let crowded = self.recent.len() >= EXACT_FAILURES as usize;
        let close = |&(last, _): &(Time, u32)| now.since(last) <= interval / EXACT_FAILURES;
        if !(crowded && self.recent.back().is_some_and(close)) {
            self.recent.push_back((now, self.attempts));
        }
    }
}

/// Cuts to whole milliseconds where Flink does, but saturates where Flink overflows.
fn backoff(initial: Duration, growth: f64, jitter_share: f64) -> Duration {
    let base = (millis(initial) as f64 * growth) as i64;
    let offset = (base as f64 * jitter_share) as i64;
    Duration::from_millis(u64::try_from(base.saturating_add(offset)).unwrap_or(0))
}
