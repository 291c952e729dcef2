//! Restart strategies as typed messages.

use weir_core::config::{Keys, format_duration};
use weir_core::restart::{Strategy, key};

use crate::v1;
use crate::v1::restart_strategy::{ExponentialDelay, FailureRate, FixedDelay, Kind, NoRestart};
use crate::wire::{self, Invalid, required};

impl From<&Strategy> for v1::RestartStrategy {
    fn from(strategy: &Strategy) -> Self {
        let span = |duration| Some(wire::span(duration));
        let kind = match *strategy {
            Strategy::None => Kind::None(NoRestart {}),
            Strategy::FixedDelay { attempts, delay } => Kind::FixedDelay(FixedDelay {
                attempts: Some(attempts),
                delay: span(delay),
            }),
            Strategy::FailureRate {
                max_failures,
                interval,
                delay,
            } => Kind::FailureRate(FailureRate {
                max_failures_per_interval: Some(max_failures),
                interval: span(interval),
                delay: span(delay),
            }),
            Strategy::ExponentialDelay {
                initial_backoff,
                max_backoff,
                multiplier,
                reset_threshold,
                jitter_factor,
                attempts,
            } => Kind::ExponentialDelay(ExponentialDelay {
                initial_backoff: span(initial_backoff),
                max_backoff: span(max_backoff),
                backoff_multiplier: Some(multiplier),
                reset_backoff_threshold: span(reset_threshold),
                jitter_factor: Some(jitter_factor),
                attempts_before_reset_backoff: Some(attempts),
            }),
        };
        Self { kind: Some(kind) }
    }
}

impl v1::RestartStrategy {
    /// The same in Flink's keys, so that a message gets the defaults and checks that a file gets.
    pub fn to_keys(&self) -> Result<Keys, Invalid> {
        let span = |span: Option<_>| {
            span.map(|span| wire::duration(span).map(format_duration))
                .transpose()
        };
        let count = |count: Option<u32>| count.map(|count| count.to_string());
        let factor = |factor: Option<f64>| factor.map(|factor| factor.to_string());
        let (name, parameters) = match required(self.kind, "restart_strategy.kind")? {
            Kind::None(_) => ("none", vec![]),
            Kind::Fallback(_) => ("fallback", vec![]),
            Kind::FixedDelay(fixed) => (
                "fixed-delay",
                vec![
                    (key::FIXED_ATTEMPTS, count(fixed.attempts)),
                    (key::FIXED_DELAY, span(fixed.delay)?),
                ],
            ),
            Kind::FailureRate(rate) => (
                "failure-rate",
                vec![
                    (key::RATE_FAILURES, count(rate.max_failures_per_interval)),
                    (key::RATE_INTERVAL, span(rate.interval)?),
                    (key::RATE_DELAY, span(rate.delay)?),
                ],
            ),
            Kind::ExponentialDelay(exponential) => (
                "exponential-delay",
                vec![
                    (key::INITIAL_BACKOFF, span(exponential.initial_backoff)?),
                    (key::MAX_BACKOFF, span(exponential.max_backoff)?),
                    (key::MULTIPLIER, factor(exponential.backoff_multiplier)),
                    (
                        key::RESET_THRESHOLD,
                        span(exponential.reset_backoff_threshold)?,
                    ),
                    (key::JITTER_FACTOR, factor(exponential.jitter_factor)),
                    (
                        key::BACKOFF_ATTEMPTS,
                        count(exponential.attempts_before_reset_backoff),
                    ),
                ],
            ),
        };
        let given = parameters
            .into_iter()
            .chain([(key::TYPE, Some(name.to_owned()))]);
        Ok(given
            .filter_map(|(key, value)| Some((key.to_owned(), value?)))
            .collect())
    }
}
