//! Savepoints, and stopping with one to suspend or upgrade a job.
//!
//! The trigger id is committed before the call, and Flink takes one savepoint for each id. What a
//! stop is for is the job's pending operation.

use serde::{Deserialize, Serialize};

use super::blocker::Blocker;
use super::calls::Answer;
use super::change::Change;
use super::commands::{CommandError, Consent};
use super::fleet::{Fleet, Moment, Scene};
use super::job::{Job, Phase};
use super::milestone::Milestone;
use super::operation::{OperationKind, Outcome};
use super::recovery::checkpoint_number;
use super::restore::{Restore, StartFrom, folder_of};
use crate::id::JobId;
use crate::observation::RunState;
use crate::reason::Reason;
use crate::time::Time;

/// Weir forgets older ones, and deletes none.
const MOST_SAVEPOINTS: usize = 5;
const MOST_FOLDER_BYTES: usize = 2048;
const FOLDER_KEYS: [&str; 2] = [
    "execution.checkpointing.savepoint-dir",
    "state.savepoints.dir",
];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Savepoint {
    pub path: String,
    pub taken: Time,
}

/// A request for one savepoint.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trigger {
    /// 32 hex digits.
    pub id: String,
    /// Whether the run ends with the savepoint.
    pub stop: bool,
    /// If absent, the cluster's own savepoint folder.
    pub folder: Option<String>,
    /// For a cluster that has none.
    pub beside_checkpoints: Option<String>,
}

impl Fleet {
    /// Takes a savepoint and leaves the job running, so it needs no consent.
    pub fn savepoint(
        &mut self,
        id: &JobId,
        folder: Option<&str>,
        at: &Moment,
    ) -> Result<(), CommandError> {
        self.command(id, |job, scene| {
            job.check_can_save("take a savepoint of", folder, scene, at)?;
            job.save(OperationKind::Savepoint, folder, scene, at);
            Ok(())
        })
    }

    pub fn suspend(
        &mut self,
        id: &JobId,
        folder: Option<&str>,
        consent: Consent,
        at: &Moment,
    ) -> Result<(), CommandError> {
        self.command(id, |job, scene| job.suspend(folder, consent, scene, at))
    }

    /// Starts a suspended job, in the version last submitted. A live one is left as it is.
    pub fn resume(&mut self, id: &JobId, at: &Moment) -> Result<(), CommandError> {
        self.command(id, |job, scene| {
            if job.phase == Phase::Suspended {
                job.start_on_trial(OperationKind::Resume, &StartFrom::Newest, scene, at);
                return Ok(());
            }
            let stopping = job.operations.pending() == Some(OperationKind::Suspend)
                || job.phase == Phase::Cancelling { then: None };
            if stopping || job.phase.has_ended() {
                return Err(job.refuse("resume", format!("it is {}, not suspended", job.state())));
            }
            Ok(())
        })
    }
}

impl Job {
    fn suspend(
        &mut self,
        folder: Option<&str>,
        consent: Consent,
        scene: &Scene,
        at: &Moment,
    ) -> Result<(), CommandError> {
        const VERB: &str = "suspend";
        if self.phase == Phase::Suspended
            || self.operations.pending() == Some(OperationKind::Suspend)
        {
            return Ok(());
        }
        self.can_start(scene)
            .map_err(|blocker| self.refuse(VERB, blocker))?;
        self.check_consent(VERB, consent, scene)?;
        if matches!(self.phase, Phase::Waiting { asked: false, .. }) {
            self.operations.begin(OperationKind::Suspend, at.now);
            self.suspended(at);
            return Ok(());
        }
        self.check_can_save(VERB, folder, scene, at)?;
        self.save(OperationKind::Suspend, folder, scene, at);
        Ok(())
    }

    fn check_can_save(
        &self,
        verb: &str,
        folder: Option<&str>,
        scene: &Scene,
        at: &Moment,
    ) -> Result<(), CommandError> {
        if folder.is_some_and(|folder| folder.trim().is_empty() || folder.len() > MOST_FOLDER_BYTES)
        {
            return Err(CommandError::Invalid(format!(
                "the folder must have 1 to {MOST_FOLDER_BYTES} bytes"
            )));
        }
        self.check_heard(verb, scene, at)?;
        if matches!(self.phase, Phase::Saving { .. }) {
            return Err(self.refuse(verb, "a savepoint is being taken already"));
        }
        if self.is_upgrading() {
            return Err(self.refuse(verb, Blocker::Upgrading));
        }
        if self.phase != Phase::Watching || self.run.state != Some(RunState::Running) {
            return Err(self.refuse(verb, format!("it is {}", self.state())));
        }
        Ok(())
    }

