//! The policies on made-up traffic, and the model that they run against.

use std::f64::consts::TAU;
use std::num::NonZeroU32;
use std::time::Duration;

use jiff::tz::TimeZone;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use weir_core::scaling::Settings;
use weir_core::time::Time;
use weir_simulator::chart::Chart;
use weir_simulator::page::Page;
use weir_simulator::{Backtest, Job, Score, Sketch, Traffic};

const MONDAY_S: i64 = 1_772_409_600;

/// A sample every five minutes of `shape`, which takes hours, with noise that wanders.
fn traffic(seed: u64, hours: i64, noise: f64, shape: impl Fn(f64) -> f64) -> Traffic {
    let (mut random, mut wander) = (SmallRng::seed_from_u64(seed), 0.0);
    let sample = |index: i64| {
        wander = 0.9 * wander + noise * random.random_range(-1.0..1.0);
        let rate = shape(index as f64 / 12.0) * f64::exp(wander);
        (Time::from_secs(MONDAY_S + 300 * index), rate)
    };
    Traffic::sum(&[(0..=hours * 12).map(sample).collect()]).expect("it is traffic")
}

fn daily(hour: f64) -> f64 {
    10_000.0 - 7_000.0 * (hour / 24.0 * TAU).cos()
}

fn job(subtask_rate: f64, partitions: u32) -> Job {
    let sketch = Sketch {
        subtask_rate: Some(subtask_rate),
        partitions: NonZeroU32::new(partitions),
        key_groups: NonZeroU32::new(360),
    };
    Job::sketch(sketch, 0.0).expect("it is a job")
}

/// Fixed, `utilization` and `lag`.
fn scores(backtest: &Backtest) -> [Score; 3] {
    std::array::from_fn(|run| backtest.score(&backtest.runs[run]))
}

#[track_caller]
fn assert_lag_is_better(job: &Job, traffic: &Traffic) {
    let [_, utilization, lag] = scores(&Backtest::new(job, traffic, &Settings::default(), None));
    let both = format!("utilization: {utilization:?}\nlag: {lag:?}");
    assert!(
        lag.spare_slot_hours < 0.8 * utilization.spare_slot_hours,
        "{both}"
    );
    assert!(lag.late_minutes <= utilization.late_minutes + 5.0, "{both}");
    // It may buy slots with restarts, but not with more than one in three hours.
    let most = traffic.length().as_secs() / (3 * 3600);
    assert!(lag.rescales as u64 <= most, "{both}");
}

#[test]
fn lag_is_better_on_a_daily_cycle() {
    assert_lag_is_better(&job(500.0, 0), &traffic(1, 72, 0.02, daily));
}

#[test]
fn lag_is_better_on_office_hours() {
    let office = |hour: f64| {
        if (8.0..18.0).contains(&(hour % 24.0)) {
            9_000.0
        } else {
            2_500.0
        }
    };
    assert_lag_is_better(&job(400.0, 24), &traffic(2, 72, 0.02, office));
}

#[test]
fn lag_is_better_on_steady_growth() {
    assert_lag_is_better(
        &job(500.0, 0),
        &traffic(3, 48, 0.02, |hour| 4_000.0 + 300.0 * hour),
    );
}

#[test]
fn lag_is_better_with_a_surge_that_no_day_foretold() {
    let surge = |hour: f64| {
        daily(hour)
            + if (39.0..41.0).contains(&hour) {
                14_000.0
            } else {
                0.0
            }
    };
    assert_lag_is_better(&job(500.0, 0), &traffic(4, 60, 0.02, surge));
}

#[test]
fn lag_is_better_with_slow_restarts() {
    let mut job = job(500.0, 0);
    (job.delay, job.downtime) = (Duration::from_secs(45), Duration::from_mins(3));
    assert_lag_is_better(&job, &traffic(5, 72, 0.03, daily));
}

#[test]
fn a_fixed_size_falls_behind_as_arithmetic_says() {
    // Four subtasks take 4,000 of 5,000 a second, so the lag grows by a fifth of the time.
    let (job, traffic) = (job(1_000.0, 0), traffic(0, 1, 0.0, |_| 5_000.0));
    let backtest = Backtest::new(&job, &traffic, &Settings::default(), Some(&job.uniform(4)));
    let [fixed, _, lag] = scores(&backtest);
    assert!((fixed.worst_lag_seconds - 720.0).abs() < 15.0, "{fixed:?}");
    assert!((fixed.late_minutes - 50.0).abs() < 1.5, "{fixed:?}");
    assert_eq!(
        (fixed.slot_hours, fixed.task_hours, fixed.rescales),
        (4.0, 8.0, 0)
    );
    assert!(
        lag.worst_lag_seconds >= job.downtime.as_secs_f64() && lag.late_minutes == 0.0,
        "{lag:?}"
    );
}

#[test]
fn the_fixed_size_is_the_smallest_that_is_never_late() {
    let (job, traffic) = (job(2_000.0, 0), traffic(6, 14, 0.05, daily));
    let fixed = |size: Option<u32>| {
        let size = size.map(|size| job.uniform(size));
        scores(&Backtest::new(
            &job,
            &traffic,
            &Settings::default(),
            size.as_ref(),
        ))[0]
    };
    let chosen = fixed(None);
    assert_eq!(chosen.late_minutes, 0.0);
    assert!(fixed(Some(chosen.peak_slots - 1)).late_minutes > 0.0);
}

#[test]
fn a_page_keeps_text_as_text_and_asks_for_nothing() {
    let backtest = &Backtest::new(
        &job(500.0, 0),
        &traffic(7, 8, 0.0, daily),
        &Settings::default(),
        None,
    );
    let page = Page {
        title: "<script>a</script>",
        summary: &["<img src=b>".to_owned()],
        chart: Chart {
            backtest,
            zone: &TimeZone::UTC,
        },
    };
    let page = page
        .to_string()
        .replace(r#"xmlns="http://www.w3.org/2000/svg""#, "");
    for absent in ["<script", "<img", "//", "NaN"] {
        assert!(!page.contains(absent), "{absent}");
    }
    assert!(page.contains("Mon 03:00") && page.contains("under <b>lag</b>"));
}
