//! Stand-ins for Flink and for workers, at a scale that real ones cannot give.

mod answers;
mod job;
mod job_manager;
mod swarm;

pub use job::MockJob;
pub use job_manager::{JobManager, Tally};
pub use swarm::Swarm;
