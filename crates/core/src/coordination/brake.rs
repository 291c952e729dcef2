//! What holds back an action that the job itself would allow.

use std::fmt;
use std::time::Duration;

use serde::Serialize;

use super::blocker::Blocker;
use super::care::Errand;
use super::change::Change;
use super::fleet::{Moment, Scene};
use super::job::{Job, Phase};
use super::remedy::Remedy;
use super::restore::Restore;
use crate::graph::Parallelism;
use crate::incidents::Pause;
use crate::reason::{Reason, seconds};
use crate::time::{Roughly, Time};

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "code", rename_all = "snake_case")]
pub(super) enum Brake {
    Paused {
        scope: String,
        note: String,
    },
    IncidentOpen {
        incident: String,
    },
    FailingTogether,
    TaskmanagerSilent,
    TooManyActions {
        limit: u32,
    },
    RestorePointTooOld {
        #[serde(rename = "age_s", serialize_with = "seconds")]
        age: Duration,
        #[serde(rename = "limit_s", serialize_with = "seconds")]
        limit: Duration,
    },
    FailedBefore {
        until: Time,
    },
    RestartsOff,
    StrategySpent {
        detail: String,
    },
    StrategyDelay {
        until: Time,
    },
    NoSizeToChange,
    NotSeenRunning,
    HighAvailability,
    SameJobmanager,
    OldTaskmanagers {
        until: Time,
    },
}

impl From<Brake> for Blocker {
    fn from(brake: Brake) -> Self {
        Self::Brake(brake)
    }
}

impl From<&Pause> for Blocker {
    fn from(pause: &Pause) -> Self {
        Self::Brake(Brake::Paused {
            scope: pause.scope.to_string(),
            note: pause.note.clone(),
        })
    }
}

impl fmt::Display for Brake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Paused { scope, note } if note.is_empty() => {
                write!(f, "Weir is paused for {scope} (`weir unpause` lifts that)")
            }
            Self::Paused { scope, note } => write!(f, "Weir is paused for {scope}: {note}"),
            Self::IncidentOpen { incident } => write!(f, "incident {incident} is open"),
            Self::FailingTogether => f.write_str(
                "other jobs are in trouble too, so the cause probably lies outside the job",
            ),
            Self::TaskmanagerSilent => f.write_str(
                "a TaskManager of the cluster is silent, so its metrics and its slots are in doubt",
            ),
            Self::TooManyActions { limit } => write!(
                f,
                "{limit} actions are under way on the cluster (`weir.brakes.actions-per-cluster`)"
            ),
            Self::RestorePointTooOld { age, limit } => write!(
                f,
                "its restore point is {} old, and beyond {} its input or its transactions may have expired; `weir restart` goes on from it all the same",
                Roughly(*age),
                Roughly(*limit)
            ),
            Self::FailedBefore { until } => {
                write!(f, "that step has failed, and is not tried again before {until}")
            }
            Self::RestartsOff => f.write_str("`weir.health.restart-hung` is false"),
            Self::StrategySpent { detail } => f.write_str(detail),
            Self::StrategyDelay { until } => write!(f, "its restart strategy waits until {until}"),
            Self::NoSizeToChange => f.write_str(
                "Flink restarts a job in place only for a new parallelism, and no vertex can take one with the slots that are free",
            ),
            Self::NotSeenRunning => f.write_str(
                "it may have been ended on purpose, since Weir did not see it run up to an outage",
            ),
            Self::HighAvailability => f.write_str(
                "the cluster has high availability, so it would have brought back a job that was still wanted",
            ),
            Self::SameJobmanager => f.write_str(
                "the JobManager has not been restarted, so the job ended while it could not be reached",
            ),
            Self::OldTaskmanagers { until } => write!(
                f,
                "its old tasks may still run, until their TaskManagers register again or time out at {until}"
            ),
        }
    }
}

/// An action that is under way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Action {
    Recovery,
    Rescale,
}

