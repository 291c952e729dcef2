//! Jobs whose tasks run on workers.
//!
//! The [`Detector`] leases workers and says which are lost, the [`Fleet`] decides what runs where,
//! and the [`Meter`] turns reports into samples. All three are fed the same heartbeats. Any
//! message may be lost, repeated or late, so each states how things stand and not what changed.

mod detector;
mod fleet;
mod job;
mod meter;
mod pool;
pub mod protocol;
mod refusal;
mod roster;
mod spec;
mod tokens;
mod why;

pub use detector::{Detector, LeaseSettings, Memory, PULSE_INTERVAL, Reply, Route};
pub use fleet::{Change, Fleet, Step};
pub use job::{Halt, Job, JobSettings, Record, State, TaskState, TaskView};
pub use meter::{Layout, Meter};
pub use pool::Pool;
pub use refusal::Refusal;
pub use roster::{LossCause, Member, Roster, RosterVersion, Standing};
pub use spec::{EdgeSpec, MAX_KEY_GROUPS, Spec, SpecError, VertexSpec};
pub use why::{Cause, Why};

/// The cluster that every worker job is on.
pub const CLUSTER: &str = "workers";
