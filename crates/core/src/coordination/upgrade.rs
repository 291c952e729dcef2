//! Replacing a job's version, and taking that back if the new one never checkpoints.
//!
//! The versions change places only between two runs, in the commit that chooses the next run's
//! id, so no crash can leave both running. The old one returns only if the new one's restore
//! point, read after its end, is still the one that it started from.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::blocker::Blocker;
use super::change::Change;
use super::commands::CommandError;
use super::fleet::{Moment, Scene};
use super::job::{FlinkSpec, Job, Phase};
use super::milestone::{Doubt, Milestone};
use super::operation::{OperationKind, Outcome};
use super::restore::{Restore, StartFrom, same_snapshot};
use super::submit::NAME_KEY;
use crate::config::{Keys, Warning};
use crate::graph::Parallelism;
use crate::observation::{JobObservation, Retention, RunState};
use crate::reason::Reason;
use crate::time::Time;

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

/// A version that waits for the current run to end, or for a resume.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct NextVersion {
    pub(super) spec: FlinkSpec,
    config: Keys,
    start_from: StartFrom,
}

/// A start that has yet to complete a checkpoint.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Trial {
    /// What it started from. Absent until that is known.
    start: Option<Restore>,
    /// When Flink took its run.
    pub(super) since: Time,
    /// Set once its run is being given up.
    doubt: Option<Doubt>,
    /// Whether it was cancelled while Flink could not say what checkpoints it had.
    pub(super) cancelled_blind: bool,
    pub(super) previous: Option<PreviousVersion>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct PreviousVersion {
    pub(super) spec: FlinkSpec,
    config: Keys,
    flink_name: String,
    size: Option<Parallelism>,
    checkpointed: Option<bool>,
    restore: Restore,
}

