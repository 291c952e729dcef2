//! The record of one cause of trouble.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::id::{ClusterId, JobId};
use crate::reason::Reason;
use crate::text::clip;
use crate::time::Time;

const MOST_STEPS: usize = 12;
const LONGEST_TEXT: usize = 600;
const LONGEST_STEP: usize = 300;

/// What an incident or a pause is about.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    Everything,
    Cluster(ClusterId),
    Job(JobId),
}

impl Scope {
    /// The scopes that a job lies in, from the narrowest.
    pub(super) fn around(job: &JobId) -> [Self; 3] {
        let cluster = Self::Cluster(job.cluster());
        [Self::Job(job.clone()), cluster, Self::Everything]
    }

    pub fn job(&self) -> Option<&JobId> {
        match self {
            Self::Job(job) => Some(job),
            _ => None,
        }
    }

    pub fn cluster(&self) -> Option<ClusterId> {
        match self {
            Self::Everything => None,
            Self::Cluster(cluster) => Some(cluster.clone()),
            Self::Job(job) => Some(job.cluster()),
        }
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Everything => f.write_str("all jobs"),
            Self::Cluster(cluster) => write!(f, "cluster {cluster}"),
            Self::Job(job) => write!(f, "job {job}"),
        }
    }
}

/// A job's incident takes the name of the latest in this order that it has shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Straggler,
    Restarted,
    /// A run has ended, and Weir starts another.
    Failed,
    WaitingForSlots,
    CheckpointsStopped,
    Hung,
    CrashLoop,
    RescaleFailed,
    Lost,
    /// It has failed, and stays so until a person acts.
    Down,
    SilentTaskmanager,
    ClusterUnreachable,
    JobmanagerLost,
    FailingTogether,
}

impl Kind {
    pub fn severity(self) -> Severity {
        match self {
            Self::Straggler => Severity::Info,
            Self::Restarted | Self::Failed | Self::RescaleFailed | Self::SilentTaskmanager => {
                Severity::Warning
            }
            _ => Severity::Critical,
        }
    }

    /// Whether the job's metrics are no guide to its size meanwhile.
    pub fn holds_planner(self) -> bool {
        self != Self::Straggler
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Info,
    Warning,
    Critical,
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// Something that Weir did, declined to do or saw during an incident.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub at: Time,
    pub reason: Reason,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Incident {
    pub id: String,
    pub scope: Scope,
    pub kind: Kind,
    pub severity: Severity,
    pub began: Time,
    pub noticed: Time,
    pub ended: Option<Time>,
    /// Whether it ended because things work again.
    pub recovered: bool,
    pub what: Reason,
    /// The first exception. Later ones are often its consequences.
    pub cause: Option<String>,
    /// Vertices, tasks or TaskManagers.
    pub affected: Vec<String>,
    /// Those that Flink made itself.
    pub restarts: u32,
    /// The first few and the last few.
    pub steps: Vec<Step>,
}

impl Incident {
    pub(super) fn new(scope: Scope, kind: Kind, began: Time, now: Time) -> Self {
        let digest = Sha256::digest(format!("{scope} {kind:?} {}", now.as_millis()));
        Self {
            id: hex::encode(&digest[..5]),
            scope,
            kind,
            severity: kind.severity(),
            began: began.min(now),
            noticed: now,
            ended: None,
            recovered: false,
            what: Reason::default(),
            cause: None,
            affected: Vec::new(),
            restarts: 0,
            steps: Vec::new(),
        }
    }

    pub fn is_open(&self) -> bool {
        self.ended.is_none()
    }

    pub fn time_to_recover(&self) -> Option<Duration> {
        Some(self.ended.filter(|_| self.recovered)?.since(self.began))
    }

    /// Takes in a new sign of the same trouble.
    pub(super) fn show(&mut self, kind: Kind, what: &Reason, cause: Option<&str>) {
        if kind >= self.kind {
            (self.kind, self.severity) = (kind, kind.severity());
            self.what = bounded(what, LONGEST_TEXT);
        }
        if self.cause.is_none() {
            self.cause = cause.map(|cause| clip(cause, LONGEST_TEXT));
        }
    }

    pub(super) fn record(&mut self, at: Time, reason: &Reason) {
        if self.steps.len() == MOST_STEPS {
            self.steps.remove(MOST_STEPS / 2);
        }
        let reason = Reason {
            code: reason.code.clone(),
            text: clip(&reason.text, LONGEST_STEP),
            ..Reason::default()
        };
        self.steps.push(Step { at, reason });
    }

    pub(super) fn end(&mut self, at: Time, recovered: bool) {
        (self.ended, self.recovered) = (Some(at.max(self.began)), recovered);
    }
}

/// The facts of a reason are about as long as its text, so a long one loses them.
fn bounded(reason: &Reason, most: usize) -> Reason {
    if reason.text.len() <= most {
        return reason.clone();
    }
    Reason {
        code: reason.code.clone(),
        text: clip(&reason.text, most),
        ..Reason::default()
    }
}
