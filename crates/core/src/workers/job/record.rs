//! What is committed about a worker job.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::graph::Parallelism;
use crate::reason::Reason;
use crate::restart::Budget;
use crate::time::Time;
use crate::workers::protocol::WorkerKey;
use crate::workers::tokens::{ENTRY_BYTES, Tokens};
use crate::workers::{RosterVersion, Spec};

/// What tasks, tokens and locations may take of a record, which must fit one NATS message.
const RECORD_BYTES: usize = 560_000;
const TASK_BYTES: usize = 24;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// Tasks that could start have no slots.
    Waiting,
    Starting,
    Running,
    Rescaling,
    Restarting,
    /// Its tasks are being stopped, and then it has failed.
    Failing,
    Cancelling,
    /// It takes a last checkpoint, and is then suspended.
    Stopping,
    /// Its tasks are being stopped, and then it is suspended.
    Suspending,
    Suspended,
    Finished,
    Cancelled,
    Failed,
}

impl State {
    /// No task runs, and none will unless a person asks.
    pub fn has_ended(self) -> bool {
        matches!(
            self,
            Self::Suspended | Self::Finished | Self::Cancelled | Self::Failed
        )
    }

    /// The job is meant to run.
    pub fn is_live(self) -> bool {
        !self.has_ended() && !matches!(self, Self::Failing | Self::Cancelling | Self::Suspending)
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// The stored names are short, because a record holds one of these for each task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Phase {
    /// It has not started since the job was submitted.
    #[serde(rename = "c")]
    Created,
    #[serde(rename = "d")]
    Deploying(WorkerKey),
    #[serde(rename = "r")]
    Running(WorkerKey),
    #[serde(rename = "x")]
    Stopping(WorkerKey),
    /// It waits for its incident to close.
    #[serde(rename = "s")]
    Stopped,
    /// It is to start again, ahead of new work.
    #[serde(rename = "u")]
    Due,
    /// With the worker that holds its partition, if one does.
    #[serde(rename = "f")]
    Finished(Option<WorkerKey>),
    /// It finished, but its partition is gone.
    #[serde(rename = "l")]
    OutputLost,
}

impl Phase {
    /// The worker whose slot it takes.
    pub(super) fn worker(self) -> Option<WorkerKey> {
        match self {
            Self::Deploying(worker) | Self::Running(worker) | Self::Stopping(worker) => {
                Some(worker)
            }
            _ => None,
        }
    }

    /// It runs, or is about to, and nobody wants it stopped.
    pub(super) fn is_active(self) -> bool {
        matches!(self, Self::Deploying(_) | Self::Running(_))
    }

    pub(super) fn is_done(self) -> bool {
        matches!(self, Self::Finished(_) | Self::OutputLost)
    }

    pub(super) fn awaits_slot(self) -> bool {
        matches!(self, Self::Created | Self::Due)
    }

    pub(super) fn is_held(self) -> bool {
        matches!(self, Self::Stopping(_) | Self::Stopped)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct TaskRecord {
    /// Of its latest start.
    #[serde(rename = "a")]
    pub(super) attempt: u64,
    #[serde(rename = "p")]
    pub(super) phase: Phase,
    /// The newest checkpoint that its whole region completed.
    #[serde(rename = "c")]
    pub(super) completed: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct VertexRecord {
    pub(super) tokens: Tokens,
    /// Where finished subtasks left their partitions.
    pub(super) locations: BTreeMap<u32, String>,
}

/// One restart, and every failure that overlaps it. It closes once the backoff is over and all
/// its tasks have stopped.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Incident {
    pub(super) due: Time,
    /// The restart strategy has counted it.
    pub(super) charged: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Rescale {
    pub(super) to: Parallelism,
    /// The checkpoint to wait for before any task is stopped, or 0.
    pub(super) checkpoint: u64,
    pub(super) stopping: bool,
    /// Every task stops after the checkpoint, and stays stopped.
    #[serde(default)]
    pub(super) suspends: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub(super) name: String,
    pub(super) spec: Spec,
    pub(super) batch: bool,
    pub(super) submitted: Time,
    pub(super) state: State,
    pub(super) since: Time,
    pub(super) reason: Reason,
    pub(super) size: Parallelism,
    /// In the order of the graph.
    pub(super) vertices: Vec<VertexRecord>,
    pub(super) tasks: Vec<TaskRecord>,
    /// The highest attempt of any task that a rescale or a new submission has removed.
    pub(super) retired_attempt: u64,
    /// The highest checkpoint that has been asked for.
    pub(super) checkpoint: u64,
    pub(super) budget: Budget,
    pub(super) incident: Option<Incident>,
    pub(super) rescale: Option<Rescale>,
    /// While it is suspended, its slots are kept for the version that follows.
    #[serde(default)]
    pub(super) keeps_slots: bool,
    /// The roster that the latest placement went by.
    pub(super) placed_by: RosterVersion,
}

impl Record {
    /// The bytes that tokens and locations take.
    pub(super) fn state_bytes(&self) -> usize {
        let of_vertex = |vertex: &VertexRecord| {
            let locations = vertex
                .locations
                .values()
                .map(|text| ENTRY_BYTES + text.len());
            vertex.tokens.bytes() + locations.sum::<usize>()
        };
        self.vertices.iter().map(of_vertex).sum()
    }

    /// The bytes that they may take, at the present size or at one that is coming.
    pub(super) fn state_limit(&self) -> usize {
        let coming = self.rescale.iter().flat_map(|rescale| rescale.to.values());
        state_limit(self.tasks.len().max(coming.sum::<u32>() as usize))
    }
}

pub(super) fn state_limit(tasks: usize) -> usize {
    RECORD_BYTES.saturating_sub(tasks * TASK_BYTES)
}
