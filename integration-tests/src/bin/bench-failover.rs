//! Times failover on real processes, with Weir's default settings. `docs/benchmarks.md` has the method.
//!
//! usage: bench-failover [exit] [killed] [frozen] [load]

use std::num::NonZero;
use std::time::{Duration, Instant};
use std::{env, fs, hint, thread};

use anyhow::{Result, bail};
use serde_json::Value;
use tokio::time::sleep;
use weir_integration_tests::process::{Process, Signal};
use weir_integration_tests::times::Times;
use weir_integration_tests::wait::eventually;
use weir_integration_tests::weir::Weir;
use weir_integration_tests::workers::probe::{Step, now};
use weir_integration_tests::workers::{Site, Tasks};

const EXITS: usize = 300;
const LOSSES: usize = 20;
const BACKOFF: Duration = Duration::from_millis(100);
const LOAD: Duration = Duration::from_mins(20);
const PAUSE: Duration = Duration::from_secs(1);

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let mut parts: Vec<_> = env::args().skip(1).collect();
    if parts.is_empty() {
        parts = ["exit", "killed", "frozen", "load"]
            .map(str::to_owned)
            .into();
    }
    for part in parts {
        let weir = Weir::builder().up().await;
        let site = Site { weir };
        match part.as_str() {
            "exit" => exits(&site).await,
            "killed" => losses(&site, "killed", Signal::KILL).await?,
            "frozen" => losses(&site, "frozen", Signal::STOP).await?,
            "load" => load(site).await,
            _ => bail!("unknown part `{part}`"),
        }
        let load = fs::read_to_string("/proc/loadavg")?;
        println!(
            "  load average: {:?}",
            load.split(' ').take(3).collect::<Vec<_>>()
        );
    }
    Ok(())
}

/// One region of two tasks for each of `regions`. The backoff is fixed so that it can be subtracted.
fn job(regions: u32) -> String {
    format!(
        "
config:
  restart-strategy.type: fixed-delay
  restart-strategy.fixed-delay.attempts: 100000
  restart-strategy.fixed-delay.delay: {} ms
vertices:
  - {{id: read, parallelism: {regions}, command: [probe]}}
  - {{id: write, parallelism: {regions}, command: [probe]}}
edges:
  - {{from: read, to: write, pattern: pointwise}}",
        BACKOFF.as_millis()
    )
}

async fn exits(site: &Site) {
    let _worker = site.worker("one", 2);
    site.submit(&job(1)).await;
    let mut tasks = site.starts(2).await;
    let mut times = Vec::new();
    for round in 1..=EXITS {
        site.reaches("running").await;
        tasks["write[0]"].fail();
        tasks = site.starts(2 + 2 * round).await;
        let exited = site.step("write[0]", Step::Failing).await.at;
        times.push(last_start(&tasks).saturating_sub(exited + BACKOFF));
    }
    show(
        "task exit to its region's new processes running, beyond the backoff",
        times,
    );
}

async fn losses(site: &Site, how: &str, signal: Signal) -> Result<()> {
    let mut worker = site.worker("w0", 4);
    site.submit(&job(2)).await;
    site.starts(4).await;
    let (mut suspected, mut lost, mut replaced) = (Vec::new(), Vec::new(), Vec::new());
    for round in 1..=LOSSES {
        let name = format!("w{}", round - 1);
        let spare = site.worker(&format!("w{round}"), 4);
        site.reaches("running").await;
        // Spreads the faults over the heartbeat interval.
        sleep(Duration::from_millis(2000 + 25 * round as u64)).await;
        let struck = now();
        worker.signal(signal);
        if signal == Signal::STOP {
            suspected.push(since(site, &name, "SUSPECT").await?.saturating_sub(struck));
        }
        let tasks = site.starts(4 + 4 * round).await;
        lost.push(since(site, &name, "LOST").await?.saturating_sub(struck));
        replaced.push(last_start(&tasks).saturating_sub(struck + BACKOFF));
        worker = spare;
    }
    if !suspected.is_empty() {
        show(&format!("{how} worker suspected"), suspected);
    }
    show(&format!("{how} worker declared lost"), lost);
    show(
        &format!("{how} worker's tasks running elsewhere, beyond the backoff"),
        replaced,
    );
    Ok(())
}

async fn workers(site: &Site) -> Vec<Value> {
    let listed = site.weir.json(&["workers"]).await["workers"].take();
    serde_json::from_value(listed).unwrap_or_default()
}

/// When the worker came into that state, by Weir's own record.
async fn since(site: &Site, name: &str, state: &str) -> Result<Duration> {
    let state = format!("WORKER_STATE_{state}");
    let mut worker = eventually(&format!("{name} is {state}"), async || {
        let mut all = workers(site).await.into_iter();
        all.find(|it| it["name"] == name && it["state"] == state)
    })
    .await;
    let since: String = serde_json::from_value(worker["since"].take())?;
    Ok(since.parse::<jiff::Timestamp>()?.as_duration().try_into()?)
}

/// Every three seconds, pauses one of the workers or Weir.
async fn load(mut site: Site) {
    let mut agents: Vec<Process> = ["a", "b", "c"].map(|name| site.worker(name, 2)).into();
    site.submit(&job(3)).await;
    let tasks = site.starts(6).await;
    let began = Instant::now();
    let burners = 2 * thread::available_parallelism().map_or(1, NonZero::get);
    for _ in 0..burners {
        thread::spawn(move || while hint::black_box(began.elapsed()) < LOAD {});
    }
    let mut pauses = 0;
    while began.elapsed() < LOAD {
        let paused = match agents.get_mut(pauses % 4) {
            Some(agent) => agent,
            None => site.weir.process("up"),
        };
        paused.signal(Signal::STOP);
        sleep(PAUSE).await;
        paused.signal(Signal::CONT);
        sleep(2 * PAUSE).await;
        pauses += 1;
    }
    // Weir forgets lost workers after a while, but a loss always ends the worker's tasks.
    let disturbed = tasks.values().filter(|task| !task.is_alive()).count();
    let logs = agents.iter().map(Process::log);
    let lost: usize = logs
        .map(|log| log.matches("its tasks are stopped").count())
        .sum();
    println!(
        "{LOAD:?} with {burners} busy threads and {pauses} pauses: {lost} workers lost, \
         {disturbed} tasks disturbed, {} restarts",
        site.restarted().len()
    );
}

fn last_start(tasks: &Tasks) -> Duration {
    tasks.values().map(|task| task.at).max().unwrap_or_default()
}

fn show(what: &str, times: Vec<Duration>) {
    let times = Times::from_iter(times);
    let rank = |percent| times.percentile(percent);
    println!(
        "{what}: median {:.1?}, p99 {:.1?}, most {:.1?}, of {}",
        rank(50),
        rank(99),
        rank(100),
        times.count()
    );
}
