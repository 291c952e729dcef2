//! The reasons in a job's history that have to do with its health.

use std::fmt;
use std::time::Duration;

use serde::Serialize;

use super::blocker::Blocker;
use super::change::Steps;
use crate::reason::{Reason, seconds};
use crate::text::Count;
use crate::time::Roughly;

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "code", rename_all = "snake_case")]
pub(super) enum Remedy {
    Holding {
        held_by: Blocker,
    },
    RecoveredUnaided,
    RestartingInPlace {
        steps: Steps,
        attempt: u32,
        because: Reason,
    },
    RestartingInPlaceOnRequest {
        steps: Steps,
    },
    RestartedInPlace {
        #[serde(rename = "took_s", serialize_with = "seconds")]
        took: Duration,
    },
    Returning {
        steps: Steps,
    },
    Returned {
        slots: u32,
    },
    CancellingToResubmit {
        attempt: u32,
        because: Reason,
    },
    CancelledToResubmit,
    RescaleVerified,
    RescaleTooSlow {
        #[serde(rename = "waited_s", serialize_with = "seconds")]
        waited: Duration,
    },
    UndoingRescale {
        steps: Steps,
        because: Reason,
    },
    RescaleUndone {
        slots: u32,
    },
    ResubmittingAtOldSize {
        steps: Steps,
        cause: String,
    },
    JobmanagerLost {
        attempt: u32,
        last_seen: Option<String>,
    },
}

impl fmt::Display for Remedy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Holding { held_by } => write!(f, "not acting, because {held_by}"),
            Self::RecoveredUnaided => f.write_str("making progress again"),
            Self::RestartingInPlace {
                steps,
                attempt,
                because,
            } => write!(
                f,
                "restarting it in place, by way of {steps} (attempt {attempt}): {because}"
            ),
            Self::RestartingInPlaceOnRequest { steps } => {
                write!(f, "restarting it in place on request, by way of {steps}")
            }
            Self::RestartedInPlace { took } => {
                write!(f, "restarted in place in {}", Roughly(*took))
            }
            Self::Returning { steps } => {
                write!(f, "giving it the size from before its restart: {steps}")
            }
            Self::Returned { slots } => {
                write!(f, "back at its size; running on {}", Count(*slots, "slot"))
            }
            Self::CancellingToResubmit { attempt, because } => write!(
                f,
                "cancelling it, to start it anew from its checkpoint (attempt {attempt}): {because}"
            ),
            Self::CancelledToResubmit => f.write_str("cancelled, and about to be resubmitted"),
            Self::RescaleVerified => f.write_str("its new size has completed a checkpoint"),
            Self::RescaleTooSlow { waited } => write!(
                f,
                "it does not run at the new size after {}",
                Roughly(*waited)
            ),
            Self::UndoingRescale { steps, because } => {
                write!(f, "going back to its last good size, {steps}: {because}")
            }
            Self::RescaleUndone { slots } => write!(
                f,
                "back at its last good size; running on {}",
                Count(*slots, "slot")
            ),
            Self::ResubmittingAtOldSize { steps, cause } => write!(
                f,
                "it keeps failing at its new size, with {cause}; resubmitting it at its last good size, {steps}"
            ),
            Self::JobmanagerLost { attempt, last_seen } => write!(
                f,
                "its JobManager was lost while it ran; attempt {attempt} follows once its old tasks are gone (last checkpoint seen: {})",
                last_seen.as_deref().unwrap_or("none")
            ),
        }
    }
}
