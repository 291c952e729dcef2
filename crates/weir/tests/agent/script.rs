//! A real `weir worker`, attached to a server whose every command the test writes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};
use std::{fs, thread};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use tokio::sync::mpsc;
use tokio_stream::wrappers::{TcpListenerStream, UnboundedReceiverStream};
use tonic::{Request, Response, Status, Streaming};
use weir_proto::v1::worker_service_server::{WorkerService, WorkerServiceServer};
use weir_proto::v1::*;

pub(crate) const TOKEN: &str = "the-api-token";
pub(crate) const JOB: &str = "workers/clicks";

/// So long that it runs out only in tests that shorten it.
const LEASE_MS: u32 = 600_000;

type Responses = mpsc::UnboundedSender<Result<AttachResponse, Status>>;

#[derive(Default)]
pub(crate) struct Server {
    /// `None` withholds leases.
    pub(crate) lease_ms: Option<u32>,
    pub(crate) worker: WorkerId,
    pub(crate) heartbeat: WorkerHeartbeat,
    pub(crate) leased: bool,
    pub(crate) stops: BTreeMap<u64, WorkerStopCause>,
    /// Ends the next stream that brings a heartbeat.
    pub(crate) hang_up: bool,
    responses: Option<Responses>,
}

impl Server {
    fn hear(&mut self, request: AttachRequest, responses: &Responses) {
        let worker = request.worker.unwrap();
        let answer = |body| {
            let (worker, body) = (Some(worker.clone()), Some(body));
            let _ = responses.send(Ok(AttachResponse { worker, body }));
        };
        match request.body.unwrap() {
            attach_request::Body::Stopped(stopped) => {
                self.stops
                    .entry(worker.incarnation)
                    .or_insert(stopped.cause());
                answer(attach_response::Body::Dismissal(WorkerDismissal {}));
            }
            attach_request::Body::Heartbeat(_) if self.stops.contains_key(&worker.incarnation) => {}
            attach_request::Body::Heartbeat(_) if self.hang_up => {
                self.hang_up = false;
                let _ = responses.send(Err(Status::unavailable("restarting")));
            }
            attach_request::Body::Heartbeat(heartbeat) => {
                if let Some(duration_ms) = self.lease_ms {
                    answer(attach_response::Body::Lease(WorkerLease {
                        sequence: heartbeat.sequence,
                        duration_ms,
                        heartbeat_interval_ms: 50,
                    }));
                }
                self.leased = self.lease_ms.is_some();
                self.heartbeat = heartbeat;
                self.responses = Some(responses.clone());
                self.worker = worker;
            }
        }
    }

    pub(crate) fn respond(&self, worker: WorkerId, body: attach_response::Body) {
        let (worker, body) = (Some(worker), Some(body));
        let responses = self.responses.as_ref().unwrap();
        let _ = responses.send(Ok(AttachResponse { worker, body }));
    }
}

struct Service(Arc<Mutex<Server>>);

#[tonic::async_trait]
impl WorkerService for Service {
    type AttachStream = UnboundedReceiverStream<Result<AttachResponse, Status>>;

    async fn attach(
        &self,
        request: Request<Streaming<AttachRequest>>,
    ) -> Result<Response<Self::AttachStream>, Status> {
        if request.metadata().get("authorization").unwrap() != &format!("Bearer {TOKEN}") {
            return Err(Status::unauthenticated("the token is wrong"));
        }
        let (responses, stream) = mpsc::unbounded_channel();
        let (server, mut requests) = (Arc::clone(&self.0), request.into_inner());
        tokio::spawn(async move {
            while let Ok(Some(request)) = requests.message().await {
                server.lock().unwrap().hear(request, &responses);
            }
        });
        Ok(Response::new(stream.into()))
    }
}

pub(crate) struct Script {
    server: Arc<Mutex<Server>>,
    agent: Child,
    folder: TempDir,
    _runtime: tokio::runtime::Runtime,
}

impl Script {
    /// Returns once the worker has a lease.
    pub(crate) fn start() -> Self {
        Self::with_lease(LEASE_MS)
    }

    pub(crate) fn with_lease(lease_ms: u32) -> Self {
        let script = Self::spawn(TOKEN, Some(lease_ms));
        eventually("a lease", || script.server().leased.then_some(()));
        script
    }

    pub(crate) fn spawn(token: &str, lease_ms: Option<u32>) -> Self {
        let server = Arc::new(Mutex::new(Server {
            lease_ms,
            ..Server::default()
        }));
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0");
        let listener = runtime.block_on(listener).unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let service = WorkerServiceServer::new(Service(Arc::clone(&server)));
        let incoming = TcpListenerStream::new(listener);
        runtime.spawn(tonic::transport::Server::builder().serve_with_incoming(service, incoming));
        let folder = TempDir::new().unwrap();
        fs::create_dir(folder.path().join("tmp")).unwrap();
        let agent = Command::new(env!("CARGO_BIN_EXE_weir"))
            .args(["worker", "--slots", "3", "--server", &address])
            .envs([("WEIR_TOKEN", token), ("COPY", token), ("KEPT", "yes")])
            .env("TMPDIR", folder.path().join("tmp"))
            .current_dir(&folder)
            .stdout(Stdio::null())
            .stderr(fs::File::create(folder.path().join("log")).unwrap())
            .spawn()
            .unwrap();
        Self {
            server,
            agent,
            folder,
            _runtime: runtime,
        }
    }

