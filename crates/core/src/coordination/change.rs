//! The reasons in a job's history.

use std::fmt;
use std::time::Duration;

use serde::Serialize;

use super::blocker::Blocker;
use super::job::Mode;
use super::milestone::Milestone;
use crate::graph::{Graph, Parallelism};
use crate::id::FlinkJobId;
use crate::observation::RunState;
use crate::reason::{Reason, seconds};
use crate::text::Count;
use crate::time::Roughly;

/// A graph may have a thousand vertices, and a reason is one sentence.
const MOST_STEPS_SHOWN: usize = 12;

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "code", rename_all = "snake_case")]
pub(super) enum Change {
    Discovered {
        run: FlinkJobId,
    },
    Redeployed {
        run: FlinkJobId,
    },
    Reappeared {
        run: FlinkJobId,
    },
    Submitted {
        from: Option<String>,
    },
    Resubmitted {
        attempt: u32,
        from: Option<String>,
    },
    Accepted {
        run: FlinkJobId,
    },
    RestoringSize {
        run: FlinkJobId,
        slots: u32,
    },
    CallFailed {
        error: String,
    },
    Running {
        slots: u32,
    },
    Recovered {
        attempt: u32,
        slots: u32,
    },
    Interrupted {
        state: RunState,
    },
    RestartedByFlink,
    ResizedElsewhere {
        steps: Steps,
    },
    Rescaling {
        steps: Steps,
        because: Reason,
    },
    UndoingLateRequest {
        steps: Steps,
    },
    RescalingOnRequest {
        steps: Steps,
    },
    Rescaled {
        steps: Steps,
        slots: u32,
        #[serde(rename = "took_s", serialize_with = "seconds")]
        took: Duration,
    },
    Advice {
        steps: Steps,
        because: Reason,
        held_by: Blocker,
    },
    RescaleRefused {
        error: String,
    },
    RescaleNotApplied {
        missing: Steps,
        #[serde(rename = "waited_s", serialize_with = "seconds")]
        waited: Duration,
    },
    RescaleCalledOff,
    RescaleWithdrawn,
    BackingOff {
        cause: String,
        attempt: u32,
        strategy: String,
        #[serde(rename = "delay_s", serialize_with = "seconds")]
        delay: Duration,
    },
    BudgetSpent {
        cause: String,
        strategy: String,
        attempts: u32,
        detail: String,
    },
    NotRecovered {
        cause: String,
        held_by: Blocker,
        restore_point: Option<String>,
    },
    NotStarted {
        held_by: Blocker,
        restore_point: Option<String>,
    },
    SubmissionRefused {
        error: String,
    },
    NameTaken {
        name: String,
        by: FlinkJobId,
    },
    RestorePointUnknown {
        problem: String,
        folder: Option<String>,
        last_seen: Option<String>,
    },
    RestorePointGone,
    RestorePointFound {
        path: Option<String>,
    },
    Lost {
        held_by: Blocker,
        last_seen: Option<String>,
    },
    StartRequested,
    RestartRequested,
    CancelRequested,
    CancelRefused {
        error: String,
    },
    Cancelled {
        restore_point: Option<String>,
    },
    Finished,
    Managed,
    Advised,
    Reconfigured {
        keys: Vec<String>,
    },
    #[serde(untagged)]
    Milestone(Milestone),
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Discovered { run } => write!(f, "found on the cluster as run {run}"),
            Self::Redeployed { run } => write!(f, "deployed anew by someone else, as run {run}"),
            Self::Reappeared { run } => write!(f, "the cluster lists run {run} after all"),
            Self::Submitted { from } => write!(f, "submitting {}", Source(from)),
            Self::Resubmitted { attempt, from } => {
                write!(f, "resubmitting {} (attempt {attempt})", Source(from))
            }
            Self::Accepted { run } => write!(f, "Flink accepted it as run {run}"),
            Self::RestoringSize { run, slots } => {
                write!(
                    f,
                    "Flink accepted it as run {run}; asking for the {} that it had",
                    Count(*slots, "slot")
                )
            }
            Self::CallFailed { error } => {
                write!(f, "a call to Flink failed, and will be repeated: {error}")
            }
            Self::Running { slots } => write!(f, "running on {}", Count(*slots, "slot")),
            Self::Recovered { attempt, slots } => write!(
                f,
                "recovered at attempt {attempt}; running on {}",
                Count(*slots, "slot")
            ),
            Self::Interrupted {
                state: RunState::Starting,
            } => f.write_str("Flink is starting it, or waiting for slots"),
            Self::Interrupted { state } => write!(f, "Flink reports it as {state}"),
            Self::RestartedByFlink => f.write_str("running again after a restart by Flink"),
            Self::ResizedElsewhere { steps } => {
                write!(f, "someone else asked Flink for another size: {steps}")
            }
            Self::Rescaling { steps, because } => write!(f, "rescaling {steps}: {because}"),
            Self::UndoingLateRequest { steps } => write!(
                f,
                "rescaling {steps}: the request of a replaced coordinator reached Flink late"
            ),
            Self::RescalingOnRequest { steps } => write!(f, "rescaling {steps} on request"),
            Self::Rescaled { steps, slots, took } => {
                write!(
                    f,
                    "rescaled {steps} in {}; running on {}",
                    Roughly(*took),
                    Count(*slots, "slot")
                )
            }
            Self::Advice { steps, held_by, .. } => {
                write!(f, "would rescale {steps}, but {held_by}")
            }
            Self::RescaleRefused { error } => write!(f, "Flink refused the rescale: {error}"),
            Self::RescaleNotApplied { missing, waited } => {
                write!(
                    f,
                    "Flink has not rescaled {missing} after {}; taking the request back",
                    Roughly(*waited)
                )
            }
            Self::RescaleCalledOff => f.write_str("calling the rescale off on request"),
            Self::RescaleWithdrawn => {
                f.write_str("the rescale was not applied, and has been taken back")
            }
            Self::BackingOff {
                cause,
                attempt,
                strategy,
                delay,
            } => {
                write!(
                    f,
                    "failed with {cause}; attempt {attempt} follows in {} under {strategy}",
                    Roughly(*delay)
                )
            }
            Self::BudgetSpent { cause, detail, .. } => {
                write!(f, "failed with {cause}, and stays failed: {detail}")
            }
            Self::NotRecovered {
                cause,
                held_by,
                restore_point,
            } => {
                write!(
                    f,
                    "failed with {cause}, and stays failed: {held_by}{}",
                    Kept(restore_point)
                )
            }
            Self::NotStarted {
                held_by,
                restore_point,
            } => write!(
                f,
                "not started again, because {held_by}{}",
                Kept(restore_point)
            ),
            Self::SubmissionRefused { error } => write!(f, "Flink refused to start it: {error}"),
            Self::NameTaken { name, by } => write!(
                f,
                "not started, because the live job {by} is also called `{name}`; once that has ended, `weir restart` starts this one"
            ),
            Self::RestorePointUnknown {
                problem,
                folder,
                last_seen,
            } => write!(
                f,
                "not started, because Flink does not say which checkpoint is the newest and Weir cannot tell from {} ({problem}); pass the highest `chk-N` there that has a `_metadata` file to `weir restart --from` (last seen: {})",
                folder.as_deref().unwrap_or("the checkpoint folder"),
                last_seen.as_deref().unwrap_or("none")
            ),
            Self::RestorePointGone => write!(f, "not started, because {}", Blocker::StateGone),
            Self::RestorePointFound { path: Some(path) } => {
                write!(f, "the newest checkpoint in its folder is {path}")
            }
            Self::RestorePointFound { path: None } => {
                f.write_str("its last run completed no checkpoint")
            }
            Self::Lost { held_by, last_seen } => write!(
                f,
                "the cluster no longer knows the job, and a person decides: {held_by} (last checkpoint seen: {})",
                last_seen.as_deref().unwrap_or("none")
            ),
            Self::StartRequested => f.write_str(
                "starting on request, once its cluster answers and its checkpoint is found",
            ),
            Self::RestartRequested => f.write_str("restarting on request"),
            Self::CancelRequested => f.write_str("cancelling on request"),
            Self::CancelRefused { error } => write!(f, "Flink refused to cancel it: {error}"),
            Self::Cancelled { restore_point } => write!(f, "cancelled{}", Kept(restore_point)),
            Self::Finished => f.write_str("finished"),
            Self::Managed => f.write_str("now managed: Weir acts on its decisions"),
            Self::Advised => f.write_str("now advised: Weir only says what it would do"),
            Self::Reconfigured { keys } => write!(f, "settings changed: {}", keys.join(", ")),
            Self::Milestone(milestone) => milestone.fmt(f),
        }
    }
}

