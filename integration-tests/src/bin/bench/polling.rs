//! What watching costs Weir, Flink's standalone autoscaler, and the JobManagers.

use std::env;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tokio::time::sleep;
use weir_chassis::clock;
use weir_integration_tests::mock::{JobManager, MockJob, Tally};
use weir_integration_tests::process::Process;
use weir_integration_tests::times::Times;
use weir_integration_tests::tools;
use weir_integration_tests::weir::Weir;

use crate::report::{heading, mb, ms, row};
use crate::usage::Usage;
use crate::veterans::Veterans;

/// The first polls ask for more, and Java has to compile its code.
const WARM_UP: Duration = Duration::from_secs(30);
/// One round of the requests that Weir makes in rotation.
const MEASURED: Duration = Duration::from_mins(2);

pub(crate) async fn run() -> Result<()> {
    let veterans = Veterans::raise()?;
    heading_of_costs();
    for (clusters, jobs_each) in [(1, 1000), (1, 100), (100, 1)] {
        let (mut weir, managers) = veterans
            .deploy(Weir::builder(), clusters, jobs_each)
            .await?;
        let name = format!("Weir, {clusters} x {jobs_each}");
        measure(&name, weir.process("up").id(), &managers).await?;
    }
    let Ok(classpath) = env::var("AUTOSCALER_CLASSPATH") else {
        println!("\nSet AUTOSCALER_CLASSPATH to measure Flink's standalone autoscaler too.");
        return Ok(());
    };
    for jobs in [1000, 100] {
        let manager =
            JobManager::start((0..jobs).map(|number| MockJob::new(number, clock::now()))).await;
        let log = tempfile::NamedTempFile::new()?;
        let autoscaler = Process::spawn(&mut autoscaler(&classpath, &manager), log.path());
        measure(
            &format!("Flink's autoscaler, 1 x {jobs}"),
            autoscaler.id(),
            &[manager],
        )
        .await?;
        let log = autoscaler.log();
        let error = log.lines().find(|line| line.contains("ERROR"));
        ensure!(error.is_none(), "Flink's autoscaler has failed: {error:?}");
    }
    Ok(())
}

/// With its defaults, but for a heap that it would otherwise size by the machine.
fn autoscaler(classpath: &str, manager: &JobManager) -> Command {
    let mut java = Command::new(tools::java());
    java.args(["-Xmx512m", "-cp", classpath])
        .arg("org.apache.flink.autoscaler.standalone.StandaloneAutoscalerEntrypoint")
        .args(["--job.autoscaler.enabled", "true"])
        .args([
            "--autoscaler.standalone.fetcher.flink-cluster.host",
            "127.0.0.1",
        ])
        .args([
            "--autoscaler.standalone.fetcher.flink-cluster.port",
            &manager.port.to_string(),
        ]);
    java
}

pub(crate) fn heading_of_costs() {
    let columns = [
        "CPU a job-poll",
        "Requests a job-poll",
        "New connections",
        "Busiest second",
        "Poll period, median / worst",
        "Memory, now / peak",
        "CPU",
        "Load generator's CPU",
    ];
    heading("Clusters x jobs", &columns);
}

/// Watches the process `pid` poll the clusters, and prints a row.
pub(crate) async fn measure(name: &str, pid: u32, managers: &[JobManager]) -> Result<()> {
    sleep(WARM_UP).await;
    let tallies = || {
        managers
            .iter()
            .map(JobManager::take_tally)
            .collect::<Vec<_>>()
    };
    let usages = || anyhow::Ok((Usage::of(pid)?, Usage::of(std::process::id())?));
    tallies();
    let (start, (before, all_before)) = (Instant::now(), usages()?);
    let seconds = env::var("SECONDS_MEASURED")
        .ok()
        .map(|it| it.parse())
        .transpose()?;
    sleep(seconds.map_or(MEASURED, Duration::from_secs)).await;
    let (tallies, (after, all_after), passed) = (tallies(), usages()?, start.elapsed());

    let sum = |count: fn(&Tally) -> usize| tallies.iter().map(count).sum::<usize>();
    let (polls, requests) = (sum(Tally::poll_count), sum(|it| it.requests.len()));
    ensure!(polls > 0, "{name}: no job was polled");
    let peak = |tally: &Tally| {
        let mean = tally.requests.len() as f64 / passed.as_secs_f64();
        tally.most_within(Duration::from_secs(1)) as f64 / mean
    };
    let periods: Times = tallies.iter().flat_map(Tally::periods).collect();
    let [median, worst] = [50, 100].map(|percent| periods.percentile(percent).as_secs_f64());
    let cpu = after.cpu - before.cpu;
    let cores = |cpu: Duration| format!("{:.2} cores", cpu.div_duration_f64(passed));
    let cells = [
        format!("{} ms", ms(cpu / polls as u32)),
        format!("{:.1}", requests as f64 / polls as f64),
        sum(|it| it.connections).to_string(),
        format!(
            "{:.1}x the mean",
            tallies.iter().map(peak).fold(0.0, f64::max)
        ),
        format!("{median:.1} s / {worst:.1} s"),
        format!("{} / {}", mb(after.memory), mb(after.peak_memory)),
        cores(cpu),
        cores((all_after.cpu - all_before.cpu).saturating_sub(cpu)),
    ];
    row(name, &cells);
    Ok(())
}