impl Trial {
    fn new(previous: Option<PreviousVersion>, now: Time) -> Self {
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
    pub(super) fn is_upgrading(&self) -> bool {
        let may_roll_back = |trial: &Trial| trial.previous.is_some();
        self.next_version.is_some() || self.trial.as_ref().is_some_and(may_roll_back)
    }

    /// Takes a file for a job that Weir has a jar for, and that is live or suspended.
    pub(super) fn update(
        &mut self,
        spec: FlinkSpec,
        config: &Keys,
        start_from: &StartFrom,
        scene: &Scene,
        at: &Moment,
    ) -> Result<Vec<Warning>, CommandError> {
        const VERB: &str = "upgrade";
        let suspended = self.phase == Phase::Suspended;
        let is_current = self.spec.as_ref() == Some(&spec);
        if is_current && (suspended || self.next_version.is_none()) {
            if *start_from != StartFrom::Newest && !self.is_upgrading() {
                let hint = "it is live and unchanged; `weir restart` starts it from another state";
                return Err(self.refuse(VERB, hint));
            }
            let warnings = self.replace_config(config, scene, at)?;
            if self.next_version.take().is_some() {
                self.note(&Change::Milestone(Milestone::UpgradeUnstaged), at);
            }
            return Ok(warnings);
        }
        let mut checked = self.clone();
        let warnings = checked.take_config(Keys::new(), config, &[], scene)?;
        let next = NextVersion {
            spec,
            config: checked.config,
            start_from: start_from.clone(),
        };
        if self.next_version.as_ref() == Some(&next) {
            return Ok(warnings);
        }
        if suspended {
            self.operations.begin(OperationKind::Upgrade, at.now);
            self.next_version = Some(next);
            self.conclude(Outcome::Succeeded, Milestone::UpgradeStaged, at);
            return Ok(warnings);
        }
        self.check_heard(VERB, scene, at)?;
        self.can_start(scene)
            .map_err(|blocker| self.refuse(VERB, blocker))?;
        if self.shares_name {
            return Err(self.refuse(VERB, Blocker::SharesName));
        }
        self.upgrade(next, scene, at)?;
        Ok(warnings)
    }

    fn upgrade(
        &mut self,
        next: NextVersion,
        scene: &Scene,
        at: &Moment,
    ) -> Result<(), CommandError> {
        const VERB: &str = "upgrade";
        let keeps_state = next.start_from == StartFrom::Newest;
        match &self.phase {
            Phase::Waiting { .. } => {
                self.operations.begin(OperationKind::Upgrade, at.now);
                self.next_version = Some(next);
                self.start_again(&StartFrom::Newest, at);
                self.advance_if_heard(scene, at);
                return Ok(());
            }
            Phase::Rescaling { to, .. } => self.size = Some(to.clone()),
            Phase::Watching | Phase::Withdrawing => {}
            Phase::Saving { .. } => {
                return Err(self.refuse(VERB, "a savepoint is being taken; submit it after that"));
            }
            _ => {
                let state = self.state();
                return Err(self.refuse(VERB, format!("it is {state}; submit it after that")));
            }
        }
        // A version on trial may never manage a savepoint, and the fix for it must not wait.
        let steady = self.run.state == Some(RunState::Running) && !self.is_upgrading();
        let has_state =
            !self.is_stateless(scene) && (keeps_state || self.checkpointed == Some(true));
        if steady && has_state {
            self.save(OperationKind::Upgrade, None, scene, at);
        } else {
            if keeps_state && !self.is_upgrading() {
                let kept = self.checkpoint_survives(Retention::Always, scene);
                let kept = kept.and_then(|()| match self.state_survives_restart(scene) {
                    Err(Blocker::NotCheckpointed) => Err(Blocker::NotCheckpointed),
                    _ => Ok(()),
                });
                kept.map_err(|blocker| {
                    let state = self.state();
                    self.refuse(VERB, format!("it is {state}, so it can take no savepoint, and {blocker}; `--without-state` accepts the loss"))
                })?;
            }
            self.operations.begin(OperationKind::Upgrade, at.now);
            self.cancel_for(Milestone::UpgradingFromCheckpoint, at);
        }
        self.next_version = Some(next);
        Ok(())
    }

    fn cancel_for(&mut self, milestone: Milestone, at: &Moment) {
        if let Some(trial) = &mut self.trial {
            trial.cancelled_blind = self.run.state == Some(RunState::Starting);
        }
        let then = Some(StartFrom::Newest);
        self.enter(
            Phase::Cancelling { then },
            &Change::Milestone(milestone),
            at,
        );
    }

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

    /// Makes `spec` the job's. What Weir has learned of its size and its name in Flink stays.
    pub(super) fn install(&mut self, spec: FlinkSpec) {
        let was_named = |spec: &FlinkSpec| spec.configuration.contains_key(NAME_KEY);
        match spec.configuration.get(NAME_KEY) {
            Some(name) => self.flink_name.clone_from(name),
            None if self.spec.as_ref().is_some_and(was_named) => {
                self.flink_name.clone_from(&self.name);
            }
            None => {}
        }
        (self.spec, self.checkpointed) = (Some(spec), None);
    }

    /// Settles which version the next run is of. Returns whether that is a rollback.
    pub(super) fn choose_version(&mut self, scene: &Scene, at: &Moment) -> bool {
        let lost = matches!(
            self.restore,
            Restore::Gone | Restore::Unknown { folder: None, .. }
        );
        if lost && self.is_stateless(scene) {
            self.restore = Restore::Empty;
        }
        let sought = matches!(self.restore, Restore::Unknown { .. });
        let replaces_state = |next: &NextVersion| next.start_from != StartFrom::Newest;
        if sought && !self.next_version.as_ref().is_some_and(replaces_state) {
            return false;
        }
        self.prove_by(&self.restore.clone(), at);
        if let Some(next) = self.next_version.take() {
            self.change_version(next, at);
        }
        let Some(trial) = &mut self.trial else {
            return false;
        };
        trial.start.get_or_insert_with(|| self.restore.clone());
        let Some((doubt, previous)) = trial.doubt.take().zip(trial.previous.clone()) else {
            return false;
        };
        (self.spec, self.config) = (Some(previous.spec), previous.config);
        (self.flink_name, self.size) = (previous.flink_name, previous.size);
        (self.checkpointed, self.restore) = (previous.checkpointed, previous.restore);
        self.trial = None;
        let from = self.restore.path();
        self.conclude(Outcome::Failed, Milestone::RolledBack { doubt, from }, at);
        true
    }

    fn change_version(&mut self, next: NextVersion, at: &Moment) {
        let current = self.spec.clone().map(|spec| PreviousVersion {
            spec,
            config: self.config.clone(),
            flink_name: self.flink_name.clone(),
            size: self.size.clone(),
            checkpointed: self.checkpointed,
            restore: self.restore.clone(),
        });
        // A version that never proved itself is no version to go back to.
        let previous = self.trial.take().and_then(|trial| trial.previous);
        self.trial = Some(Trial::new(previous.or(current), at.now));
        self.restore = self.restore.overridden_by(&next.start_from);
        self.config = next.config;
        self.install(next.spec);
    }

    /// Ends the trial if `restore` is a checkpoint of its own.
    fn prove_by(&mut self, restore: &Restore, at: &Moment) {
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

    /// Fits the learned size to a run whose vertices differ: those that match keep theirs.
    pub(super) fn refit_size(&mut self, seen: &JobObservation) {
        let Some(size) = &self.size else { return };
        let vertices = seen.graph.vertices();
        let fitted: Parallelism = vertices
            .iter()
            .filter_map(|vertex| {
                let parallelism = size.get(&vertex.id).or(seen.parallelism.get(&vertex.id))?;
                // A vertex takes its max parallelism from the savepoint only as it starts.
                let running = seen.state == RunState::Running;
                let most = if running {
                    vertex.max_parallelism
                } else {
                    u32::MAX
                };
                Some((vertex.id.clone(), most.min(*parallelism)))
            })
            .collect();
        if vertices.is_empty() || fitted == *size {
            return;
        }
        if let Phase::Rescaling { from, to, .. } = &mut self.phase {
            from.clone_from(&fitted);
            to.clone_from(&fitted);
            self.parallelism.clone_from(&fitted);
            self.calling.start_over();
        }
        (self.size, self.dirty) = (Some(fitted), true);
    }
}
