//! The `weir` binary, run and asked as its users do.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;
use tonic::metadata::AsciiMetadataValue;
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::Channel;
use tonic::{Request, Status};

use crate::example::ExampleJob;
use crate::flink::Flink;
use crate::nats::Nats;
use crate::process::{Process, Signal, free_port};
use crate::tools;
use crate::wait::eventually;

pub const SERVICES: [&str; 5] = [
    "metrics-collector",
    "failure-detector",
    "restart-coordinator",
    "autoscaler-planner",
    "gateway",
];

/// Hours shortened to seconds.
const QUICK: [&str; 7] = [
    "weir.poll-interval=500 ms",
    "job.autoscaler.stabilization.interval=3 s",
    "job.autoscaler.metrics.window=6 s",
    "job.autoscaler.scale-down.interval=5 s",
    "job.autoscaler.catch-up.duration=1 min",
    "job.autoscaler.restart.time=2 s",
    "job.autoscaler.backlog-processing.lag-threshold=10 s",
];

/// `cargo test --workspace` builds the binary in a folder above the tests.
pub fn binary() -> PathBuf {
    let test = std::env::current_exe().expect("the test has a path");
    let mut beside = test
        .ancestors()
        .skip(1)
        .take(5)
        .map(|folder| folder.join("weir"));
    beside
        .find(|file| file.is_file())
        .expect("weir is built; run the tests with `make test`")
}

#[derive(Default)]
pub struct WeirBuilder {
    args: Vec<String>,
    env: Vec<(String, String)>,
    core: Option<u32>,
}

impl WeirBuilder {
    /// Watches the cluster under the name `name`.
    pub fn flink(self, name: &str, flink: &Flink) -> Self {
        self.arg("--flink").arg(format!("{name}={}", flink.url()))
    }

    /// Polls twice a second, and judges the size of a job under `utilization` within seconds.
    pub fn quick(self) -> Self {
        QUICK
            .iter()
            .fold(self, |builder, setting| builder.arg("--set").arg(*setting))
    }

    pub fn set(self, key: &str, value: &str) -> Self {
        self.arg("--set").arg(format!("{key}={value}"))
    }

    pub fn arg(mut self, arg: impl Into<String>) -> Self {
        self.args.push(arg.into());
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Confines Weir, with its private NATS, to one core.
    pub fn on_core(mut self, core: u32) -> Self {
        self.core = Some(core);
        self
    }

    /// `weir up`, with its private NATS.
    pub async fn up(self) -> Weir {
        self.start(None).await
    }

    /// A `weir up` that has yet to be started.
    pub fn down(self) -> Weir {
        self.around(None)
    }

    /// Each service as a process of its own, around a NATS server of the test's.
    pub async fn serve(self) -> Weir {
        self.start(Some(Nats::start().await)).await
    }

    async fn start(self, nats: Option<Nats>) -> Weir {
        let mut weir = self.around(nats);
        weir.start().await;
        weir
    }

    fn around(self, nats: Option<Nats>) -> Weir {
        let dir = tempfile::Builder::new()
            .prefix("weir-")
            .tempdir()
            .expect("a temporary folder can be made");
        Weir {
            processes: BTreeMap::new(),
            nats,
            dir,
            options: self,
            grpc_port: free_port(),
        }
    }
}

/// Dropping it ends its processes and removes its files. A failing test shows its logs.
pub struct Weir {
    processes: BTreeMap<&'static str, Process>,
    nats: Option<Nats>,
    dir: TempDir,
    options: WeirBuilder,
    grpc_port: u16,
}

/// A gRPC connection whose calls carry a token.
pub type Connection = InterceptedService<Channel, Bearer>;

#[derive(Clone)]
pub struct Bearer(AsciiMetadataValue);

impl Interceptor for Bearer {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        let metadata = request.metadata_mut();
        metadata.insert("authorization", self.0.clone());
        Ok(request)
    }
}

/// What a command printed.
#[derive(Debug)]
pub struct Printed {
    pub stdout: String,
    pub stderr: String,
}

impl Weir {
    pub fn builder() -> WeirBuilder {
        WeirBuilder::default()
    }

