//! What a person, or the planner, can ask of a worker job. A refusal changes nothing.

use super::blocker::Blocker;
use super::change::{Change, Steps};
use super::commands::refused;
use super::job_keys::{keys_to_change, update_keys};
use super::operation::OperationKind;
use super::rescale::PROPOSAL_GOOD_FOR;
use super::worker_jobs::Dossier;
use super::{CommandError, Consent, Mode, Moment, Proposal, RescaleRequest, StartFrom, WorkerJobs};
use crate::config::{JobConfig, Keys, Warning};
use crate::id::JobId;
use crate::job_file::check_name;
use crate::reason::Reason;
use crate::workers::{Fleet, Job, JobSettings, Refusal, Spec, State};

#[derive(Clone, Debug, PartialEq)]
pub struct WorkerJobSpec {
    pub name: String,
    pub config: Keys,
    pub spec: Spec,
}

pub(super) fn refusal(verb: &str, id: &JobId, refusal: Refusal) -> CommandError {
    match refusal {
        Refusal::Invalid { problem } => CommandError::Invalid(problem),
        other => refused(verb, id, other),
    }
}

fn without_state(start_from: &StartFrom) -> Result<bool, CommandError> {
    match start_from {
        StartFrom::Path(_) => Err(CommandError::invalid(
            "a worker job starts from the tokens that Weir holds, or without state, and not from a path",
        )),
        other => Ok(*other == StartFrom::Empty),
    }
}

/// Refuses to stop tasks that hold state which no checkpoint will ever save.
fn check_state_is_kept(verb: &str, id: &JobId, job: &Job, flag: &str) -> Result<(), CommandError> {
    let at_risk = job.state() == State::Running && job.settings().checkpoint_interval.is_none();
    match job
        .spec()
        .vertices
        .iter()
        .find(|vertex| at_risk && vertex.stateful)
    {
        Some(vertex) => Err(refused(
            verb,
            id,
            format!(
                "`{}` has state, and the job has no `execution.checkpointing.interval`; `{flag}` accepts the loss",
                vertex.id
            ),
        )),
        None => Ok(()),
    }
}

impl WorkerJobs {
    /// Starts a job, or one that has ended again. A live one is upgraded if more than its
    /// `config` differs.
    pub fn submit(
        &mut self,
        WorkerJobSpec { name, config, spec }: WorkerJobSpec,
        start_from: &StartFrom,
        at: &Moment,
    ) -> Result<(JobId, Vec<Warning>), CommandError> {
        check_name(&name).map_err(CommandError::invalid)?;
        let (id, without_state) = (Fleet::job_id(&name), without_state(start_from)?);
        let mut keys = Keys::new();
        let (settings, warnings) = self.change_keys(&name, &mut keys, &config, &[])?;
        if without_state && self.fleet.job(&id).is_some_and(|job| job.state().is_live()) {
            return Err(refused(
                "submit",
                &id,
                "it is live; `weir restart` starts it without state, and so does a submission after `weir cancel`",
            ));
        }
        let carries_on = |job: &Job| job.state() == State::Suspended || !job.state().has_ended();
        if !without_state && self.fleet.job(&id).is_some_and(carries_on) {
            self.update(&id, spec, keys, settings, at)?;
            return Ok((id, warnings));
        }
        let started = self
            .fleet
            .submit(&name, spec, settings, without_state, at.now);
        if started.map_err(|why| refusal("submit", &id, why))? {
            let dossier = self
                .dossiers
                .entry(id.clone())
                .or_insert_with(|| Dossier::new(&name));
            (dossier.keys, dossier.mode) = (keys, Mode::Managed);
            self.trace_from(&id, at);
            self.begin_trial(&id, OperationKind::Start, at);
        }
        Ok((id, warnings))
    }

    pub fn settings(&self, id: &JobId) -> Result<JobConfig, CommandError> {
        let (job, dossier) = self.get(id)?;
        self.config_of(job.name(), &dossier.keys)
            .map_err(|error| refused("read the settings of", id, error))
    }

    /// With `new_strategy`, `set` spells out a restart strategy that replaces the job's.
    pub fn set_config(
        &mut self,
        id: &JobId,
        set: &Keys,
        unset: &[String],
        new_strategy: bool,
        at: &Moment,
    ) -> Result<Vec<Warning>, CommandError> {
        let (job, dossier) = self.get(id)?;
        let mut keys = keys_to_change(&dossier.keys, new_strategy);
        let (settings, warnings) = self.change_keys(job.name(), &mut keys, set, unset)?;
        if settings.batch != job.settings().batch {
            let why = "`execution.runtime-mode` shapes its graph, so it takes a new submission";
            return Err(refused("change", id, why));
        }
        self.reconfigure(id, keys, settings, at)?;
        Ok(warnings)
    }

