//! What follows once a run has failed or vanished.

use super::blocker::Blocker;
use super::change::Change;
use super::discovery::new_run_id;
use super::fleet::{Fleet, Moment, Scene};
use super::history::Entry;
use super::job::{Job, Phase, Run};
use super::restarts::Restarts;
use super::restore::{Restore, StartFrom};
use super::status::JobState;
use crate::detection::Verdict;
use crate::id::JobId;
use crate::observation::{Failure, RunState};
use crate::restart::{Budget, Decision};

impl Fleet {
    /// Takes in the failure-detector's verdict. One on a run that has been dealt with does nothing.
    pub fn judge(&mut self, id: &JobId, verdict: &Verdict, at: &Moment) {
        self.edit(id, |job, scene| {
            if job.run.id == *verdict.run() && job.phase.has_run() {
                job.judge(verdict, scene, at);
            }
        });
    }
}

impl Job {
    fn judge(&mut self, verdict: &Verdict, scene: &Scene, at: &Moment) {
        let Verdict::Failed {
            failure,
            checkpoints,
            ..
        } = verdict
        else {
            return self.vanished(scene, at);
        };
        self.run.state = Some(RunState::Failed);
        if let Some(report) = checkpoints {
            self.checkpointed = Some(self.checkpointed == Some(true) || report.interval.is_some());
        }
        let has_run = self.run.has_run || !failure.earlier.is_empty();
        self.restore = self.restore_after(
            checkpoints.as_ref(),
            failure.gave_up_under.is_some(),
            has_run,
        );
        if self.ended_while_saving(RunState::Failed, at) {
            return;
        }
        match self.phase {
            Phase::Cancelling { .. } => self.cancelled(at),
            _ => self.failed(failure, scene, at),
        }
    }

    fn vanished(&mut self, scene: &Scene, at: &Moment) {
        // The run may be on its way to the cluster.
        if self.calling.is_in_flight() || matches!(self.phase, Phase::Submitting { .. }) {
            return;
        }
        let cancelling = self.phase == Phase::Cancelling { then: None };
        let never_arrived = cancelling && self.run.started.is_none();
        self.restore = if never_arrived {
            self.run_start()
        } else {
            self.restore_after(None, false, true)
        };
        if cancelling {
            self.cancelled(at);
        } else {
            self.forgotten(scene, at);
        }
    }

    /// Whether Weir would resubmit the job, strategy and checkpoint permitting.
    pub(super) fn may_resubmit(&self, scene: &Scene) -> Result<Restarts, Blocker> {
        self.can_start(scene)?;
        self.may_act(scene)?;
        let restarts = self.restarts(scene)?;
        // Giving a strategy to a job that does not checkpoint is asking for restarts without state.
        if self.checkpointed == Some(false) && !restarts.is_own() && !self.is_stateless(scene) {
            return Err(Blocker::NotCheckpointed);
        }
        Ok(restarts)
    }

    /// The run has failed, or could not be started, and `restore` is set.
    pub(super) fn failed(&mut self, failure: &Failure, scene: &Scene, at: &Moment) {
        if self.failed_on_trial(&failure.cause, at) || self.blames_new_size(failure, scene, at) {
            return;
        }
        let allowed = self
            .may_resubmit(scene)
            .and_then(|restarts| self.has_its_state(scene).map(|()| restarts));
        let (phase, change) = match allowed {
            Ok(restarts) => self.charge(failure, &restarts, at),
            Err(held_by) => {
                let change = Change::NotRecovered {
                    cause: failure.cause.clone(),
                    held_by,
                    restore_point: self.restore.path(),
                };
                (Phase::Failed, change)
            }
        };
        self.enter(phase, &change, at);
    }

    /// Charges a failure, and the restarts that Flink made before it, to the job's budget.
    pub(super) fn charge(
        &mut self,
        failure: &Failure,
        restarts: &Restarts,
        at: &Moment,
    ) -> (Phase, Change) {
        let strategy = restarts
            .strategy()
            .cloned()
            .unwrap_or(crate::restart::Strategy::None);
        let cause = failure.cause.clone();
        let spent = |attempts, detail| {
            (
                Phase::Failed,
                Change::BudgetSpent {
                    cause: cause.clone(),
                    strategy: strategy.to_string(),
                    attempts,
                    detail,
                },
            )
        };
        if let Some(handed) = &self.run.under {
            // Flink may give up for other reasons, such as a lack of slots, or under a strategy
            // that the program set in its code.
            let applied = failure
                .gave_up_under
                .as_deref()
                .is_none_or(|under| under == handed.type_name());
            for &before in failure.earlier.iter().filter(|_| applied) {
                self.budget.on_failure(&strategy, at.now - before, 0.0);
            }
            if applied && failure.gave_up_under.is_some() && *handed == strategy {
                let detail = format!(
                    "Flink gave up under its restart strategy, {strategy}, so its attempts are spent"
                );
                return spent(self.budget.attempts(), detail);
            }
        }
        match self
            .budget
            .on_failure(&strategy, at.now, at.jitter(&self.id))
        {
            Decision::Fail(exhausted) => spent(self.budget.attempts(), exhausted.to_string()),
            Decision::Restart { delay, .. } => (
                Phase::Waiting {
                    until: at.now + delay,
                    asked: false,
                },
                Change::BackingOff {
                    cause,
                    attempt: self.budget.attempts(),
                    strategy: strategy.to_string(),
                    delay,
                },
            ),
        }
    }

