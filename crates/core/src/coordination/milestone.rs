//! The reasons in a job's history that concern adoption, savepoints and upgrades.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::change::Steps;
use crate::id::FlinkJobId;
use crate::time::Roughly;

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "code", rename_all = "snake_case")]
pub(super) enum Milestone {
    Adopted { run: FlinkJobId, jar: String },
    JarDropped { run: FlinkJobId },
    OtherHands { steps: Steps },
    ResizedByFlink { steps: Steps },
    SavepointRequested,
    SuspendRequested,
    UpgradeRequested,
    UpgradingFromCheckpoint,
    UpgradeStaged,
    UpgradeUnstaged,
    SavepointTaken { path: String },
    SavepointFailed { error: String },
    StopFailed { savepoint: String, error: String },
    Suspended { restore_point: Option<String> },
    Proved { checkpoint: Option<String> },
    Unproved { doubt: Doubt },
    StoppingUnproved { doubt: Doubt },
    RolledBack { doubt: Doubt, from: Option<String> },
    NotRolledBack { doubt: Doubt, checkpoint: u64 },
    Superseded,
}

/// Why a run that was started on request has not proved itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Doubt {
    Failed { cause: String },
    NoCheckpoint { waited_s: u64 },
}

impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Failed { cause } => write!(f, "failed before its first checkpoint, with {cause}"),
            Self::NoCheckpoint { waited_s } => write!(
                f,
                "completed no checkpoint in {} (`weir.upgrade.timeout`)",
                Roughly(Duration::from_secs(*waited_s))
            ),
        }
    }
}

impl fmt::Display for Milestone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Adopted { run, .. } => {
                write!(f, "adopted: Weir now has the jar and arguments of run {run}")
            }
            Self::JarDropped { run } => write!(
                f,
                "someone else deployed run {run} under its name, so Weir's jar no longer applies; `weir adopt` gives it the new one"
            ),
            Self::OtherHands { steps } => write!(
                f,
                "someone else asked Flink for another size ({steps}), so Weir only advises until `weir manage`"
            ),
            Self::ResizedByFlink { steps } => write!(
                f,
                "Flink fitted it to its slots and to the size last asked for: {steps}"
            ),
            Self::SavepointRequested => f.write_str("taking a savepoint on request"),
            Self::SuspendRequested => f.write_str("stopping with a savepoint, to suspend it"),
            Self::UpgradeRequested => f.write_str("stopping with a savepoint, to upgrade it"),
            Self::UpgradingFromCheckpoint => f.write_str(
                "cancelling it, to upgrade it without a savepoint: it is not running steadily, or has no state to keep",
            ),
            Self::UpgradeStaged => {
                f.write_str("it stays suspended, and `weir resume` will start the new version")
            }
            Self::UpgradeUnstaged => {
                f.write_str("`weir resume` will start the version that was suspended, after all")
            }
            Self::SavepointTaken { path } => write!(f, "took the savepoint {path}"),
            Self::SavepointFailed { error } => {
                write!(f, "the savepoint failed, and the job goes on as it was: {error}")
            }
            Self::StopFailed { savepoint, error } => write!(
                f,
                "Flink took the savepoint {savepoint} but did not stop the job, which goes on as it was: {error}"
            ),
            Self::Suspended { restore_point } => match restore_point {
                Some(path) => write!(f, "stopped on request; `weir resume` goes on from {path}"),
                None => f.write_str("stopped on request, until `weir resume`"),
            },
            Self::Proved { checkpoint } => match checkpoint {
                Some(path) => write!(f, "this version has proved itself with the checkpoint {path}"),
                None => f.write_str("this version has proved itself by running"),
            },
            Self::Unproved { doubt } => write!(f, "it {doubt}"),
            Self::StoppingUnproved { doubt } => {
                write!(f, "cancelling the new version, which {doubt}")
            }
            Self::RolledBack { doubt, from } => write!(
                f,
                "rolled back to the old version{}, because the new one {doubt}",
                from.as_ref().map_or_else(String::new, |path| format!(" and {path}"))
            ),
            Self::NotRolledBack { doubt, checkpoint } => write!(
                f,
                "part of the new version {doubt}; the old one does not come back, because another part has stored checkpoint {checkpoint}"
            ),
            Self::Superseded => f.write_str("a later request took its place"),
        }
    }
}
