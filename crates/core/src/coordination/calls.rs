//! The calls that a job's phase asks for, and what their answers mean.

use std::collections::BTreeSet;
use std::time::Duration;

use super::change::Change;
use super::fleet::{Fleet, Moment, Scene};
use super::job::{FlinkSpec, Job, Phase};
use super::restore::Restore;
use super::savepoint::Trigger;
use crate::graph::Parallelism;
use crate::id::{FlinkJobId, JobId};
use crate::observation::{Failure, ListedJob, RunState};
use crate::time::Time;

/// A run that was only just submitted refuses calls for a moment, so the first repeat comes soon.
const FIRST_RETRY: Duration = Duration::from_millis(200);
const LONGEST_RETRY: Duration = Duration::from_secs(15);
/// Between two waits for a savepoint.
const PAUSE: Duration = Duration::from_millis(200);
/// Failures in a row at which a call is worth an entry in the history.
const FAILURES_WORTH_NOTING: u32 = 4;

/// One call to make, with no choices left.
#[derive(Clone, Debug, PartialEq)]
pub struct Order {
    pub job: JobId,
    /// Hand it back with the answer.
    pub ticket: u64,
    pub call: Call,
    /// The W3C `traceparent` of the decision behind it.
    pub trace: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Call {
    Submit(Submission),
    Rescale {
        run: FlinkJobId,
        to: Parallelism,
    },
    /// A rescale of those vertices in `to` that the run has, before its graph is known.
    CarrySize {
        run: FlinkJobId,
        to: Parallelism,
    },
    Savepoint {
        run: FlinkJobId,
        trigger: Trigger,
    },
    Cancel {
        run: FlinkJobId,
    },
    FindCheckpoint {
        folder: String,
        instance_credentials: bool,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Submission {
    pub run: FlinkJobId,
    /// With Weir's additions to its configuration.
    pub spec: FlinkSpec,
    pub from: Option<String>,
    pub(super) flink_name: String,
    /// The runs of other submitted jobs that go by the same name.
    pub(super) siblings: BTreeSet<FlinkJobId>,
}

impl Submission {
    /// The answer that a listing, taken right before the submission, gives in its place.
    pub fn answered_by(&self, listing: &[ListedJob]) -> Option<Answer> {
        if listing.iter().any(|listed| listed.id == self.run) {
            return Some(Answer::Done);
        }
        let is_rival = |listed: &&ListedJob| {
            listed.state.is_live()
                && listed.name == self.flink_name
                && !self.siblings.contains(&listed.id)
        };
        listing
            .iter()
            .find(is_rival)
            .map(|rival| Answer::NameTaken(rival.id.clone()))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Done,
    NameTaken(FlinkJobId),
    /// The newest complete checkpoint in the folder.
    Found(Option<String>),
    /// The savepoint is complete. With `stop_error`, a run that was to end with it goes on.
    Saved {
        path: String,
        stop_error: Option<String>,
    },
    /// The savepoint is still being taken.
    InProgress,
    /// The run is over, and Flink does not say what became of the savepoint.
    RunOver,
    /// The call has had no effect, and would have none if repeated.
    Refused(String),
    /// The call may or may not have had its effect.
    Unknown(String),
}

/// How the call of the current phase stands. Not stored: after a crash the call is made again.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Calling {
    /// Changes with each phase, so that a late answer is not taken for that of a later call.
    ticket: u64,
    /// A job has one call under way at most, or two could reach Flink in the wrong order.
    in_flight: bool,
    done: bool,
    failures: u32,
    not_before: Time,
}

impl Calling {
    pub(super) fn start_over(&mut self) {
        *self = Self {
            ticket: self.ticket + 1,
            in_flight: self.in_flight,
            ..Self::default()
        };
    }

    pub(super) fn is_in_flight(&self) -> bool {
        self.in_flight
    }

    pub(super) fn not_before(&self) -> Time {
        self.not_before
    }

    pub(super) fn pause(&mut self, now: Time) {
        self.not_before = now + PAUSE;
    }

    pub(super) fn finish(&mut self) {
        self.done = true;
    }

    pub(super) fn is_finished(&self) -> bool {
        self.done
    }
}

impl Fleet {
    /// Tells a submission which runs of its name are Weir's own.
    pub(super) fn with_siblings(&self, mut order: Order) -> Order {
        if let Call::Submit(submission) = &mut order.call {
            let is_sibling =
                |job: &&Job| job.spec.is_some() && job.flink_name == submission.flink_name;
            let siblings = self.jobs_on(&order.job.cluster()).filter(is_sibling);
            submission.siblings = siblings.map(|job| job.run.id.clone()).collect();
        }
        order
    }

    pub fn answer(&mut self, id: &JobId, ticket: u64, mut answer: Answer, at: &Moment) {
        self.edit(id, |job, scene| {
            if let Answer::Refused(error)
            | Answer::Unknown(error)
            | Answer::Saved {
                stop_error: Some(error),
                ..
            } = &mut answer
            {
                job.secrets().hide(error);
            }
            job.calling.in_flight = false;
            if job.calling.ticket == ticket {
                job.answered(answer, scene, at);
            }
        });
    }
}

impl Job {
    pub(super) fn advance(&mut self, scene: &Scene, at: &Moment) -> Option<Order> {
        if self.calling.in_flight || scene.silence(at.now).is_some() {
            return None;
        }
        if let Phase::Waiting {
            until,
            asked: false,
        } = self.phase
            && self.holds_back_recovery(until, scene, at)
        {
            return None;
        }
        if let Phase::Waiting { until, asked } = self.phase
            && at.now >= until
        {
            self.start_run(asked, scene, at);
        }
        if self.calling.done || at.now < self.calling.not_before {
            return None;
        }
        let run = self.run.id.clone();
        let call = match (&self.phase, &self.restore) {
            (Phase::Submitting { .. }, _) => Call::Submit(self.submission()?),
            (Phase::Saving { trigger }, _) => Call::Savepoint {
                run,
                trigger: trigger.clone(),
            },
            (Phase::Rescaling { to, .. }, _)
                if self.trial.is_some() && self.run.state.is_none() =>
            {
                Call::CarrySize {
                    run,
                    to: to.clone(),
                }
            }
            (Phase::Rescaling { to, .. }, _) => Call::Rescale {
                run,
                to: to.clone(),
            },
            (Phase::Withdrawing, _) => Call::Rescale {
                run,
                to: self.parallelism.clone(),
            },
            (Phase::Cancelling { .. }, _) => Call::Cancel { run },
            (
                Phase::Waiting { .. },
                Restore::Unknown {
                    folder: Some(folder),
                    ..
                },
            ) => Call::FindCheckpoint {
                folder: folder.clone(),
                instance_credentials: scene.config.on_call.instance_credentials,
            },
            _ => return None,
        };
        if let Call::Rescale { to, .. } | Call::CarrySize { to, .. } = &call {
            self.dirty |= self.run.requests.ask(to);
        }
        self.calling.in_flight = true;
        Some(Order {
            job: self.id.clone(),
            ticket: self.calling.ticket,
            call,
            trace: self.trace.clone(),
        })
    }

    fn answered(&mut self, answer: Answer, scene: &Scene, at: &Moment) {
        let running = self.run.state == Some(RunState::Running);
        match (self.phase.clone(), answer) {
            (Phase::Waiting { .. }, Answer::Found(found)) => self.searched(Ok(found), scene, at),
            (Phase::Waiting { .. }, Answer::Refused(problem) | Answer::Unknown(problem)) => {
                self.searched(Err(problem), scene, at)
            }
            (Phase::Saving { trigger }, answer) => {
                self.savepoint_answered(trigger.stop, answer, at)
            }
            (Phase::Submitting { .. }, Answer::Done) => self.accepted(at),
            (Phase::Submitting { .. }, Answer::NameTaken(by)) => {
                self.enter(
                    Phase::Failed,
                    &Change::NameTaken {
                        name: self.flink_name.clone(),
                        by,
                    },
                    at,
                );
            }
            (Phase::Submitting { asked: true }, Answer::Refused(error)) if !self.is_upgrading() => {
                self.enter(Phase::Failed, &Change::SubmissionRefused { error }, at);
            }
            // A program that started before may be held up by an outage, so this is one more failure.
            (Phase::Submitting { .. }, Answer::Refused(cause)) => {
                self.failed(
                    &Failure {
                        cause,
                        gave_up_under: None,
                        earlier: Vec::new(),
                    },
                    scene,
                    at,
                );
            }
            (Phase::Rescaling { .. }, Answer::Refused(error)) if running => {
                self.enter(Phase::Watching, &Change::RescaleRefused { error }, at);
            }
            (Phase::Withdrawing, Answer::Done | Answer::Refused(_)) => {
                self.enter(Phase::Watching, &Change::RescaleWithdrawn, at)
            }
            (Phase::Cancelling { .. }, Answer::Refused(error)) if running => {
                self.enter(Phase::Watching, &Change::CancelRefused { error }, at);
            }
            (_, Answer::Refused(error) | Answer::Unknown(error)) => self.call_again(error, at),
            _ => self.calling.done = true,
        }
    }

    pub(super) fn call_again(&mut self, error: String, at: &Moment) {
        let wait = FIRST_RETRY
            .saturating_mul(2_u32.saturating_pow(self.calling.failures))
            .min(LONGEST_RETRY);
        self.calling.not_before = at.now + wait;
        self.calling.failures = self.calling.failures.saturating_add(1);
        if self.calling.failures == FAILURES_WORTH_NOTING {
            self.reason = self.note(&Change::CallFailed { error }, at);
        }
    }

    /// Flink has the run. Flink 2 ignores a size given with the submission, so it is asked for now.
    pub(super) fn accepted(&mut self, at: &Moment) {
        if let Some(trial) = &mut self.trial {
            trial.since = at.now;
        }
        let run = self.run.id.clone();
        match self.size.clone() {
            Some(size) => {
                self.parallelism.clone_from(&size);
                self.rescale(
                    size,
                    &Change::RestoringSize {
                        run,
                        slots: self.slots(),
                    },
                    true,
                    at,
                );
            }
            None => self.enter(Phase::Watching, &Change::Accepted { run }, at),
        }
    }
}