impl From<Mode> for Change {
    fn from(mode: Mode) -> Self {
        match mode {
            Mode::Managed => Self::Managed,
            Mode::Advised => Self::Advised,
        }
    }
}

struct Source<'a>(&'a Option<String>);

impl fmt::Display for Source<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(path) => write!(f, "from {path}"),
            None => f.write_str("with no earlier state"),
        }
    }
}

struct Kept<'a>(&'a Option<String>);

impl fmt::Display for Kept<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0
            .as_ref()
            .map_or(Ok(()), |path| write!(f, "; its restore point is {path}"))
    }
}

/// The vertices that change size.
#[derive(Clone, Debug, Serialize)]
pub(super) struct Steps {
    vertices: Vec<Step>,
    more: usize,
}

#[derive(Clone, Debug, Serialize)]
struct Step {
    name: String,
    from: u32,
    to: u32,
}

impl Steps {
    pub(super) fn between(graph: &Graph, from: &Parallelism, to: &Parallelism) -> Self {
        let mut steps = graph.vertices().iter().filter_map(|vertex| {
            let (&from, &to) = (from.get(&vertex.id)?, to.get(&vertex.id)?);
            (from != to).then(|| Step {
                name: vertex.name.clone(),
                from,
                to,
            })
        });
        Self {
            vertices: steps.by_ref().take(MOST_STEPS_SHOWN).collect(),
            more: steps.count(),
        }
    }
}

impl fmt::Display for Steps {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let steps: Vec<_> = self
            .vertices
            .iter()
            .map(|step| format!("{} {} → {}", step.name, step.from, step.to))
            .collect();
        f.write_str(&steps.join(", "))?;
        if self.more > 0 {
            write!(f, " and {} more", self.more)?;
        }
        Ok(())
    }
}
