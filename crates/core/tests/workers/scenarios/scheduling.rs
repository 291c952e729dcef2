//! Slots, and the stages and partitions of batch jobs.

use weir_core::id::JobId;
use weir_core::regions::Pattern;
use weir_core::workers::{JobSettings, State};

use crate::world::{World, settings};

use super::{a_to_b, attempts, codes, pipeline};

/// Two stages of two tasks, of which the first has finished.
fn second_stage(slots: &[u32]) -> (World, JobId) {
    let mut world = World::new(0, slots);
    let spec = a_to_b(2, Pattern::AllToAll, [Some(500), Some(20_000)]);
    let job = world.submit(
        "job",
        spec,
        JobSettings {
            batch: true,
            ..settings()
        },
    );
    world.run_for(3);
    (world, job)
}

#[test]
fn a_job_with_too_few_slots_waits_and_says_so() {
    let mut world = World::new(0, &[3]);
    let job = world.submit("job", a_to_b(2, Pattern::AllToAll, [None; 2]), settings());
    world.run_for(2);
    assert_eq!(
        (world.job(&job).state(), attempts(&world, &job)),
        (State::Waiting, vec![])
    );
    let why = "waiting for slots for 4 tasks: the smallest region needs 4 at once, with 3 free";
    assert_eq!(world.job(&job).reason().text, why);
    world.add_worker(1);
    world.run_until(&job, State::Running);
}

#[test]
fn new_work_does_not_take_the_slots_of_a_job_in_its_backoff() {
    let (mut world, job) = pipeline(&[4], settings());
    let newcomer = world.submit("new", a_to_b(1, Pattern::Pointwise, [None; 2]), settings());
    world.fail(&job, "a:0", vec![]);
    world.run_for(5);
    assert_eq!(
        [&job, &newcomer].map(|job| world.job(job).state()),
        [State::Running, State::Waiting]
    );
    world.fleet.cancel(&job, world.now).unwrap();
    world.run_until(&newcomer, State::Running);
}

#[test]
fn a_batch_job_runs_in_waves_on_one_slot() {
    let (mut world, job) = second_stage(&[1]);
    world.run_until(&job, State::Finished);
    assert_eq!(
        codes(&world),
        ["submitted", "deployed", "running", "finished"]
    );
}

#[test]
fn a_lost_partition_is_produced_again_and_its_sibling_is_kept() {
    let (mut world, job) = second_stage(&[2]);
    world.fail(&job, "b:0", vec![("a".into(), 1)]);
    world.run_until(&job, State::Finished);
    let starts: Vec<_> = world
        .job(&job)
        .task_views()
        .map(|task| task.attempt)
        .collect();
    assert_eq!((starts, world.job(&job).attempts()), (vec![1, 2, 2, 2], 1));
}

#[test]
fn partitions_are_lost_with_their_worker() {
    let (mut world, job) = second_stage(&[2]);
    world.add_worker(2);
    world.agents[0].kill(true);
    world.run_until(&job, State::Finished);
    let starts: Vec<_> = world
        .job(&job)
        .task_views()
        .map(|task| task.attempt)
        .collect();
    assert_eq!((starts, world.job(&job).attempts()), (vec![2; 4], 1));
}