    /// A folder that lasts as long as this Weir.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub fn data_dir(&self) -> PathBuf {
        self.dir().join("data")
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.grpc_port)
    }

    pub fn token(&self) -> String {
        fs::read_to_string(self.data_dir().join("token"))
            .expect("the gateway left its token")
            .trim()
            .to_owned()
    }

    pub async fn connect(&self) -> Connection {
        let address = Channel::from_shared(format!("http://{}", self.address()));
        let channel = address.expect("an address").connect().await;
        let token = format!("Bearer {}", self.token()).parse();
        let bearer = Bearer(token.expect("a token fits a header"));
        InterceptedService::new(channel.expect("Weir listens"), bearer)
    }

    pub fn nats(&mut self) -> &mut Nats {
        self.nats
            .as_mut()
            .expect("the services were started with `serve`")
    }

    /// Where a process serves its health and metrics.
    pub fn http_address(&mut self, name: &str) -> String {
        let log = self.process(name).log();
        let (_, rest) = log.rsplit_once("health on ").expect("it is up");
        rest.split([',', '\n'])
            .next()
            .unwrap_or_default()
            .to_owned()
    }

    /// One of [`SERVICES`], or `up`.
    pub fn process(&mut self, name: &str) -> &mut Process {
        self.processes.get_mut(name).expect("it was started")
    }

    /// `kill -9` for every process of Weir's.
    pub fn kill(&mut self) {
        self.processes.values_mut().for_each(Process::kill);
    }

    /// TERM for every process of Weir's. It returns once they have ended.
    pub async fn stop(&mut self) {
        for process in self.processes.values_mut() {
            process.signal(Signal::TERM);
            eventually("Weir has stopped", async || process.exit_status()).await;
        }
    }

    /// Starts the processes that are not running, and returns once each says that it is up.
    pub async fn start(&mut self) {
        let names = if self.nats.is_some() {
            &SERVICES[..]
        } else {
            &["up"]
        };
        let mut starting = Vec::new();
        for &name in names {
            if self
                .processes
                .get_mut(name)
                .is_none_or(|process| process.exit_status().is_some())
            {
                let log = self.dir().join(format!("{name}.log"));
                let ups = fs::read_to_string(&log)
                    .unwrap_or_default()
                    .matches(" is up: ")
                    .count();
                self.processes
                    .insert(name, Process::spawn(&mut self.server_command(name), &log));
                starting.push((name, ups));
            }
        }
        for (name, ups) in starting {
            eventually(&format!("{name} is up"), async || {
                assert_eq!(self.process(name).exit_status(), None, "{name} has ended");
                self.process(name).log().matches(" is up: ").count() > ups
            })
            .await;
        }
    }

    fn server_command(&self, name: &str) -> Command {
        let mut command = match self.options.core {
            Some(core) => {
                let mut taskset = self.pointed_here("taskset");
                taskset.args(["-c", &core.to_string()]).arg(binary());
                taskset
            }
            None => self.command(),
        };
        match &self.nats {
            Some(nats) => command.args(["serve", name, "--nats", &nats.url()]),
            None => command.arg("up"),
        };
        command
            .args(["--grpc", &self.address(), "--http", "127.0.0.1:0"])
            .args(&self.options.args);
        command.envs(self.options.env.iter().cloned());
        command
    }

    /// The binary, pointed at this Weir.
    pub fn command(&self) -> Command {
        self.pointed_here(binary())
    }

    /// A program in whose environment `weir` finds this Weir.
    pub fn pointed_here(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env("WEIR_DATA_DIR", self.data_dir());
        for variable in ["WEIR_SERVER", "WEIR_TOKEN", "WEIR_NATS", "WEIR_LOG"] {
            command.env_remove(variable);
        }
        command
    }

    /// Runs a command to its end. `Err` if it failed.
    pub async fn try_run(&self, args: &[&str]) -> Result<Printed, Printed> {
        let output = tokio::process::Command::from(self.command())
            .args(args)
            .kill_on_drop(true)
            .output()
            .await
            .expect("weir starts");
        let text = |bytes| String::from_utf8(bytes).expect("weir prints UTF-8");
        let printed = Printed {
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        };
        if output.status.success() {
            Ok(printed)
        } else {
            Err(printed)
        }
    }

    /// Runs a command that has to succeed. On a starved machine a lease can lapse, which leaves a
    /// service away for a moment, so that one error is waited out.
    pub async fn run(&self, args: &[&str]) -> Printed {
        self.settled(args)
            .await
            .unwrap_or_else(|printed| panic!("weir {args:?} failed: {printed:?}"))
    }

    /// Runs a command that has to fail, and returns its standard error.
    pub async fn refuse(&self, args: &[&str]) -> String {
        self.settled(args)
            .await
            .expect_err("the command is refused")
            .stderr
    }

    async fn settled(&self, args: &[&str]) -> Result<Printed, Printed> {
        eventually(&format!("weir {args:?} is answered"), async || {
            match self.try_run(args).await {
                Err(printed)
                    if ["is not running", "did not answer in time"]
                        .iter()
                        .any(|away| printed.stderr.contains(away)) =>
                {
                    Err(printed)
                }
                outcome => Ok(outcome),
            }
        })
        .await
    }

    pub async fn json(&self, args: &[&str]) -> Value {
        let printed = self.run(&[args, &["--output", "json"]].concat()).await;
        serde_json::from_str(&printed.stdout).expect("it prints JSON")
    }

    /// Waits until the job, as `weir explain` has it, meets the condition.
    pub async fn wait_for(
        &self,
        job: &str,
        description: &str,
        condition: impl Fn(&Value) -> bool,
    ) -> Value {
        eventually(&format!("{job} {description}"), async || {
            let printed = self
                .try_run(&["explain", job, "--output", "json"])
                .await
                .map_err(|printed| printed.stderr)?;
            let found =
                serde_json::from_str::<Value>(&printed.stdout).expect("it prints JSON")["job"]
                    .take();
            if condition(&found) {
                Ok(found)
            } else {
                Err(found.to_string())
            }
        })
        .await
    }

    /// `state` is as `weir jobs` shows it.
    pub async fn wait_for_state(&self, job: &str, state: &str) -> Value {
        let wanted = format!("JOB_STATE_{}", state.to_uppercase());
        self.wait_for(job, &format!("is {state}"), |job| job["state"] == *wanted)
            .await
    }

    /// The reason codes of the job's history, oldest first.
    pub async fn history(&self, job: &str) -> Vec<String> {
        let history = self.json(&["history", job]).await;
        let events = history["events"].as_array().into_iter().flatten();
        events
            .filter_map(|event| Some(event["reason"]["code"].as_str()?.to_owned()))
            .collect()
    }

    /// Writes the example job's file, and returns its path. It checkpoints every second, unless
    /// `flink` says otherwise. `flink` may hold any field of the file's `flink` section.
    pub fn job_file(&self, job: &ExampleJob, config: Value, mut flink: Value) -> String {
        flink["jar"] = json!(tools::example_jar());
        flink["args"] = json!(job.args());
        let interval = &mut flink["configuration"]["execution.checkpointing.interval"];
        if interval.is_null() {
            *interval = json!("1 s");
        }
        let file = tempfile::Builder::new()
            .suffix(".yaml")
            .tempfile_in(self.dir())
            .expect("the folder is writable");
        let (_, path) = file.keep().expect("the file can be kept");
        fs::write(
            &path,
            json!({ "name": job.name(), "config": config, "flink": flink }).to_string(),
        )
        .expect("the file is writable");
        path.display().to_string()
    }
}

/// The parallelism of the vertex called `name`, in a job as the API has it.
pub fn parallelism(job: &Value, name: &str) -> u64 {
    let mut vertices = job["vertices"].as_array().into_iter().flatten();
    vertices
        .find(|vertex| vertex["name"] == name)
        .and_then(|vertex| vertex["parallelism"].as_u64())
        .unwrap_or(0)
}

/// The assessment of the vertex called `name`, in a job as the API has it.
pub fn assessed<'a>(job: &'a Value, name: &str) -> &'a Value {
    let mut vertices = job["assessment"]["vertices"]
        .as_array()
        .into_iter()
        .flatten();
    vertices
        .find(|vertex| vertex["name"] == name)
        .unwrap_or(&Value::Null)
}

/// The current Flink id of a job as the API has it.
pub fn run_of(job: &Value) -> weir_core::id::FlinkJobId {
    job["flink_job_id"]
        .as_str()
        .expect("the job has a run")
        .into()
}
