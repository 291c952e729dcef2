//! Keeps a job's record in step with what Flink reports of its run.

use std::time::Duration;

use super::care::Errand;
use super::change::{Change, Steps};
use super::fleet::{Moment, Scene};
use super::job::{Job, Phase};
use super::milestone::Milestone;
use super::recovery::checkpoint_number;
use super::remedy::Remedy;
use crate::observation::{Checkpoints, JobObservation, RunState};
use crate::rota;

/// A newer checkpoint alone is not worth a commit each time: it is in the same folder as the one
/// remembered, and Flink is asked again when the run ends.
const REMEMBER_CHECKPOINT_EVERY: Duration = Duration::from_mins(5);

impl Job {
    pub(super) fn observe(&mut self, seen: &JobObservation, scene: &Scene, at: &Moment) {
        if !self.phase.has_run() {
            return;
        }
        self.run.seen = true;
        let state_before = self.run.state.replace(seen.state);
        self.dirty |= state_before != Some(seen.state);
        self.run.has_run |= seen.state == RunState::Running;
        if seen.adaptive.is_some() && seen.adaptive != self.run.adaptive {
            (self.run.adaptive, self.dirty) = (seen.adaptive, true);
        }
        if !seen.graph.vertices().is_empty() && seen.graph != self.graph {
            (self.graph, self.dirty) = (seen.graph.clone(), true);
        }
        self.observe_checkpoints(seen, at);
        if matches!(self.phase, Phase::Submitting { .. }) {
            self.accepted(at);
        }
        self.resume_saving(seen.state);
        self.refit_size(seen);
        self.observe_trial(seen, scene, at);
        if self.observe_requests(seen, scene, at) && seen.state == RunState::Running {
            self.parallelism.clone_from(&seen.parallelism);
        }
        match seen.state {
            RunState::Finished | RunState::Cancelled => self.stopped(seen, state_before, at),
            RunState::Running => self.observe_running(seen, state_before, at),
            state => {
                // A run that is not running may report the size that it was submitted with.
                if self.parallelism.is_empty() {
                    self.parallelism.clone_from(&seen.parallelism);
                }
                if matches!(&self.phase, Phase::Rescaling { to, .. } if *to == seen.parallelism)
                    && state == RunState::Failed
                    && self.care.errand.is_none()
                {
                    self.size = Some(seen.parallelism.clone());
                }
                let expected = state_before.is_none() || state == RunState::Failed;
                if self.phase == Phase::Watching && state_before != Some(state) && !expected {
                    self.explain(&Change::Interrupted { state }, at);
                }
            }
        }
    }

    fn observe_running(
        &mut self,
        seen: &JobObservation,
        state_before: Option<RunState>,
        at: &Moment,
    ) {
        let size_before = std::mem::replace(&mut self.parallelism, seen.parallelism.clone());
        self.dirty |= size_before != self.parallelism;
        // Flink says RUNNING while tasks are still starting; a sample says that they all run.
        let since_before = self.run.running_since;
        let running_since = seen
            .sample
            .as_ref()
            .map(|sample| sample.running_since)
            .or(since_before);
        self.run.running_since = running_since;
        self.dirty |= running_since != since_before;
        if self.phase != Phase::Watching {
            return self.observe_rescale(seen, at);
        }
        if size_before != self.parallelism && since_before.is_some() {
            let steps = Steps::between(&self.graph, &size_before, &self.parallelism);
            self.explain(&Change::Milestone(Milestone::ResizedByFlink { steps }), at);
        } else if state_before != Some(RunState::Running) && since_before.is_none() {
            self.explain(&self.started(), at);
        } else if since_before.is_some() && running_since != since_before {
            self.explain(&Change::RestartedByFlink, at);
        }
    }

    /// The news that a new run has come up.
    pub(super) fn started(&self) -> Change {
        match self.budget.attempts() {
            0 => Change::Running {
                slots: self.slots(),
            },
            attempt => Change::Recovered {
                attempt,
                slots: self.slots(),
            },
        }
    }

    fn observe_checkpoints(&mut self, seen: &JobObservation, at: &Moment) {
        let stopped = matches!(seen.state, RunState::Starting | RunState::Restarting);
        self.run.checkpoints_settled &= seen.state != RunState::Running;
        let Some(report) = &seen.checkpoints else {
            return;
        };
        let says_nothing = |report: &Checkpoints| !report.any && report.latest.is_none();
        // Flink's cached answer may name a checkpoint that a newer one has just replaced.
        let superseded = seen.state == RunState::Running && report.latest.is_none();
        if (says_nothing(report) || superseded)
            && self
                .run
                .checkpoints
                .as_ref()
                .is_some_and(|known| !says_nothing(known))
        {
            return;
        }
        // A run that fails as it starts reports no interval, whatever its program sets.
        let stays = self.spec.is_some() && self.checkpointed == Some(true);
        self.checkpointed = Some(stays || report.interval.is_some());
        self.run.checkpoints_settled |= stopped && report.latest.is_some();
        let outline = |report: &Checkpoints| {
            let folder = report
                .latest
                .as_ref()
                .map(|latest| latest.path.as_deref().map(super::restore::folder_of));
            (
                report.interval,
                report.retention,
                report.any,
                folder.map(|folder| folder.map(str::to_owned)),
            )
        };
        let known = self.run.checkpoints.replace(report.clone());
        if self.own_checkpoint().and_then(checkpoint_number).is_some() {
            self.last_checkpoint_root = self.checkpoint_root();
            if let Some(adoption) = &mut self.adoption {
                adoption.learn_root(self.last_checkpoint_root.as_ref());
            }
        }
        self.dirty |= known.as_ref().map(outline) != Some(outline(report))
            || (known.as_ref() != Some(report)
                && (stopped
                    || rota::is_due(
                        &self.id,
                        REMEMBER_CHECKPOINT_EVERY,
                        self.last_commit,
                        at.now,
                    )));
    }

    /// The run has finished, or been cancelled by Weir or by anyone else.
    fn stopped(&mut self, seen: &JobObservation, state_before: Option<RunState>, at: &Moment) {
        if seen.state == RunState::Finished {
            self.restore = self.restore_after_finish(seen.checkpoints.as_ref());
            if !self.ended_while_saving(seen.state, at) {
                self.enter(Phase::Finished, &Change::Finished, at);
            }
            return;
        }
        // A run that has restored says so, unless it was waiting for slots at its end.
        let restored = self.run.has_run && self.run.from.is_some();
        let blind = (self.trial.as_ref()).is_some_and(|trial| trial.cancelled_blind || restored);
        let was_executing = !blind && state_before.is_some_and(|state| state != RunState::Starting);
        let has_run = blind || self.run.has_run;
        self.restore = self.restore_after(seen.checkpoints.as_ref(), was_executing, has_run);
        self.ended_while_saving(seen.state, at);
        self.cancelled(at);
    }

    /// The run is over and `restore` is set. Starts the job again if that is why it was cancelled.
    pub(super) fn cancelled(&mut self, at: &Moment) {
        match self.phase.clone() {
            Phase::Cancelling { .. } if self.care.errand == Some(Errand::Resubmit) => {
                let phase = Phase::Waiting {
                    until: at.now,
                    asked: false,
                };
                self.enter(phase, &Remedy::CancelledToResubmit, at);
            }
            Phase::Cancelling {
                then: Some(start_from),
            } => self.start_again(&start_from, at),
            _ => self.enter(
                Phase::Cancelled,
                &Change::Cancelled {
                    restore_point: self.restore.path(),
                },
                at,
            ),
        }
    }
}
