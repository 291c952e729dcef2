//! The worker protocol, and the limits that `docs/worker-protocol.md` states.

use std::time::Duration;

use prost::Message;
use weir_core::id::JobId;
use weir_core::observation::Times;
use weir_core::workers::Reply;
use weir_core::workers::protocol::{
    Attempt, Commands, Deploy, End, Heartbeat, KeyGroups, Metrics, Report, StopCause, TaskFailure,
    WorkerId,
};

use crate::v1;
use crate::v1::task_failure::Exit;
use crate::wire::{Invalid, required, same_variants};

const MOST_SLOTS: usize = 256;
const MOST_NAME_BYTES: usize = 128;
const MOST_TOKEN_BYTES: usize = 1024;
const MOST_MESSAGE_BYTES: usize = 512;
const MOST_STDERR_BYTES: usize = 2048;
const MOST_LOST_INPUTS: usize = 256;
/// Deploys go in further messages once one has this size.
const COMMAND_BYTES: usize = 256 << 10;

same_variants!(StopCause, v1::WorkerStopCause: Died, LeaseExpired, Left);

/// What a worker, or its watchdog, says.
pub enum WorkerMessage {
    Heartbeat(Heartbeat),
    Stopped(StopCause),
}

fn at_most(what: &str, found: usize, limit: usize) -> Result<(), Invalid> {
    if found > limit {
        return Err(Invalid(format!(
            "{what}: {found}, and the limit is {limit}"
        )));
    }
    Ok(())
}

fn millis(duration: Duration) -> u32 {
    u32::try_from(duration.as_millis()).unwrap_or(u32::MAX)
}

impl v1::AttachRequest {
    pub fn read(self) -> Result<(WorkerId, WorkerMessage), Invalid> {
        let worker = required(self.worker, "worker")?.try_into()?;
        let message = match required(self.body, "body")? {
            v1::attach_request::Body::Heartbeat(heartbeat) => {
                WorkerMessage::Heartbeat(heartbeat.try_into()?)
            }
            v1::attach_request::Body::Stopped(stopped) => {
                WorkerMessage::Stopped(stopped.cause().try_into()?)
            }
        };
        Ok((worker, message))
    }
}

impl TryFrom<v1::WorkerId> for WorkerId {
    type Error = Invalid;

    fn try_from(v1::WorkerId { name, incarnation }: v1::WorkerId) -> Result<Self, Invalid> {
        at_most("bytes in the worker's name", name.len(), MOST_NAME_BYTES)?;
        if name.is_empty() || name.contains(char::is_control) || incarnation == 0 {
            let rule =
                "a worker needs a name with no control character, and an incarnation above 0";
            return Err(Invalid(rule.to_owned()));
        }
        Ok(Self { name, incarnation })
    }
}

impl From<WorkerId> for v1::WorkerId {
    fn from(WorkerId { name, incarnation }: WorkerId) -> Self {
        Self { name, incarnation }
    }
}

impl TryFrom<v1::WorkerHeartbeat> for Heartbeat {
    type Error = Invalid;

    fn try_from(heartbeat: v1::WorkerHeartbeat) -> Result<Self, Invalid> {
        at_most("slots of the worker", heartbeat.slots as usize, MOST_SLOTS)?;
        if heartbeat.sequence == 0 {
            return Err(Invalid("a heartbeat's `sequence` starts at 1".to_owned()));
        }
        Ok(Self {
            sequence: heartbeat.sequence,
            slots: heartbeat.slots,
            reports: heartbeat
                .tasks
                .into_iter()
                .map(TryInto::try_into)
                .collect::<Result<_, _>>()?,
            leaving: heartbeat.leaving,
            early: heartbeat.early,
        })
    }
}

impl TryFrom<v1::TaskReport> for Report {
    type Error = Invalid;

    fn try_from(report: v1::TaskReport) -> Result<Self, Invalid> {
        let end = match report.state() {
            v1::TaskState::Unspecified => {
                return Err(Invalid("a task's `state` is required".to_owned()));
            }
            v1::TaskState::Running => None,
            v1::TaskState::Finished => {
                let v1::TaskOutput {
                    location,
                    on_worker,
                } = report.output.unwrap_or_default();
                at_most("bytes in a location", location.len(), MOST_TOKEN_BYTES)?;
                Some(End::Finished {
                    location,
                    on_worker,
                })
            }
            v1::TaskState::Failed => Some(End::Failed(report.failure.unwrap_or_default().into())),
            v1::TaskState::Cancelled => Some(End::Cancelled),
            v1::TaskState::LeaseExpired => Some(End::LeaseExpired),
            v1::TaskState::Evicted => Some(End::Evicted),
        };
        let token_bytes = report
            .checkpoint
            .as_ref()
            .map_or(0, |taken| taken.token.len());
        at_most("bytes in a token", token_bytes, MOST_TOKEN_BYTES)?;
        let task = required(report.task, "task")?;
        Ok(Self {
            job: report.job.into(),
            attempt: Attempt {
                vertex: task.vertex.into(),
                subtask: task.subtask,
                number: task.attempt,
            },
            end,
            metrics: report.metrics.and_then(metrics),
            checkpoint: report
                .checkpoint
                .map(|taken| (taken.checkpoint, taken.token)),
        })
    }
}

