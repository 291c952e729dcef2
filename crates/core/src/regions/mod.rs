//! Pipelined regions, and which tasks a failure restarts.
//!
//! Tasks are numbered, and an edge is only ever read as ranges of subtasks, so an all-to-all edge
//! between `p` and `q` tasks costs `p + q` and not `p * q`.

mod build;
mod case;
mod failover;
mod topology;

pub use build::{Region, Regions};
pub use case::{Answer, Case, CaseError};
pub use failover::FailoverStrategy;
pub use topology::{Edge, Exchange, Pattern, Task, Topology, TopologyError};
