//! Worker jobs as people see them: with settings, a mode and a history, like Flink jobs.
//!
//! What runs where is decided in [`crate::workers`].

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::blocker::Blocker;
use super::history::{Entry, History};
use super::operation::Operations;
use super::worker_upgrade::Passage;
use super::{CommandError, JobState, Mode, Moment, Status};
use crate::config::{ConfigError, Facts, JobConfig, Keys, RestartLevel, WeirConfig};
use crate::id::{FlinkJobId, JobId};
use crate::incidents::Standing;
use crate::reason::Reason;
use crate::regions::FailoverStrategy;
use crate::restart::Strategy;
use crate::time::{Roughly, Time};
use crate::workers::protocol::{Commands, Heartbeat, WorkerKey};
use crate::workers::{
    self, CLUSTER, Cause, Fleet, JobSettings, Record, Roster, SpecError, State, Why,
};

/// Rosters come twice a second, and a new detector takes a few seconds to take over.
const ROSTER_STALE_AFTER: Duration = Duration::from_secs(10);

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
    standing: Standing,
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

/// Which restart strategy applies.
#[derive(Debug, Serialize, thiserror::Error)]
#[serde(tag = "code", rename_all = "snake_case")]
enum Restarts {
    #[error("{strategy}, {from}; each restarts {scope}")]
    AppliedByWeir {
        strategy: String,
        from: &'static str,
        scope: &'static str,
    },
    #[error(
        "the restart strategy is none, {from}, so a failure ends the job (set `restart-strategy.type`)"
    )]
    NoRestarts { from: &'static str },
}

#[derive(Debug, Serialize, thiserror::Error)]
#[serde(tag = "code", rename_all = "snake_case")]
enum Doubt {
    #[error("the failure-detector has not been heard for {}; without it workers lose their leases", Roughly(*.silent))]
    DetectorSilent {
        #[serde(rename = "silent_s", serialize_with = "crate::reason::seconds")]
        silent: Duration,
    },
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
    roster_heard: Time,
    /// Who gave the last command, until the jobs have been settled.
    asker: Option<String>,
}

impl From<State> for JobState {
    fn from(state: State) -> Self {
        match state {
            State::Waiting => Self::Waiting,
            State::Starting => Self::Starting,
            State::Running => Self::Running,
            State::Rescaling => Self::Rescaling,
            State::Restarting => Self::Restarting,
            State::Failing => Self::Failing,
            State::Cancelling => Self::Cancelling,
            State::Stopping | State::Suspending => Self::Stopping,
            State::Suspended => Self::Suspended,
            State::Finished => Self::Finished,
            State::Cancelled => Self::Cancelled,
            State::Failed => Self::Failed,
        }
    }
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
                .adopt(workers::Job::adopt(record, current.unwrap_or(settings))?);
            jobs.operating
                .extend(dossier.operations.pending().map(|_| Fleet::job_id(name)));
            jobs.dossiers.insert(Fleet::job_id(name), dossier);
        }
        Ok(jobs)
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

    /// Why nothing current is known of the workers, and so of the jobs on them.
    pub fn silence(&self, now: Time) -> Option<Reason> {
        let silent = now.since(self.roster_heard);
        (silent > ROSTER_STALE_AFTER).then(|| Reason::of(&Doubt::DetectorSilent { silent }))
    }

    /// The job as last seen, or unreachable if it has not ended and the workers are out of sight.
    pub fn status_at(&self, id: &JobId, now: Time) -> Option<Status<'_>> {
        let (status, ended) = (self.status(id)?, self.fleet.job(id)?.state().has_ended());
        Some(match self.silence(now).filter(|_| !ended) {
            Some(reason) => Status {
                state: JobState::Unreachable,
                reason,
                ..status
            },
            None => status,
        })
    }

    pub fn status(&self, id: &JobId) -> Option<Status<'_>> {
        let ((id, dossier), job) = self.dossiers.get_key_value(id).zip(self.fleet.job(id))?;
        let config = self.config_of(job.name(), &dossier.keys);
        let restarts = restarts(
            job.settings(),
            config.as_ref().ok().map(|config| config.restart_level),
        );
        Some(Status {
            id,
            name: job.name(),
            submitted: true,
            mode: dossier.mode,
            state: job.state().into(),
            since: job.since(),
            reason: job.reason().clone(),
            run: &dossier.run,
            graph: job.graph(),
            parallelism: job.size(),
            slots: job
                .task_views()
                .filter(|task| task.worker.is_some())
                .count() as u32,
            strategy: Some(job.settings().restart.clone()),
            restarts: Reason::of(&restarts),
            attempts: job.attempts(),
            next_attempt: job.backoff_until(),
            restore_point: job
                .restore_point()
                .map(|checkpoint| format!("checkpoint {checkpoint}")),
            cannot_rescale: Self::blocker(dossier, &config).as_ref().map(Reason::of),
            cannot_recover: matches!(restarts, Restarts::NoRestarts { .. })
                .then(|| Reason::of(&restarts)),
            scaling_keys: config
                .map(|config| config.scaling_keys())
                .unwrap_or_default(),
            elastic: false,
            adopted: false,
            operations: &dossier.operations,
            savepoints: &[],
            standing: dossier.standing.clone(),
            longest_pause: None,
            rescale_trial: None,
            adaptive: None,
        })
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

fn restarts(settings: &JobSettings, level: Option<RestartLevel>) -> Restarts {
    let from = match level {
        Some(RestartLevel::Job) => "from the job's config",
        Some(RestartLevel::Cluster) => "from Weir's cluster default",
        Some(RestartLevel::Default) => "by default",
        None => "from the job's last valid config",
    };
    let scope = match settings.failover {
        FailoverStrategy::Full => "every task",
        FailoverStrategy::Region => "the regions that a failure touched",
    };
    match &settings.restart {
        Strategy::None => Restarts::NoRestarts { from },
        strategy => Restarts::AppliedByWeir {
            strategy: strategy.to_string(),
            from,
            scope,
        },
    }
}
