//! A job as people and the other services see it.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::blocker::Blocker;
use super::care::Errand;
use super::fleet::{Fleet, Scene};
use super::job::{Job, Mode, Phase};
use super::operation::Operations;
use super::savepoint::Savepoint;
use crate::config::{JobConfig, Keys};
use crate::graph::{Graph, Parallelism};
use crate::id::{FlinkJobId, JobId};
use crate::incidents::Standing;
use crate::observation::{Retention, RunState};
use crate::reason::Reason;
use crate::restart::Strategy;
use crate::time::Time;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JobState {
    Submitting,
    Starting,
    Running,
    Rescaling,
    Restarting,
    Failing,
    Recovering,
    Cancelling,
    Stopping,
    Suspended,
    Finished,
    Cancelled,
    Failed,
    Lost,
    Unreachable,
    /// Tasks of a worker job have no slots.
    Waiting,
}

impl JobState {
    /// Whether Flink has taken the job's current run, and its end has not been dealt with.
    pub fn has_run(self) -> bool {
        matches!(
            self,
            Self::Starting
                | Self::Waiting
                | Self::Running
                | Self::Rescaling
                | Self::Restarting
                | Self::Failing
                | Self::Cancelling
                | Self::Stopping
        )
    }
}

impl fmt::Display for JobState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Clone, Debug)]
pub struct Status<'a> {
    pub id: &'a JobId,
    pub name: &'a str,
    pub submitted: bool,
    pub mode: Mode,
    pub state: JobState,
    pub since: Time,
    pub reason: Reason,
    pub run: &'a FlinkJobId,
    pub graph: &'a Graph,
    pub parallelism: &'a Parallelism,
    /// The slots that it holds.
    pub slots: u32,
    pub strategy: Option<Strategy>,
    /// Which strategy applies, and who applies it.
    pub restarts: Reason,
    pub attempts: u32,
    pub next_attempt: Option<Time>,
    pub restore_point: Option<String>,
    pub cannot_rescale: Option<Reason>,
    pub cannot_recover: Option<Reason>,
    pub scaling_keys: Keys,
    pub elastic: bool,
    pub standing: Standing,
    /// How long an operator of a Flink job may pause, by its settings.
    pub longest_pause: Option<Duration>,
    /// Set while its new size is compared with the old: for how long.
    pub rescale_trial: Option<Duration>,
    /// Whether a Flink job is under the adaptive scheduler.
    pub adaptive: Option<bool>,
    pub adopted: bool,
    pub operations: &'a Operations,
    pub savepoints: &'a [Savepoint],
}

impl Fleet {
    /// The job as last seen.
    pub fn status(&self, id: &JobId) -> Option<Status<'_>> {
        Some(self.jobs.get(id)?.status(&self.scene(&id.cluster())?))
    }

    /// The job as it would stand in `mode`.
    pub fn status_in(&self, id: &JobId, mode: Mode, now: Time) -> Option<Status<'_>> {
        let mut job = self.jobs.get(id)?.clone();
        (job.mode, job.yielded) = (Some(mode), false);
        let then = job.status(&self.scene(&id.cluster())?);
        Some(Status {
            mode: then.mode,
            cannot_rescale: then.cannot_rescale,
            cannot_recover: then.cannot_recover,
            ..self.status_at(id, now)?
        })
    }

    /// The same as [`Self::status`], but a live job on a cluster that has gone silent is unreachable.
    pub fn status_at(&self, id: &JobId, now: Time) -> Option<Status<'_>> {
        let (job, scene) = (self.jobs.get(id)?, self.scene(&id.cluster())?);
        let status = job.status(&scene);
        Some(
            match scene.silence(now).filter(|_| !job.phase.has_ended()) {
                Some(silence) => Status {
                    state: JobState::Unreachable,
                    reason: Reason::of(&silence),
                    ..status
                },
                None => status,
            },
        )
    }
}

