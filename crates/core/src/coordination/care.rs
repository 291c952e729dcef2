//! What the coordinator keeps about a job's health, and where diagnoses come in.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::brake::Brake;
use super::fleet::{Fleet, Moment, Scene};
use super::job::{Job, Phase};
use super::outage::Outage;
use super::probation::{FailedStep, Probation};
use super::remedy::Remedy;
use super::rescale::PROPOSAL_GOOD_FOR;
use crate::config::{Facts, Labels, OnCallSettings};
use crate::graph::Parallelism;
use crate::health::Diagnosis;
use crate::id::{FlinkJobId, JobId};
use crate::incidents::{Desk, Kind, Scope};
use crate::observation::{JobObservation, Sample};
use crate::reason::Reason;
use crate::time::Time;

/// As many as Flink itself remembers.
const MOST_FLINK_RESTARTS: usize = 16;

/// What a rescale or a cancellation is for, where it is only a means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Errand {
    RestartInPlace,
    /// Back to the size from before a restart in place.
    Return,
    UndoRescale,
    Resubmit,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Care {
    /// It lasts as long as the phase.
    pub(super) errand: Option<Errand>,
    /// The job's proper size, while a restart in place has left it at another.
    pub(super) home: Option<Parallelism>,
    /// How often Weir has restarted it for the hang that it is in.
    pub(super) remedies: u32,
    pub(super) probation: Option<Probation>,
    pub(super) failed_steps: Vec<FailedStep>,
    /// How long its tasks last took from their start until all ran.
    pub(super) restore_time: Option<Duration>,
    /// When its newest checkpoint completed.
    pub(super) checkpointed: Option<Time>,
    pub(super) outage: Option<Outage>,
    /// The last failures after which Flink restarted a run.
    flink_restarts: Option<(FlinkJobId, Vec<Time>)>,
    /// Whether the last listing had the run as live, and not as being cancelled.
    #[serde(skip)]
    pub(super) listed_live: bool,
    /// The code of the last hold that was noted, so that each is noted once.
    #[serde(skip)]
    pub(super) held: Option<String>,
    /// When the run was last observed, and the start of its tasks if they ran.
    #[serde(skip)]
    observed: Option<(Time, Option<Time>)>,
}

impl Care {
    /// A person has started the job anew, and so has answered for its size and its state.
    pub(super) fn start_afresh(&mut self) {
        (self.errand, self.home, self.probation) = (None, None, None);
        (self.remedies, self.checkpointed) = (0, None);
    }
}

impl Fleet {
    pub fn desk(&self) -> &Desk {
        &self.desk
    }

    pub fn desk_mut(&mut self) -> &mut Desk {
        &mut self.desk
    }

    pub fn on_call(&self) -> &OnCallSettings {
        &self.config.on_call
    }

    /// The labels of a job on Flink, or else those of the cluster default.
    pub fn labels(&self, job: Option<&JobId>) -> Labels {
        let own = job.and_then(|job| self.settings(job).ok());
        let settings = own.or_else(|| self.config.cluster_default(Facts::default()).ok());
        settings.map(|it| it.health.labels).unwrap_or_default()
    }

    /// The scope of the cluster of that name, if there is one.
    pub fn cluster_scope(&self, name: &str) -> Option<Scope> {
        let known = self.config.clusters.contains_key(name) || name == crate::workers::CLUSTER;
        known.then(|| Scope::Cluster(name.into()))
    }

    /// Brings the incidents of clusters and of many jobs up to date. Call it about once a second.
    pub fn review(&mut self, now: Time) {
        for (id, cluster) in &self.clusters {
            let poll_interval = self.config.poll_interval;
            let configured = self.config.clusters.contains_key(id);
            match cluster
                .silence(id, poll_interval, now)
                .filter(|_| configured)
            {
                None => self.desk.reach(id, None, now),
                Some(silence) => {
                    // A single poll may fail for no lasting reason.
                    let lasting =
                        |since: &Time| now.since(*since) > poll_interval.saturating_mul(2);
                    if let Some(since) = cluster.outlook.silent_since().filter(lasting) {
                        self.desk
                            .reach(id, Some((Reason::of(&silence), since)), now);
                    }
                }
            }
        }
        let together = self.config.on_call.failing_together as usize;
        self.desk.review(together, now);
    }