    /// Starts the job again at once, with a fresh budget, because a person asked.
    pub(super) fn start_again(&mut self, start_from: &StartFrom, at: &Moment) {
        self.restore = self.restore.overridden_by(start_from);
        self.budget = Budget::default();
        self.care.start_afresh();
        self.phase = Phase::Waiting {
            until: at.now,
            asked: true,
        };
        self.calling.start_over();
        self.trace = at.trace.clone().or(self.trace.take());
        (self.since, self.dirty) = (at.now, true);
    }

    /// The wait is over: chooses the next run's id, unless the restore point is still being sought.
    pub(super) fn start_run(&mut self, asked: bool, scene: &Scene, at: &Moment) {
        let rolled_back = self.choose_version(scene, at);
        let restarts = match if asked {
            self.restarts(scene)
        } else {
            self.may_resubmit(scene)
        } {
            Ok(restarts) => restarts,
            Err(held_by) => {
                let change = Change::NotStarted {
                    held_by,
                    restore_point: self.restore.path(),
                };
                return self.enter(Phase::Failed, &change, at);
            }
        };
        let from = match self.restore.clone() {
            Restore::Path(path) => Some(path),
            Restore::Empty => None,
            Restore::Unknown {
                folder: Some(_), ..
            } => return,
            _ if self.is_stateless(scene) => None,
            Restore::Gone => return self.enter(Phase::Failed, &Change::RestorePointGone, at),
            Restore::Unknown { folder, last_seen } => {
                let problem = "the job's configuration does not name it".to_owned();
                return self.enter(
                    Phase::Failed,
                    &Change::RestorePointUnknown {
                        problem,
                        folder,
                        last_seen,
                    },
                    at,
                );
            }
        };
        let under = restarts.shared_with_flink().cloned();
        self.run = Run {
            from: from.clone(),
            under,
            ..Run::new(new_run_id(&self.id, at))
        };
        let change = if asked {
            Change::Submitted { from }
        } else {
            Change::Resubmitted {
                attempt: self.budget.attempts(),
                from,
            }
        };
        // The old version has run before, so a refusal of it is worth another try.
        let asked = asked && !rolled_back;
        let asker = self.waiting_asker();
        self.enter(Phase::Submitting { asked }, &change, at);
        if let Some(asker) = asker {
            self.history.attribute_fresh(&asker);
        }
    }

    /// Who asked for a start that had to wait, and so comes after their call has been answered.
    fn waiting_asker(&self) -> Option<String> {
        let waits =
            |entry: &Entry| entry.state == JobState::Submitting && entry.reason.code != "submitted";
        let mut waiting = self.history().into_iter().rev().take_while(waits);
        waiting
            .find(|entry| entry.reason.code == "start_requested")?
            .asked_by
    }

    /// Takes in what a search of the checkpoint folder found: `Err` if it could not be read.
    pub(super) fn searched(
        &mut self,
        found: Result<Option<String>, String>,
        scene: &Scene,
        at: &Moment,
    ) {
        let Restore::Unknown { folder, last_seen } = self.restore.clone() else {
            return;
        };
        let seen_number = self.own_checkpoint().and_then(checkpoint_number);
        self.restore = match found {
            // A folder that lacks the checkpoint last seen is not the one that Flink writes to.
            Ok(Some(path)) if checkpoint_number(&path) >= seen_number => Restore::Path(path),
            Ok(None) if self.own_checkpoint().is_none() => self.run_start(),
            _ if self.is_stateless(scene) => Restore::Empty,
            found => {
                let problem = found.err().unwrap_or_else(|| {
                    "it lacks the checkpoint last seen, and any newer one".to_owned()
                });
                return self.enter(
                    Phase::Failed,
                    &Change::RestorePointUnknown {
                        problem,
                        folder,
                        last_seen,
                    },
                    at,
                );
            }
        };
        let path = self
            .restore
            .path()
            .filter(|path| Some(path) != self.run.from.as_ref());
        self.note(&Change::RestorePointFound { path }, at);
    }
}

/// The `N` of a path that ends in `chk-N`.
pub fn checkpoint_number(path: &str) -> Option<u64> {
    path.rsplit_once("chk-")?.1.parse().ok()
}