impl Scene<'_> {
    /// Whether the cluster has room for one more action. Recoveries do not wait for rescales.
    pub(super) fn has_turn(&self, wanted: Action) -> Result<(), Blocker> {
        let limit = self.config.on_call.actions_per_cluster;
        let under_way = self.cluster.actions.values();
        let ahead = under_way.filter(|&&it| wanted == Action::Rescale || it == Action::Recovery);
        if ahead.count() >= limit as usize {
            return Err(Brake::TooManyActions { limit }.into());
        }
        Ok(())
    }
}

impl Job {
    pub(super) fn action(&self) -> Option<Action> {
        match (&self.phase, self.care.errand) {
            (Phase::Rescaling { .. }, Some(Errand::Return)) => Some(Action::Rescale),
            (Phase::Rescaling { from, to, .. }, None) if from != to => Some(Action::Rescale),
            (Phase::Rescaling { .. } | Phase::Submitting { asked: false }, _)
            | (Phase::Cancelling { .. }, Some(_)) => Some(Action::Recovery),
            _ => None,
        }
    }

    pub(super) fn not_paused(&self, scene: &Scene) -> Result<(), Blocker> {
        let pause = scene.desk.pause_of(&self.id);
        pause.map_or(Ok(()), |pause| Err(pause.into()))
    }

    /// Whether nothing is wrong with the job or its cluster, and Weir is free to change its size.
    pub(super) fn is_calm(&self, scene: &Scene) -> Result<(), Blocker> {
        let incident = scene.desk.incident_of(&self.id);
        if let Some(incident) = incident.filter(|incident| incident.kind.holds_planner()) {
            let incident = incident.id.clone();
            return Err(Brake::IncidentOpen { incident }.into());
        }
        self.no_silent_taskmanager(scene)?;
        scene.has_turn(Action::Rescale)
    }

    pub(super) fn may_step(
        &self,
        to: &Parallelism,
        scene: &Scene,
        now: Time,
    ) -> Result<(), Blocker> {
        self.is_calm(scene)?;
        let mut failed = self.care.failed_steps.iter();
        match failed.find_map(|step| step.bars(to, now)) {
            Some(until) => Err(Brake::FailedBefore { until }.into()),
            None => Ok(()),
        }
    }

    pub(super) fn no_silent_taskmanager(&self, scene: &Scene) -> Result<(), Blocker> {
        if scene.desk.has_silent_taskmanager(scene.cluster_id) {
            return Err(Brake::TaskmanagerSilent.into());
        }
        Ok(())
    }

    pub(super) fn restore_point_is_recent(&self, scene: &Scene, now: Time) -> Result<(), Blocker> {
        let settings = scene.settings(self)?;
        let Some(age) = self.care.checkpointed.map(|at| now.since(at)) else {
            return Ok(());
        };
        let interval = self.run.checkpoint_interval().unwrap_or_default();
        let limit = settings
            .health
            .restore_point_max_age
            .saturating_add(interval);
        if age > limit && !settings.stateless {
            return Err(Brake::RestorePointTooOld { age, limit }.into());
        }
        Ok(())
    }

    /// Whether a resubmission that is due at `until` has to wait, or is left to a person.
    pub(super) fn holds_back_recovery(&mut self, until: Time, scene: &Scene, at: &Moment) -> bool {
        let mut free = self.old_tasks_are_gone(scene, at.now);
        if at.now >= until {
            free = free
                .and_then(|()| self.not_paused(scene))
                .and_then(|()| scene.has_turn(Action::Recovery));
        }
        if let Err(held_by) = free {
            self.hold(held_by, at);
            return true;
        }
        let has_state = at.now >= until && self.restore != Restore::Empty;
        let Some(Err(held_by)) = has_state.then(|| self.restore_point_is_recent(scene, at.now))
        else {
            return false;
        };
        let change = Change::NotRecovered {
            cause: "the error before".to_owned(),
            held_by,
            restore_point: self.restore.path(),
        };
        self.enter(Phase::Failed, &change, at);
        true
    }

    /// Notes why Weir does not act, unless it has just said so.
    pub(super) fn hold(&mut self, held_by: Blocker, at: &Moment) {
        let code = Some(Reason::of(&held_by).code);
        if self.care.held != code {
            self.care.held = code;
            self.reason = self.note(&Remedy::Holding { held_by }, at);
        }
    }
}