impl Job {
    pub(super) fn state(&self) -> JobState {
        match (&self.phase, self.run.state) {
            (Phase::Submitting { .. } | Phase::Waiting { asked: true, .. }, _) => {
                JobState::Submitting
            }
            (Phase::Waiting { .. }, _) => JobState::Recovering,
            (Phase::Saving { trigger }, _) if trigger.stop => JobState::Stopping,
            (Phase::Suspended, _) => JobState::Suspended,
            (Phase::Finished, _) => JobState::Finished,
            (Phase::Cancelled, _) => JobState::Cancelled,
            (Phase::Failed, _) => JobState::Failed,
            (Phase::Lost, _) => JobState::Lost,
            (Phase::Cancelling { then: Some(_) }, _) => JobState::Restarting,
            (Phase::Cancelling { .. }, _)
            | (_, Some(RunState::Cancelling | RunState::Cancelled)) => JobState::Cancelling,
            (_, Some(RunState::Failed)) => JobState::Failing,
            (Phase::Rescaling { .. }, _) if self.care.errand == Some(Errand::RestartInPlace) => {
                JobState::Restarting
            }
            (Phase::Rescaling { .. }, _) if self.care.errand.is_some() => JobState::Rescaling,
            (Phase::Rescaling { from, to, .. }, _) if from == to => JobState::Starting,
            (Phase::Rescaling { .. } | Phase::Withdrawing, _) => JobState::Rescaling,
            (_, None | Some(RunState::Starting)) => JobState::Starting,
            (_, Some(RunState::Restarting)) => JobState::Restarting,
            (_, Some(RunState::Running | RunState::Finished)) => JobState::Running,
        }
    }

    fn status<'a>(&'a self, scene: &Scene) -> Status<'a> {
        let restarts = self.restarts(scene);
        let settings = scene.settings(self).ok();
        let health = settings.as_ref().map(|settings| &settings.health);
        let timed = self.care.probation.as_ref().is_some_and(|it| it.is_timed());
        let recoverable = self.may_resubmit(scene).and_then(|_| {
            match self.checkpoint_survives(Retention::AfterFailure, scene) {
                Err(Blocker::NotYetInspected) => Ok(()),
                checked => checked,
            }
        });
        Status {
            id: &self.id,
            name: &self.name,
            submitted: self.spec.is_some(),
            mode: if self.shares_name {
                Mode::Advised
            } else {
                self.mode(scene)
            },
            state: self.state(),
            since: self.since,
            reason: self.reason.clone(),
            run: &self.run.id,
            graph: &self.graph,
            parallelism: &self.parallelism,
            slots: if self.phase.has_run() {
                self.slots()
            } else {
                0
            },
            strategy: restarts
                .as_ref()
                .ok()
                .and_then(|restarts| restarts.strategy().cloned()),
            restarts: restarts.as_ref().map_or_else(Reason::of, Reason::of),
            attempts: self.budget.attempts(),
            next_attempt: match self.phase {
                Phase::Waiting { until, .. } => Some(until),
                _ => None,
            },
            restore_point: if self.phase.has_run() {
                self.run
                    .latest_path()
                    .or(self.run.from.as_deref())
                    .map(str::to_owned)
            } else {
                self.restore.path()
            },
            cannot_rescale: self.may_rescale(scene).err().as_ref().map(Reason::of),
            cannot_recover: recoverable.err().as_ref().map(Reason::of),
            scaling_keys: settings
                .as_ref()
                .map(JobConfig::scaling_keys)
                .unwrap_or_default(),
            elastic: scene.is_elastic(),
            standing: scene.desk.standing(&self.id),
            longest_pause: health.map(|health| health.longest_pause),
            rescale_trial: health.filter(|_| timed).map(|health| health.rescale_trial),
            adaptive: self.run.adaptive,
            adopted: self.adoption.is_some(),
            operations: &self.operations,
            savepoints: &self.savepoints,
        }
    }
}
