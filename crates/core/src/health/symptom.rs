//! What the detector finds, with the evidence for it.

use std::fmt;
use std::time::Duration;

use serde::Serialize;

use crate::id::FlinkJobId;
use crate::incidents::Kind;
use crate::reason::{Reason, seconds};
use crate::text::clip;
use crate::time::{Roughly, Time};

/// The name of an SQL job's vertex may be its whole query.
const LONGEST_NAME: usize = 120;

/// The failure-detector's word on a run that is under way, or on a cluster.
#[derive(Clone, Debug, PartialEq)]
pub struct Diagnosis {
    /// Empty for a cluster.
    pub run: FlinkJobId,
    /// Absent if all is well.
    pub kind: Option<Kind>,
    pub what: Reason,
    /// When the trouble began, or when the tasks of a healthy run did.
    pub since: Time,
    pub made: Time,
    /// The root exception.
    pub cause: Option<String>,
    /// The vertices, tasks or TaskManagers concerned.
    pub affected: Vec<String>,
    /// The failures after which Flink restarted the run, since the last diagnosis.
    pub restarts: Vec<Time>,
    /// How many other jobs look as if they were hanging too.
    pub alongside: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "code", rename_all = "snake_case")]
pub(super) enum Symptom {
    Healthy {
        #[serde(rename = "uptime_s", serialize_with = "seconds")]
        uptime: Duration,
    },
    TaskFailed {
        cause: String,
        task: Option<String>,
        #[serde(skip)]
        since: Time,
    },
    CrashLoop {
        cause: String,
        task: Option<String>,
        failures: u32,
        #[serde(skip)]
        since: Time,
    },
    RecurringError {
        cause: String,
        task: Option<String>,
        failures: u32,
        restore_point: Option<String>,
        #[serde(skip)]
        since: Time,
    },
    Hung {
        vertex: String,
        subtask: Option<u32>,
        #[serde(rename = "stalled_s", serialize_with = "seconds")]
        stalled: Duration,
        /// Whether a checkpoint waits for it. If not, records do.
        holds_checkpoint: bool,
        #[serde(rename = "allowed_s", serialize_with = "seconds")]
        allowed: Duration,
    },
    CheckpointsStopped {
        #[serde(rename = "quiet_s", serialize_with = "seconds")]
        quiet: Duration,
        #[serde(rename = "interval_s", serialize_with = "seconds")]
        interval: Duration,
        #[serde(rename = "usual_s", serialize_with = "seconds")]
        usual: Duration,
        cause: Option<String>,
    },
    WaitingForSlots {
        #[serde(rename = "waited_s", serialize_with = "seconds")]
        waited: Duration,
    },
    Straggler {
        vertex: String,
        busiest: f64,
        others: f64,
    },
    Slower {
        rate: f64,
        rate_before: f64,
    },
    SilentTaskmanagers {
        taskmanagers: Vec<String>,
        count: usize,
        #[serde(rename = "silent_s", serialize_with = "seconds")]
        silent: Duration,
    },
    HeartbeatsResumed,
}

pub(super) fn short_name(name: &str) -> String {
    clip(name, LONGEST_NAME)
}

impl Symptom {
    pub(super) fn kind(&self) -> Option<Kind> {
        Some(match self {
            Self::Healthy { .. } | Self::HeartbeatsResumed => return None,
            Self::TaskFailed { .. } => Kind::Restarted,
            Self::CrashLoop { .. } | Self::RecurringError { .. } => Kind::CrashLoop,
            Self::Hung { .. } => Kind::Hung,
            Self::CheckpointsStopped { .. } => Kind::CheckpointsStopped,
            Self::WaitingForSlots { .. } => Kind::WaitingForSlots,
            Self::Straggler { .. } => Kind::Straggler,
            Self::Slower { .. } => Kind::RescaleFailed,
            Self::SilentTaskmanagers { .. } => Kind::SilentTaskmanager,
        })
    }

