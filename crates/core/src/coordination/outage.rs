//! A JobManager without high availability forgets its jobs when it is lost. Weir brings back only
//! those that it saw running up to the outage, and only once their old tasks are gone.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::blocker::Blocker;
use super::brake::Brake;
use super::change::Change;
use super::fleet::{Fleet, Moment, Scene};
use super::job::{Job, Phase};
use super::remedy::Remedy;
use crate::id::{FlinkJobId, JobId};
use crate::observation::{ClusterObservation, Failure, RunState};
use crate::time::Time;
use crate::vitals::Roster;

/// How things stood when Weir last saw a run, right before its cluster went silent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Outage {
    run: FlinkJobId,
    jobmanager: Option<String>,
    high_availability: bool,
    heartbeat_timeout: Duration,
    /// Whether this instance of Weir saw it begin, and so knows the TaskManagers of before.
    #[serde(skip)]
    witnessed: bool,
}

/// What the coordinator has seen of a cluster's processes.
#[derive(Debug, Default)]
pub(super) struct Outlook {
    roster: Option<Roster>,
    /// When it last answered, or first failed to.
    heard: Option<Time>,
    /// Whether a poll has failed since the last roster.
    interrupted: bool,
    /// When the present JobManager was first seen.
    jobmanager_since: Time,
    /// The TaskManagers of earlier JobManagers that may still run tasks, each with the time at which
    /// it registered again.
    predecessors: BTreeMap<String, Option<Time>>,
}

impl Outlook {
    pub(super) fn silent_since(&self) -> Option<Time> {
        self.heard
    }

    fn is_replaced_by(&self, new: &Roster) -> bool {
        match self
            .roster
            .as_ref()
            .map(|old| (&old.jobmanager, &new.jobmanager))
        {
            Some((Some(old), Some(new))) => old != new,
            Some(_) => self.interrupted,
            None => true,
        }
    }

    fn take_in(&mut self, new: &Roster, now: Time) {
        if self.is_replaced_by(new) {
            if let Some(old) = &self.roster {
                if now.since(self.jobmanager_since) > old.heartbeat_timeout {
                    self.predecessors.clear();
                }
                let ids = old.taskmanagers.iter().map(|it| (it.id.clone(), None));
                self.predecessors.extend(ids);
            }
            self.jobmanager_since = now;
        }
        for taskmanager in &new.taskmanagers {
            // It gives up on a job and on its JobManager by two timers, at most a beat apart.
            let is_clear = |back: &mut Option<Time>| {
                let waited = now.since(*back.get_or_insert(now));
                taskmanager.slots_used == 0 || waited >= new.heartbeat_interval
            };
            if self
                .predecessors
                .get_mut(&taskmanager.id)
                .is_some_and(is_clear)
            {
                self.predecessors.remove(&taskmanager.id);
            }
        }
        (self.roster, self.interrupted) = (Some(new.clone()), false);
    }
}

impl Fleet {
    /// Comes before the cluster hears of the poll.
    pub(super) fn watch_for_outage(&mut self, seen: &ClusterObservation, now: Time) {
        let Some(cluster) = self.clusters.get_mut(&seen.cluster) else {
            return;
        };
        let was_watching = cluster
            .silence(&seen.cluster, self.config.poll_interval, now)
            .is_none();
        let outlook = &mut cluster.outlook;
        let new = seen.answer.as_ref().ok().and_then(|it| it.roster.as_ref());
        let replaced = new.filter(|new| outlook.roster.is_some() && outlook.is_replaced_by(new));
        let begins = was_watching && (seen.answer.is_err() || replaced.is_some());
        let before = outlook
            .roster
            .as_ref()
            .filter(|_| begins)
            .map(|old| Outage {
                run: "".into(),
                jobmanager: old.jobmanager.clone(),
                high_availability: old.high_availability,
                heartbeat_timeout: old.heartbeat_timeout,
                witnessed: true,
            });
        let since = *outlook.heard.get_or_insert(now);
        match &seen.answer {
            Ok(_) => outlook.heard = Some(now),
            Err(_) => outlook.interrupted = true,
        }
        if let Some(new) = new {
            outlook.take_in(new, now);
        }
        if let Some(before) = before {
            let cut_off = self.jobs_on(&seen.cluster).filter(|job| job.was_running());
            for id in cut_off.map(|job| job.id.clone()).collect::<Vec<JobId>>() {
                self.edit(&id, |job, _| {
                    let run = job.run.id.clone();
                    (job.care.outage, job.dirty) = (
                        Some(Outage {
                            run,
                            ..before.clone()
                        }),
                        true,
                    );
                });
            }
        }
        if replaced.is_some_and(|new| !new.high_availability) {
            let cut_off = self.jobs_on(&seen.cluster);
            let jobs = cut_off
                .filter(|job| job.phase.has_run() && job.outage().is_some())
                .count();
            if jobs > 0 {
                self.desk.lose_jobmanager(&seen.cluster, jobs, since, now);
            }
        }
    }
}

