//! The `lag` policy, at its defaults unless a test says otherwise.

use std::f64::consts::TAU;
use std::time::Duration;

use weir_core::scaling::Policy;

use crate::rig::{HOUR, MINUTE, Rig};

fn job(arrivals: f64, workers: u32) -> Rig {
    Rig::pipeline(arrivals, workers).with_defaults()
}

fn cause(rig: &Rig, rescale: usize) -> String {
    let cause = &rig.rescales[rescale].1.reason.facts.to_map()["cause"];
    cause.as_str().expect("a rescale has a cause").to_owned()
}

fn workers(rig: &Rig) -> u32 {
    rig.sizes()[1]
}

/// Runs the job under the arrivals given for each hour of the clock, and returns its worker-hours.
fn follow(rig: &mut Rig, hours: u32, arrivals: impl Fn(f64) -> f64) -> f64 {
    (rig.poll, rig.cache) = (20, 20);
    let mut worker_hours = 0.0;
    for _ in 0..hours * 60 {
        rig.operator("read").arrivals = arrivals(f64::from(rig.now) / 3600.0);
        rig.run(MINUTE);
        worker_hours += f64::from(workers(rig)) / 60.0;
    }
    worker_hours
}

#[test]
fn a_job_that_starts_overloaded_is_grown_within_two_minutes_in_one_step() {
    for (arrivals, buffers) in [
        (230.0, 0.0),
        (650.0, 0.0),
        (650.0, 50_000.0),
        (9_000.0, 0.0),
    ] {
        let mut rig = job(arrivals, 2);
        (rig.buffers, rig.delay, rig.jitter_ms) = (buffers, 15, 400.0);
        rig.run(2 * MINUTE);
        assert!(f64::from(workers(&rig)) * 100.0 > arrivals, "{arrivals}");
        assert_eq!(cause(&rig, 0), "never_kept_up");
        rig.run(15 * MINUTE);
        assert_eq!(
            (rig.rescales.len(), rig.code()),
            (1, "keeping_up"),
            "{arrivals}"
        );
    }
}

#[test]
fn a_step_in_the_load_is_met_before_the_objective_is_broken() {
    for (arrivals, buffers) in [(1_100.0, 0.0), (2_500.0, 0.0), (2_500.0, 100_000.0)] {
        let mut rig = job(800.0, 10);
        (rig.buffers, rig.delay) = (buffers, 20);
        rig.run(10 * MINUTE);
        rig.operator("read").arrivals = arrivals;
        rig.run(19 * MINUTE);
        assert_eq!((rig.rescales.len(), &*cause(&rig, 0)), (1, "behind"));
        assert!(rig.worst_lag < 120.0, "{}", rig.worst_lag);
    }
}

#[test]
fn a_burst_that_the_objective_absorbs_is_ridden_out() {
    let mut rig = job(800.0, 10);
    rig.run(10 * MINUTE);
    rig.operator("read").arrivals = 1_300.0;
    rig.run(2 * MINUTE);
    assert_eq!(rig.code(), "riding_out");
    rig.operator("read").arrivals = 800.0;
    rig.run(MINUTE);
    assert_eq!(rig.code(), "draining");
    rig.run(10 * MINUTE);
    assert_eq!((rig.rescales.len(), rig.code()), (0, "keeping_up"));
}

#[test]
fn without_a_backlog_metric_lasting_saturation_grows_the_job() {
    let mut rig = job(800.0, 10);
    rig.operator("read").reports_backlog = false;
    rig.run(10 * MINUTE);
    rig.operator("read").arrivals = 1_300.0;
    rig.run(15 * MINUTE);
    assert_eq!((rig.rescales.len(), &*cause(&rig, 0)), (1, "saturated"));
    assert!(rig.worst_lag < 120.0, "{}", rig.worst_lag);
}

#[test]
fn a_job_that_blocks_before_any_vertex_reads_as_full_still_grows_and_stays_grown() {
    let mut rig = job(800.0, 10);
    rig.operator("work").reported_busy = 0.75;
    rig.run(10 * MINUTE);
    rig.operator("read").arrivals = 1_200.0;
    follow(&mut rig, 4, |_| 1_200.0);
    assert!(
        rig.worst_lag < 120.0 && rig.rescales.len() <= 3,
        "{:?}",
        rig.story()
    );
}

#[test]
fn an_oversized_job_shrinks_in_one_step_and_then_stays() {
    let mut rig = job(1_000.0, 100);
    rig.run(6 * HOUR);
    assert_eq!(cause(&rig, 0), "saving");
    assert!(rig.rescales[0].0 <= 45 * MINUTE && rig.rescales.len() <= 2);
    assert!((11..=14).contains(&workers(&rig)), "{:?}", rig.sizes());
}

#[test]
fn a_small_saving_is_not_worth_a_restart() {
    let mut rig = job(1_000.0, 13);
    rig.run(6 * HOUR);
    assert_eq!((rig.rescales.len(), rig.code()), (0, "not_worth_a_restart"));
}

#[test]
fn a_job_whose_traffic_stops_shrinks_and_comes_back_in_one_jump() {
    let mut rig = job(5_000.0, 60);
    follow(&mut rig, 6, |hour| if hour < 1.0 { 5_000.0 } else { 0.0 });
    assert!(workers(&rig) <= 3, "{:?}", rig.sizes());
    rig.rescales.clear();
    rig.operator("read").arrivals = 5_000.0;
    rig.run(8 * MINUTE);
    assert!(rig.rescales.len() == 1 && workers(&rig) > 50);
}

