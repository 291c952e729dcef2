//! A real Flink cluster on loopback.
//!
//! One starts in a few seconds and idles at almost no cost, so each test has its own, and tests
//! run side by side.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::SystemTime;

use reqwest::Url;
use serde_json::Value;
use tokio::sync::Semaphore;
use weir_core::id::FlinkJobId;
use weir_core::observation::RunState;
use weir_flink::{Client, Submission};

use crate::example::ExampleJob;
use crate::process::{Process, Watchdog, free_port};
use crate::tools;
use crate::wait::eventually;

pub const FLINK_2: &str = "2.4.0";
pub const FLINK_1_20: &str = "1.20.6";
pub const FLINK_1_18: &str = "1.18.1";

/// A starting cluster keeps two cores busy, and many at once would starve the running tests.
static STARTING: Semaphore = Semaphore::const_new(1);

/// What to start. `scripts/flink` has the defaults: the adaptive scheduler, 8 slots a TaskManager,
/// metrics every 0.4 s, no cooldown, and a checkpoint folder.
pub struct FlinkBuilder {
    version: &'static str,
    settings: Vec<String>,
}

impl FlinkBuilder {
    pub fn version(mut self, version: &'static str) -> Self {
        self.version = version;
        self
    }

    /// The slots of each TaskManager.
    pub fn slots(self, slots: u32) -> Self {
        self.set("taskmanager.numberOfTaskSlots", &slots.to_string())
    }

    pub fn default_scheduler(self) -> Self {
        self.set("jobmanager.scheduler", "default")
    }

    /// Any setting of Flink's. Flink 1.18 wants some durations as plain milliseconds.
    pub fn set(mut self, key: &str, value: &str) -> Self {
        self.settings.push(format!("{key}={value}"));
        self
    }

    /// Returns once one TaskManager has registered.
    pub async fn start(self) -> Flink {
        let _turn = STARTING.acquire().await.expect("it is never closed");
        tools::flink(self.version);
        let dir = tempfile::Builder::new().prefix("weir-flink-").tempdir();
        let dir = dir.expect("a temporary folder can be made").keep();
        let mut flink = Flink {
            taskmanagers: Vec::new(),
            jobmanager: None,
            _remover: Watchdog::new(r#"rm -rf "$1" || { sleep 1; rm -rf "$1"; }"#, &dir),
            dir,
            rest_port: free_port(),
            rpc_port: free_port(),
            options: self,
        };
        flink.jobmanager = Some(flink.spawn("jobmanager", "jobmanager"));
        flink.add_taskmanager().await;
        flink
    }
}

/// Dropping it ends its processes and removes its files. A failing test shows its logs.
pub struct Flink {
    taskmanagers: Vec<Process>,
    jobmanager: Option<Process>,
    /// After the processes, so that it is dropped after them.
    _remover: Watchdog,
    dir: PathBuf,
    rest_port: u16,
    rpc_port: u16,
    options: FlinkBuilder,
}

impl Flink {
    pub fn builder() -> FlinkBuilder {
        FlinkBuilder {
            version: FLINK_2,
            // A killed TaskManager is noticed in about 2 s, and a starved one is not given up.
            settings: vec![
                "heartbeat.interval=1000".to_owned(),
                "heartbeat.timeout=120000".to_owned(),
            ],
        }
    }

    /// Flink 2 with the defaults.
    pub async fn start() -> Self {
        Self::builder().start().await
    }

    pub fn url(&self) -> Url {
        let url = format!("http://127.0.0.1:{}", self.rest_port);
        url.parse().expect("it is a URL")
    }

    pub fn client(&self) -> Client {
        Client::new(&self.url()).expect("the URL is usable")
    }

