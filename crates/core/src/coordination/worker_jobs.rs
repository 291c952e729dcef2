//! Worker jobs with what Flink jobs have too: settings, a mode and a history.
//!
//! What runs where is decided in [`crate::workers`].

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::blocker::Blocker;
use super::change::Change;
use super::history::{Entry, History};
use super::operation::Operations;
use super::worker_upgrade::Passage;
use super::{CommandError, JobState, Mode, Moment};
use crate::config::{ConfigError, Facts, JobConfig, Keys, WeirConfig};
use crate::id::{FlinkJobId, JobId};
use crate::incidents::Standing;
use crate::reason::Reason;
use crate::time::Time;
use crate::workers::Job;
use crate::workers::protocol::{Commands, Heartbeat, WorkerKey};
use crate::workers::{CLUSTER, Cause, Fleet, JobSettings, Record, Roster, SpecError, State, Why};

/// All that is kept of a worker job besides its tasks.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Dossier {
    /// What the collector and the planner know the job by.
    pub(super) run: FlinkJobId,
    pub(super) keys: Keys,
    pub(super) mode: Mode,
    pub(super) history: History,
    #[serde(default)]
    pub(super) operations: Operations,
    #[serde(default)]
    pub(super) passage: Option<Passage>,
    /// The `traceparent` of what set off the change that is under way.
    trace: Option<String>,
    /// That of the latest input, until the job has been settled.
    #[serde(skip)]
    pub(super) input_trace: Option<String>,
    #[serde(skip)]
    pub(super) standing: Standing,
}

impl Dossier {
    pub(super) fn new(name: &str) -> Self {
        Self {
            run: name.into(),
            keys: Keys::new(),
            mode: Mode::Managed,
            history: History::default(),
            operations: Operations::default(),
            passage: None,
            trace: None,
            input_trace: None,
            standing: Standing::default(),
        }
    }
}

/// What is committed of a worker job.
#[derive(Debug, Serialize, Deserialize)]
pub struct StoredWorkerJob {
    record: Record,
    dossier: Dossier,
    /// They go on applying if a changed cluster default makes the job's keys invalid.
    settings: JobSettings,
}

/// What to commit, and what to send once that is done.
#[derive(Debug, Default)]
pub struct WorkerStep {
    /// Each with its new history.
    pub changes: Vec<(JobId, Vec<Entry>)>,
    pub commands: BTreeMap<JobId, BTreeMap<WorkerKey, Commands>>,
}

pub struct WorkerJobs {
    config: Arc<WeirConfig>,
    pub(super) fleet: Fleet,
    pub(super) dossiers: BTreeMap<JobId, Dossier>,
    pub(super) changed: BTreeSet<JobId>,
    /// The `traceparent` of the verdict that a worker is lost, until the jobs have been settled.
    loss_trace: Option<String>,
    /// The jobs that have a pending operation.
    pub(super) operating: BTreeSet<JobId>,
    /// When the last roster came, or else when Weir began to listen for one.
    pub(super) roster_heard: Time,
    /// Who gave the last command, until the jobs have been settled.
    asker: Option<String>,
}

impl WorkerJobs {
    /// Takes up the jobs as they were committed.
    pub fn new(
        config: Arc<WeirConfig>,
        stored: impl IntoIterator<Item = StoredWorkerJob>,
        now: Time,
    ) -> Result<Self, SpecError> {
        let mut jobs = Self {
            config,
            fleet: Fleet::default(),
            dossiers: BTreeMap::new(),
            changed: BTreeSet::new(),
            loss_trace: None,
            operating: BTreeSet::new(),
            roster_heard: now,
            asker: None,
        };
        for StoredWorkerJob {
            record,
            dossier,
            settings,
        } in stored
        {
            let name = dossier.run.as_str();
            let current = settings_under(&jobs.config, &dossier);
            jobs.fleet
                .adopt(Job::adopt(record, current.unwrap_or(settings))?);
            jobs.operating
                .extend(dossier.operations.pending().map(|_| Fleet::job_id(name)));
            jobs.dossiers.insert(Fleet::job_id(name), dossier);
        }
        Ok(jobs)
    }

    pub(super) fn get(&self, id: &JobId) -> Result<(&Job, &Dossier), CommandError> {
        let found = self.fleet.job(id).zip(self.dossiers.get(id));
        found.ok_or_else(|| CommandError::NoSuchJob(format!("`{id}`")))
    }

    pub(super) fn trace_from(&mut self, id: &JobId, at: &Moment) {
        if let Some(dossier) = self.dossiers.get_mut(id) {
            dossier.input_trace.clone_from(&at.trace);
        }
    }

    pub(super) fn note(&mut self, id: &JobId, change: &Change, at: &Moment) {
        if let Some((job, dossier)) = self.fleet.job(id).zip(self.dossiers.get_mut(id)) {
            dossier.history.push(
                at.now,
                JobState::from(job.state()),
                Reason::of(change),
                at.trace.clone(),
            );
            self.changed.insert(id.clone());
        }
    }

    pub(super) fn config_of(&self, name: &str, keys: &Keys) -> Result<JobConfig, ConfigError> {
        self.config
            .for_job(&CLUSTER.into(), name, keys, Facts::default())
    }

    /// Whether each job whose settings are valid would stay so under `config`.
    pub fn check_config(&self, config: &WeirConfig) -> Result<(), CommandError> {
        for (id, dossier) in &self.dossiers {
            if settings_under(&self.config, dossier).is_ok() {
                settings_under(config, dossier).map_err(|error| {
                    CommandError::Invalid(format!("it does not suit {id}: {error}"))
                })?;
            }
        }
        Ok(())
    }

