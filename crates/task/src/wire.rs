//! The JSON that passes between a task and its worker.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// One line that a task writes to `$WEIR_REPORTS`. What it leaves out keeps its last value.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Report {
    /// Since the task started. For a source, what it read from outside.
    pub records_in: Option<u64>,
    /// Since the task started.
    pub records_out: Option<u64>,
    /// Time spent working, since the task started.
    pub busy_ms: Option<f64>,
    /// Time spent waiting for input. If never given, all the time that is not accounted for.
    pub idle_ms: Option<f64>,
    /// Time spent waiting for a consumer.
    pub backpressured_ms: Option<f64>,
    /// The records that wait for this task of a source now.
    pub backlog: Option<u64>,
    /// The checkpoint that `token` answers.
    pub checkpoint: Option<u64>,
    pub token: Option<String>,
    pub output: Option<Output>,
    pub lost_input: Option<Partition>,
}

/// Where a task left its blocking partition.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Output {
    pub location: String,
    /// The partition is lost when the worker is.
    pub on_worker: bool,
}

/// The blocking output of one task.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Partition {
    pub vertex: String,
    pub subtask: u32,
}

/// One line of `$WEIR_REQUESTS`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CheckpointRequest {
    pub checkpoint: u64,
    /// The newest one that the task's region has completed, or 0. No older one is restored.
    pub completed: u64,
}

/// The file `$WEIR_RESTORE`: the checkpoint that a task starts from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Restore {
    /// 0 if there is none.
    pub checkpoint: u64,
    /// Those that overlap the task's key groups. After a rescale they may cover others too.
    pub tokens: Vec<Token>,
}

/// What one task answered to a checkpoint, and the key groups that it owned then.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Token {
    pub first_key_group: u32,
    pub last_key_group: u32,
    pub token: String,
}

/// An entry of the file `$WEIR_INPUTS`: the subtasks of one producer that a task reads from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Input {
    pub vertex: String,
    pub first_subtask: u32,
    pub last_subtask: u32,
    /// By subtask, for the blocking partitions whose producers gave a location.
    pub locations: BTreeMap<u32, String>,
}
