//! Why a worker job changed.

use std::fmt;
use std::time::Duration;

use serde::Serialize;

use super::LossCause;
use crate::graph::Parallelism;
use crate::reason::Reason;
use crate::restart::Exhausted;
use crate::text::Count;
use crate::time::Roughly;

/// What brought tasks down.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Cause {
    TaskFailed {
        task: String,
        attempt: u64,
        worker: String,
        message: String,
        exit_code: Option<i32>,
        signal: Option<i32>,
        stderr_tail: String,
    },
    WorkerLost {
        worker: String,
        how: LossCause,
    },
    /// Its worker stopped it, or never started it, through no fault of the task.
    TaskDropped {
        task: String,
        worker: String,
    },
    PartitionLost {
        task: String,
    },
}

/// `failed` counts the tasks that went down by themselves, and `tasks` all those that restart.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "code", rename_all = "snake_case")]
pub enum Why {
    Submitted {
        tasks: u32,
        regions: u32,
    },
    WaitingForSlots {
        tasks: u32,
        next_region: u32,
        free: u32,
        reserved: u32,
        suspect_workers: u32,
    },
    Deployed {
        tasks: u32,
        workers: u32,
        checkpoint: Option<u64>,
    },
    Running {
        tasks: u32,
    },
    Restarting {
        cause: Cause,
        failed: u32,
        tasks: u32,
        of_tasks: u32,
        regions: u32,
        attempt: u32,
        delay_ms: u64,
    },
    FailureMerged {
        cause: Cause,
        failed: u32,
        tasks: u32,
    },
    Resuming {
        cause: Cause,
        failed: u32,
        tasks: u32,
        of_tasks: u32,
    },
    BudgetSpent {
        cause: Cause,
        exhausted: Exhausted,
    },
    StillStopping {
        task: String,
        worker: String,
        waited_ms: u64,
    },
    LocationsTooLarge {
        limit_bytes: usize,
    },
    CheckpointExpired {
        checkpoint: u64,
        task: String,
        timeout_ms: u64,
    },
    CheckpointTooLarge {
        checkpoint: u64,
        limit_bytes: usize,
    },
    Rescaling {
        from: Parallelism,
        to: Parallelism,
        checkpoint: Option<u64>,
        /// The autoscaler's reason, unless a person asked.
        because: Option<Reason>,
    },
    Rescaled {
        to: Parallelism,
        tasks: u32,
    },
    RescaleAbandoned {
        because: Setback,
    },
    RestartRequested {
        without_state: bool,
    },
    Stopping {
        checkpoint: u64,
    },
    StopAbandoned,
    Suspending,
    Suspended {
        checkpoint: Option<u64>,
    },
    CancelRequested,
    Cancelled,
    Finished {
        tasks: u32,
    },
}

/// Why a rescale that had begun was given up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Setback {
    NoCheckpoint,
    SlotsGone,
}

fn roughly(millis: u64) -> Roughly {
    Roughly(Duration::from_millis(millis))
}

fn sizes(to: &Parallelism, from: Option<&Parallelism>) -> String {
    let each = to.iter().map(
        |(vertex, size)| match from.and_then(|from| from.get(vertex)) {
            Some(before) => format!("{vertex} from {before} to {size}"),
            None => format!("{vertex} to {size}"),
        },
    );
    each.collect::<Vec<_>>().join(", ")
}

impl Why {
    /// It is the first thing that follows from a command or a proposal.
    pub(crate) fn is_request(&self) -> bool {
        matches!(
            self,
            Self::Submitted { .. }
                | Self::Rescaling { .. }
                | Self::RestartRequested { .. }
                | Self::Stopping { .. }
                | Self::CancelRequested
        )
    }
}

impl Cause {
    fn and_others(&self, failed: u32) -> String {
        match failed {
            0 | 1 => self.to_string(),
            _ => format!("{self} ({failed} tasks went down)"),
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TaskFailed {
                task,
                worker,
                message,
                stderr_tail,
                ..
            } => {
                write!(f, "task {task} on {worker} failed: {message}")?;
                match stderr_tail
                    .lines()
                    .map(str::trim)
                    .rfind(|line| !line.is_empty())
                {
                    Some(last) => {
                        write!(f, " (stderr: {})", &last[..last.floor_char_boundary(200)])
                    }
                    None => Ok(()),
                }
            }
            Self::WorkerLost { worker, how } => write!(f, "worker {worker} {how}"),
            Self::TaskDropped { task, worker } => {
                write!(f, "worker {worker} no longer runs task {task}")
            }
            Self::PartitionLost { task } => {
                write!(f, "the output of task {task} is lost, and still needed")
            }
        }
    }
}

