//! Upgrading, suspending and resuming a worker job.
//!
//! An upgrade suspends the job at a checkpoint and starts the new version from its tokens.

use serde::{Deserialize, Serialize};

use super::blocker::Blocker;
use super::change::Change;
use super::milestone::{Doubt, Milestone};
use super::operation::{OperationKind, Outcome};

use super::commands::refused;
use super::worker_commands::refusal;
use super::worker_jobs::Dossier;
use super::{CommandError, Consent, Moment, WorkerJobs};
use crate::config::Keys;
use crate::graph::Parallelism;
use crate::id::JobId;
use crate::reason::Reason;
use crate::time::Time;
use crate::workers::{Halt, Job, JobSettings, Refusal, Spec, State};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Version {
    spec: Spec,
    size: Parallelism,
    keys: Keys,
    settings: JobSettings,
}

/// Where a job stands between two versions, or between a start and its first checkpoint.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Passage {
    /// This version starts once the job has stopped, or is resumed.
    Next(Version),
    Trial {
        since: Time,
        /// The checkpoint that it started from.
        from: Option<u64>,
        previous: Option<Version>,
        /// Set once it is being stopped for a rollback.
        doubt: Option<Doubt>,
    },
}

impl Dossier {
    pub(super) fn is_upgrading(&self) -> bool {
        matches!(
            self.passage,
            Some(
                Passage::Next(_)
                    | Passage::Trial {
                        previous: Some(_),
                        ..
                    }
            )
        )
    }

    pub(super) fn version_of(&self, job: &Job) -> Version {
        Version {
            spec: job.spec().clone(),
            size: job.size().clone(),
            keys: self.keys.clone(),
            settings: job.settings().clone(),
        }
    }
}

impl Version {
    fn after(&self, job: &Job, now: Time) -> Result<Job, Refusal> {
        job.successor(
            self.spec.clone(),
            self.size.clone(),
            self.settings.clone(),
            now,
        )
    }
}

fn check_streaming(verb: &str, id: &JobId, batch: bool) -> Result<(), CommandError> {
    if batch {
        return Err(refused(
            verb,
            id,
            "a batch job has no checkpoint to go on from; `weir cancel` it, and submit it again",
        ));
    }
    Ok(())
}

impl WorkerJobs {
    /// Takes a file for a job that is live or suspended.
    pub(super) fn update(
        &mut self,
        id: &JobId,
        spec: Spec,
        keys: Keys,
        settings: JobSettings,
        at: &Moment,
    ) -> Result<(), CommandError> {
        const VERB: &str = "upgrade";
        let (job, dossier) = self.get(id)?;
        let (state, suspended) = (job.state(), job.state() == State::Suspended);
        if matches!(state, State::Failing | State::Cancelling) {
            return Err(refused(
                "submit",
                id,
                format!("it is {state}; submit it after that"),
            ));
        }
        let is_current = *job.spec() == spec && job.is_batch() == settings.batch;
        match &dossier.passage {
            Some(Passage::Next(next)) if next.spec == spec && next.keys == keys => return Ok(()),
            Some(Passage::Next(_)) if !suspended => {
                return Err(refused(VERB, id, Blocker::Upgrading));
            }
            Some(Passage::Next(_)) if is_current => {
                self.set_passage(id, None);
                self.note(id, &Change::Milestone(Milestone::UpgradeUnstaged), at);
                return self.reconfigure(id, keys, settings, at);
            }
            _ if is_current => return self.reconfigure(id, keys, settings, at),
            Some(Passage::Trial {
                previous: Some(_), ..
            }) => {
                return Err(refused(
                    VERB,
                    id,
                    "the last new version is still on trial; wait for its outcome, or `weir cancel` it",
                ));
            }
            _ => {}
        }
        check_streaming(VERB, id, job.is_batch() || settings.batch)?;
        let unfit = |why| refusal(VERB, id, why);
        let size = job.size_in(&spec).map_err(unfit)?;
        let next = Version {
            spec,
            size,
            keys,
            settings,
        };
        next.after(job, at.now).map_err(unfit)?;
        if suspended {
            self.begin(id, OperationKind::Upgrade, Some(Passage::Next(next)), at);
            self.conclude(id, Outcome::Succeeded, Milestone::UpgradeStaged, at);
            return Ok(());
        }
        let tasks = |size: &Parallelism| size.values().sum::<u32>();
        let (needed, free) = (
            tasks(&next.size).saturating_sub(tasks(job.size())),
            self.fleet.pool().spare_slots(),
        );
        if needed > free && state != State::Waiting {
            return Err(unfit(Refusal::TooFewSlots { needed, free }));
        }
        self.fleet.halt(id, Halt::Upgrade, at.now).map_err(unfit)?;
        self.trace_from(id, at);
        self.begin(id, OperationKind::Upgrade, Some(Passage::Next(next)), at);
        Ok(())
    }