    pub(super) fn diagnosis(self, run: FlinkJobId, restarts: Vec<Time>, now: Time) -> Diagnosis {
        let (kind, what) = (self.kind(), Reason::of(&self));
        let (since, cause, affected) = match self {
            Self::TaskFailed { cause, task, since }
            | Self::CrashLoop {
                cause, task, since, ..
            }
            | Self::RecurringError {
                cause, task, since, ..
            } => (since, Some(cause), task.into_iter().collect()),
            Self::Hung {
                vertex, stalled, ..
            } => (now - stalled, None, vec![vertex]),
            Self::CheckpointsStopped { quiet, cause, .. } => (now - quiet, cause, Vec::new()),
            Self::Healthy { uptime: lasted } | Self::WaitingForSlots { waited: lasted } => {
                (now - lasted, None, Vec::new())
            }
            Self::Straggler { vertex, .. } => (now, None, vec![vertex]),
            Self::SilentTaskmanagers {
                taskmanagers,
                silent,
                ..
            } => (now - silent, None, taskmanagers),
            Self::Slower { .. } | Self::HeartbeatsResumed => (now, None, Vec::new()),
        };
        Diagnosis {
            run,
            kind,
            what,
            since,
            made: now,
            cause,
            affected,
            restarts,
            alongside: 0,
        }
    }
}

impl fmt::Display for Symptom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Healthy { uptime } => {
                write!(f, "making progress, {} after its start", Roughly(*uptime))
            }
            Self::TaskFailed { cause, .. } => write!(f, "a task failed with {cause}"),
            Self::CrashLoop {
                cause, failures, ..
            } => write!(
                f,
                "it has failed {failures} times in a row, last with {cause}"
            ),
            Self::RecurringError {
                cause,
                failures,
                restore_point,
                ..
            } => write!(
                f,
                "the same error has come {failures} times from {}, so restarts will not help until its cause is gone: {cause}",
                restore_point.as_deref().unwrap_or("an empty start")
            ),
            Self::Hung {
                vertex,
                subtask,
                stalled,
                holds_checkpoint,
                allowed,
            } => write!(
                f,
                "{}{vertex} is busy but moves no record, and has held up {} for {}; the job may pause for {}",
                subtask.map_or_else(String::new, |index| format!("subtask {index} of ")),
                if *holds_checkpoint {
                    "a checkpoint"
                } else {
                    "its input"
                },
                Roughly(*stalled),
                Roughly(*allowed)
            ),
            Self::CheckpointsStopped {
                quiet,
                interval,
                usual,
                cause,
            } => write!(
                f,
                "no checkpoint has completed for {}, though one is due every {} and takes up to {}{}",
                Roughly(*quiet),
                Roughly(*interval),
                Roughly(*usual),
                cause
                    .as_ref()
                    .map_or_else(String::new, |it| format!(": {it}"))
            ),
            Self::WaitingForSlots { waited } => {
                write!(f, "it has been waiting for slots for {}", Roughly(*waited))
            }
            Self::Straggler {
                vertex,
                busiest,
                others,
            } => write!(
                f,
                "one subtask of {vertex} is {:.0}% busy and the others {:.0}%, which points to a hot key or a slow host",
                busiest * 100.0,
                others * 100.0
            ),
            Self::Slower { rate, rate_before } => write!(
                f,
                "at its new size it reads {rate:.0} records/s and falls behind, where it read {rate_before:.0}/s before"
            ),
            Self::SilentTaskmanagers {
                taskmanagers,
                count,
                silent,
            } => write!(
                f,
                "no heartbeat for {} from TaskManager {}{}; the metrics of the whole cluster may stand still",
                Roughly(*silent),
                taskmanagers.join(", "),
                match count - taskmanagers.len() {
                    0 => String::new(),
                    more => format!(" and {more} more"),
                }
            ),
            Self::HeartbeatsResumed => {
                f.write_str("every TaskManager that Flink still lists sends heartbeats")
            }
        }
    }
}
