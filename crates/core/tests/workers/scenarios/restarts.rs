//! What a failure restarts, and what it costs.

use std::time::Duration;

use weir_core::regions::{FailoverStrategy, Pattern};
use weir_core::restart::Strategy;
use weir_core::workers::{JobSettings, State};

use crate::world::{World, settings};

use super::{a_to_b, attempts, codes, pipeline};

#[test]
fn a_failure_restarts_its_region_after_the_backoff_or_all_under_full_failover() {
    for (failover, expected) in [
        (FailoverStrategy::Region, [1, 2, 1, 2]),
        (FailoverStrategy::Full, [2; 4]),
    ] {
        let (mut world, job) = pipeline(
            &[4],
            JobSettings {
                failover,
                ..settings()
            },
        );
        world.fail(&job, "b:1", vec![]);
        world.run_until(&job, State::Restarting);
        assert!(world.run_until(&job, State::Running) >= Duration::from_secs(1));
        assert_eq!(attempts(&world, &job), expected);
        let story = [
            "submitted",
            "deployed",
            "running",
            "restarting",
            "deployed",
            "running",
        ];
        assert_eq!(codes(&world), story);
    }
}

#[test]
fn a_lost_worker_with_fifty_regions_costs_one_attempt() {
    let mut world = World::new(0, &[100]);
    let no_delay = Strategy::FixedDelay {
        attempts: 1,
        delay: Duration::ZERO,
    };
    let job = world.submit(
        "job",
        a_to_b(50, Pattern::Pointwise, [None; 2]),
        JobSettings {
            restart: no_delay,
            ..settings()
        },
    );
    world.run_until(&job, State::Running);
    world.add_worker(100);
    world.agents[0].kill(true);
    world.run_for(2);
    assert_eq!(
        (attempts(&world, &job), world.job(&job).attempts()),
        (vec![2; 100], 1)
    );
}

#[test]
fn a_failure_during_a_restart_joins_it() {
    let (mut world, job) = pipeline(&[4], settings());
    world.fail(&job, "a:0", vec![]);
    world.run_until(&job, State::Restarting);
    world.fail(&job, "a:1", vec![]);
    world.run_until(&job, State::Running);
    assert_eq!(
        (attempts(&world, &job), world.job(&job).attempts()),
        (vec![2; 4], 1)
    );
    assert!(codes(&world).contains(&"failure_merged".to_owned()));
}

#[test]
fn a_restart_waits_for_a_task_that_does_not_stop_and_says_so_once() {
    let (mut world, job) = pipeline(&[4], settings());
    world.add_worker(4);
    let (attempt, at) = world.process(&job, "b:0");
    let process = world.agents[at].running.entry((job.clone(), attempt));
    process.and_modify(|process| process.unkillable = true);
    world.fail(&job, "a:0", vec![]);
    world.run_for(60);
    assert_eq!(codes(&world)[3..], ["restarting", "still_stopping"]);
    world.agents[at].kill(true);
    world.run_until(&job, State::Running);
    assert_eq!(world.job(&job).attempts(), 1);
}

#[test]
fn a_job_past_its_attempts_stays_down_until_a_person_restarts_it() {
    let (mut world, job) = pipeline(
        &[4],
        JobSettings {
            restart: Strategy::None,
            ..settings()
        },
    );
    world.fail(&job, "a:0", vec![]);
    world.run_for(10);
    assert_eq!(
        (world.job(&job).state(), attempts(&world, &job)),
        (State::Failed, vec![])
    );
    let why = "task a:0 on w0 failed: exited with status 3; the job stays down: the restart strategy is none";
    assert_eq!(world.job(&job).reason().text, why);
    world.fleet.restart(&job, false, world.now).unwrap();
    world.run_until(&job, State::Running);
    assert_eq!(attempts(&world, &job), [2; 4]);
}