/// Times that no clock could give are unknown.
fn metrics(metrics: v1::TaskMetrics) -> Option<Metrics> {
    let v1::TaskMetrics {
        records_in,
        records_out,
        busy_ms,
        idle_ms,
        backpressured_ms,
        backlog,
    } = metrics;
    let sane = [busy_ms, idle_ms, backpressured_ms]
        .iter()
        .all(|time| (0.0..1e15).contains(time));
    let times = Times {
        busy_ms,
        backpressured_ms,
        idle_ms,
    };
    sane.then_some(Metrics {
        records_in,
        records_out,
        times,
        backlog,
    })
}

/// What is too long is cut, since a failure must get through however it is worded.
impl From<v1::TaskFailure> for TaskFailure {
    fn from(failure: v1::TaskFailure) -> Self {
        let (message, stderr) = (failure.message, failure.stderr_tail);
        let tail_from = stderr.ceil_char_boundary(stderr.len().saturating_sub(MOST_STDERR_BYTES));
        let (exit_code, signal) = match failure.exit {
            Some(Exit::ExitCode(code)) => (Some(code), None),
            Some(Exit::Signal(signal)) => (None, Some(signal)),
            None => (None, None),
        };
        let lost = failure.lost_inputs.into_iter().take(MOST_LOST_INPUTS);
        Self {
            message: message[..message.floor_char_boundary(MOST_MESSAGE_BYTES)].to_owned(),
            exit_code,
            signal,
            stderr_tail: stderr[tail_from..].to_owned(),
            lost_inputs: lost
                .map(|lost| (lost.vertex.into(), lost.subtask))
                .collect(),
        }
    }
}

impl From<Reply> for v1::attach_response::Body {
    fn from(reply: Reply) -> Self {
        match reply {
            Reply::Lease(sequence, settings) => Self::Lease(v1::WorkerLease {
                sequence,
                duration_ms: millis(settings.lease),
                heartbeat_interval_ms: millis(settings.heartbeat_interval),
            }),
            Reply::Dismissal => Self::Dismissal(v1::WorkerDismissal {}),
        }
    }
}

impl From<Attempt> for v1::TaskAttempt {
    fn from(attempt: Attempt) -> Self {
        Self {
            vertex: attempt.vertex.to_string(),
            subtask: attempt.subtask,
            attempt: attempt.number,
        }
    }
}

impl From<KeyGroups> for v1::TaskKeyGroups {
    fn from(KeyGroups { first, last }: KeyGroups) -> Self {
        Self { first, last }
    }
}

impl From<Deploy> for v1::TaskDeploy {
    fn from(deploy: Deploy) -> Self {
        let checkpoint = deploy.restore.iter().map(|token| token.checkpoint).max();
        let tokens = deploy.restore.into_iter();
        let tokens = tokens.map(|token| v1::TaskToken {
            key_groups: Some(token.key_groups.into()),
            token: token.bytes,
        });
        let inputs = deploy.inputs.into_iter().map(|input| v1::TaskInput {
            vertex: input.vertex.to_string(),
            first_subtask: input.first_subtask,
            last_subtask: input.last_subtask,
            locations: input.locations,
        });
        Self {
            task: Some(deploy.attempt.into()),
            job_name: deploy.job_name,
            parallelism: deploy.parallelism,
            max_parallelism: deploy.max_parallelism,
            key_groups: Some(deploy.key_groups.into()),
            command: deploy.program.command,
            environment: deploy.program.environment,
            directory: deploy.program.directory,
            restore: checkpoint.map(|checkpoint| v1::TaskRestore {
                checkpoint,
                tokens: tokens.collect(),
            }),
            inputs: inputs.collect(),
            outlives_lease: deploy.outlives_lease,
            stateful: deploy.program.stateful,
        }
    }
}

/// One worker's commands, in as many messages as their size calls for.
pub fn command_messages(job: &JobId, epoch: u64, commands: Commands) -> Vec<v1::TaskCommands> {
    let empty = || v1::TaskCommands {
        job: job.to_string(),
        epoch,
        ..Default::default()
    };
    let cancels = commands.cancel.into_iter();
    let cancels = cancels.map(|(attempt, grace)| v1::TaskCancel {
        task: Some(attempt.into()),
        grace_ms: millis(grace),
    });
    let requests = commands
        .checkpoint
        .into_iter()
        .map(|request| v1::TaskCheckpointRequest {
            task: Some(request.attempt.into()),
            checkpoint: request.checkpoint,
            completed: request.completed,
        });
    let mut current = v1::TaskCommands {
        acknowledge: commands.acknowledge.into_iter().map(Into::into).collect(),
        cancel: cancels.collect(),
        checkpoint: requests.collect(),
        ..empty()
    };
    let (mut messages, mut bytes) = (Vec::new(), current.encoded_len());
    for deploy in commands.deploy.into_iter().map(v1::TaskDeploy::from) {
        let size = deploy.encoded_len();
        if bytes + size > COMMAND_BYTES {
            messages.push(std::mem::replace(&mut current, empty()));
            bytes = 0;
        }
        bytes += size;
        current.deploy.push(deploy);
    }
    messages.push(current);
    messages
}
