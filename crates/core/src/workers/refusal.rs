//! Why a request to a worker job changed nothing.

use serde::Serialize;

use super::{SpecError, State};
use crate::id::VertexId;

#[derive(Clone, Debug, PartialEq, Serialize, thiserror::Error)]
#[serde(tag = "code", rename_all = "snake_case")]
pub enum Refusal {
    #[error("{problem}")]
    Invalid { problem: String },
    #[error("the job is {state}")]
    NotLive { state: State },
    #[error(
        "a different job of this name is {state}; cancel it first, and the new one starts from its checkpoint"
    )]
    NameTaken { state: State },
    #[error("a rescale is under way")]
    RescaleUnderWay,
    #[error("the job has that size already")]
    SameSize,
    #[error(
        "the new size needs {needed} more slots and {free} are free, so the job keeps running as it is; start more workers"
    )]
    TooFewSlots { needed: u32, free: u32 },
    #[error(
        "the checkpoint of vertex `{vertex}` needs a vertex of that id with a max-parallelism of {key_groups}; keep it, or start without state"
    )]
    StateDoesNotFit { vertex: VertexId, key_groups: u32 },
    #[error("the job has too much checkpointed state for {tasks} tasks")]
    RecordTooLarge { tasks: u32 },
}

impl From<SpecError> for Refusal {
    fn from(error: SpecError) -> Self {
        Self::Invalid {
            problem: error.to_string(),
        }
    }
}