    pub fn suspend(
        &mut self,
        id: &JobId,
        consent: Consent,
        at: &Moment,
    ) -> Result<(), CommandError> {
        const VERB: &str = "suspend";
        self.steer(VERB, id, consent, at)?;
        let (job, dossier) = self.get(id)?;
        let suspending = dossier.operations.pending() == Some(OperationKind::Suspend);
        if suspending || job.state() == State::Suspended {
            return Ok(());
        }
        if dossier.is_upgrading() {
            return Err(refused(VERB, id, Blocker::Upgrading));
        }
        check_streaming(VERB, id, job.is_batch())?;
        self.fleet
            .halt(id, Halt::Suspend, at.now)
            .map_err(|why| refusal(VERB, id, why))?;
        self.begin(id, OperationKind::Suspend, None, at);
        Ok(())
    }

    /// Starts a suspended job, in the version last submitted. A live one is left as it is.
    pub fn resume(&mut self, id: &JobId, at: &Moment) -> Result<(), CommandError> {
        let (job, dossier) = self.get(id)?;
        match job.state() {
            State::Suspended => {}
            state if state.is_live() && !job.is_halting() => return Ok(()),
            state => {
                return Err(refused(
                    "resume",
                    id,
                    format!("it is {state}, not suspended"),
                ));
            }
        }
        let current = dossier.version_of(job);
        let (version, previous) = match dossier.passage.clone() {
            Some(Passage::Next(next)) => (next, Some(current)),
            _ => (current, None),
        };
        let trial = self
            .start(id, &version, previous, at)
            .map_err(|why| refusal("resume", id, why))?;
        self.trace_from(id, at);
        self.begin(id, OperationKind::Resume, trial, at);
        Ok(())
    }

    /// Replaces a job that has ended by `version`, and returns the trial that this begins.
    pub(super) fn start(
        &mut self,
        id: &JobId,
        version: &Version,
        previous: Option<Version>,
        at: &Moment,
    ) -> Result<Option<Passage>, Refusal> {
        let Some((job, dossier)) = self.fleet.job(id).zip(self.dossiers.get_mut(id)) else {
            return Ok(None);
        };
        let (from, successor) = (job.restore_point(), version.after(job, at.now)?);
        dossier.keys.clone_from(&version.keys);
        self.fleet.adopt(successor);
        Ok(Some(Passage::Trial {
            since: at.now,
            from,
            previous,
            doubt: None,
        }))
    }

    pub(super) fn begin_trial(&mut self, id: &JobId, kind: OperationKind, at: &Moment) {
        let trial = Passage::Trial {
            since: at.now,
            from: None,
            previous: None,
            doubt: None,
        };
        self.begin(id, kind, Some(trial), at);
    }

    fn begin(&mut self, id: &JobId, kind: OperationKind, passage: Option<Passage>, at: &Moment) {
        if let Some(dossier) = self.dossiers.get_mut(id) {
            dossier.operations.begin(kind, at.now);
            self.operating.insert(id.clone());
        }
        self.set_passage(id, passage);
    }

    pub(super) fn set_passage(&mut self, id: &JobId, passage: Option<Passage>) {
        if let Some(dossier) = self.dossiers.get_mut(id) {
            dossier.passage = passage;
            self.changed.insert(id.clone());
        }
    }

    pub(super) fn conclude(
        &mut self,
        id: &JobId,
        outcome: Outcome,
        milestone: Milestone,
        at: &Moment,
    ) {
        let change = Change::Milestone(milestone);
        self.note(id, &change, at);
        self.end(id, outcome, Reason::of(&change));
    }

    pub(super) fn end(&mut self, id: &JobId, outcome: Outcome, reason: Reason) {
        if let Some(dossier) = self.dossiers.get_mut(id) {
            dossier.operations.end(outcome, reason);
        }
        self.operating.remove(id);
        self.changed.insert(id.clone());
    }
}
