//! Carries a worker job's pending operation on: to its stop, to the next version, and through that
//! version's trial.
//!
//! Each step follows from the committed state of the job, so a crash repeats none and skips none.

use super::change::Change;
use super::milestone::{Doubt, Milestone};
use super::operation::Outcome;
use super::trial::{steady_after, trial_timeout};
use super::worker_jobs::Dossier;
use super::{Moment, WorkerJobs};
use crate::id::JobId;
use crate::reason::Reason;
use crate::time::Time;
use crate::workers::{Halt, Job, Refusal, State};

use super::worker_upgrade::{Passage, Version};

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

impl WorkerJobs {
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
