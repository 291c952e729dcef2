//! A tenth of the workers die at once.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tokio::time::sleep;
use weir_integration_tests::mock::Swarm;
use weir_integration_tests::wait::eventually;
use weir_integration_tests::weir::Weir;
use weir_proto::v1;
use weir_proto::v1::control_service_client::ControlServiceClient;

use crate::report::{heading, mb, ms, row};
use crate::usage::Usage;

const TASKS_A_WORKER: usize = 20;
/// Enough for the tasks of the dead.
const SLOTS: u32 = 24;
const BACKOFF: Duration = Duration::from_millis(100);
/// How long the cost of a fleet at rest is measured.
const AT_REST: Duration = Duration::from_secs(10);

pub(crate) async fn run() -> Result<()> {
    let columns = [
        "Tasks restarted",
        "Last deploy command, backoff aside",
        "CPU at rest",
        "Peak memory",
    ];
    heading("Workers, tasks, jobs", &columns);
    for (workers, jobs) in [(100, 100), (100, 1), (1000, 1000), (1000, 1)] {
        let tasks = workers * TASKS_A_WORKER;
        let mut weir = Weir::builder().up().await;
        let (pid, mut swarm) = (
            weir.process("up").id(),
            Swarm::start(&weir, workers, SLOTS).await,
        );
        let mut control = ControlServiceClient::new(weir.connect().await);
        for number in 0..jobs {
            control.submit_job(pairs(number, tasks / jobs / 2)).await?;
        }
        eventually("all tasks run", async || swarm.running() == tasks).await;
        sleep(AT_REST / 2).await;
        let before = Usage::of(pid)?;
        sleep(AT_REST).await;
        let at_rest = (Usage::of(pid)?.cpu - before.cpu).div_duration_f64(AT_REST);

        swarm.take_deploys();
        let confirmed = Instant::now();
        swarm.kill(workers / 10);
        eventually("tasks are missing", async || {
            tokio::task::yield_now().await;
            swarm.running() < tasks
        })
        .await;
        eventually("all tasks run again", async || swarm.running() == tasks).await;
        let deploys = swarm.take_deploys();
        let last = *deploys.last().context("no task was restarted")?;
        let cells = [
            deploys.len().to_string(),
            format!("{} ms", ms((last - confirmed).saturating_sub(BACKOFF))),
            format!("{at_rest:.2} cores"),
            mb(Usage::of(pid)?.peak_memory),
        ];
        row(&format!("{workers}, {tasks}, {jobs}"), &cells);
    }
    Ok(())
}

/// A job of regions of two tasks.
pub(crate) fn pairs(number: usize, regions: usize) -> v1::SubmitJobRequest {
    let vertex = |id: &str| v1::WorkerVertexSpec {
        id: id.to_owned(),
        parallelism: Some(regions as u32),
        command: vec!["task".to_owned()],
        ..Default::default()
    };
    let runtime = v1::job_spec::Runtime::Workers(v1::WorkerJobSpec {
        vertices: vec![vertex("read"), vertex("write")],
        edges: vec![v1::WorkerEdgeSpec {
            from: "read".to_owned(),
            to: "write".to_owned(),
            pointwise: true,
            blocking: None,
        }],
    });
    let config = [
        ("restart-strategy.type", "fixed-delay".to_owned()),
        ("restart-strategy.fixed-delay.attempts", "1000".to_owned()),
        (
            "restart-strategy.fixed-delay.delay",
            format!("{} ms", BACKOFF.as_millis()),
        ),
    ];
    let spec = v1::JobSpec {
        name: format!("pairs-{number}"),
        config: config.map(|(key, value)| (key.to_owned(), value)).into(),
        restart_strategy: None,
        runtime: Some(runtime),
    };
    v1::SubmitJobRequest {
        spec: Some(spec),
        start_from: None,
    }
}
