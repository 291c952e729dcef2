//! Workers that are cut off or leave, and outages of Weir.

use std::time::Duration;

use weir_core::regions::Pattern;
use weir_core::restart::Strategy;
use weir_core::workers::protocol::End;
use weir_core::workers::{JobSettings, State};

use crate::world::settings;

use super::{a_to_b, attempts, codes, pipeline};

#[test]
fn a_cut_off_worker_gets_no_new_task_and_keeps_its_own_until_its_lease_is_over() {
    let (mut world, job) = pipeline(&[20], settings());
    world.add_worker(6);
    world.agents[0].cut_off_until = world.now + Duration::from_mins(1);
    world.run_for(3);
    let other = world.submit(
        "other",
        a_to_b(1, Pattern::Pointwise, [None; 2]),
        settings(),
    );
    world.run_for(5);
    assert_eq!(
        (attempts(&world, &job), attempts(&world, &other)),
        (vec![1; 4], vec![1; 2])
    );
    world.run_for(3);
    assert_eq!(
        (attempts(&world, &job), world.job(&job).attempts()),
        (vec![2; 4], 1)
    );
}

#[test]
fn a_restart_of_weir_within_the_lease_disturbs_no_task() {
    let (mut world, job) = pipeline(&[2, 2], settings());
    world.outage_until = world.now + Duration::from_secs(7);
    world.run_for(7);
    world.crash = Some(false);
    world.restart_detector();
    world.run_for(30);
    assert_eq!(
        (attempts(&world, &job), codes(&world).len()),
        (vec![1; 4], 3)
    );
}

#[test]
fn a_long_outage_costs_no_attempt_and_idempotent_tasks_run_through_it() {
    for (idempotent, attempt) in [(false, 2), (true, 1)] {
        let (mut world, job) = pipeline(
            &[2, 2],
            JobSettings {
                idempotent,
                restart: Strategy::None,
                ..settings()
            },
        );
        world.outage_until = world.now + Duration::from_secs(30);
        world.run_for(29);
        assert_eq!(attempts(&world, &job).len(), if idempotent { 4 } else { 0 });
        world.run_for(20);
        assert_eq!(
            (world.job(&job).state(), attempts(&world, &job)),
            (State::Running, vec![attempt; 4])
        );
    }
}

#[test]
fn a_task_that_dies_with_its_partner_in_an_outage_costs_no_attempt() {
    let (mut world, job) = pipeline(
        &[2, 2],
        JobSettings {
            restart: Strategy::None,
            ..settings()
        },
    );
    world.outage_until = world.now + Duration::from_secs(30);
    world.run_for(9);
    world.fail(&job, "a:0", vec![]);
    world.run_for(40);
    assert_eq!(
        (world.job(&job).state(), attempts(&world, &job)),
        (State::Running, vec![2; 4])
    );
}

#[test]
fn a_superseded_attempt_is_refused_and_cancelled() {
    let (mut world, job) = pipeline(
        &[4],
        JobSettings {
            idempotent: true,
            ..settings()
        },
    );
    world.add_worker(4);
    world.agents[0].cut_off_until = world.now + Duration::from_secs(15);
    world.run_for(14);
    assert_eq!(attempts(&world, &job), [1, 2, 1, 2, 1, 2, 1, 2]);
    world.fail(&job, "a:0", vec![]);
    world.run_for(5);
    assert_eq!(
        (attempts(&world, &job), world.job(&job).attempts()),
        (vec![2; 4], 1)
    );
}

#[test]
fn an_evicted_task_costs_no_attempt() {
    let (mut world, job) = pipeline(
        &[4],
        JobSettings {
            restart: Strategy::None,
            ..settings()
        },
    );
    let (attempt, at) = world.process(&job, "a:0");
    world.agents[at].end(&(job.clone(), attempt), End::Evicted);
    world.run_for(3);
    assert_eq!(attempts(&world, &job), [2, 1, 2, 1]);
}
