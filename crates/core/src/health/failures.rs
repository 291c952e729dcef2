//! A job's failures, across restarts and resubmissions. They come from Flink's exception history,
//! to which a rescale adds nothing.

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::symptom::{Symptom, short_name};
use crate::id::FlinkJobId;
use crate::observation::{JobObservation, Sample};
use crate::time::Time;

/// This many failures are a loop, if they come within `LOOP_WITHIN` or from one restore point.
const LOOP_FAILURES: usize = 3;
const LOOP_WITHIN: Duration = Duration::from_mins(5);
/// A loop is over once the job has run for twice as long as between its failures, and this long.
const LOOP_OVER_AFTER: Duration = Duration::from_secs(10);
/// Of a job that Weir meets for the first time, older failures are no news.
const NEWS_AT_FIRST_SIGHT: Duration = Duration::from_mins(1);
const MOST_UNTOLD: usize = 1000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Latest {
    cause: String,
    task: Option<String>,
    restore_point: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Failures {
    /// The run last seen, and its newest exception by Flink's clock.
    counted: Option<(FlinkJobId, Time)>,
    /// The last run that ended in failure.
    ended: Option<FlinkJobId>,
    /// When the last few came, even if the job recovered in between.
    times: VecDeque<Time>,
    /// When the first came since the job was last well, and how many there have been.
    streak: Option<(Time, u32)>,
    latest: Option<Latest>,
    /// How many in a row had the cause and the restore point of the latest.
    alike: u32,
    /// How many in a row had its restore point.
    without_progress: u32,
    untold: Vec<Time>,
    #[serde(skip)]
    restore_point: Option<String>,
}

impl Failures {
    pub(super) fn take_in(&mut self, seen: &JobObservation) {
        let latest = seen.checkpoints.as_ref().and_then(|it| it.latest.as_ref());
        let mut newer_point = latest.map(|latest| latest.path.clone());
        let completed = seen.vitals.pace.as_ref().and_then(|pace| pace.completed);
        let first_sight = self.counted.is_none();
        let counted = self.counted.take().filter(|(run, _)| *run == seen.run);
        let mut newest = counted.map_or(Time::default(), |(_, newest)| newest);
        for exception in &seen.vitals.exceptions {
            if exception.at > newest && !(first_sight && exception.age > NEWS_AT_FIRST_SIGHT) {
                // A checkpoint that completed after a failure was not its restore point.
                if let Some(point) =
                    newer_point.take_if(|_| completed.is_none_or(|ago| ago >= exception.age))
                {
                    self.restore_point = point;
                }
                let at = seen.at - exception.age;
                self.count(at, &exception.cause, exception.task.as_deref());
                if self.untold.len() < MOST_UNTOLD {
                    self.untold.push(at);
                }
            }
            newest = newest.max(exception.at);
        }
        self.counted = Some((seen.run.clone(), newest));
        if let Some(point) = newer_point {
            self.restore_point = point;
        }
        if let Some(failure) = &seen.failure
            && self.ended.replace(seen.run.clone()).as_ref() != Some(&seen.run)
        {
            self.count(seen.at, &failure.cause, None);
        }
    }

    fn count(&mut self, at: Time, cause: &str, task: Option<&str>) {
        // Messages differ in ids, ports and times.
        let words = |text: &str| text.replace(|c: char| c.is_ascii_digit(), "");
        let before = self.latest.as_ref();
        let same_point = before.filter(|before| before.restore_point == self.restore_point);
        let same_cause = same_point.filter(|before| words(&before.cause) == words(cause));
        self.without_progress = same_point.map_or(1, |_| self.without_progress.saturating_add(1));
        self.alike = same_cause.map_or(1, |_| self.alike.saturating_add(1));
        self.latest = Some(Latest {
            cause: cause.to_owned(),
            task: task.map(short_name),
            restore_point: self.restore_point.clone(),
        });
        let (_, failures) = self.streak.get_or_insert((at, 0));
        *failures = failures.saturating_add(1);
        self.times.push_back(at);
        if self.times.len() > LOOP_FAILURES {
            self.times.pop_front();
        }
    }

    /// The time that the last few failures took, if they make a loop.
    fn loop_span(&self) -> Option<Duration> {
        let span = self.times.back()?.since(*self.times.front()?);
        let looping = span <= LOOP_WITHIN || self.without_progress as usize >= LOOP_FAILURES;
        (self.times.len() == LOOP_FAILURES && looping).then_some(span)
    }

    pub(super) fn symptom(&self) -> Option<Symptom> {
        let (since, failures) = self.streak?;
        let Latest {
            cause,
            task,
            restore_point,
        } = self.latest.clone()?;
        match self.loop_span() {
            Some(_) if self.alike as usize >= LOOP_FAILURES => Some(Symptom::RecurringError {
                cause,
                task,
                failures: self.alike,
                restore_point,
                since,
            }),
            Some(_) => Some(Symptom::CrashLoop {
                cause,
                task,
                failures: failures.max(LOOP_FAILURES as u32),
                since,
            }),
            // The end of a run has a verdict of its own.
            None => self
                .has_untold()
                .then_some(Symptom::TaskFailed { cause, task, since }),
        }
    }

    pub(super) fn has_untold(&self) -> bool {
        !self.untold.is_empty()
    }

    /// The restarts by Flink that no diagnosis has had yet.
    pub(super) fn tell(&mut self) -> Vec<Time> {
        std::mem::take(&mut self.untold)
    }

    pub(super) fn are_over(&self, sample: &Sample, now: Time) -> bool {
        let Some(&last) = self.times.back().filter(|_| self.streak.is_some()) else {
            return true;
        };
        // Two gaps lie between three failures.
        let quiet = self
            .loop_span()
            .map(|it| it.clamp(LOOP_OVER_AFTER, LOOP_WITHIN));
        sample.uptime.min(now.since(last)) >= quiet.unwrap_or_default()
    }

    pub(super) fn recovered(&mut self) {
        if self.streak.take().is_some() && self.loop_span().is_some() {
            self.times.clear();
        }
        (self.latest, self.alike, self.without_progress) = (None, 0, 0);
    }
}
