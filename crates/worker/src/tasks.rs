//! The attempts that a worker holds, and the rules that make commands safe to repeat.

use std::collections::BTreeMap;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::task::{Context, Poll};
use std::time::Duration;
use std::{fmt, mem};

use prost::Message;
use serde::{Deserialize, Serialize};
use weir_proto::v1::{
    TaskAttempt, TaskCheckpoint, TaskCheckpointRequest, TaskCommands, TaskDeploy, TaskFailure,
    TaskReport, TaskState, task_failure,
};
use weir_task::CheckpointRequest;

use crate::channel::Channel;
use crate::os::Moment;
use crate::progress::Progress;
use crate::watchdog::{End, Order, Stop};

/// The protocol's limit for a message, less room for the rest of a heartbeat.
const REPORT_BYTES: usize = 990_000;
const MAX_MESSAGE_BYTES: usize = 512;

/// No command is this late.
const FORGET_AFTER: Duration = Duration::from_secs(3600);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Key {
    pub(crate) job: String,
    pub(crate) vertex: String,
    pub(crate) subtask: u32,
    pub(crate) attempt: u64,
}

impl Key {
    fn new(job: &str, task: TaskAttempt) -> Self {
        Self {
            job: job.to_owned(),
            vertex: task.vertex,
            subtask: task.subtask,
            attempt: task.attempt,
        }
    }

    fn at(&self, attempt: u64) -> Self {
        Self {
            attempt,
            ..self.clone()
        }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (job, vertex) = (self.job.escape_debug(), self.vertex.escape_debug());
        write!(f, "{job} {vertex}[{}] #{}", self.subtask, self.attempt)
    }
}

/// What makes a late or repeated command for a job harmless.
#[derive(Default)]
struct Fence {
    epoch: u64,
    highest_attempts: BTreeMap<(String, u32), u64>,
    last_command: Moment,
}

struct Running {
    channel: Channel,
    progress: Progress,
    started: Moment,
    outlives_lease: bool,
    /// The newest checkpoint that it was asked for.
    asked: u64,
    /// Set once it has written something invalid.
    fault: Option<String>,
}

#[derive(Default)]
pub(crate) struct Tasks {
    fences: BTreeMap<String, Fence>,
    running: BTreeMap<Key, Running>,
    /// Until Weir acknowledges them.
    ended: BTreeMap<Key, TaskReport>,
    /// For the watchdog.
    pub(crate) orders: Vec<Order>,
    /// Something has happened that Weir should hear of at once.
    pub(crate) has_news: bool,
}

impl Tasks {
    /// `slots` is 0 while the worker may start nothing.
    pub(crate) fn obey(&mut self, commands: TaskCommands, slots: u32, now: Moment) {
        let job = commands.job;
        let fence = self.fences.entry(job.clone()).or_default();
        if commands.epoch < fence.epoch {
            return;
        }
        fence.epoch = commands.epoch;
        fence.last_command = now;
        for task in commands.acknowledge {
            self.ended.remove(&Key::new(&job, task));
        }
        for cancel in commands.cancel {
            let grace = Duration::from_millis(cancel.grace_ms.into());
            if let Some(task) = cancel.task {
                self.cancel(Key::new(&job, task), grace);
            }
        }
        for mut deploy in commands.deploy {
            if let Some(task) = deploy.task.take()
                && self.running.len() < slots as usize
            {
                self.deploy(Key::new(&job, task), deploy, now);
            }
        }
        for mut request in commands.checkpoint {
            if let Some(task) = request.task.take() {
                self.ask(&Key::new(&job, task), &request);
            }
        }
    }

    /// Records an attempt, and says whether it is later than any heard of before.
    fn raise_fence(&mut self, key: &Key) -> bool {
        let fence = self.fences.entry(key.job.clone()).or_default();
        let task = (key.vertex.clone(), key.subtask);
        let highest = fence.highest_attempts.entry(task).or_default();
        mem::replace(highest, key.attempt.max(*highest)) < key.attempt
    }

