//! What to do about each Flink job: one state machine a job, so a rescale and a recovery cannot race.
//!
//! Feed a [`Fleet`] observations, verdicts, commands and the answers to its calls. After each, take
//! its [changes](Fleet::take_changes) and commit them, and only then make the calls that are
//! [due](Fleet::advance). Calls follow from the committed state, so after a crash they fall due
//! again, and each is safe to repeat.

mod adoption;
mod agenda;
mod blocker;
mod brake;
mod calls;
mod care;
mod change;
mod cluster;
mod commands;
mod discovery;
mod escalation;
mod fleet;
mod history;
mod job;
mod job_keys;
mod lookup;
mod losses;
mod milestone;
mod operation;
mod other_hands;
mod outage;
mod probation;
mod reconfigure;
mod recovery;
mod remedy;
mod rescale;
mod rescale_request;
mod restarts;
mod restore;
mod savepoint;
mod status;
mod steer;
mod submit;
#[cfg(test)]
mod tests;
mod tracking;
mod trial;
mod upgrade;
mod worker_commands;
mod worker_jobs;
mod worker_status;
mod worker_trial;
mod worker_upgrade;

pub use calls::{Answer, Call, Order, Submission};
pub use commands::{CommandError, Consent};
pub use fleet::{Fleet, Moment};
pub use history::Entry;
pub use job::{FlinkSpec, Job, Mode};
pub use operation::{Operation, OperationKind, Operations, Outcome};
pub use reconfigure::ClusterStatus;
pub use recovery::checkpoint_number;
pub use rescale::Proposal;
pub use rescale_request::RescaleRequest;
pub use restore::StartFrom;
pub use savepoint::{Savepoint, Trigger};
pub use status::{JobState, Status};
pub use submit::JobSpec;
pub use worker_commands::WorkerJobSpec;
pub use worker_jobs::{StoredWorkerJob, WorkerJobs, WorkerStep};
