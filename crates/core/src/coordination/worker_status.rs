//! A worker job as people and the other services see it.

use std::time::Duration;

use serde::Serialize;

use super::{JobState, Status};
use crate::config::RestartLevel;
use crate::id::JobId;
use crate::reason::Reason;
use crate::regions::FailoverStrategy;
use crate::restart::Strategy;
use crate::time::{Roughly, Time};
use crate::workers::{JobSettings, State};

use super::worker_jobs::WorkerJobs;

/// Rosters come twice a second, and a new detector takes a few seconds to take over.
const ROSTER_STALE_AFTER: Duration = Duration::from_secs(10);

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
