//! What the conformance vectors leave out: jitter, changing strategies and long histories.

use std::time::Duration;

use weir_core::restart::{Budget, Decision, Exhausted, Strategy};
use weir_core::time::Time;

const SECOND: Duration = Duration::from_secs(1);

fn exponential(max_backoff: Duration) -> Strategy {
    Strategy::ExponentialDelay {
        initial_backoff: SECOND,
        max_backoff,
        multiplier: 1.5,
        reset_threshold: Duration::from_hours(1),
        jitter_factor: 0.1,
        attempts: Strategy::UNLIMITED,
    }
}

fn fixed(attempts: u32) -> Strategy {
    Strategy::FixedDelay {
        attempts,
        delay: SECOND,
    }
}

fn delay_ms(decision: Decision) -> u128 {
    match decision {
        Decision::Restart { delay, .. } => delay.as_millis(),
        Decision::Fail(why) => panic!("{why}"),
    }
}

#[test]
fn jitter_stays_between_the_first_wait_and_the_cap_and_never_overflows() {
    for (jitter, first) in [
        (-1.0, [1000, 1350]),
        (1.0, [1100, 1650]),
        (f64::NAN, [1000, 1500]),
    ] {
        let mut budget = Budget::default();
        let delays: Vec<_> = (0..2000)
            .map(|n| {
                delay_ms(budget.on_failure(
                    &exponential(60 * SECOND),
                    Time::from_secs(n * 100),
                    jitter,
                ))
            })
            .collect();
        assert_eq!(delays[..2], first);
        assert!(delays[11..].iter().all(|delay| *delay == 60_000));
    }
}

#[test]
fn new_parameters_keep_the_count_and_a_new_type_starts_over() {
    let (mut budget, now) = (Budget::default(), Time::from_secs(0));
    budget.on_failure(&fixed(5), now, 0.0);
    budget.on_failure(&fixed(5), now, 0.0);
    assert_eq!(
        budget.on_failure(&fixed(1), now, 0.0),
        Decision::Fail(Exhausted::Attempts { allowed: 1 })
    );
    assert_eq!(
        budget.on_failure(&Strategy::None, now, 0.0),
        Decision::Fail(Exhausted::NoRestarts)
    );
    assert_eq!(budget.attempts(), 2);

    assert_eq!(
        delay_ms(budget.on_failure(&exponential(60 * SECOND), now, 0.0)),
        1000
    );
    assert_eq!(budget.attempts(), 1);
}

#[test]
fn a_clock_set_back_does_not_stretch_a_wait_past_the_cap() {
    let (mut budget, strategy) = (Budget::default(), exponential(60 * SECOND));
    budget.on_failure(&strategy, Time::from_secs(1_000_000), 0.0);
    assert_eq!(
        delay_ms(budget.on_failure(&strategy, Time::from_secs(0), 0.0)),
        60_000
    );
}

#[test]
fn a_large_failure_rate_is_enforced_from_a_bounded_record() {
    let (max_failures, interval) = (200_000, Duration::from_hours(100));
    let strategy = Strategy::FailureRate {
        max_failures,
        interval,
        delay: SECOND,
    };
    let mut budget = Budget::default();
    for second in 0..i64::from(max_failures) {
        assert_eq!(
            delay_ms(budget.on_failure(&strategy, Time::from_secs(second), 0.0)),
            1000
        );
    }
    assert!(serde_json::to_string(&budget).unwrap().len() < 200_000);
    let now = Time::from_secs(200_000);
    assert_eq!(
        budget.on_failure(&strategy, now, 0.0),
        Decision::Fail(Exhausted::FailureRate {
            failures: 200_001,
            allowed: max_failures,
            interval
        })
    );
    assert_eq!(
        delay_ms(budget.on_failure(&strategy, now + interval, 0.0)),
        1000
    );
}
