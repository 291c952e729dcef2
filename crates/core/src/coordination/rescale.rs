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
/// Flink holds a rescale back for its cooldown and for new TaskManagers, and the job then has to
/// restore its state. This leaves all of them ample time.
const RESCALE_WITHIN: Duration = Duration::from_mins(10);
/// Flink also waits for a checkpoint, for up to this many intervals.
const CHECKPOINT_INTERVALS: u32 = 3;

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
        self.claim(&JobId::new(cluster, ""), claimed);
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
            .and_then(|()| self.room_for(&proposal.to, scene))
        {
            Ok(extra) => {
                self.rescale(
                    proposal.to.clone(),
                    &Change::Rescaling { steps, because },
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

    pub(super) fn rescale(&mut self, to: Parallelism, change: &Change, at: &Moment) {
        let for_checkpoint = self
            .run
            .checkpoint_interval()
            .unwrap_or_default()
            .saturating_mul(CHECKPOINT_INTERVALS);
        let (from, deadline) = (
            self.parallelism.clone(),
            at.now + RESCALE_WITHIN + for_checkpoint,
        );
        self.enter(Phase::Rescaling { from, to, deadline }, change, at);
    }

    /// Reads the result back from a run that is running.
    pub(super) fn observe_rescale(&mut self, seen: &JobObservation, at: &Moment) {
        let Phase::Rescaling { from, to, deadline } = &self.phase else {
            return;
        };
        if *to == seen.parallelism && seen.sample.is_some() {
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