    /// Begins an operation whose first step is a savepoint.
    pub(super) fn save(
        &mut self,
        kind: OperationKind,
        folder: Option<&str>,
        scene: &Scene,
        at: &Moment,
    ) {
        self.trial = None;
        self.operations.begin(kind, at.now);
        let in_file = || {
            let configuration = &self.spec.as_ref()?.configuration;
            FOLDER_KEYS.iter().find_map(|&key| configuration.get(key))
        };
        let settings = scene.settings(self).ok();
        let serial = self.operations.last().map_or(0, |last| last.serial);
        let trigger = Trigger {
            id: format!("{serial:016x}{:016x}", at.draw(&self.id)),
            stop: kind != OperationKind::Savepoint,
            folder: folder
                .map(str::to_owned)
                .or_else(|| in_file().cloned())
                .or_else(|| settings?.savepoint_folder),
            beside_checkpoints: self.beside_checkpoints(),
        };
        let milestone = match kind {
            OperationKind::Savepoint => Milestone::SavepointRequested,
            OperationKind::Suspend => Milestone::SuspendRequested,
            _ => Milestone::UpgradeRequested,
        };
        self.enter(Phase::Saving { trigger }, &Change::Milestone(milestone), at);
    }

    fn beside_checkpoints(&self) -> Option<String> {
        match self.checkpoint_root() {
            Some(root) => Some(format!("{root}/savepoints")),
            None => Some(folder_of(self.run.latest_path()?).to_owned()),
        }
    }

    pub(super) fn savepoint_answered(&mut self, stop: bool, answer: Answer, at: &Moment) {
        match answer {
            Answer::Saved { path, .. } if !stop => {
                let taken = self.record_savepoint(&path, at);
                self.operations.end(Outcome::Succeeded, Reason::of(&taken));
                self.enter(Phase::Watching, &taken, at);
            }
            Answer::Saved { path, stop_error } => {
                let taken = self.record_savepoint(&path, at);
                self.note(&taken, at);
                match stop_error {
                    // The run goes on past the savepoint, so nothing may start from that.
                    Some(error) => {
                        let failed = Milestone::StopFailed {
                            savepoint: path,
                            error,
                        };
                        self.enter(Phase::Watching, &Change::Milestone(failed), at);
                    }
                    None => {
                        self.restore = Restore::Path(path);
                        self.ended_as_asked(at);
                    }
                }
            }
            Answer::Refused(error) => {
                let failed = Milestone::SavepointFailed { error };
                self.enter(Phase::Watching, &Change::Milestone(failed), at);
            }
            Answer::Unknown(error) => self.call_again(error, at),
            Answer::InProgress => self.calling.pause(at.now),
            // The next poll says how the run ended, and what it left.
            _ => self.calling.finish(),
        }
    }

    /// A JobManager that is taking over may deny a run that it then recovers.
    pub(super) fn resume_saving(&mut self, state: RunState) {
        let gave_up = matches!(self.phase, Phase::Saving { .. }) && self.calling.is_finished();
        if gave_up && state == RunState::Running {
            self.calling.start_over();
        }
    }

    fn record_savepoint(&mut self, path: &str, at: &Moment) -> Change {
        self.operations.saved(path);
        self.savepoints.push(Savepoint {
            path: path.to_owned(),
            taken: at.now,
        });
        if self.savepoints.len() > MOST_SAVEPOINTS {
            self.savepoints.remove(0);
        }
        let path = path.to_owned();
        Change::Milestone(Milestone::SavepointTaken { path })
    }

    pub(super) fn has_savepoint(&self, path: &str) -> bool {
        self.savepoints.iter().any(|known| known.path == path)
    }

    /// The savepoint under way, if `restore` shows that it was completed before the run's end.
    fn fresh_savepoint(&self) -> Option<String> {
        let Restore::Path(path) = &self.restore else {
            return None;
        };
        let is_new = !self.has_savepoint(path) && !self.started_from(path);
        (is_new && checkpoint_number(path).is_none()).then(|| path.clone())
    }

    /// Takes in that a run ended in `state` before the answer on its savepoint came, with
    /// `restore` set. Returns false if the end is to be dealt with like any other.
    pub(super) fn ended_while_saving(&mut self, state: RunState, at: &Moment) -> bool {
        let Phase::Saving { trigger } = &self.phase else {
            return false;
        };
        let (stop, savepoint) = (trigger.stop, self.fresh_savepoint());
        if let Some(path) = &savepoint {
            let taken = self.record_savepoint(path, at);
            let reason = self.note(&taken, at);
            if !stop {
                self.operations.end(Outcome::Succeeded, reason);
            }
        }
        match state {
            _ if !stop => return false,
            // Flink may yet name the savepoint. If it does not, the job ran to its own end.
            RunState::Finished if savepoint.is_none() => return !self.calling.is_finished(),
            RunState::Finished => {}
            RunState::Failed if self.restore != Restore::Gone => {}
            _ => return false,
        }
        self.ended_as_asked(at);
        true
    }

    fn ended_as_asked(&mut self, at: &Moment) {
        if self.operations.pending() == Some(OperationKind::Suspend) {
            self.suspended(at);
        } else {
            self.start_again(&StartFrom::Newest, at);
        }
    }

    fn suspended(&mut self, at: &Moment) {
        let restore_point = self.restore.path();
        let suspended = Change::Milestone(Milestone::Suspended { restore_point });
        self.operations
            .end(Outcome::Succeeded, Reason::of(&suspended));
        self.trial = None;
        self.enter(Phase::Suspended, &suspended, at);
    }
}
