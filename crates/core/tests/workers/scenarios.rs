//! One promise a test, on a bus that loses nothing.

use std::time::Duration;

use weir_core::id::JobId;
use weir_core::reason::Reason;
use weir_core::regions::{FailoverStrategy, Pattern};
use weir_core::restart::Strategy;
use weir_core::workers::protocol::End;
use weir_core::workers::{EdgeSpec, JobSettings, Refusal, Spec, State, VertexSpec};

use crate::world::{World, settings};

/// It finishes after `lasts` milliseconds, or runs for ever.
pub(crate) fn vertex(id: &str, parallelism: u32, lasts: Option<u32>) -> VertexSpec {
    VertexSpec {
        id: id.into(),
        parallelism,
        max_parallelism: None,
        partitions: None,
        stateful: true,
        command: ["run".to_owned()]
            .into_iter()
            .chain(lasts.map(|millis| millis.to_string()))
            .collect(),
        environment: Default::default(),
        directory: String::new(),
    }
}

fn a_to_b(parallelism: u32, pattern: Pattern, lasts: [Option<u32>; 2]) -> Spec {
    Spec {
        vertices: vec![
            vertex("a", parallelism, lasts[0]),
            vertex("b", parallelism, lasts[1]),
        ],
        edges: vec![EdgeSpec {
            from: "a".into(),
            to: "b".into(),
            pattern,
            exchange: None,
        }],
    }
}

/// Two regions, `a:0 b:0` and `a:1 b:1`.
fn pipeline(slots: &[u32], settings: JobSettings) -> (World, JobId) {
    let mut world = World::new(0, slots);
    let job = world.submit("job", a_to_b(2, Pattern::Pointwise, [None; 2]), settings);
    world.run_until(&job, State::Running);
    (world, job)
}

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

/// The attempts that really run, in the order of their tasks.
fn attempts(world: &World, job: &JobId) -> Vec<u64> {
    world
        .processes(job)
        .iter()
        .map(|(attempt, _)| attempt.number)
        .collect()
}

fn codes(world: &World) -> Vec<String> {
    world
        .events
        .iter()
        .map(|(_, why)| Reason::of(why).code)
        .collect()
}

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
