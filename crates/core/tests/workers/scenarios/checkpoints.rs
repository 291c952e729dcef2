//! Checkpoints, and the rescales and submissions that go on from them.

use std::time::Duration;

use weir_core::id::JobId;
use weir_core::regions::Pattern;
use weir_core::workers::{JobSettings, Refusal, Spec, State};

use crate::world::{World, settings};

use super::{a_to_b, attempts, codes, pipeline};

/// The tokens that the latest start of a task was given.
fn restored(world: &World, job: &JobId, task: &str) -> Vec<String> {
    let (attempt, at) = world.process(job, task);
    let tokens = &world.agents[at].running[&(job.clone(), attempt)]
        .deploy
        .restore;
    tokens
        .iter()
        .map(|token| String::from_utf8_lossy(&token.bytes).into_owned())
        .collect()
}

fn ignore_checkpoints(world: &mut World, job: &JobId, task: &str) {
    let (attempt, at) = world.process(job, task);
    let process = world.agents[at].running.entry((job.clone(), attempt));
    process.and_modify(|process| process.ignores_checkpoints = true);
}

#[test]
fn a_region_restarts_from_the_last_checkpoint_that_all_of_it_completed() {
    let checkpointed = JobSettings {
        checkpoint_interval: Some(Duration::from_secs(2)),
        ..settings()
    };
    let (mut world, job) = pipeline(&[4], checkpointed);
    world.run_for(3);
    ignore_checkpoints(&mut world, &job, "b:0");
    world.run_for(4);
    world.fail(&job, "a:0", vec![]);
    world.fail(&job, "a:1", vec![]);
    world.run_for(2);
    assert_eq!(restored(&world, &job, "a:0"), ["a:0@1"]);
    assert_eq!(restored(&world, &job, "a:1"), ["a:1@3"]);
}

#[test]
fn a_rescale_hands_each_task_the_tokens_that_cover_its_key_groups() {
    let (mut world, job) = pipeline(&[8], settings());
    world
        .fleet
        .rescale(&job, &[("a".into(), 3)].into(), true, world.now)
        .unwrap();
    world.run_until(&job, State::Running);
    let tokens = ["a:0", "a:1", "a:2", "b:1"].map(|task| restored(&world, &job, task).join(" "));
    assert_eq!(tokens, ["a:0@1", "a:0@1 a:1@1", "a:1@1", "b:1@1"]);
    assert_eq!(world.job(&job).attempts(), 0);
}

#[test]
fn a_failure_during_a_rescale_costs_one_attempt_and_the_rescale_goes_on() {
    let (mut world, job) = pipeline(&[8], settings());
    world
        .fleet
        .rescale(&job, &[("a".into(), 3)].into(), true, world.now)
        .unwrap();
    world.fail(&job, "b:0", vec![]);
    world.run_until(&job, State::Running);
    assert_eq!(
        (attempts(&world, &job), world.job(&job).attempts()),
        (vec![2, 2, 1, 2, 2], 1)
    );
}

#[test]
fn a_rescale_stops_nothing_without_its_slots_or_its_checkpoint() {
    let (mut world, job) = pipeline(&[5], settings());
    let refused = world
        .fleet
        .rescale(&job, &[("a".into(), 4)].into(), true, world.now);
    assert_eq!(refused, Err(Refusal::TooFewSlots { needed: 2, free: 1 }));
    ignore_checkpoints(&mut world, &job, "b:0");
    world
        .fleet
        .rescale(&job, &[("a".into(), 3)].into(), true, world.now)
        .unwrap();
    world.run_until(&job, State::Running);
    assert_eq!(attempts(&world, &job), [1; 4]);
    assert_eq!(
        codes(&world)[3..],
        [
            "rescaling",
            "checkpoint_expired",
            "rescale_abandoned",
            "running"
        ]
    );
}

#[test]
fn a_new_submission_carries_on_from_the_checkpoint_of_a_cancelled_job_or_is_refused() {
    let checkpointed = JobSettings {
        checkpoint_interval: Some(Duration::from_secs(2)),
        ..settings()
    };
    let (mut world, job) = pipeline(&[4], checkpointed);
    let mut spec = a_to_b(1, Pattern::Pointwise, [None; 2]);
    let submit = |world: &mut World, spec: &Spec| {
        world
            .fleet
            .submit("job", spec.clone(), settings(), false, world.now)
    };
    assert_eq!(
        submit(&mut world, &spec),
        Err(Refusal::NameTaken {
            state: State::Running
        })
    );
    world.run_for(3);
    world.fleet.cancel(&job, world.now).unwrap();
    world.run_until(&job, State::Cancelled);

    spec.vertices[0].max_parallelism = Some(64);
    assert_eq!(
        submit(&mut world, &spec),
        Err(Refusal::StateDoesNotFit {
            vertex: "a".into(),
            key_groups: 128
        })
    );
    spec.vertices[0].max_parallelism = None;
    assert_eq!(
        [submit(&mut world, &spec), submit(&mut world, &spec)],
        [Ok(true), Ok(false)]
    );
    world.run_until(&job, State::Running);
    assert_eq!(restored(&world, &job, "a:0"), ["a:0@1", "a:1@1"]);
}

#[test]
fn a_job_of_the_most_tasks_keeps_to_its_share_of_one_message() {
    let mut world = World::new(0, &[]);
    let spec = a_to_b(10_000, Pattern::AllToAll, [None; 2]);
    (0..100).for_each(|_| world.add_worker(200));
    world.run_for(1);
    world
        .fleet
        .submit("job", spec, settings(), false, world.now)
        .unwrap();
    let step = world.fleet.settle(world.now, |_| 0.0);
    let deploys = step
        .commands
        .values()
        .flat_map(|by_worker| by_worker.values());
    assert_eq!(
        deploys.map(|commands| commands.deploy.len()).sum::<usize>(),
        20_000
    );
    let record = rmp_serde::to_vec_named(world.job(&step.changes[0].job).record()).unwrap();
    assert!(record.len() < 480_000, "{}", record.len());
}
