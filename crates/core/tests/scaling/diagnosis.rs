//! Overloads that more subtasks would not cure, under both policies.

use weir_core::graph::Ship;
use weir_core::scaling::{Policy, Shortfall};

use crate::rig::{HOUR, MINUTE, Rig};

fn under_both_policies(arrivals: f64, workers: u32, test: impl Fn(Rig)) {
    test(Rig::pipeline(arrivals, workers).with_defaults());
    let mut rig = Rig::pipeline(arrivals, workers);
    rig.settings.scale_down_interval *= 120;
    test(rig);
}

#[test]
fn a_step_that_bought_nothing_is_taken_back_and_seldom_tried_again() {
    under_both_policies(650.0, 4, |mut rig| {
        rig.operator("work").outside_limit = 300.0;
        rig.run(30 * MINUTE);
        assert_eq!((rig.sizes(), rig.rescales.len()), (vec![1, 4, 1], 2));
        assert_eq!(
            rig.rescales[1].1.reason.facts.to_map()["cause"],
            "bought_nothing"
        );
        assert!(
            rig.assessment()
                .reason
                .text
                .contains("something outside the job")
        );
        // After one hour, and after two more.
        rig.run(6 * HOUR);
        assert_eq!((rig.sizes(), rig.rescales.len()), (vec![1, 4, 1], 6));
    });
}

#[test]
fn a_job_grows_again_once_the_outside_limit_lifts() {
    under_both_policies(650.0, 4, |mut rig| {
        rig.operator("work").outside_limit = 300.0;
        rig.run(15 * MINUTE);
        rig.operator("work").outside_limit = f64::INFINITY;
        rig.run(3 * MINUTE);
        assert!(rig.sizes()[1] >= 10);
    });
}

#[test]
fn a_step_is_judged_by_the_size_that_was_applied() {
    under_both_policies(2_000.0, 4, |mut rig| {
        rig.managed = false;
        rig.run(2 * MINUTE);
        rig.operator("work").parallelism = 5;
        rig.restart();
        rig.run(3 * MINUTE);
        assert_eq!(rig.code(), "scale_up");
    });
}

#[test]
fn scaling_that_is_less_than_linear_is_learned() {
    under_both_policies(120.0, 2, |mut rig| {
        rig.operator("work").contention = 0.3;
        rig.run(2 * MINUTE);
        rig.operator("read").arrivals = 500.0;
        rig.run(20 * MINUTE);
        rig.managed = false;
        rig.operator("read").arrivals = 2_000.0;
        rig.run(2 * MINUTE);
        // At the cost of a record as it is now, under 80 would look enough.
        assert!(rig.vertex("work").wanted > 100, "{:?}", rig.vertex("work"));
    });
}

#[test]
fn memory_pressure_is_named_and_not_fed() {
    under_both_policies(650.0, 2, |mut rig| {
        rig.gc_share = Some(0.55);
        rig.run(10 * MINUTE);
        assert_eq!((rig.rescales.len(), rig.code()), (0, "memory_pressure"));
        rig.gc_share = Some(0.02);
        rig.run(MINUTE);
        assert_eq!(rig.rescales.len(), 1);
    });
}

#[test]
fn a_hot_key_that_shows_only_after_a_step_has_it_taken_back() {
    under_both_policies(650.0, 1, |mut rig| {
        rig.operator("work").vertex.inputs[0].ship = Ship::Hash;
        rig.operator("work").hot_key = 0.9;
        rig.run(3 * HOUR);
        assert_eq!((rig.sizes()[1], rig.rescales.len()), (1, 2));
        assert!(rig.assessment().reason.text.contains("hot key"));
    });
}

#[test]
fn backpressure_that_no_busy_vertex_explains_is_named_and_not_fed() {
    let mut rig = Rig::pipeline(650.0, 4).with_defaults();
    rig.operator("work").reported_busy = 0.1;
    rig.run(2 * HOUR);
    assert_eq!((rig.rescales.len(), rig.code()), (0, "blocked"));
}

#[test]
fn behind_a_lasting_ceiling_the_rest_is_sized_for_what_can_flow() {
    let mut rig = Rig::pipeline(2_000.0, 40).with_defaults();
    rig.operator("write").speed = 500.0;
    rig.operator("write").vertex.max_parallelism = 1;
    rig.run(6 * HOUR);
    assert_eq!((rig.rescales.len(), rig.code()), (1, "limited"));
    assert!((6..=8).contains(&rig.sizes()[1]), "{:?}", rig.sizes());
}

#[test]
fn growth_stops_at_the_quota_and_asks_for_no_slots_beyond_it() {
    under_both_policies(2_000.0, 2, |mut rig| {
        (rig.settings.slot_quota, rig.slots) = (Some(9), Some(6));
        rig.run(5 * MINUTE);
        assert_eq!(
            rig.assessment().shortfall,
            Some(Shortfall {
                slots: 3,
                taskmanagers: 2
            })
        );
        rig.slots = Some(100);
        rig.run(5 * MINUTE);
        assert_eq!((rig.sizes(), rig.code()), (vec![1, 7, 1], "at_quota"));
        assert_eq!(rig.assessment().shortfall, None);
    });
}

#[test]
fn a_job_above_its_quota_is_brought_down_to_it() {
    under_both_policies(1_400.0, 20, |mut rig| {
        rig.settings.slot_quota = Some(18);
        rig.run(10 * MINUTE);
        assert_eq!((rig.sizes(), rig.rescales.len()), (vec![1, 16, 1], 1));
    });
}

#[test]
fn the_policy_may_change_while_the_job_runs() {
    let mut rig = Rig::pipeline(650.0, 10);
    for policy in [Policy::Lag, Policy::Utilization] {
        rig.settings.policy = policy;
        rig.run(20);
        assert_eq!(rig.assessment().policy, policy);
        assert_eq!(rig.assessment().objective.is_some(), policy == Policy::Lag);
    }
}
