//! Ten thousand jobs on one core: the cycle while a cluster hangs, and the time to start again.

use std::time::Instant;

use anyhow::Result;
use weir_integration_tests::weir::Weir;

use crate::polling::{heading_of_costs, measure};
use crate::report::{heading, mb, row};
use crate::usage::{self, Usage};
use crate::veterans::Veterans;

const CLUSTERS: u32 = 100;
const JOBS_EACH: u32 = 100;

pub(crate) async fn run() -> Result<()> {
    let (builder, veterans) = (Weir::builder().on_core(0), Veterans::raise()?);
    let (mut weir, managers) = veterans.deploy(builder, CLUSTERS, JOBS_EACH).await?;
    managers[0].hang();
    heading_of_costs();
    let name = "Weir, 100 x 100, on one core";
    measure(name, weir.process("up").id(), &managers[1..]).await?;

    let columns = [
        "All services serve",
        "A failure is judged",
        "Peak memory",
        "Disk",
    ];
    heading("Started again after", &columns);
    for (ending, is_killed) in [("TERM", false), ("kill -9", true)] {
        match is_killed {
            true => weir.kill(),
            false => weir.stop().await,
        }
        let failed = managers[managers.len() - 1].fail_one();
        let start = Instant::now();
        let passed = || format!("{:.1} s", start.elapsed().as_secs_f64());
        weir.start().await;
        let serving = passed();
        weir.wait_for_state(&failed, "failed").await;
        let (judged, usage) = (passed(), Usage::of(weir.process("up").id())?);
        let disk = usage::disk(&weir.data_dir())?;
        row(ending, &[serving, judged, mb(usage.peak_memory), mb(disk)]);
    }
    Ok(())
}