    fn cancel(&mut self, key: Key, grace: Duration) {
        let why = Stop::Cancelled;
        if self.running.contains_key(&key) {
            self.orders.push(Order::Stop { key, why, grace });
        } else if !self.ended.contains_key(&key) {
            self.raise_fence(&key);
            self.record_end(key, End::Stopped(why), Progress::default());
        }
    }

    fn deploy(&mut self, key: Key, deploy: TaskDeploy, now: Moment) {
        let mut same_task = self.running.range(key.at(0)..=key.at(u64::MAX));
        if same_task.next().is_some() || !self.raise_fence(&key) {
            return;
        }
        let (progress, outlives_lease) = (Progress::new(deploy.stateful), deploy.outlives_lease);
        let channel = match Channel::create(&key, deploy) {
            Ok(channel) => channel,
            Err(error) => {
                let why = Stop::Broken(format!("cannot start: {error:#}"));
                return self.record_end(key, End::Stopped(why), progress);
            }
        };
        tracing::info!(task = %key, "starting");
        self.orders.push(Order::Start {
            key: key.clone(),
            folder: channel.folder().to_owned(),
            outlives_lease,
        });
        let running = Running {
            channel,
            progress,
            started: now,
            outlives_lease,
            asked: 0,
            fault: None,
        };
        self.running.insert(key, running);
        self.has_news = true;
    }

    fn ask(&mut self, key: &Key, request: &TaskCheckpointRequest) {
        let checkpoint = request.checkpoint;
        let Some(task) = self.running.get_mut(key) else {
            return;
        };
        if checkpoint <= task.asked.max(task.progress.last_checkpoint()) {
            return;
        }
        if task.progress.stateful {
            let request = CheckpointRequest {
                checkpoint,
                completed: request.completed,
            };
            if task.channel.request(request).is_ok() {
                task.asked = checkpoint;
            }
        } else {
            let token = Vec::new();
            task.progress.checkpoint = Some(TaskCheckpoint { checkpoint, token });
            self.has_news = true;
        }
    }

    /// Ready whenever it has taken in something that tasks wrote.
    pub(crate) fn poll_reports(&mut self, context: &mut Context) -> Poll<()> {
        let mut poll = Poll::Pending;
        for (key, task) in &mut self.running {
            let Poll::Ready(lines) = task.channel.poll_lines(context) else {
                continue;
            };
            poll = Poll::Ready(());
            if task.fault.is_some() {
                continue;
            }
            let checkpoint = task.progress.last_checkpoint();
            task.fault = read(&mut task.progress, &lines, task.started);
            self.has_news |= task.progress.last_checkpoint() != checkpoint;
            if let Some(fault) = task.fault.clone() {
                self.orders.push(Order::Stop {
                    key: key.clone(),
                    why: Stop::Broken(fault),
                    grace: Duration::from_secs(1),
                });
            }
        }
        poll
    }

    pub(crate) fn evict(&mut self, grace: Duration) {
        for key in self.running.keys().cloned() {
            let why = Stop::Evicted;
            self.orders.push(Order::Stop { key, why, grace });
        }
    }

    pub(crate) fn end(&mut self, key: Key, mut end: End) {
        let Some(mut task) = self.running.remove(&key) else {
            return;
        };
        let lines = task.channel.last_lines();
        let fault = task.fault;
        let fault = fault.or_else(|| read(&mut task.progress, &lines, task.started));
        // A task that failed by itself may have been cut off in mid-line.
        if let Some(fault) = fault
            && matches!(&end, End::Exited(exit) if exit.status == 0)
        {
            end = End::Stopped(Stop::Broken(fault));
        }
        self.record_end(key, end, task.progress);
    }

    pub(crate) fn end_all(&mut self, why: &Stop) {
        self.orders.clear();
        for key in self.running.keys().cloned().collect::<Vec<_>>() {
            self.end(key, End::Stopped(why.clone()));
        }
    }

    fn record_end(&mut self, key: Key, end: End, progress: Progress) {
        let (state, mut failure) = outcome(end);
        let mut report = report(&key, state, &progress);
        if let Some(failure) = &mut failure {
            tracing::warn!(task = %key, cause = failure.message, "failed");
            failure.lost_inputs = progress.lost_inputs;
        } else {
            tracing::info!(task = %key, ?state, "ended");
        }
        report.failure = failure;
        report.output = progress.output.filter(|_| state == TaskState::Finished);
        self.ended.insert(key, report);
        self.has_news = true;
    }

