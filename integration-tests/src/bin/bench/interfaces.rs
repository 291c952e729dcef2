//! Each command, call and view, against a fleet and one ten times as large.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, ensure};
use weir_integration_tests::mock::Swarm;
use weir_integration_tests::tools;
use weir_integration_tests::wait::eventually;
use weir_integration_tests::weir::{Weir, binary};
use weir_proto::v1::control_service_client::ControlServiceClient;

use crate::report::{Column, side_by_side};
use crate::veterans::Veterans;
use crate::{calls, commands, workers};

const JOBS_A_CLUSTER: u32 = 100;

/// The name of a job that suits the round: each round of each group of changes has its own.
pub(crate) fn job(group: usize, round: usize) -> String {
    format!("job-{:05}", (group * 10 + round) % JOBS_A_CLUSTER as usize)
}

/// A mebibyte that passes for a jar, and differs by round.
pub(crate) fn jar_of(round: usize) -> Vec<u8> {
    let mut jar = b"PK".to_vec();
    jar.resize(1 << 20, round as u8);
    jar
}

pub(crate) async fn run() -> Result<()> {
    let veterans = Veterans::raise()?;
    let (mut by_call, mut by_command, mut by_view) = (Vec::new(), Vec::new(), Vec::new());
    for clusters in [1, 10] {
        // So that each change that is asked for finds its job at rest.
        let builder = Weir::builder().set("job.autoscaler.scaling.enabled", "false");
        let (weir, managers) = veterans.deploy(builder, clusters, JOBS_A_CLUSTER).await?;
        let mut swarm = Swarm::start(&weir, 10 * clusters as usize, 2).await;
        let mut control = ControlServiceClient::new(weir.connect().await);
        control
            .submit_job(workers::pairs(0, 10 * clusters as usize))
            .await?;
        let failed: Vec<_> = (0..10).map(|_| managers[0].fail_one()).collect();
        for job in &failed {
            weir.wait_for_state(job, "failed").await;
        }
        eventually("all tasks run", async || {
            swarm.running() == 20 * clusters as usize
        })
        .await;
        // Every job is polled within a cycle.
        tokio::time::sleep(Duration::from_secs(10)).await;
        by_view.push(views(&weir).await?);
        by_call.push(calls::time(&weir).await?);
        by_command.push(commands::time(&weir).await?);
    }
    let sizes = ["100 jobs", "1,000 jobs"];
    side_by_side("Command", &sizes, &by_command);
    side_by_side("Call", &sizes, &by_call);
    side_by_side("View", &sizes, &by_view);
    Ok(())
}

async fn views(weir: &Weir) -> Result<Column> {
    let output = tokio::process::Command::from(weir.pointed_here("node"))
        .arg(tools::root().join("integration-tests/dashboard/views.bench.mjs"))
        .env("NODE_PATH", tools::get(&["web-tools"]))
        .env("CHROMIUM", tools::get(&["chromium"]))
        .env("WEIR", binary())
        .output()
        .await?;
    ensure!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let views: BTreeMap<String, Vec<u64>> = serde_json::from_slice(&output.stdout)?;
    let timed =
        |(view, ms): (_, Vec<_>)| (view, ms.into_iter().map(Duration::from_millis).collect());
    Ok(views.into_iter().map(timed).collect())
}