    /// A folder that lasts as long as the cluster.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Flink's own answer, for checks that should not rest on Weir's client. Null if there is none.
    pub async fn get(&self, path: &str) -> Value {
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]);
        let client = client.build().expect("a plain client builds");
        let url = self.url().join(path).expect("it is a path");
        match client.get(url).send().await {
            Ok(response) => response.json().await.unwrap_or_default(),
            Err(_) => Value::Null,
        }
    }

    /// The parallelism of each vertex, by name. Empty unless every vertex is running.
    pub async fn running_sizes(&self, run: &FlinkJobId) -> BTreeMap<String, u64> {
        let job = self.get(&format!("jobs/{run}")).await;
        let size = |vertex: &Value| {
            let name = vertex["name"].as_str()?.to_owned();
            (vertex["status"] == "RUNNING").then_some((name, vertex["parallelism"].as_u64()?))
        };
        let vertices = job["vertices"].as_array().into_iter().flatten();
        let sizes: Option<_> = vertices.map(size).collect();
        sizes.unwrap_or_default()
    }

    /// Starts the job as a team's own pipeline would, without Weir. Unless `configuration` says
    /// otherwise, it checkpoints every second.
    pub async fn run(
        &self,
        job: &ExampleJob,
        parallelism: u32,
        configuration: &[(&str, &str)],
    ) -> FlinkJobId {
        let configuration = [("execution.checkpointing.interval", "1s")]
            .iter()
            .chain(configuration)
            .map(|&(key, value)| (key.to_owned(), value.to_owned()))
            .collect();
        self.run_exactly(job, parallelism, &configuration).await
    }

    /// As [`Self::run`], with no setting added.
    pub async fn run_exactly(
        &self,
        job: &ExampleJob,
        parallelism: u32,
        configuration: &BTreeMap<String, String>,
    ) -> FlinkJobId {
        let submission = Submission {
            run: new_run_id(),
            jar: &tools::example_jar(),
            entry_class: None,
            args: job.args(),
            parallelism: Some(parallelism),
            configuration,
            restore_from: None,
        };
        let client = self.client();
        let submitted = eventually("Flink answers the submission", async || {
            match client.submit(&submission).await {
                Err(error @ weir_flink::Error::Unreachable(_)) => Err(error),
                answer => Ok(answer),
            }
        });
        submitted.await.expect("Flink takes the example job");
        submission.run
    }

    pub async fn wait_for_state(&self, run: &FlinkJobId, wanted: RunState) {
        let client = self.client();
        eventually(&format!("{run} is {wanted}"), async || {
            let state = client.state(run).await;
            (state == Ok(wanted)).then_some(()).ok_or(state)
        })
        .await;
    }

    /// Waits for a checkpoint that begins after this call, once every partition has been read.
    pub async fn wait_for_checkpoint(&self, run: &FlinkJobId) {
        eventually(&format!("{run} has read records"), async || {
            let job = self.get(&format!("jobs/{run}")).await;
            let mut vertices = job["vertices"].as_array().into_iter().flatten();
            vertices.any(|vertex| vertex["metrics"]["read-records"].as_u64() > Some(100))
        })
        .await;
        let since = u64::try_from(since_epoch().as_millis()).ok();
        eventually(&format!("{run} has a new checkpoint"), async || {
            let checkpoints = self.get(&format!("jobs/{run}/checkpoints")).await;
            checkpoints["latest"]["completed"]["trigger_timestamp"].as_u64() > since
        })
        .await;
    }

    /// Returns its index, once it has registered. The first TaskManager has index 0.
    pub async fn add_taskmanager(&mut self) -> usize {
        let index = self.taskmanagers.len();
        let name = format!("taskmanager-{index}");
        self.taskmanagers.push(self.spawn("taskmanager", &name));
        eventually(&format!("{name} has registered"), async || {
            let ended = self.jobmanager().exit_status();
            let ended = ended.or(self.taskmanager(index).exit_status());
            assert_eq!(ended, None, "Flink stopped while {name} started");
            let list = self.get("taskmanagers").await;
            let mut registered = list["taskmanagers"].as_array().into_iter().flatten();
            registered.any(|entry| entry["id"] == name && entry["slotsNumber"].as_u64() > Some(0))
                && self.get("overview").await["flink-version"].is_string()
        })
        .await;
        index
    }

    /// To kill or signal.
    pub fn taskmanager(&mut self, index: usize) -> &mut Process {
        &mut self.taskmanagers[index]
    }

    /// To kill or signal.
    pub fn jobmanager(&mut self) -> &mut Process {
        self.jobmanager
            .as_mut()
            .expect("it starts with the cluster")
    }

    /// Kills the JobManager if it runs, and starts an empty one at the same address.
    pub async fn restart_jobmanager(&mut self) {
        self.jobmanager().kill();
        self.jobmanager = Some(self.spawn("jobmanager", "jobmanager"));
        eventually("the JobManager answers", async || {
            self.get("overview").await["flink-version"].is_string()
        })
        .await;
    }

    fn spawn(&self, role: &str, name: &str) -> Process {
        let mut command = Command::new(tools::root().join("scripts/flink"));
        command
            .env("FLINK_VERSION", self.options.version)
            .arg(role)
            .arg(&self.dir)
            .args([self.rest_port.to_string(), self.rpc_port.to_string()])
            .arg(format!("taskmanager.resource-id={name}"))
            .args(&self.options.settings);
        Process::spawn(&mut command, &self.dir.join(format!("{name}.log")))
    }
}

/// An id that no other job has.
pub fn new_run_id() -> FlinkJobId {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    let count = COUNT.fetch_add(1, Ordering::Relaxed);
    format!("{:024x}{count:08x}", since_epoch().as_nanos()).into()
}

fn since_epoch() -> std::time::Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}
