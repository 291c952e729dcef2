//! What workers say and are told. `docs/worker-protocol.md` gives the rules.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::VertexSpec;
use crate::id::{JobId, VertexId};
use crate::observation::Times;

/// One incarnation of a worker, which lasts as long as one unbroken lease.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct WorkerId {
    pub name: String,
    pub incarnation: u64,
}

/// A digest of a [`WorkerId`], short enough to store with every task and safe in a subject.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct WorkerKey(u64);

impl WorkerId {
    pub fn key(&self) -> WorkerKey {
        let digest = Sha256::new()
            .chain_update(self.incarnation.to_be_bytes())
            .chain_update(&self.name)
            .finalize();
        WorkerKey(u64::from_be_bytes(std::array::from_fn(|at| digest[at])))
    }
}

impl fmt::Display for WorkerKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// All that a worker holds.
#[derive(Clone, Debug, PartialEq)]
pub struct Heartbeat {
    pub sequence: u64,
    pub slots: u32,
    pub reports: Vec<Report>,
    pub leaving: bool,
    /// Sent ahead of the interval, so it says nothing of the worker's rhythm.
    pub early: bool,
}

/// Why a worker, or its watchdog, says that an incarnation is over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StopCause {
    Died,
    LeaseExpired,
    Left,
}

/// One start of one task.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Attempt {
    pub vertex: VertexId,
    pub subtask: u32,
    pub number: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    pub job: JobId,
    pub attempt: Attempt,
    /// Absent while anything of the attempt runs.
    pub end: Option<End>,
    pub metrics: Option<Metrics>,
    /// The newest checkpoint that the attempt has taken, and its token.
    pub checkpoint: Option<(u64, Vec<u8>)>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum End {
    Finished {
        /// Where its blocking partition is. Empty if it did not say.
        location: String,
        /// The partition is lost when the worker is.
        on_worker: bool,
    },
    Failed(TaskFailure),
    Cancelled,
    LeaseExpired,
    Evicted,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TaskFailure {
    pub message: String,
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
    pub stderr_tail: String,
    /// The producers whose partitions it found missing, by vertex and subtask.
    pub lost_inputs: Vec<(VertexId, u32)>,
}

/// Totals since the attempt started.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Metrics {
    pub records_in: u64,
    pub records_out: u64,
    pub times: Times,
    pub backlog: Option<u64>,
}

/// What one worker is to do about one job.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Commands {
    pub acknowledge: Vec<Attempt>,
    /// Each with the time that it may take to stop by itself.
    pub cancel: Vec<(Attempt, Duration)>,
    pub deploy: Vec<Deploy>,
    pub checkpoint: Vec<CheckpointRequest>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Deploy {
    pub attempt: Attempt,
    pub job_name: String,
    pub program: VertexSpec,
    pub parallelism: u32,
    pub max_parallelism: u32,
    pub key_groups: KeyGroups,
    /// Empty when the task starts with no state.
    pub restore: Vec<Token>,
    pub inputs: Vec<TaskInput>,
    pub outlives_lease: bool,
}

/// Both ends are included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeyGroups {
    pub first: u32,
    pub last: u32,
}

impl KeyGroups {
    /// Flink's assignment. `parallelism` is at most `max`, so no subtask is left without one.
    pub fn of(subtask: u32, parallelism: u32, max: u32) -> Self {
        let start = |subtask| (u64::from(subtask) * u64::from(max)).div_ceil(parallelism.into());
        Self {
            first: start(subtask) as u32,
            last: start(subtask + 1) as u32 - 1,
        }
    }
}

/// A task's answer to a checkpoint, and the key groups for which it is the newest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Token {
    pub key_groups: KeyGroups,
    pub checkpoint: u64,
    pub bytes: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TaskInput {
    pub vertex: VertexId,
    pub first_subtask: u32,
    pub last_subtask: u32,
    /// By subtask.
    pub locations: BTreeMap<u32, String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CheckpointRequest {
    pub attempt: Attempt,
    pub checkpoint: u64,
    /// The newest one that the task's whole region has completed, or 0.
    pub completed: u64,
}
