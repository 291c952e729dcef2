//! Random graphs under random faults. The world checks safety as it goes; this checks the end.

use std::time::Duration;

use proptest::prelude::RngExt;
use weir_core::id::JobId;
use weir_core::regions::{Exchange, FailoverStrategy, Pattern};
use weir_core::restart::Strategy;
use weir_core::workers::{EdgeSpec, JobSettings, Spec, State, TaskState};

use crate::scenarios::vertex;
use crate::world::{World, settings};

const SEEDS: u64 = 120;

fn random_job(world: &mut World) -> (Spec, JobSettings) {
    let random = &mut world.random;
    let (batch, count) = (random.random_bool(0.3), random.random_range(1..=4));
    let mut spec = Spec::default();
    for (from, to) in (0..count).flat_map(|to| (0..to).map(move |from| (from, to))) {
        if random.random_bool(0.5) {
            spec.edges.push(EdgeSpec {
                from: format!("v{from}").into(),
                to: format!("v{to}").into(),
                pattern: [Pattern::Pointwise, Pattern::AllToAll][random.random_range(0..2)],
                exchange: [
                    None,
                    None,
                    Some(Exchange::Pipelined),
                    Some(Exchange::Blocking),
                ][random.random_range(0..4)],
            });
        }
    }
    for id in (0..count).map(|at| format!("v{at}")) {
        let blocks =
            |edge: &EdgeSpec| edge.from.as_str() == id && edge.exchange == Some(Exchange::Blocking);
        let lasts =
            (batch || spec.edges.iter().any(blocks)).then(|| random.random_range(100..8000));
        spec.vertices
            .push(vertex(&id, random.random_range(1..=3), lasts));
    }
    let settings = JobSettings {
        restart: Strategy::FixedDelay {
            attempts: [2, 1000, 1000][random.random_range(0..3)],
            delay: Duration::from_millis(random.random_range(0..3) * 700),
        },
        failover: if random.random_bool(0.2) {
            FailoverStrategy::Full
        } else {
            FailoverStrategy::Region
        },
        batch,
        checkpoint_interval: random.random_bool(0.7).then_some(Duration::from_secs(2)),
        idempotent: random.random_bool(0.2),
        ..settings()
    };
    (spec, settings)
}

/// Returns whether the fault may cost a job an attempt.
fn random_fault(world: &mut World, jobs: &[JobId]) -> bool {
    let job = &jobs[world.random.random_range(0..jobs.len())];
    let (agent, now) = (world.random.random_range(0..world.agents.len()), world.now);
    let a_while = Duration::from_millis(world.random.random_range(500..16_000));
    let (processes, coin) = (world.processes(job), world.random.random_bool(0.5));
    let fault = world.random.random_range(0..16);
    match fault {
        0..4 if !processes.is_empty() => {
            let (attempt, _) = &processes[world.random.random_range(0..processes.len())];
            let lost = coin.then(|| ("v0".into(), 0)).into_iter().collect();
            world.fail(
                job,
                &format!("{}:{}", attempt.vertex, attempt.subtask),
                lost,
            );
        }
        4 => {
            world.agents[agent].kill(coin);
            world.add_worker(6);
        }
        5 | 6 => world.agents[agent].cut_off_until = now + a_while,
        7 => world.outage_until = now + a_while,
        8..11 => world.crash = Some(coin),
        11 => world.restart_detector(),
        12 | 13 => {
            let to = [(
                format!("v{}", world.random.random_range(0..2)).into(),
                world.random.random_range(1..=4),
            )];
            // A refusal is as good an outcome as any.
            let _ = world.fleet.rescale(job, &to.into(), true, now);
        }
        14 if coin => drop(world.fleet.restart(job, false, now)),
        15 if world.random.random_bool(0.2) => drop(world.fleet.cancel(job, now)),
        _ => {}
    }
    fault < 8
}

/// The record and the workers agree, so no restart was lost and nothing was left behind.
fn has_settled(world: &World, id: &JobId) -> bool {
    let job = world.job(id);
    let running = job
        .task_views()
        .filter(|task| task.state == TaskState::Running);
    let believed = running.map(|task| {
        (
            job.graph().vertices()[task.vertex].id.clone(),
            task.subtask,
            task.attempt,
        )
    });
    let mut believed: Vec<_> = believed.collect();
    believed.sort();
    let real = world
        .processes(id)
        .into_iter()
        .map(|(attempt, _)| (attempt.vertex, attempt.subtask, attempt.number));
    let whole = job
        .task_views()
        .all(|task| matches!(task.state, TaskState::Running | TaskState::Finished));
    real.eq(believed.clone())
        && match job.state() {
            State::Running => whole && !job.is_batch(),
            State::Finished => whole && believed.is_empty(),
            State::Cancelled => believed.is_empty(),
            State::Failed => believed.is_empty() && job.reason().code == "budget_spent",
            _ => false,
        }
}

fn simulate(seed: u64) -> Vec<State> {
    let mut world = World::new(seed, &[6, 6, 4, 2]);
    world.noise = [0.0, 0.05, 0.2][seed as usize % 3];
    let jobs = ["one", "two"].map(|name| {
        let (spec, settings) = random_job(&mut world);
        world.submit(name, spec, settings)
    });
    let mut costly_faults = 0;
    for _ in 0..25 {
        (0..world.random.random_range(0..30)).for_each(|_| world.step());
        costly_faults += u32::from(random_fault(&mut world, &jobs));
    }
    world.noise = 0.0;
    world.add_worker(32);
    // Long enough for the last fault to end, and for the latest message to arrive.
    world.run_for(30);
    let settled = (0..120).any(|_| {
        world.run_for(1);
        jobs.iter().all(|job| has_settled(&world, job))
    });
    assert!(
        settled,
        "{:#?}",
        jobs.map(|job| (world.job(&job).record().clone(), world.processes(&job)))
    );
    assert!(
        jobs.iter()
            .all(|job| world.job(job).attempts() <= costly_faults)
    );
    jobs.iter().map(|job| world.job(job).state()).collect()
}

#[test]
fn every_job_comes_through_any_faults_with_one_live_attempt_a_task() {
    let ends: Vec<_> = (0..SEEDS)
        .flat_map(|seed| {
            // The output is shown only if the test fails, and then ends with the seed to blame.
            println!("seed {seed}");
            simulate(seed)
        })
        .collect();
    for end in [
        State::Running,
        State::Finished,
        State::Failed,
        State::Cancelled,
    ] {
        assert!(ends.contains(&end), "no job ended {end}");
    }
}
