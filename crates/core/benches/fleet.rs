//! Times the coordinator's decisions for a fleet of workers of which a tenth die at once.
//!
//! Run with `cargo bench -p weir-core --bench fleet`.
#![expect(clippy::disallowed_methods, reason = "a benchmark reads the clock")]

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use weir_core::config::{Facts, WeirConfig};
use weir_core::time::Time;
use weir_core::workers::protocol::{Heartbeat, Report, WorkerId, WorkerKey};
use weir_core::workers::{
    Fleet, LossCause, Member, Roster, RosterVersion, Spec, Standing, Step, VertexSpec,
};

const TASKS_A_WORKER: u32 = 20;
const SLOTS: u32 = 24;

/// The first `dead` workers are lost.
fn roster(workers: u32, dead: u32) -> Roster {
    let member = |number: u32| Member {
        id: WorkerId {
            name: format!("worker-{number}"),
            incarnation: 1,
        },
        slots: SLOTS,
        standing: if number < dead {
            Standing::Lost {
                cause: LossCause::Died,
                silent_ms: 0,
            }
        } else {
            Standing::Trusted
        },
        since: Time::default(),
    };
    let version = RosterVersion {
        epoch: 1,
        sequence: dead.into(),
    };
    Roster {
        version,
        complete: true,
        members: (0..workers).map(member).collect(),
    }
}

/// What each worker says once it runs all that it was given.
fn heartbeats(step: Step) -> BTreeMap<WorkerKey, Heartbeat> {
    let mut heartbeats = BTreeMap::new();
    for (job, by_worker) in step.commands {
        for (worker, commands) in by_worker {
            let first = Heartbeat {
                sequence: 1,
                slots: SLOTS,
                reports: Vec::new(),
                leaving: false,
                early: false,
            };
            heartbeats.entry(worker).or_insert(first).reports.extend(
                commands.deploy.into_iter().map(|deploy| Report {
                    job: job.clone(),
                    attempt: deploy.attempt,
                    end: None,
                    metrics: None,
                    checkpoint: None,
                }),
            );
        }
    }
    heartbeats
}

fn timed<T>(run: impl FnOnce() -> T) -> (f64, T) {
    let start = Instant::now();
    let outcome = run();
    (start.elapsed().as_secs_f64() * 1000.0, outcome)
}

/// Milliseconds to place all tasks, to take in one heartbeat of each worker, and to replace a tenth.
fn measure(workers: u32, jobs: u32) -> Result<[f64; 3], Box<dyn std::error::Error>> {
    let strategy = [
        ("restart-strategy.type", "fixed-delay"),
        ("restart-strategy.fixed-delay.delay", "0 s"),
    ];
    let config = WeirConfig::new(
        None,
        &strategy.map(|(key, value)| (key.into(), value.into())),
        &[],
    )?;
    let settings = config
        .cluster_default(Facts::default())?
        .worker_settings()?;
    let vertex = VertexSpec {
        id: "work".into(),
        parallelism: workers * TASKS_A_WORKER / jobs,
        max_parallelism: None,
        partitions: None,
        stateful: false,
        command: vec!["work".to_owned()],
        environment: BTreeMap::new(),
        directory: String::new(),
    };
    let (mut fleet, now) = (Fleet::default(), Time::from_secs(1));
    fleet.roster(roster(workers, 0));
    for job in 0..jobs {
        let spec = Spec {
            vertices: vec![vertex.clone()],
            edges: Vec::new(),
        };
        fleet.submit(&format!("job-{job}"), spec, settings.clone(), false, now)?;
    }
    let (place, step) = timed(|| fleet.settle(now, |_| 0.0));
    let (round, now) = (heartbeats(step), now + Duration::from_millis(500));
    let (hear, _) = timed(|| {
        round
            .iter()
            .for_each(|(worker, heartbeat)| drop(fleet.heartbeat(*worker, heartbeat, now)));
        fleet.settle(now, |_| 0.0)
    });
    let verdict = roster(workers, workers / 10);
    let (replace, step) = timed(|| {
        fleet.roster(verdict);
        fleet.settle(now, |_| 0.0)
    });
    let replaced: usize = heartbeats(step)
        .values()
        .map(|heartbeat| heartbeat.reports.len())
        .sum();
    assert_eq!(replaced as u32, workers / 10 * TASKS_A_WORKER);
    Ok([place, hear, replace])
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!(
        "| Workers | Tasks | Jobs | Place all, ms | A heartbeat of each, ms | Replace a tenth, ms |"
    );
    println!("|--:|--:|--:|--:|--:|--:|");
    for (workers, jobs) in [(100, 1), (1000, 1), (100, 100), (1000, 1000)] {
        let runs = (0..11)
            .map(|_| measure(workers, jobs))
            .collect::<Result<Vec<_>, _>>()?;
        let [place, hear, replace] = [0, 1, 2].map(|column| {
            let mut times: Vec<_> = runs.iter().map(|run| run[column]).collect();
            times.sort_by(f64::total_cmp);
            times[times.len() / 2]
        });
        println!(
            "| {workers} | {} | {jobs} | {place:.1} | {hear:.1} | {replace:.1} |",
            workers * TASKS_A_WORKER
        );
    }
    Ok(())
}
