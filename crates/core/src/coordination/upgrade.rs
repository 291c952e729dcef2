//! Replacing a job's version, and taking that back if the new one never checkpoints.
//!
//! The versions change places only between two runs, in the commit that chooses the next run's
//! id, so no crash can leave both running. The old one returns only if the new one's restore
//! point, read after its end, is still the one that it started from.

use serde::{Deserialize, Serialize};

use super::blocker::Blocker;
use super::change::Change;
use super::commands::CommandError;
use super::fleet::{Moment, Scene};
use super::job::{FlinkSpec, Job, Phase};
use super::milestone::Milestone;
use super::operation::{OperationKind, Outcome};
use super::restore::{Restore, StartFrom};
use super::submit::NAME_KEY;
use super::trial::Trial;
use crate::config::{Keys, Warning};
use crate::graph::Parallelism;
use crate::observation::{JobObservation, Retention, RunState};

/// A version that waits for the current run to end, or for a resume.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct NextVersion {
    pub(super) spec: FlinkSpec,
    config: Keys,
    start_from: StartFrom,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct PreviousVersion {
    pub(super) spec: FlinkSpec,
    config: Keys,
    flink_name: String,
    size: Option<Parallelism>,
    pub(super) checkpointed: Option<bool>,
    restore: Restore,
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

    pub(super) fn cancel_for(&mut self, milestone: Milestone, at: &Moment) {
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
