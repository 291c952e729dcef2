//! Whether a run that Flink has not given up on makes progress.
//!
//! Each sign of trouble has a module that reads it from observations. [`Health`] puts them in
//! order, and says which changes are worth a [`Diagnosis`].

mod failures;
mod flow;
mod pauses;
mod stragglers;
mod symptom;
mod taskmanagers;
#[cfg(test)]
mod tests;

use std::time::Duration;

use serde::{Deserialize, Serialize};

use self::failures::Failures;
use self::flow::Flow;
use self::pauses::Pauses;
use self::stragglers::Stragglers;
pub use self::symptom::Diagnosis;
use self::symptom::Symptom;
pub use self::taskmanagers::Heartbeats;
use crate::id::FlinkJobId;
use crate::incidents::Kind;
use crate::observation::{JobObservation, Sample};
use crate::time::Time;

/// The coordinator acts only on a fresh diagnosis, so one that calls for action is repeated.
const REPEAT_AFTER: Duration = Duration::from_secs(30);
/// The adaptive scheduler waits 10 s for more slots at any start. New TaskManagers take longer.
const WAIT_FOR_SLOTS: Duration = Duration::from_mins(1);
const WAIT_FOR_TASKMANAGERS: Duration = Duration::from_mins(3);
/// A job that checkpoints rarely or never counts as recovered once it has run this long.
const SETTLED_AFTER: Duration = Duration::from_mins(1);
/// What a job showed longer ago says nothing of how it is now.
const SUSPECT_FOR: Duration = Duration::from_mins(2);

/// What the coordinator has announced of a job, and how its cluster is.
#[derive(Clone, Copy, Debug, Default)]
pub struct Circumstances {
    pub longest_pause: Duration,
    /// Set while a new size is on trial: how long that lasts.
    pub trial: Option<Duration>,
    /// Whether the coordinator has it as running, with no action under way.
    pub at_rest: bool,
    pub incident: Option<Kind>,
    pub elastic: bool,
    /// One silent TaskManager stops the checkpoints of its jobs and the metrics of all.
    pub taskmanager_silent: bool,
}

/// What the detector knows of one job's health.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Health {
    failures: Failures,
    pauses: Pauses,
    #[serde(skip)]
    flow: Flow,
    #[serde(skip)]
    stragglers: Stragglers,
    /// The run, and the start of its tasks, that the counters belong to.
    #[serde(skip)]
    attempt: Option<(FlinkJobId, Time)>,
    #[serde(skip)]
    waiting_since: Option<Time>,
    #[serde(skip)]
    suspected: Option<Time>,
    #[serde(skip)]
    reported: Option<(Option<Kind>, Time)>,
}

impl Health {
    /// Takes in one poll. The diagnosis is yet to be told how many jobs are ailing alongside.
    pub fn examine(&mut self, seen: &JobObservation, job: &Circumstances) -> Option<Diagnosis> {
        self.take_in(seen, job);
        let symptom = self.symptom(seen, job)?;
        let kind = symptom.kind();
        let is_news = match self.reported {
            _ if kind.is_none() && !(job.at_rest && job.incident.is_some()) => false,
            Some((reported, at)) if reported == kind => {
                let lasting = matches!(kind, None | Some(Kind::Hung)) || job.trial.is_some();
                let unheard = job.incident.is_none();
                let more = self.failures.has_untold();
                (unheard && more)
                    || (seen.at.since(at) >= REPEAT_AFTER && (lasting || unheard || more))
            }
            _ => true,
        };
        is_news.then(|| {
            self.reported = Some((kind, seen.at));
            symptom.diagnosis(seen.run.clone(), self.failures.tell(), seen.at)
        })
    }

    /// Whether the job looks as if it were hanging or crash-looping, or about to.
    pub fn is_suspect(&self, now: Time) -> bool {
        self.suspected.is_some_and(|at| now.since(at) < SUSPECT_FOR)
    }

    /// Whether it has learned something since the last call that is worth a commit.
    pub fn take_lesson(&mut self) -> bool {
        self.pauses.take_lesson()
    }

    fn take_in(&mut self, seen: &JobObservation, job: &Circumstances) {
        self.failures.take_in(seen);
        self.waiting_since = seen
            .vitals
            .waits_for_slots
            .then(|| self.waiting_since.unwrap_or(seen.at));
        let Some(sample) = &seen.sample else {
            self.suspected = None;
            return;
        };
        let attempt = Some((seen.run.clone(), sample.running_since));
        if self.attempt != attempt {
            self.attempt = attempt;
            self.pauses.start_over(seen.at);
            self.flow.start_over(&seen.parallelism);
            self.stragglers = Stragglers::default();
        }
        self.pauses.take_in(seen, sample, job.longest_pause);
        self.flow.take_in(seen, sample, job.trial);
        self.stragglers.take_in(seen, sample);
        let stalling = self
            .pauses
            .is_stalling(sample, job.longest_pause, &self.flow, seen.at);
        self.suspected = stalling.then_some(seen.at);
    }

    /// The gravest symptom, or [`Symptom::Healthy`]. Absent while it is too early to tell.
    fn symptom(&mut self, seen: &JobObservation, job: &Circumstances) -> Option<Symptom> {
        let now = seen.at;
        let patience = if job.elastic {
            WAIT_FOR_TASKMANAGERS
        } else {
            WAIT_FOR_SLOTS
        };
        if let Some(since) = self.waiting_since.filter(|at| now.since(*at) >= patience) {
            let waited = now.since(since);
            return Some(Symptom::WaitingForSlots { waited });
        }
        if self.failures.has_untold() || seen.sample.is_none() {
            return self.failures.symptom();
        }
        let sample = seen.sample.as_ref()?;
        if !job.taskmanager_silent {
            let (floor, flow) = (job.longest_pause, &self.flow);
            let stopped = self.pauses.symptom(seen, sample, floor, flow);
            if stopped.is_some() {
                return stopped;
            }
        }
        if !self.has_recovered(sample, job, now) {
            return None;
        }
        self.failures.recovered();
        let slower = job.trial.and_then(|trial| self.flow.slower(sample, trial));
        let healthy = Symptom::Healthy {
            uptime: sample.uptime,
        };
        let straggler = self.stragglers.symptom();
        // A straggler's incident opens only once a graver one has closed.
        let straggler = straggler.filter(|_| job.incident.is_none_or(|it| it == Kind::Straggler));
        Some(slower.or(straggler).unwrap_or(healthy))
    }

    fn has_recovered(&self, sample: &Sample, job: &Circumstances, now: Time) -> bool {
        let was_stuck = matches!(job.incident, Some(Kind::Hung | Kind::CheckpointsStopped));
        let settled = sample.uptime >= SETTLED_AFTER && self.suspected.is_none();
        let progressing = match self.pauses.checkpoints_on_time(sample, now) {
            Some(on_time) => on_time || (settled && !was_stuck),
            None => settled,
        };
        progressing && self.failures.are_over(sample, now)
    }
}