    pub(crate) fn server(&self) -> MutexGuard<'_, Server> {
        self.server.lock().unwrap()
    }

    pub(crate) fn incarnation(&self) -> u64 {
        self.server().worker.incarnation
    }

    pub(crate) fn agent(&self) -> Pid {
        Pid::from_child(&self.agent)
    }

    pub(crate) fn exit(&mut self) -> ExitStatus {
        eventually("the agent's exit", || self.agent.try_wait().unwrap())
    }

    pub(crate) fn send(&self, commands: &TaskCommands) {
        let server = self.server();
        let body = attach_response::Body::Commands(commands.clone());
        server.respond(server.worker.clone(), body);
    }

    /// Repeats the commands, as Weir does, until the attempt's report passes the check.
    pub(crate) fn insist(
        &self,
        commands: &TaskCommands,
        task: &TaskAttempt,
        check: impl Fn(&TaskReport) -> bool,
    ) -> TaskReport {
        eventually("a command's effect", || {
            self.send(commands);
            self.report(task).filter(&check)
        })
    }

    pub(crate) fn deploy(&self, deploy: TaskDeploy) -> TaskAttempt {
        let task = deploy.task.clone().unwrap();
        self.insist(&deploying(deploy), &task, |_| true);
        task
    }

    /// Returns once the worker has dealt with these commands, whatever it made of them.
    pub(crate) fn deliver(&self, commands: &TaskCommands) {
        let marker = attempt("marker", rand::random_range(1..u64::MAX));
        let cancel = TaskCommands {
            job: "workers/markers".to_owned(),
            ..cancelling(&marker, 0)
        };
        eventually("a delivery", || {
            self.send(commands);
            self.send(&cancel);
            self.report(&marker)
        });
    }

    pub(crate) fn report(&self, task: &TaskAttempt) -> Option<TaskReport> {
        let reports = &self.server().heartbeat.tasks;
        let report = reports.iter().find(|it| it.task.as_ref() == Some(task));
        report.cloned()
    }

    pub(crate) fn end(&self, task: &TaskAttempt) -> TaskReport {
        eventually("an attempt's end", || self.report(task).filter(has_ended))
    }

    pub(crate) fn stop_of(&self, incarnation: u64) -> WorkerStopCause {
        eventually("a confirmed stop", || {
            self.server().stops.get(&incarnation).copied()
        })
    }

    /// In the folder in which tasks run.
    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Waits for a task to write whole lines there.
    pub(crate) fn read(&self, name: &str) -> String {
        eventually(name, || {
            let text = fs::read_to_string(self.path(name)).ok();
            text.filter(|text| text.ends_with('\n'))
        })
    }

    pub(crate) fn pid(&self, name: &str) -> Pid {
        Pid::from_raw(self.read(name).trim().parse().unwrap()).unwrap()
    }
}

impl Drop for Script {
    fn drop(&mut self) {
        let _ = self.agent.kill();
        let _ = self.agent.wait();
        if thread::panicking() {
            let log = fs::read_to_string(self.path("log"));
            eprintln!("{}", log.unwrap_or_default());
        }
    }
}

pub(crate) fn eventually<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(90);
    loop {
        if let Some(found) = check() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(20));
    }
}

pub(crate) fn attempt(vertex: &str, attempt: u64) -> TaskAttempt {
    TaskAttempt {
        vertex: vertex.to_owned(),
        subtask: 0,
        attempt,
    }
}

pub(crate) fn shell(task: TaskAttempt, script: &str) -> TaskDeploy {
    TaskDeploy {
        task: Some(task),
        command: ["sh", "-c", script].map(str::to_owned).into(),
        ..TaskDeploy::default()
    }
}

pub(crate) fn commands() -> TaskCommands {
    TaskCommands {
        job: JOB.to_owned(),
        epoch: 5,
        ..TaskCommands::default()
    }
}

pub(crate) fn deploying(deploy: TaskDeploy) -> TaskCommands {
    TaskCommands {
        deploy: vec![deploy],
        ..commands()
    }
}

pub(crate) fn cancelling(task: &TaskAttempt, grace_ms: u32) -> TaskCommands {
    let task = Some(task.clone());
    TaskCommands {
        cancel: vec![TaskCancel { task, grace_ms }],
        ..commands()
    }
}

pub(crate) fn has_ended(report: &TaskReport) -> bool {
    report.state() != TaskState::Running
}

pub(crate) fn signal(pid: Pid, signal: Signal) {
    kill_process(pid, signal).unwrap();
}

fn status(pid: Pid, field: &str) -> Option<String> {
    let status = fs::read_to_string(Path::new(&format!("/proc/{pid}/status"))).ok()?;
    let value = status.lines().find_map(|line| line.strip_prefix(field));
    Some(value?.trim().to_owned())
}

pub(crate) fn is_alive(pid: Pid) -> bool {
    status(pid, "State:").is_some_and(|state| !state.starts_with(['Z', 'X']))
}

pub(crate) fn parent(pid: Pid) -> Pid {
    Pid::from_raw(status(pid, "PPid:").unwrap().parse().unwrap()).unwrap()
}
