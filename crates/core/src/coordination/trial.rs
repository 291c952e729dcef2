//! A run that was started on request is on trial until it has completed a checkpoint.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::fleet::{Moment, Scene};
use super::job::{Job, Phase};
use super::milestone::{Doubt, Milestone};
use super::operation::{OperationKind, Outcome};
use super::restore::{Restore, StartFrom, same_snapshot};
use crate::observation::{JobObservation, RunState};
use crate::reason::Reason;
use crate::time::Time;

use super::upgrade::PreviousVersion;

/// Leaves time to find slots and to restore a large state.
const PROVE_WITHIN: Duration = Duration::from_mins(10);
const CHECKPOINT_INTERVALS: u32 = 3;
const STEADY_AFTER: Duration = Duration::from_secs(30);

pub(super) fn trial_timeout(configured: Option<Duration>, interval: Option<Duration>) -> Duration {
    let intervals = interval
        .unwrap_or_default()
        .saturating_mul(CHECKPOINT_INTERVALS);
    configured.unwrap_or(PROVE_WITHIN.saturating_add(intervals))
}

/// How long a job that takes no checkpoints must run to have proved itself.
pub(super) fn steady_after(timeout: Duration) -> Duration {
    STEADY_AFTER.min(timeout / 2)
}

/// A start that has yet to complete a checkpoint.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Trial {
    /// What it started from. Absent until that is known.
    pub(super) start: Option<Restore>,
    /// When Flink took its run.
    pub(super) since: Time,
    /// Set once its run is being given up.
    pub(super) doubt: Option<Doubt>,
    /// Whether it was cancelled while Flink could not say what checkpoints it had.
    pub(super) cancelled_blind: bool,
    pub(super) previous: Option<PreviousVersion>,
}

impl Trial {
    pub(super) fn new(previous: Option<PreviousVersion>, now: Time) -> Self {
        Self {
            start: None,
            since: now,
            doubt: None,
            cancelled_blind: false,
            previous,
        }
    }

    /// Whether a run of this trial has completed a checkpoint, given the job's `restore` point.
    fn has_moved_on(&self, restore: &Restore) -> bool {
        match (&self.start, restore) {
            (None, _) | (_, Restore::Unknown { .. } | Restore::Empty) => false,
            (Some(Restore::Path(start)), Restore::Path(now)) => !same_snapshot(start, now),
            (Some(start), now) => start != now,
        }
    }
}

impl Job {
    /// Starts a job that is down, as an operation that ends with its first checkpoint.
    pub(super) fn start_on_trial(
        &mut self,
        kind: OperationKind,
        start_from: &StartFrom,
        scene: &Scene,
        at: &Moment,
    ) {
        self.operations.begin(kind, at.now);
        self.trial = Some(Trial::new(None, at.now));
        self.start_again(start_from, at);
        self.advance_if_heard(scene, at);
    }

    /// Ends the trial if `restore` is a checkpoint of its own.
    pub(super) fn prove_by(&mut self, restore: &Restore, at: &Moment) {
        if self
            .trial
            .as_ref()
            .is_some_and(|trial| trial.has_moved_on(restore))
        {
            self.proved(restore.path(), at);
        }
    }

    fn proved(&mut self, checkpoint: Option<String>, at: &Moment) {
        self.end_trial(Outcome::Succeeded, Milestone::Proved { checkpoint }, at);
    }

    fn end_trial(&mut self, outcome: Outcome, milestone: Milestone, at: &Moment) {
        let Some(trial) = self.trial.take() else {
            return;
        };
        self.dirty = true;
        match (&self.next_version, trial.previous) {
            // The pending operation is the next version's.
            (Some(_), _) => {}
            (None, Some(_)) => self.conclude(outcome, milestone, at),
            (None, None) => self.operations.end(outcome, Reason::of(&milestone)),
        }
    }

    pub(super) fn observe_trial(&mut self, seen: &JobObservation, scene: &Scene, at: &Moment) {
        let latest = seen
            .checkpoints
            .as_ref()
            .and_then(|report| report.latest.as_ref());
        if let Some(latest) = latest {
            self.prove_by(
                &latest.path.clone().map_or(Restore::Gone, Restore::Path),
                at,
            );
        }
        let Some(trial) = &self.trial else {
            return;
        };
        if seen.state == RunState::Finished {
            return self.proved(None, at);
        }
        if !seen.state.is_live() || matches!(self.phase, Phase::Cancelling { .. }) {
            return;
        }
        let configured = scene
            .settings(self)
            .ok()
            .and_then(|settings| settings.upgrade_timeout);
        let timeout = trial_timeout(configured, self.run.checkpoint_interval());
        let checkpointed_before =
            (trial.previous.as_ref()).is_some_and(|previous| previous.checkpointed == Some(true));
        let needs_checkpoint =
            self.checkpointed != Some(false) || (checkpointed_before && !self.is_stateless(scene));
        let waited = at.now.since(trial.since);
        // The tasks of a batch job never all run at once.
        let in_waves = seen.state == RunState::Running && trial.previous.is_none();
        let uptime = seen.sample.as_ref().map(|sample| sample.uptime);
        if !needs_checkpoint && uptime.or(in_waves.then_some(waited)) >= Some(steady_after(timeout))
        {
            return self.proved(None, at);
        }
        let is_early = match seen.state {
            // Flink says nothing of its checkpoints now, and fails it soon enough if it finds no slots.
            RunState::Starting => waited < PROVE_WITHIN,
            // A poll that did not read the checkpoints is no evidence against it.
            _ => seen.checkpoints.is_none(),
        };
        if is_early || waited < timeout {
            return;
        }
        let doubt = Doubt::NoCheckpoint {
            waited_s: waited.as_secs(),
        };
        if self.cast_doubt(doubt.clone(), at) {
            self.cancel_for(Milestone::StoppingUnproved { doubt }, at);
        }
    }

    /// Takes in that the run has failed or was refused, with `restore` set. Returns whether the
    /// old version is to come back, in place of a recovery.
    pub(super) fn failed_on_trial(&mut self, cause: &str, at: &Moment) -> bool {
        self.prove_by(&self.restore.clone(), at);
        let cause = cause.to_owned();
        let goes_back = self.cast_doubt(Doubt::Failed { cause }, at);
        if goes_back {
            self.start_again(&StartFrom::Newest, at);
        }
        goes_back
    }

    /// Returns whether there is a version to go back to. If not, the trial ends here.
    fn cast_doubt(&mut self, doubt: Doubt, at: &Moment) -> bool {
        match &mut self.trial {
            Some(trial) if trial.previous.is_some() => {
                trial.doubt = Some(doubt);
                true
            }
            _ => {
                self.end_trial(Outcome::Failed, Milestone::Unproved { doubt }, at);
                false
            }
        }
    }
}