    /// Takes in the failure-detector's diagnosis of a run, or of the cluster in `id`.
    pub fn diagnose(&mut self, id: &JobId, diagnosis: &Diagnosis, at: &Moment) {
        if diagnosis.run.as_str().is_empty() {
            return self.desk.diagnose_cluster(&id.cluster(), diagnosis, at.now);
        }
        let is_current = |job: &Job| {
            let recovered = diagnosis.kind.is_none();
            job.run.id == diagnosis.run
                && job.phase.has_run()
                && (!recovered || job.phase == Phase::Watching)
        };
        if !self.job(id).is_some_and(is_current) {
            return;
        }
        self.desk.diagnose(id, diagnosis, at.now);
        let ailing = diagnosis.alongside.saturating_add(1);
        let together = ailing >= self.config.on_call.failing_together;
        if together && diagnosis.kind == Some(Kind::Hung) {
            let (jobs, severity) = (ailing as usize, Kind::Hung.severity());
            self.desk
                .fail_together(jobs, diagnosis.since, severity, at.now);
        }
        self.edit(id, |job, scene| {
            job.diagnosed(diagnosis, together, scene, at)
        });
    }
}

impl Job {
    fn diagnosed(&mut self, diagnosis: &Diagnosis, together: bool, scene: &Scene, at: &Moment) {
        // The commit also records that the diagnosis has been counted.
        self.dirty = true;
        let mut restarts = [self.flink_restarts(), &diagnosis.restarts].concat();
        restarts.drain(..restarts.len().saturating_sub(MOST_FLINK_RESTARTS));
        self.care.flink_restarts = Some((self.run.id.clone(), restarts));
        let Some(kind) = diagnosis.kind else {
            (self.care.remedies, self.care.held) = (0, None);
            if self.reason.code == "holding" {
                self.reason = self.note(&Remedy::RecoveredUnaided, at);
            }
            return;
        };
        let fresh = at.now.since(diagnosis.made) <= PROPOSAL_GOOD_FOR;
        if !fresh || !self.run.seen || scene.silence(at.now).is_some() {
            return;
        }
        let may_act = if together || scene.desk.fails_with_others(&self.id) {
            Err(Brake::FailingTogether.into())
        } else {
            self.may_act(scene)
        };
        let outcome = if self.fails_probation(kind, diagnosis) {
            may_act.and_then(|()| self.undo_rescale(diagnosis.what.clone(), scene, at))
        } else if kind == Kind::Hung && self.is_as_diagnosed(diagnosis) {
            may_act.and_then(|()| self.escalate(diagnosis, scene, at))
        } else {
            Ok(())
        };
        if let Err(held_by) = outcome {
            self.hold(held_by, at);
        }
    }

    /// Whether the tasks that were found hung are still those that run.
    fn is_as_diagnosed(&self, diagnosis: &Diagnosis) -> bool {
        let running = self.care.observed.is_some_and(|(_, since)| since.is_some());
        self.phase == Phase::Watching
            && running
            && self.since <= diagnosis.made
            && self.care.checkpointed.is_none_or(|at| at < diagnosis.made)
    }

    pub(super) fn flink_restarts(&self) -> &[Time] {
        match &self.care.flink_restarts {
            Some((run, restarts)) if *run == self.run.id => restarts,
            _ => &[],
        }
    }

    /// Follows [`Self::observe`].
    pub(super) fn observe_health(&mut self, seen: &JobObservation, scene: &Scene, at: &Moment) {
        self.observe_losses(seen);
        let pace = seen.vitals.pace.as_ref();
        let completed = pace.and_then(|pace| pace.completed);
        self.care.checkpointed = completed
            .map(|ago| seen.at - ago)
            .or(self.care.checkpointed);
        let started = seen.sample.as_ref().map(|sample| sample.running_since);
        let before = self.care.observed.replace((seen.at, started));
        let Some(sample) = seen.sample.as_ref().filter(|_| self.phase.has_run()) else {
            return;
        };
        let polls = scene.config.poll_interval.saturating_mul(2);
        let saw_it_start = match before {
            Some((then, was)) => was != started && seen.at.since(then) <= polls,
            None => sample.uptime <= polls,
        };
        if saw_it_start {
            self.care.restore_time = Some(sample.uptime);
        }
        if self.phase == Phase::Watching {
            let proven = self.has_checkpointed(sample, seen.at);
            self.observe_probation(proven, scene, at);
            self.return_home(proven, scene, at);
        }
    }

    /// Whether the tasks that run have completed a checkpoint, or take none.
    fn has_checkpointed(&self, sample: &Sample, now: Time) -> bool {
        self.checkpointed == Some(false) || self.care.checkpointed > Some(now - sample.uptime)
    }

    /// Moves on to `phase` as a means to `errand`.
    pub(super) fn run_errand(&mut self, errand: Errand, phase: Phase, why: &Remedy, at: &Moment) {
        (self.phase, self.care.errand, self.care.held) = (phase, Some(errand), None);
        self.calling.start_over();
        self.explain(why, at);
    }
}
