//! Metrics that are missing, stale or misleading.

use weir_core::graph::Ship;
use weir_core::observation::{Counters, Reading, Times};

use crate::rig::{MINUTE, Rig, operator, source};

#[test]
fn an_unknown_reading_holds_the_job_and_loses_no_measurement() {
    let mut rig = Rig::pipeline(100.0, 20);
    rig.run(30);
    rig.operator("write").reading = Some(Reading::Unknown);
    rig.run(2 * MINUTE);
    assert_eq!(
        rig.assessment().reason.text,
        "waiting for the metrics of `write`"
    );
    assert!(rig.rescales.is_empty());
    rig.operator("write").reading = None;
    rig.run(2);
    assert_eq!(rig.rescales.len(), 1);
}

#[test]
fn frozen_metrics_are_not_an_idle_job() {
    let mut rig = Rig::pipeline(650.0, 10);
    rig.run(MINUTE);
    rig.cache = u32::MAX;
    rig.run(10 * MINUTE);
    assert_eq!((rig.rescales.len(), rig.code()), (0, "metrics_stale"));
}

#[test]
fn cached_samples_and_busy_time_that_steps_back_leave_rates_true() {
    let mut rig = Rig::pipeline(650.0, 10);
    (rig.poll, rig.cache, rig.jitter_ms) = (3, 5, 450.0);
    rig.run(5 * MINUTE);
    assert!(rig.rescales.is_empty());
    assert!((rig.vertex("work").demand.unwrap() - 650.0).abs() < 1.0);
    assert!((rig.vertex("work").capacity.unwrap() - 1_000.0).abs() < 50.0);
}

#[test]
fn polls_further_apart_than_the_window_still_scale() {
    let mut rig = Rig::pipeline(650.0, 2);
    rig.poll = 2 * MINUTE;
    rig.run(4 * MINUTE);
    assert_eq!(rig.sizes(), [1, 10, 1]);
}

#[test]
fn a_backlog_that_hides_in_network_buffers_is_still_demand() {
    let mut rig = Rig::pipeline(650.0, 2);
    rig.buffers = 50_000.0;
    rig.run(30);
    assert_eq!(rig.rescales[0].1.vertices[0].pending_records, Some(0));
    assert_eq!(rig.sizes(), [1, 10, 1]);
}

#[test]
fn without_a_backlog_metric_a_saturated_job_grows_until_it_keeps_up() {
    let mut rig = Rig::pipeline(650.0, 2);
    rig.settings.utilization_max = 1.0;
    rig.operator("read").reports_backlog = false;
    rig.run(15 * MINUTE);
    assert_eq!(rig.assessment().lag, None);
    assert_eq!(rig.operator("read").backlog, 0.0);
    assert_eq!(rig.sizes(), [1, 10, 1]);
}

#[test]
fn a_source_held_back_by_its_fetcher_is_judged_by_its_throughput() {
    let mut rig = Rig::new(vec![source("read", 100.0, 2, 650.0)]);
    rig.operator("read").reported_busy = 0.05;
    rig.operator("read").backlog = 10_000.0;
    rig.run(10 * MINUTE);
    assert_eq!((rig.sizes(), rig.rescales.len()), (vec![10], 1));
}

#[test]
fn a_legacy_source_keeps_its_size_while_the_rest_scales() {
    let mut rig = Rig::pipeline(650.0, 2);
    rig.operator("read").reports_times = false;
    rig.operator("read").parallelism = 3;
    rig.run(5 * MINUTE);
    assert_eq!(rig.sizes(), [3, 10, 1]);
    assert_eq!(rig.vertex("read").finding.code, "no_busy_time");
    assert_eq!(rig.vertex("read").busy, None);
}

#[test]
fn a_finished_branch_is_left_out() {
    let mut lookup = source("lookup", 100.0, 3, 0.0);
    lookup.reading = Some(Reading::Finished);
    let join = operator("join", 100.0, 2)
        .reading("lookup", Ship::Broadcast)
        .reading("read", Ship::Rebalance);
    let mut rig = Rig::new(vec![lookup, source("read", 10_000.0, 1, 650.0), join]);
    rig.run(2 * MINUTE);
    assert_eq!(rig.sizes(), [3, 1, 10]);
    assert_eq!(rig.vertex("lookup").finding.code, "finished");
}

#[test]
fn a_job_without_traffic_shrinks_and_remembers_its_capacity() {
    let mut rig = Rig::pipeline(650.0, 10);
    rig.run(MINUTE);
    rig.operator("read").arrivals = 0.0;
    rig.run(10 * MINUTE);
    assert_eq!(rig.sizes(), [1, 1, 1]);
    assert!((rig.vertex("work").capacity.unwrap() - 100.0).abs() < 1.0);
}

#[test]
fn a_job_on_a_topic_that_was_always_empty_shrinks() {
    let mut rig = Rig::pipeline(0.0, 4);
    rig.operator("read").reports_backlog = false;
    rig.run(5 * MINUTE);
    assert_eq!(rig.sizes(), [1, 1, 1]);
}

#[test]
fn a_hung_operator_is_not_fed() {
    let mut rig = Rig::pipeline(650.0, 10);
    rig.settings.window *= 10;
    rig.run(5 * MINUTE);
    rig.operator("work").speed = 1e-9;
    rig.run(10 * MINUTE);
    assert_eq!((rig.rescales.len(), rig.code()), (0, "stuck"));
}

#[test]
fn the_time_that_a_job_takes_to_load_is_not_taken_for_overload() {
    for load_time in [25, 45, 68, 75] {
        let mut rig = Rig::pipeline(20.0, 2).with_defaults();
        let speed = std::mem::replace(&mut rig.operator("work").speed, 1e-9);
        rig.run(load_time);
        rig.operator("work").speed = speed;
        rig.run(5 * MINUTE);
        assert_eq!(rig.story(), Vec::<String>::new(), "after {load_time} s");
    }
}

#[test]
fn a_restart_starts_the_window_again() {
    let mut rig = Rig::pipeline(650.0, 10);
    rig.run(MINUTE);
    rig.restart();
    rig.run(1);
    assert_eq!(rig.code(), "not_running");
    rig.run(15);
    assert_eq!(rig.code(), "collecting");
}

#[test]
fn the_graph_may_change_under_the_same_job() {
    let mut rig = Rig::pipeline(650.0, 10);
    rig.run(MINUTE);
    rig.operators[2] = operator("store", 200.0, 1).reading("work", Ship::Rebalance);
    rig.restart();
    rig.run(3 * MINUTE);
    assert_eq!(rig.sizes(), [1, 10, 5]);
}

#[test]
fn times_that_are_not_numbers_are_missing_metrics() {
    let mut rig = Rig::pipeline(650.0, 2);
    let times = Times {
        busy_ms: f64::NAN,
        ..Times::default()
    };
    let counters = Counters {
        times: Some(times),
        ..Counters::default()
    };
    rig.operator("work").reading = Some(Reading::Counters(counters));
    rig.run(MINUTE);
    assert_eq!(rig.code(), "metrics_missing");
}
