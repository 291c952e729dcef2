//! Upgrading, suspending and resuming a worker job.
//!
//! An upgrade suspends the job at a checkpoint and starts the new version from its tokens. Each
//! step follows from the committed state of the job, so a crash repeats none and skips none.

use serde::{Deserialize, Serialize};

use super::blocker::Blocker;
use super::change::Change;
use super::milestone::{Doubt, Milestone};
use super::operation::{OperationKind, Outcome};
use super::upgrade::{steady_after, trial_timeout};
use super::worker_commands::{refusal, refused};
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

    fn version_of(&self, job: &Job) -> Version {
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
    fn start(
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

    fn set_passage(&mut self, id: &JobId, passage: Option<Passage>) {
        if let Some(dossier) = self.dossiers.get_mut(id) {
            dossier.passage = passage;
            self.changed.insert(id.clone());
        }
    }

    fn conclude(&mut self, id: &JobId, outcome: Outcome, milestone: Milestone, at: &Moment) {
        let change = Change::Milestone(milestone);
        self.note(id, &change, at);
        self.end(id, outcome, Reason::of(&change));
    }

    fn end(&mut self, id: &JobId, outcome: Outcome, reason: Reason) {
        if let Some(dossier) = self.dossiers.get_mut(id) {
            dossier.operations.end(outcome, reason);
        }
        self.operating.remove(id);
        self.changed.insert(id.clone());
    }

    /// Every job that is not at rest is `reviewed` at least twice a second.
    pub(super) fn advance_operations<'a>(
        &mut self,
        reviewed: impl Iterator<Item = &'a JobId>,
        at: &Moment,
    ) {
        let operating = reviewed.filter(|&id| self.operating.contains(id));
        for id in operating.cloned().collect::<Vec<_>>() {
            let step = self
                .get(&id)
                .map(|(job, dossier)| self.next_step(job, dossier, at.now));
            if let Ok(Some(step)) = step
                && let Err(why) = self.take(&id, step, at)
            {
                self.set_passage(&id, None);
                self.end(&id, Outcome::Failed, Reason::of(&why));
            }
        }
    }

    fn next_step(&self, job: &Job, dossier: &Dossier, now: Time) -> Option<Step> {
        let state = job.state();
        let (since, from, previous, doubt) = match &dossier.passage {
            Some(Passage::Trial {
                since,
                from,
                previous,
                doubt,
            }) => (*since, *from, previous, doubt),
            Some(Passage::Next(next)) if state == State::Suspended => {
                return Some(Step::Upgrade(next.clone(), dossier.version_of(job)));
            }
            None if state == State::Suspended => {
                return Some(Step::End(Outcome::Succeeded, job.reason().clone()));
            }
            _ if job.is_halting() => return None,
            _ => return Some(Step::End(Outcome::Failed, setback(job, dossier))),
        };
        let interval = job.settings().checkpoint_interval;
        let config = || self.config_of(job.name(), &dossier.keys).ok();
        let timeout = trial_timeout(config().and_then(|config| config.upgrade_timeout), interval);
        let proved = match interval {
            _ if state == State::Finished => true,
            _ if state != State::Running => false,
            Some(_) => job.has_checkpointed(),
            None => now.since(job.since()) >= steady_after(timeout),
        };
        let doubt = match (state, doubt) {
            (State::Cancelling | State::Cancelled, _) => {
                return Some(Step::End(Outcome::Failed, job.reason().clone()));
            }
            _ if proved => {
                let checkpoint = job.restore_point().filter(|&newest| Some(newest) != from);
                let proved = Milestone::Proved {
                    checkpoint: checkpoint.map(|number| number.to_string()),
                };
                return Some(Step::conclude(
                    previous.is_some(),
                    Outcome::Succeeded,
                    proved,
                ));
            }
            (State::Failing | State::Suspending, _) => return None,
            (_, Some(doubt)) => doubt.clone(),
            (State::Failed, _) => Doubt::Failed {
                cause: job.reason().text.clone(),
            },
            _ if now.since(since) >= timeout => Doubt::NoCheckpoint {
                waited_s: now.since(since).as_secs(),
            },
            _ => return None,
        };
        Some(
            match (
                previous,
                job.restore_point().filter(|&newest| Some(newest) != from),
            ) {
                (None, _) => Step::conclude(false, Outcome::Failed, Milestone::Unproved { doubt }),
                (_, Some(checkpoint)) => Step::Conclude(
                    Outcome::Failed,
                    Milestone::NotRolledBack { doubt, checkpoint },
                ),
                (Some(previous), None) if state.has_ended() => {
                    Step::RollBack(previous.clone(), doubt, from)
                }
                (Some(_), None) => Step::GiveUp(doubt),
            },
        )
    }

    fn take(&mut self, id: &JobId, step: Step, at: &Moment) -> Result<(), Refusal> {
        match step {
            Step::Upgrade(next, current) => {
                let trial = self.start(id, &next, Some(current), at)?;
                self.set_passage(id, trial);
                return Ok(());
            }
            Step::GiveUp(why) => {
                self.fleet.halt(id, Halt::RollBack, at.now)?;
                let passage = self
                    .dossiers
                    .get_mut(id)
                    .and_then(|dossier| dossier.passage.as_mut());
                if let Some(Passage::Trial { doubt, .. }) = passage {
                    *doubt = Some(why.clone());
                }
                self.note(
                    id,
                    &Change::Milestone(Milestone::StoppingUnproved { doubt: why }),
                    at,
                );
                return Ok(());
            }
            Step::RollBack(previous, doubt, from) => {
                self.start(id, &previous, None, at)?;
                let from = from.map(|checkpoint| format!("checkpoint {checkpoint}"));
                self.conclude(
                    id,
                    Outcome::Failed,
                    Milestone::RolledBack { doubt, from },
                    at,
                );
            }
            Step::Conclude(outcome, milestone) => self.conclude(id, outcome, milestone, at),
            Step::End(outcome, reason) => self.end(id, outcome, reason),
        }
        self.set_passage(id, None);
        Ok(())
    }
}

enum Step {
    /// To the first version, from the second.
    Upgrade(Version, Version),
    GiveUp(Doubt),
    RollBack(Version, Doubt, Option<u64>),
    /// The operation ends, with an entry in the history.
    Conclude(Outcome, Milestone),
    End(Outcome, Reason),
}

impl Step {
    /// Only the outcome of an upgrade is news.
    fn conclude(is_upgrade: bool, outcome: Outcome, milestone: Milestone) -> Self {
        if is_upgrade {
            Self::Conclude(outcome, milestone)
        } else {
            Self::End(outcome, Reason::of(&milestone))
        }
    }
}

/// Why a job that was to stop has not. One that runs on has said so since.
fn setback(job: &Job, dossier: &Dossier) -> Reason {
    let abandoned = dossier
        .history
        .entries()
        .into_iter()
        .rfind(|entry| entry.reason.code == "stop_abandoned");
    let entry = abandoned.filter(|_| job.state().is_live());
    entry.map_or_else(|| job.reason().clone(), |entry| entry.reason)
}