    fn change_keys(
        &self,
        name: &str,
        keys: &mut Keys,
        set: &Keys,
        unset: &[String],
    ) -> Result<(JobSettings, Vec<Warning>), CommandError> {
        let mut warnings = update_keys(keys, set, unset)?;
        let config = self.config_of(name, keys).map_err(CommandError::invalid)?;
        warnings.extend_from_slice(config.warnings());
        Ok((
            config.worker_settings().map_err(CommandError::invalid)?,
            warnings,
        ))
    }

    pub(super) fn reconfigure(
        &mut self,
        id: &JobId,
        keys: Keys,
        settings: JobSettings,
        at: &Moment,
    ) -> Result<(), CommandError> {
        self.fleet
            .configure(id, settings)
            .map_err(|why| refusal("change", id, why))?;
        if let Some(dossier) = self.dossiers.get_mut(id)
            && let Some(change) =
                Change::between(&std::mem::replace(&mut dossier.keys, keys), &dossier.keys)
        {
            self.note(id, &change, at);
        }
        Ok(())
    }

    /// An advised job is not rescaled. It still recovers, since nothing else would restart it.
    pub fn set_mode(&mut self, id: &JobId, mode: Mode, at: &Moment) -> Result<(), CommandError> {
        if self.get(id)?.1.mode != mode {
            self.dossiers
                .entry(id.clone())
                .and_modify(|dossier| dossier.mode = mode);
            self.note(id, &Change::from(mode), at);
        }
        Ok(())
    }

    pub fn rescale(
        &mut self,
        id: &JobId,
        request: &RescaleRequest,
        consent: Consent,
        at: &Moment,
    ) -> Result<(), CommandError> {
        let job = self.steer("rescale", id, consent, at)?;
        let to = request.size_for(job.graph(), job.size())?;
        match self.fleet.rescale(id, &to, !consent.discard_state, at.now) {
            Ok(()) | Err(Refusal::SameSize) => Ok(()),
            Err(why) => Err(refusal("rescale", id, why)),
        }
    }

    pub fn restart(
        &mut self,
        id: &JobId,
        start_from: &StartFrom,
        consent: Consent,
        at: &Moment,
    ) -> Result<(), CommandError> {
        let without_state = without_state(start_from)?;
        let state = self.steer("restart", id, consent, at)?.state();
        let (job, dossier) = self.get(id)?;
        if state == State::Suspended || job.is_halting() || dossier.is_upgrading() {
            return Err(refused(
                "restart",
                id,
                "it is suspended, or being suspended or upgraded",
            ));
        }
        if matches!(
            state,
            State::Finished | State::Cancelling | State::Cancelled
        ) {
            return Err(refused(
                "restart",
                id,
                format!("it is {state}; `weir submit` starts it anew"),
            ));
        }
        if !without_state {
            check_state_is_kept("restart", id, job, "--without-state")?;
        }
        self.fleet
            .restart(id, without_state, at.now)
            .map_err(|why| refusal("restart", id, why))
    }

    pub fn cancel(
        &mut self,
        id: &JobId,
        consent: Consent,
        at: &Moment,
    ) -> Result<(), CommandError> {
        let job = self.steer("cancel", id, consent, at)?;
        if !consent.discard_state {
            check_state_is_kept("cancel", id, job, "--discard-state")?;
        }
        self.fleet
            .cancel(id, at.now)
            .map_err(|why| refusal("cancel", id, why))
    }

    /// Acts on a proposal, or records it as advice. One that events have overtaken does nothing.
    pub fn propose(&mut self, id: &JobId, proposal: &Proposal, at: &Moment) {
        let Ok((job, dossier)) = self.get(id) else {
            return;
        };
        let current = job.state() == State::Running
            && *job.size() == proposal.from
            && proposal.made >= job.since();
        if !current || at.now.since(proposal.made) > PROPOSAL_GOOD_FOR {
            return;
        }
        let (steps, because) = (
            Steps::between(job.graph(), job.size(), &proposal.to),
            proposal.because.clone(),
        );
        let blocker = Self::blocker(dossier, &self.config_of(job.name(), &dossier.keys));
        let held_by = match blocker {
            Some(blocker) => blocker,
            None => match self
                .fleet
                .propose(id, &proposal.to, because.clone(), at.now)
            {
                Ok(()) => return self.trace_from(id, at),
                Err(why) => Blocker::Refused {
                    why: Reason::of(&why),
                },
            },
        };
        let advice = Change::Advice {
            steps,
            because,
            held_by,
        };
        if (self.dossiers.get(id))
            .and_then(|dossier| dossier.history.last())
            .is_none_or(|last| last.reason.text != advice.to_string())
        {
            self.note(id, &advice, at);
        }
    }

    pub(super) fn steer(
        &mut self,
        verb: &str,
        id: &JobId,
        consent: Consent,
        at: &Moment,
    ) -> Result<&Job, CommandError> {
        consent.check(verb, id, self.get(id)?.1.mode)?;
        self.trace_from(id, at);
        Ok(self.get(id)?.0)
    }
}