    /// Every running attempt, and as many ended ones as fit in a message.
    pub(crate) fn reports(&self) -> Vec<TaskReport> {
        let running = self.running.iter();
        let running = running.map(|(key, task)| report(key, TaskState::Running, &task.progress));
        let mut reports = Vec::new();
        let mut bytes = 0;
        for mut report in running.chain(self.ended.values().cloned()) {
            report.epoch = self.fences.get(&report.job).map_or(0, |fence| fence.epoch);
            bytes += report.encoded_len() + 4;
            if bytes > REPORT_BYTES && report.state() != TaskState::Running {
                break;
            }
            reports.push(report);
        }
        reports
    }

    /// Drops the fences of jobs that have long had nothing here.
    pub(crate) fn forget_idle_jobs(&mut self, now: Moment) {
        self.forget(|fence| now.since(fence.last_command) > FORGET_AFTER);
    }

    /// For a new incarnation, which no old command can reach.
    pub(crate) fn forget_absent_jobs(&mut self) {
        self.forget(|_| true);
    }

    fn forget(&mut self, is_old: impl Fn(&Fence) -> bool) {
        let held = self.running.keys().chain(self.ended.keys());
        self.fences
            .retain(|job, fence| !is_old(fence) || held.clone().any(|key| key.job == *job));
    }

    pub(crate) fn any_running(&self) -> bool {
        !self.running.is_empty()
    }

    pub(crate) fn any_leased(&self) -> bool {
        self.running.values().any(|task| !task.outlives_lease)
    }

    pub(crate) fn any_unacknowledged(&self) -> bool {
        !self.ended.is_empty()
    }
}

/// Returns what is wrong with the first bad line. Ignoring one could lose a checkpoint unnoticed.
fn read(progress: &mut Progress, lines: &[Vec<u8>], started: Moment) -> Option<String> {
    let uptime = Moment::now().since(started);
    let read = lines
        .iter()
        .try_for_each(|line| progress.read(line, uptime));
    Some(format!(
        "it wrote a bad line to WEIR_REPORTS: {}",
        read.err()?
    ))
}

fn report(key: &Key, state: TaskState, progress: &Progress) -> TaskReport {
    TaskReport {
        job: key.job.clone(),
        task: Some(TaskAttempt {
            vertex: key.vertex.clone(),
            subtask: key.subtask,
            attempt: key.attempt,
        }),
        state: state.into(),
        metrics: progress.metrics,
        checkpoint: progress.checkpoint.clone(),
        ..TaskReport::default()
    }
}

fn outcome(end: End) -> (TaskState, Option<TaskFailure>) {
    let failure = match end {
        End::Stopped(Stop::Cancelled) => return (TaskState::Cancelled, None),
        End::Stopped(Stop::LeaseExpired) => return (TaskState::LeaseExpired, None),
        End::Stopped(Stop::Evicted) => return (TaskState::Evicted, None),
        End::Stopped(Stop::Broken(mut message)) => {
            message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
            TaskFailure {
                message,
                ..TaskFailure::default()
            }
        }
        // Not by the agent's order, so by a service manager that is shutting the worker down.
        End::Exited(exit) if exit.terminated => return (TaskState::Evicted, None),
        End::Exited(exit) => {
            let status = ExitStatus::from_raw(exit.status);
            let (message, how) = match (status.code(), status.signal().unwrap_or_default()) {
                (Some(0), _) => return (TaskState::Finished, None),
                (Some(code), _) => (
                    format!("exited with status {code}"),
                    task_failure::Exit::ExitCode(code),
                ),
                (None, signal) => (
                    format!("killed by signal {signal}"),
                    task_failure::Exit::Signal(signal),
                ),
            };
            TaskFailure {
                message,
                exit: Some(how),
                stderr_tail: exit.stderr_tail,
                lost_inputs: Vec::new(),
            }
        }
    };
    (TaskState::Failed, Some(failure))
}
