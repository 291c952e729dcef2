//! The `utilization` policy's own rules.

use std::time::Duration;

use crate::rig::{HOUR, MINUTE, Rig};

#[test]
fn an_undersized_job_is_grown_once_and_drains() {
    let mut rig = Rig::pipeline(650.0, 2);
    rig.run(5 * MINUTE);
    assert_eq!((rig.sizes(), rig.rescales.len()), (vec![1, 10, 1], 1));
    assert_eq!(rig.assessment().lag, Some(Duration::ZERO));
    assert_eq!(rig.code(), "balanced");
    assert_eq!(rig.vertex("work").finding.code, "right_sized");
}

#[test]
fn the_bottleneck_and_its_victim_are_named_with_their_numbers() {
    let mut rig = Rig::pipeline(650.0, 2);
    rig.managed = false;
    rig.run(30);
    assert_eq!(
        rig.assessment().reason.text,
        "grow `work` from 2 to 10: it is 100% busy against a target of 70%, \
         with 650/s to take and capacity for 200/s"
    );
    assert_eq!(
        rig.assessment().reason.facts.to_map()["cause"],
        "overloaded"
    );
    assert_eq!(
        rig.vertex("work").finding.text,
        "`work` is the bottleneck: 100% busy, with 650/s to take and capacity for 200/s; \
         it calls for 10 subtasks"
    );
    assert_eq!(
        rig.vertex("read").finding.text,
        "`read` is a victim of backpressure from `work`: blocked 98% of the time, and 2% busy"
    );
}

#[test]
fn nothing_is_decided_before_the_stabilization_and_a_full_window() {
    let mut rig = Rig::pipeline(650.0, 2);
    rig.run(4);
    assert_eq!(rig.code(), "stabilizing");
    rig.run(20);
    assert_eq!(rig.code(), "collecting");
    rig.run(4);
    assert_eq!(rig.rescales.len(), 1);
}

#[test]
fn the_size_covers_the_backlog_and_that_of_the_restart() {
    let mut rig = Rig::pipeline(700.0, 7);
    rig.managed = false;
    rig.settings.catch_up = Duration::from_secs(100);
    rig.settings.restart_time = Some(Duration::from_secs(50));
    rig.operator("read").backlog = 10_000.0;
    rig.run(30);
    // 700 / 0.7 + 10,000 / 100 + 700 x 50 / 100
    assert_eq!(rig.vertex("work").wanted, 15);
    rig.settings.catch_up = Duration::ZERO;
    rig.run(1);
    assert_eq!(rig.vertex("work").wanted, 10);
}

#[test]
fn a_job_inside_the_band_is_left_alone() {
    for arrivals in [610.0, 790.0] {
        let mut rig = Rig::pipeline(arrivals, 10);
        rig.run(5 * MINUTE);
        assert_eq!((rig.rescales.len(), rig.code()), (0, "balanced"));
    }
}

#[test]
fn an_oversized_job_shrinks_after_the_interval_in_limited_steps() {
    let mut rig = Rig::pipeline(100.0, 20);
    rig.run(40);
    assert_eq!(rig.code(), "shrink_delayed");
    assert_eq!(rig.vertex("work").finding.code, "oversized");
    rig.run(5 * MINUTE);
    let steps: Vec<_> = rig
        .rescales
        .iter()
        .map(|(_, at)| at.reason.facts.to_map()["to"].clone())
        .collect();
    assert_eq!(steps, [8, 4, 2]);
    assert_eq!(rig.rescales[0].1.reason.code, "scale_down");
}

#[test]
fn a_shrink_goes_to_the_most_that_was_wanted_in_the_interval() {
    let mut rig = Rig::pipeline(300.0, 12);
    rig.settings.scale_down_interval = Duration::from_mins(5);
    rig.run(MINUTE);
    rig.operator("read").arrivals = 550.0;
    rig.run(MINUTE);
    rig.operator("read").arrivals = 300.0;
    rig.run(4 * MINUTE);
    assert_eq!(rig.sizes(), [1, 8, 1]);
}

#[test]
fn a_return_of_the_load_starts_the_interval_again() {
    let mut rig = Rig::pipeline(200.0, 10);
    rig.settings.scale_down_interval = Duration::from_mins(3);
    for arrivals in [200.0, 690.0, 200.0, 690.0, 200.0] {
        rig.operator("read").arrivals = arrivals;
        rig.run(2 * MINUTE);
    }
    assert!(rig.rescales.is_empty());
}

#[test]
fn a_job_that_drains_on_time_is_left_alone() {
    let mut rig = Rig::pipeline(500.0, 10);
    rig.operator("write").parallelism = 8;
    rig.operator("read").backlog = 400_000.0;
    rig.run(5 * MINUTE);
    assert_eq!((rig.rescales.len(), rig.code()), (0, "draining"));
}

#[test]
fn a_backlog_that_would_outlast_the_catch_up_grows_the_job() {
    let mut rig = Rig::pipeline(500.0, 10);
    rig.operator("read").backlog = 2_000_000.0;
    rig.run(MINUTE);
    assert_eq!(rig.rescales[0].1.reason.facts.to_map()["cause"], "backlog");
}

#[test]
fn advice_is_steady_while_the_load_wavers() {
    let mut rig = Rig::pipeline(0.0, 40);
    rig.managed = false;
    let mut advice = Vec::new();
    for second in 0..HOUR / 4 {
        // Around the edge of the band, and across the boundary between two sizes.
        rig.operator("read").arrivals = 3_200.0 + 60.0 * (f64::from(second) / 15.0).sin();
        rig.run(1);
        advice.push(rig.assessment().proposal.clone());
    }
    advice.dedup();
    assert!(matches!(advice[..], [None, Some(_)]), "{advice:?}");
}

#[test]
fn with_scaling_off_or_in_an_excluded_period_there_is_only_advice() {
    let mut rig = Rig::pipeline(650.0, 2);
    rig.settings.scaling_enabled = false;
    rig.run(30);
    assert_eq!(
        (rig.code(), rig.vertex("work").wanted),
        ("scaling_disabled", 10)
    );
    assert!(
        rig.assessment()
            .reason
            .text
            .contains("grow `work` from 2 to 10")
    );

    rig.settings.scaling_enabled = true;
    rig.settings.excluded_periods = vec!["0:00:00-0:01:00".parse().unwrap()];
    rig.run(30);
    assert_eq!((rig.code(), rig.rescales.len()), ("excluded_period", 0));
    rig.run(1);
    assert_eq!(rig.rescales.len(), 1);
}

#[test]
fn a_disabled_autoscaler_measures_nothing() {
    let mut rig = Rig::pipeline(650.0, 2);
    rig.settings.enabled = false;
    rig.run(MINUTE);
    assert_eq!(rig.code(), "disabled");
    assert!(rig.assessment().vertices.is_empty());
}
