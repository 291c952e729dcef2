//! Rescaling in place, and the slots that it may take.

use std::collections::HashMap;
use std::time::Duration;

use super::blocker::Blocker;
use super::change::{Change, Steps};
use super::fleet::{Fleet, Moment, Scene};
use super::job::{Job, Phase};
use crate::graph::Parallelism;
use crate::id::{ClusterId, FlinkJobId, JobId};
use crate::observation::{ClusterView, JobObservation, RunState};
use crate::reason::Reason;
use crate::time::Time;

/// A proposal that waited longer than this for the coordinator is about load that has passed.
pub(super) const PROPOSAL_GOOD_FOR: Duration = Duration::from_mins(2);
/// Flink holds a rescale back for its cooldown of 30 s, and for 60 s if slots are short.
const FLINK_HOLDS_BACK: Duration = Duration::from_mins(2);
const NEW_TASKMANAGERS: Duration = Duration::from_mins(5);
/// Flink also waits for a checkpoint, for up to this many intervals.
const CHECKPOINT_INTERVALS: u32 = 3;
/// State that is dealt out anew restores more slowly than at a plain restart.
const RESTORE_TIMES: u32 = 3;
/// For a job that Weir has not seen start.
const ASSUMED_RESTORE_TIME: Duration = Duration::from_mins(2);

/// The planner's verdict on one run at one size.
#[derive(Clone, Debug, PartialEq)]
pub struct Proposal {
    pub run: FlinkJobId,
    pub from: Parallelism,
    pub to: Parallelism,
    pub because: Reason,
    pub made: Time,
}

impl Fleet {
    /// Acts on a proposal, or records it as advice. One that events have overtaken does nothing.
    pub fn propose(&mut self, id: &JobId, proposal: &Proposal, at: &Moment) {
        let claimed = self.edit(id, |job, scene| job.propose(proposal, scene, at));
        self.claim(id, claimed.unwrap_or(0));
    }

    pub(super) fn claim(&mut self, job: &JobId, slots: u32) {
        if let Some(cluster) = self.clusters.get_mut(&job.cluster()) {
            cluster.claim(slots);
        }
    }

    /// Sets aside, of the slots that a poll found free, those that jobs are waiting for.
    pub(super) fn claim_slots(&mut self, cluster: &ClusterId, view: &ClusterView) {
        let states: HashMap<_, _> = view
            .jobs
            .iter()
            .map(|listed| (&listed.id, listed.state))
            .collect();
        let claims = self
            .jobs_on(cluster)
            .map(|job| job.slots_awaited(states.get(&job.run.id).copied()));
        let claimed = claims.fold(0, u32::saturating_add);
        if let Some(cluster) = self.clusters.get_mut(cluster) {
            cluster.claim(claimed);
        }
    }
}

impl Job {
    /// Returns the slots claimed.
    fn propose(&mut self, proposal: &Proposal, scene: &Scene, at: &Moment) -> u32 {
        let current =
            self.run.id == proposal.run && self.parallelism == proposal.from && self.run.seen;
        let steady = self.phase == Phase::Watching && self.run.state == Some(RunState::Running);
        let recent =
            at.now.since(proposal.made) <= PROPOSAL_GOOD_FOR && scene.silence(at.now).is_none();
        let complete =
            proposal.to.keys().eq(self.parallelism.keys()) && proposal.to != self.parallelism;
        if !(current && steady && recent && complete) {
            return 0;
        }
        let steps = Steps::between(&self.graph, &self.parallelism, &proposal.to);
        let because = proposal.because.clone();
        match self
            .may_rescale(scene)
            .and_then(|()| self.may_step(&proposal.to, scene, at.now))
            .and_then(|()| self.room_for(&proposal.to, scene))
        {
            Ok(extra) => {
                self.begin_probation(&proposal.to, true, scene, at.now);
                self.rescale(
                    proposal.to.clone(),
                    &Change::Rescaling { steps, because },
                    scene.is_elastic(),
                    at,
                );
                extra
            }
            Err(held_by) => {
                let advice = Change::Advice {
                    steps,
                    because,
                    held_by,
                };
                if self
                    .history
                    .last()
                    .is_none_or(|last| last.reason.text != advice.to_string())
                {
                    self.note(&advice, at);
                }
                0
            }
        }
    }

    /// The slots that `to` takes beyond those that the job has, if it can have them.
    pub(super) fn room_for(&self, to: &Parallelism, scene: &Scene) -> Result<u32, Blocker> {
        let extra = self.graph.slots(to).saturating_sub(self.slots());
        if !scene.is_elastic() {
            scene.cluster.has_spare(extra)?;
        }
        Ok(extra)
    }

    /// `may_lack_slots`: TaskManagers may have to be started for it.
    pub(super) fn rescale(
        &mut self,
        to: Parallelism,
        change: &Change,
        may_lack_slots: bool,
        at: &Moment,
    ) {
        self.enter(self.rescaling(to, may_lack_slots, at.now), change, at);
    }

    /// The phase of a rescale that begins now, with a deadline that suits the job.
    pub(super) fn rescaling(&self, to: Parallelism, may_lack_slots: bool, now: Time) -> Phase {
        let interval = self.run.checkpoint_interval().unwrap_or_default();
        let restore_time = self.care.restore_time.unwrap_or(ASSUMED_RESTORE_TIME);
        let deadline = now
            + FLINK_HOLDS_BACK
            + NEW_TASKMANAGERS * u32::from(may_lack_slots)
            + interval.saturating_mul(CHECKPOINT_INTERVALS)
            + restore_time.saturating_mul(RESTORE_TIMES);
        let from = self.parallelism.clone();
        Phase::Rescaling { from, to, deadline }
    }

    /// Reads the result back from a run that is running.
    pub(super) fn observe_rescale(&mut self, seen: &JobObservation, at: &Moment) {
        let Phase::Rescaling { from, to, deadline } = &self.phase else {
            return;
        };
        if *to == seen.parallelism && seen.sample.is_some() {
            if let Some(errand) = self.care.errand {
                return self.finish_errand(errand, at);
            }
            let change = if from == to {
                self.started()
            } else {
                Change::Rescaled {
                    steps: Steps::between(&self.graph, from, to),
                    slots: self.slots(),
                    took: at.now.since(self.since),
                }
            };
            self.size = Some(to.clone());
            self.enter(Phase::Watching, &change, at);
        } else if *to != seen.parallelism && at.now >= *deadline {
            let missing = Steps::between(&self.graph, &self.parallelism, to);
            self.enter(
                Phase::Withdrawing,
                &Change::RescaleNotApplied {
                    missing,
                    waited: at.now.since(self.since),
                },
                at,
            );
        }
    }

    /// The slots that the job is waiting for. Recovery comes before growth, so a job that is down
    /// keeps a claim to all that it had.
    pub(super) fn slots_awaited(&self, listed: Option<RunState>) -> u32 {
        let first_run = || {
            self.spec
                .as_ref()
                .and_then(|spec| spec.parallelism)
                .unwrap_or(1)
        };
        let all = if self.parallelism.is_empty() {
            first_run()
        } else {
            self.slots()
        };
        match (&self.phase, listed) {
            (phase, _) if phase.has_ended() => 0,
            (Phase::Cancelling { then: None }, _) => 0,
            (Phase::Rescaling { to, .. }, Some(RunState::Running)) => {
                self.graph.slots(to).saturating_sub(all)
            }
            (Phase::Rescaling { to, .. }, _) => self.graph.slots(to),
            (_, Some(RunState::Running)) => 0,
            _ => all,
        }
    }
}