impl fmt::Display for Why {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tasks = |number: &u32| Count(*number, "task");
        match self {
            Self::Submitted {
                tasks: all,
                regions,
            } => {
                write!(
                    f,
                    "submitted, with {} in {}",
                    tasks(all),
                    Count(*regions, "region")
                )
            }
            Self::WaitingForSlots {
                tasks: waiting,
                next_region,
                free,
                reserved,
                suspect_workers,
            } => {
                write!(
                    f,
                    "waiting for slots for {}: the smallest region needs {next_region} at once, with {free} free",
                    tasks(waiting)
                )?;
                if *reserved > 0 {
                    write!(f, " and {reserved} held for restarts")?;
                }
                if *suspect_workers > 0 {
                    write!(
                        f,
                        ", not counting {}",
                        Count(*suspect_workers, "suspect worker")
                    )?;
                }
                Ok(())
            }
            Self::Deployed {
                tasks: started,
                workers,
                checkpoint,
            } => {
                write!(
                    f,
                    "deployed {} on {}",
                    tasks(started),
                    Count(*workers, "worker")
                )?;
                checkpoint.map_or(Ok(()), |checkpoint| {
                    write!(f, ", from checkpoint {checkpoint}")
                })
            }
            Self::Running { tasks: running } => write!(f, "running {}", tasks(running)),
            Self::Restarting {
                cause,
                failed,
                tasks: some,
                of_tasks,
                regions,
                attempt,
                delay_ms,
            } => write!(
                f,
                "{}; restarting {some} of {} ({}) in {}, as attempt {attempt}",
                cause.and_others(*failed),
                tasks(of_tasks),
                Count(*regions, "region"),
                roughly(*delay_ms)
            ),
            Self::FailureMerged {
                cause,
                failed,
                tasks: all,
            } => write!(
                f,
                "{}; this joins the restart under way, now of {}, and costs no attempt",
                cause.and_others(*failed),
                tasks(all)
            ),
            Self::Resuming {
                cause,
                failed,
                tasks: some,
                of_tasks,
            } => write!(
                f,
                "{}; starting {some} of {} again, which costs no attempt",
                cause.and_others(*failed),
                tasks(of_tasks)
            ),
            Self::BudgetSpent { cause, exhausted } => {
                write!(f, "{cause}; the job stays down: {exhausted}")
            }
            Self::StillStopping {
                task,
                worker,
                waited_ms,
            } => write!(
                f,
                "task {task} on {worker} has not stopped after {}; the job waits until it has, or until that worker is lost",
                roughly(*waited_ms)
            ),
            Self::LocationsTooLarge { limit_bytes } => write!(
                f,
                "the job stays down: its partitions' locations and its tokens need more than the {limit_bytes} bytes that Weir keeps for it"
            ),
            Self::CheckpointExpired {
                checkpoint,
                task,
                timeout_ms,
            } => write!(
                f,
                "checkpoint {checkpoint} expired: task {task} did not answer within {}",
                roughly(*timeout_ms)
            ),
            Self::CheckpointTooLarge {
                checkpoint,
                limit_bytes,
            } => write!(
                f,
                "checkpoint {checkpoint} was dropped: the job's tokens need more than the {limit_bytes} bytes that Weir keeps for it; answer with the address of a snapshot"
            ),
            Self::Rescaling {
                from,
                to,
                checkpoint,
                because,
            } => {
                write!(f, "rescaling {}", sizes(to, Some(from)))?;
                match checkpoint {
                    Some(checkpoint) => write!(f, ", after checkpoint {checkpoint}"),
                    None => f.write_str(", without a new checkpoint"),
                }?;
                match because {
                    Some(because) => write!(f, ": {because}"),
                    None => f.write_str(", on request"),
                }
            }
            Self::Rescaled { to, tasks: all } => {
                write!(
                    f,
                    "rescaled {}; the job has {}",
                    sizes(to, None),
                    tasks(all)
                )
            }
            Self::RescaleAbandoned { because } => {
                let because = match because {
                    Setback::NoCheckpoint => "its checkpoint failed",
                    Setback::SlotsGone => "the slots for the new size are gone",
                };
                write!(
                    f,
                    "gave up the rescale, since {because}; the job keeps its size"
                )
            }
            Self::RestartRequested { without_state } => {
                let from = if *without_state {
                    "without state"
                } else {
                    "from their checkpoints"
                };
                write!(
                    f,
                    "restarting all tasks {from} on request, with a fresh restart budget"
                )
            }
            Self::Stopping { checkpoint } => {
                write!(f, "taking checkpoint {checkpoint}, and stopping after it")
            }
            Self::StopAbandoned => {
                f.write_str("its last checkpoint failed, so the job goes on as it was")
            }
            Self::Suspending => f.write_str("stopping its tasks"),
            Self::Suspended {
                checkpoint: Some(checkpoint),
            } => write!(f, "stopped, with its state in checkpoint {checkpoint}"),
            Self::Suspended { checkpoint: None } => f.write_str("stopped, with no state to keep"),
            Self::CancelRequested => f.write_str("stopping all tasks on request"),
            Self::Cancelled => f.write_str("cancelled on request; its checkpoints are kept"),
            Self::Finished { tasks: all } => write!(f, "{} finished", tasks(all)),
        }
    }
}