impl Job {
    fn outage(&self) -> Option<&Outage> {
        self.care.outage.as_ref().filter(|it| it.run == self.run.id)
    }

    fn was_running(&self) -> bool {
        let wanted = matches!(
            self.phase,
            Phase::Watching | Phase::Rescaling { .. } | Phase::Withdrawing
        );
        wanted && self.care.listed_live
    }

    /// Takes in that the cluster lists the run, and so has not forgotten it.
    pub(super) fn outlasted_outage(&mut self, state: RunState) {
        self.care.listed_live = state.is_live() && state != RunState::Cancelling;
        self.dirty |= self.care.outage.take().is_some();
    }

    /// The cluster no longer knows the run, and `restore` is set.
    pub(super) fn forgotten(&mut self, scene: &Scene, at: &Moment) {
        self.care.listed_live = false;
        let last_seen = self.restore.path();
        let restarts = self
            .went_with_jobmanager(scene)
            .and_then(|()| self.has_its_state(scene))
            .and_then(|()| self.may_resubmit(scene));
        let restarts = match restarts {
            Ok(restarts) => restarts,
            Err(held_by) => {
                return self.enter(Phase::Lost, &Change::Lost { held_by, last_seen }, at);
            }
        };
        let earlier = self.flink_restarts().iter();
        let failure = Failure {
            cause: "the loss of its JobManager".to_owned(),
            gave_up_under: None,
            earlier: earlier.map(|failed| at.now.since(*failed)).collect(),
        };
        match self.charge(&failure, &restarts, at) {
            (phase @ Phase::Waiting { .. }, _) => {
                let attempt = self.budget.attempts();
                self.enter(phase, &Remedy::JobmanagerLost { attempt, last_seen }, at);
            }
            (phase, change) => self.enter(phase, &change, at),
        }
    }

    fn went_with_jobmanager(&self, scene: &Scene) -> Result<(), Blocker> {
        let known = self.outage().zip(scene.cluster.outlook.roster.as_ref());
        let wanted = !matches!(self.phase, Phase::Cancelling { .. });
        let (before, now) = known.filter(|_| wanted).ok_or(Brake::NotSeenRunning)?;
        if before.high_availability || now.high_availability {
            return Err(Brake::HighAvailability.into());
        }
        if before.jobmanager.is_some() && before.jobmanager == now.jobmanager {
            return Err(Brake::SameJobmanager.into());
        }
        Ok(())
    }

    /// A TaskManager goes on running a job's tasks until its heartbeats from the JobManager time out.
    pub(super) fn old_tasks_are_gone(&self, scene: &Scene, now: Time) -> Result<(), Blocker> {
        let (Some(outage), outlook) = (self.outage(), &scene.cluster.outlook) else {
            return Ok(());
        };
        let since = outlook
            .roster
            .as_ref()
            .map_or(now, |_| outlook.jobmanager_since);
        let until = since + outage.heartbeat_timeout;
        let all_back = outage.witnessed && outlook.predecessors.is_empty();
        if now < until && !all_back {
            return Err(Brake::OldTaskmanagers { until }.into());
        }
        Ok(())
    }
}