#[test]
fn a_restart_that_does_not_fit_the_objective_is_not_spent_on_shrinking() {
    let mut rig = job(1_000.0, 100);
    rig.settings.lag_objective = Some(Duration::from_mins(1));
    rig.settings.restart_time = Some(Duration::from_mins(3));
    rig.run(2 * HOUR);
    assert_eq!((rig.rescales.len(), rig.code()), (0, "restart_too_slow"));
}

#[test]
fn in_one_slot_group_only_a_restart_that_frees_slots_is_made() {
    let mut rig = job(1_000.0, 12);
    for operator in &mut rig.operators {
        operator.vertex.slot_group = Some("default".to_owned());
        operator.parallelism = 12;
    }
    rig.run(3 * HOUR);
    assert!(rig.rescales.is_empty());
    follow(&mut rig, 4, |_| 300.0);
    assert!(workers(&rig) <= 6, "{:?}", rig.sizes());
    assert_eq!(rig.sizes(), [workers(&rig); 3]);
}

#[test]
fn the_downtime_and_the_delay_are_measured_and_stretch_the_default_objective() {
    let mut rig = job(650.0, 2);
    (rig.downtime, rig.delay) = (100, 30);
    rig.run(20);
    let before = rig.assessment();
    assert_eq!(
        (before.policy, before.objective),
        (Policy::Lag, Some(Duration::from_mins(2)))
    );
    assert_eq!(before.downtime, None);
    rig.run(10 * MINUTE);
    let after = rig.assessment();
    assert_eq!(after.downtime, Some(Duration::from_secs(100)));
    assert_eq!(after.delay, Some(Duration::from_secs(30)));
    assert_eq!(after.objective, Some(Duration::from_secs(330)));
}

#[test]
fn a_rescale_that_weir_did_not_watch_is_not_timed() {
    let mut rig = job(650.0, 2);
    rig.managed = false;
    rig.run(MINUTE);
    assert!(rig.assessment().proposal.is_some());
    rig.poll = u32::MAX;
    rig.run(10 * MINUTE);
    rig.operator("work").parallelism = 9;
    rig.restart();
    rig.run(MINUTE);
    rig.poll = 10;
    rig.run(MINUTE);
    assert_eq!(rig.assessment().downtime, None);
}

#[test]
fn a_daily_curve_is_followed_with_few_restarts() {
    let arrivals = |hour: f64| 2_500.0 + 1_500.0 * (hour / 24.0 * TAU).sin();
    let mut rig = job(2_500.0, 32);
    follow(&mut rig, 48, arrivals);
    rig.rescales.clear();
    let worker_hours = follow(&mut rig, 24, arrivals);
    assert!(rig.rescales.len() <= 7, "{}", rig.rescales.len());
    // A fixed size would have to be the peak's 40 at the very least.
    assert!(
        worker_hours < 0.9 * 40.0 * 24.0,
        "{worker_hours} after {:#?}",
        rig.story()
    );
    assert!(rig.worst_lag < 120.0, "{}", rig.worst_lag);
}

#[test]
fn a_dip_that_ends_at_the_same_time_each_day_is_not_shrunk_into() {
    let arrivals = |hour: f64| {
        if (12.0..13.0).contains(&(hour % 24.0)) {
            1_200.0
        } else {
            3_000.0
        }
    };
    let mut rig = job(3_000.0, 35);
    follow(&mut rig, 48, arrivals);
    rig.rescales.clear();
    follow(&mut rig, 16, arrivals);
    assert!(rig.rescales.is_empty(), "{:?}", rig.story());
}

#[test]
fn advice_is_steady_for_a_job_that_is_never_rescaled() {
    for (arrivals, size) in [(1_000.0, 40), (1_000.0, 4)] {
        let mut rig = job(arrivals, size);
        rig.managed = false;
        let mut advice = Vec::new();
        for poll in 0..HOUR / 5 {
            rig.operator("read").arrivals = arrivals * (1.0 + 0.05 * f64::from(poll).sin());
            rig.run(10);
            advice.push(
                rig.assessment()
                    .proposal
                    .clone()
                    .map(|sizes| sizes["id-of-work"]),
            );
        }
        advice.dedup();
        // A backlog that keeps growing raises it, and a longer history may trim it.
        let is_steady = if size == 4 {
            advice.is_sorted() && advice.len() <= 20
        } else {
            advice.len() <= 3
        };
        assert!(
            is_steady && advice[1..].iter().all(Option::is_some) && advice.len() > 1,
            "{advice:?}"
        );
    }
}

#[test]
fn short_timings_shorten_the_whole_cycle() {
    let mut rig = Rig::pipeline(650.0, 2);
    rig.settings.policy = Policy::Lag;
    rig.settings.lag_objective = Some(Duration::from_secs(20));
    rig.run(MINUTE);
    assert!(workers(&rig) >= 8);
    rig.operator("read").arrivals = 70.0;
    rig.run(3 * MINUTE);
    assert!(workers(&rig) <= 2, "{:?}", rig.sizes());
}