    pub fn take_on(&mut self, config: Arc<WeirConfig>) {
        for (id, dossier) in &self.dossiers {
            if let Ok(settings) = settings_under(&config, dossier) {
                // It fails only for a job that the fleet lacks, and each dossier has one.
                let _ = self.fleet.configure(id, settings);
            }
        }
        self.config = config;
    }

    pub fn fleet(&self) -> &Fleet {
        &self.fleet
    }

    /// The ids that come after `id`, in order. The empty id comes before all.
    pub fn ids_after<'a>(&'a self, id: &str) -> impl Iterator<Item = &'a JobId> + use<'a> {
        let after = self
            .dossiers
            .range::<str, _>((Bound::Excluded(id), Bound::Unbounded));
        after.map(|(id, _)| id)
    }

    pub fn history(&self, id: &JobId) -> impl Iterator<Item = Entry> {
        self.dossiers
            .get(id)
            .into_iter()
            .flat_map(|dossier| dossier.history.entries())
    }

    /// The `traceparent` of what set off the change that a job is going through.
    pub fn trace(&self, id: &JobId) -> Option<&str> {
        self.dossiers.get(id)?.trace.as_deref()
    }

    pub fn stored(&self, id: &JobId) -> Option<StoredWorkerJob> {
        let job = self.fleet.job(id)?;
        Some(StoredWorkerJob {
            record: job.record().clone(),
            dossier: self.dossiers.get(id)?.clone(),
            settings: job.settings().clone(),
        })
    }

    /// Takes in what the desk has on a job. Under a pause, tasks that failed stay stopped.
    pub fn set_standing(&mut self, id: &JobId, standing: Standing) {
        if let Some(dossier) = self.dossiers.get_mut(id) {
            self.fleet.hold_restarts(id, standing.pause.is_some());
            dossier.standing = standing;
        }
    }

    pub fn roster(&mut self, roster: Roster, now: Time, trace: Option<String>) {
        self.roster_heard = now;
        self.fleet.roster(roster);
        self.loss_trace = self.loss_trace.take().or(trace);
    }

    pub fn heartbeat(
        &mut self,
        worker: WorkerKey,
        heartbeat: &Heartbeat,
        now: Time,
        trace: Option<&str>,
    ) {
        for id in self.fleet.heartbeat(worker, heartbeat, now) {
            if let Some((dossier, trace)) = self.dossiers.get_mut(&id).zip(trace) {
                dossier.input_trace.get_or_insert_with(|| trace.to_owned());
            }
        }
    }

    /// Names who gave the last command, in the history that follows from it.
    pub fn attribute(&mut self, asker: &str) {
        for id in &self.changed {
            if let Some(dossier) = self.dossiers.get_mut(id) {
                dossier.history.attribute_fresh(asker);
            }
        }
        self.asker = Some(asker.to_owned());
    }

    /// Decides what follows from the inputs and commands so far.
    pub fn settle(&mut self, at: &Moment) -> WorkerStep {
        let step = self.fleet.settle(at.now, |id| at.jitter(id));
        let (loss_trace, asker) = (self.loss_trace.take(), self.asker.take());
        for change in step.changes {
            let Some(dossier) = self.dossiers.get_mut(&change.job) else {
                continue;
            };
            let input_trace = dossier.input_trace.take();
            for (state, why) in change.events {
                let begun_by = match &why {
                    Why::Restarting { cause, .. }
                    | Why::Resuming { cause, .. }
                    | Why::BudgetSpent { cause, .. } => {
                        let by_loss = matches!(cause, Cause::WorkerLost { .. });
                        loss_trace
                            .clone()
                            .filter(|_| by_loss)
                            .or_else(|| input_trace.clone())
                    }
                    _ if why.is_request() => input_trace.clone(),
                    _ => dossier.trace.take(),
                };
                dossier
                    .history
                    .push(at.now, state.into(), Reason::of(&why), begun_by.clone());
                if let Some(asker) = asker.as_ref().filter(|_| why.is_request()) {
                    dossier.history.attribute_fresh(asker);
                }
                dossier.trace = begun_by.filter(|_| state != State::Running && !state.has_ended());
            }
            self.changed.insert(change.job);
        }
        self.advance_operations(step.commands.keys(), at);
        let fresh = |id: JobId| {
            let entries = self
                .dossiers
                .get_mut(&id)
                .map(|dossier| dossier.history.take_fresh());
            (id, entries.unwrap_or_default())
        };
        WorkerStep {
            changes: std::mem::take(&mut self.changed)
                .into_iter()
                .map(fresh)
                .collect(),
            commands: step.commands,
        }
    }

    /// What keeps Weir from rescaling a job of its own accord.
    pub(super) fn blocker(
        dossier: &Dossier,
        config: &Result<JobConfig, ConfigError>,
    ) -> Option<Blocker> {
        match config {
            _ if dossier.mode == Mode::Advised => Some(Blocker::OnlyAdvised),
            _ if dossier.is_upgrading() => Some(Blocker::Upgrading),
            Err(error) => Some(Blocker::InvalidConfig {
                error: error.to_string(),
            }),
            Ok(_) => dossier.standing.pause.as_ref().map(Blocker::from),
        }
    }
}

fn settings_under(config: &WeirConfig, dossier: &Dossier) -> Result<JobSettings, ConfigError> {
    let config = config.for_job(
        &CLUSTER.into(),
        dossier.run.as_str(),
        &dossier.keys,
        Facts::default(),
    );
    config?.worker_settings()
}
