//! A `weir up` with workers and one job, whose tasks are the `probe` program.

pub mod probe;
pub mod proxy;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::{env, fs};

use serde_json::Value;
use tempfile::TempPath;

use self::probe::{Entry, Step};
use crate::process::Process;
use crate::wait::eventually;
use crate::weir::{self, Weir};

pub const DEFAULT_LEASE: &str = "10 s";

/// Longer than any test waits, so that it neither runs out on a busy machine nor helps a test.
pub const ENDLESS_LEASE: &str = "10 min";

/// The latest start of each task.
pub type Tasks = BTreeMap<String, Entry>;

/// A job of two regions, each a `read` and a `write`. `config` holds lines of YAML.
pub fn pairs(config: &[&str]) -> String {
    let defaults = [
        "execution.checkpointing.interval: 500 ms",
        "restart-strategy.type: fixed-delay",
        "restart-strategy.fixed-delay.attempts: 10",
        "restart-strategy.fixed-delay.delay: 100 ms",
        "task.cancellation.timeout: 10 min",
    ];
    let lines = defaults.iter().chain(config);
    let config: BTreeMap<_, _> = lines.filter_map(|line| line.split_once(": ")).collect();
    format!(
        "
config: {config:?}
vertices:
  - {{id: read, parallelism: 2, max-parallelism: 12, stateful: true, command: [probe, stateful]}}
  - {{id: write, parallelism: 2, max-parallelism: 12, stateful: true, command: [probe, stateful]}}
edges:
  - {{from: read, to: write, pattern: pointwise, exchange: pipelined}}"
    )
}

pub struct Site {
    pub weir: Weir,
}

impl Site {
    pub async fn start(lease: &str) -> Self {
        let weir = Weir::builder().set("weir.workers.lease", lease).up().await;
        Self { weir }
    }

    /// In the folder in which the tasks run.
    pub fn path(&self, name: &str) -> PathBuf {
        self.weir.dir().join(name)
    }

    pub fn worker(&self, name: &str, slots: u32) -> Process {
        self.worker_through(&self.weir.address(), name, slots)
    }

    pub fn worker_through(&self, address: &str, name: &str, slots: u32) -> Process {
        let inherited = env::var_os("PATH").unwrap_or_default();
        let with_probe = [weir::binary().with_file_name("")].into_iter();
        let path = env::join_paths(with_probe.chain(env::split_paths(&inherited)));
        let mut worker = self.weir.command();
        worker
            .args(["worker", "--server", address, "--name", name])
            .args(["--slots", &slots.to_string()])
            .env("PATH", path.expect("folders fit in PATH"))
            .env("TMPDIR", self.weir.dir())
            .env("WORKER", name);
        Process::spawn(&mut worker, &self.path(&format!("{name}.log")))
    }

    /// Submits a job file under the name `job`.
    pub async fn submit(&self, yaml: &str) {
        let file = self.path("job.yaml");
        fs::write(&file, format!("name: job\n{yaml}")).expect("the job file is written");
        self.weir.run(&["submit", &file.to_string_lossy()]).await;
    }

    pub async fn reaches(&self, state: &str) -> Value {
        self.weir.wait_for_state("job", state).await
    }

    pub async fn settles_with_attempts(&self, attempts: u64) {
        let job = self.reaches("running").await;
        let history = self.history().await;
        let said: Vec<_> = history.iter().map(|it| &it["reason"]["text"]).collect();
        assert_eq!(job["restarts"]["attempts"], attempts, "{said:#?}");
    }

    pub async fn history(&self) -> Vec<Value> {
        let events = self.weir.json(&["history", "job"]).await["events"].take();
        serde_json::from_value(events).expect("a list of events")
    }

    /// Waits for a decision with this code, and returns the latest one.
    pub async fn event(&self, code: &str) -> Value {
        eventually(&format!("the history has `{code}`"), async || {
            let mut events = self.history().await.into_iter();
            events.rfind(|event| event["reason"]["code"] == code)
        })
        .await
    }

    /// Holds the probes up until it is dropped.
    pub fn hold(&self, what: &str) -> TempPath {
        let path = self.path(&format!("hold-{what}"));
        fs::write(&path, "").expect("the file is written");
        TempPath::try_from_path(path).expect("an absolute path")
    }

    /// Every reading checks that no two attempts have run side by side.
    pub fn steps(&self, step: Step) -> Vec<Entry> {
        let mut entries = probe::journal(self.weir.dir());
        let overlap = entries.iter().find(|it| it.step == Step::Overlapped);
        assert!(overlap.is_none(), "two attempts at once: {overlap:?}");
        entries.retain(|entry| entry.step == step);
        entries
    }

    pub async fn step(&self, task: &str, step: Step) -> Entry {
        eventually(&format!("{task} is {step:?}"), async || {
            self.steps(step).into_iter().rfind(|it| it.task == task)
        })
        .await
    }

    /// Waits until tasks have been started this many times in all.
    pub async fn starts(&self, count: usize) -> Tasks {
        eventually(&format!("{count} tasks have started"), async || {
            let starts = self.steps(Step::Started);
            let enough = starts.len() >= count;
            let tasks: Tasks = starts.into_iter().map(|it| (it.task.clone(), it)).collect();
            enough.then(|| tasks.clone()).ok_or(tasks)
        })
        .await
    }

    /// A task's name for each time that it was started again, in order of name.
    pub fn restarted(&self) -> Vec<String> {
        let mut starts: Vec<_> = self
            .steps(Step::Started)
            .into_iter()
            .map(|it| it.task)
            .collect();
        starts.sort();
        let again = starts.windows(2).filter(|pair| pair[0] == pair[1]);
        again.map(|pair| pair[0].clone()).collect()
    }

    /// Waits until the task's region has completed a checkpoint that began after this call.
    pub async fn completed_checkpoint(&self, task: &str) -> u64 {
        let known = || {
            let asked = self.steps(Step::Asked).into_iter();
            asked
                .filter(|it| it.task == task)
                .map(|it| it.completed)
                .max()
                .unwrap_or(0)
        };
        let before = known();
        eventually("a checkpoint completes", async || {
            Some(known()).filter(|now| *now > before + 1)
        })
        .await
    }

    pub async fn gone(&self, tasks: &Tasks) {
        eventually("the tasks have gone", async || {
            !tasks.values().any(Entry::is_alive)
        })
        .await;
    }
}
