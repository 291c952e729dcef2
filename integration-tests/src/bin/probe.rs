//! A task that records what happens to it, and that a test steers with files and signals.
//!
//! - `probe` runs until it is stopped, `probe stateful` also answers checkpoints, and
//!   `probe batch` reads its blocking inputs, writes its output and finishes.
//! - `probe load` reports its share of the load in the file `load`.
//! - USR1 makes it fail.
//! - While the file `hold-stop`, `hold-checkpoint` or `hold-VERTEX` exists, it does not stop,
//!   answer or read.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::time::Duration;
use std::{env, process};

use anyhow::{Result, bail};
use tokio::signal::unix::{SignalKind, signal};
use weir_integration_tests::workers::probe::{self, Entry, Step};
use weir_task::{Output, Partition, Report, Task};

const PAUSE: Duration = Duration::from_millis(50);

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut fail = signal(SignalKind::user_defined1())?;
    let task = Task::from_env()?;
    let mut locks = Vec::new();
    for group in task.key_groups.clone() {
        let lock = File::create(format!("{}-{group}.lock", task.vertex))?;
        if lock.try_lock().is_err() {
            record(&task, Step::Overlapped, 0)?;
        }
        locks.push(lock);
    }
    record(&task, Step::Started, 0)?;
    let work = async {
        match env::args().nth(1).as_deref() {
            Some("batch") => batch(&task).await,
            Some("load") => bear_load(&task).await,
            Some("stateful") => answer_checkpoints(&task).await,
            _ => std::future::pending().await,
        }
    };
    let stop = async {
        terminate.recv().await;
        record(&task, Step::Stopping, 0)?;
        released("stop").await;
        Ok(())
    };
    tokio::select! {
        result = work => result,
        result = stop => result,
        _ = fail.recv() => {
            eprintln!("told to fail");
            record(&task, Step::Failing, 0)?;
            process::exit(3)
        }
    }
}

async fn released(what: &str) {
    while Path::new(&format!("hold-{what}")).exists() {
        tokio::time::sleep(PAUSE).await;
    }
}

async fn answer_checkpoints(task: &Task) -> Result<()> {
    let requests = task.checkpoint_requests()?;
    loop {
        for request in requests.try_iter() {
            record(task, Step::Asked, request.completed)?;
            released("checkpoint").await;
            let token = format!("{} at {}", name(task), request.checkpoint);
            task.checkpoint(request.checkpoint, token)?;
        }
        tokio::time::sleep(PAUSE).await;
    }
}

async fn bear_load(task: &Task) -> Result<()> {
    let (mut load, mut busy_ms, mut idle_ms) = (0.7, 0.0, 0.0);
    loop {
        let start = std::time::Instant::now();
        tokio::time::sleep(4 * PAUSE).await;
        let written = fs::read_to_string(probe::LOAD).unwrap_or_default();
        load = written.parse().unwrap_or(load);
        let busy = f64::min(load / f64::from(task.parallelism), 1.0);
        let elapsed_ms = start.elapsed().as_secs_f64() * 1e3;
        busy_ms += busy * elapsed_ms;
        idle_ms += (1.0 - busy) * elapsed_ms;
        // A record takes a millisecond.
        let records = busy_ms as u64;
        task.report(&Report {
            records_in: Some(records),
            records_out: Some(records),
            busy_ms: Some(busy_ms),
            idle_ms: Some(idle_ms),
            ..Report::default()
        })?;
    }
}

/// The output holds the inputs and then the task's own name.
async fn batch(task: &Task) -> Result<()> {
    released(&task.vertex).await;
    let mut text = String::new();
    for input in &task.inputs {
        for subtask in input.first_subtask..=input.last_subtask {
            let Ok(partition) = fs::read_to_string(&input.locations[&subtask]) else {
                let vertex = input.vertex.clone();
                task.report(&Report {
                    lost_input: Some(Partition { vertex, subtask }),
                    ..Report::default()
                })?;
                bail!("a partition is missing");
            };
            text += &partition;
        }
    }
    let location = format!("{}.out", name(task));
    fs::write(&location, format!("{text}{} ", name(task)))?;
    let on_worker = false;
    Ok(task.report(&Report {
        output: Some(Output {
            location,
            on_worker,
        }),
        ..Report::default()
    })?)
}

fn name(task: &Task) -> String {
    format!("{}[{}]", task.vertex, task.subtask)
}

fn record(task: &Task, step: Step, completed: u64) -> Result<()> {
    let entry = Entry {
        step,
        at: probe::now(),
        task: name(task),
        attempt: task.attempt,
        pid: process::id().try_into()?,
        worker: env::var("WORKER")?,
        parallelism: task.parallelism,
        key_groups: task.key_groups.clone().into_inner(),
        restore: task.restore.clone(),
        completed,
    };
    let mut journal = File::options()
        .create(true)
        .append(true)
        .open(probe::JOURNAL)?;
    Ok(journal.write_all((serde_json::to_string(&entry)? + "\n").as_bytes())?)
}
