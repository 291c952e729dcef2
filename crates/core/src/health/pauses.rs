//! Operators and checkpoints that stand still, measured against the pauses that the job is known
//! to come out of by itself.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::flow::Flow;
use super::symptom::{Symptom, short_name};
use crate::id::VertexId;
use crate::observation::{JobObservation, Reading, Sample};
use crate::time::Time;
use crate::vitals::{Pace, Subtask};

/// The share of its time that a task without progress must have been busy. An idle or a
/// backpressured one waits for others.
const STALLED_BUSY: f64 = 0.9;
/// Flink refreshes its metrics every 10 s, so one poll may bring no new sample.
const FRESH_FOR: Duration = Duration::from_secs(15);
/// For a task in its first record, or before the first checkpoint: it may be loading a model.
const SLOW_START: Duration = Duration::from_mins(5);
/// A job that checkpoints rarely is allowed pauses of three intervals, up to this.
const LONGEST_BY_INTERVAL: Duration = Duration::from_mins(5);
/// Without a checkpoint to confirm it, a pause has to be this many times as long.
const WITHOUT_CHECKPOINTS: u32 = 6;
/// Longer than a week, so that a weekly window stays known.
const REMEMBER_FOR: Duration = Duration::from_hours(8 * 24);
/// A pause that keeps coming, even a little shorter, is not forgotten. Each renewal is a commit.
const RENEW_AFTER: Duration = Duration::from_hours(12);
/// A pause that returns this soon after a restart may be the job's normal work, being replayed.
const REPLAYED_WITHIN: Duration = Duration::from_mins(10);

/// A vertex or subtask, as it was when it last made progress.
#[derive(Clone, Debug, PartialEq)]
struct Mark {
    then: Subtask,
    /// By its own clock, which frozen metrics stop.
    stalled: Duration,
    /// When that clock last moved.
    fresh: Time,
}

impl Mark {
    fn is_in_first_record(&self) -> bool {
        self.then.records <= 1
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Pauses {
    /// The longest pause or checkpoint that ended by itself, and when.
    longest: Option<(Duration, Time)>,
    /// When it was last found hung, unless it has restarted since.
    hung: Option<Time>,
    /// How many hangs in a row ended in a restart, and when the last did.
    restarts: Option<(u32, Time)>,
    #[serde(skip)]
    marks: BTreeMap<(VertexId, Option<u32>), Mark>,
    /// As last read, and when.
    #[serde(skip)]
    pace: Option<(Pace, Time)>,
    #[serde(skip)]
    has_lesson: bool,
}

impl Pauses {
    pub(super) fn start_over(&mut self, now: Time) {
        // With no marks, it is the detector that has started anew.
        if !std::mem::take(&mut self.marks).is_empty() && self.hung.take().is_some() {
            let before = self.restarts.map_or(0, |(restarts, _)| restarts);
            self.restarts = Some((before.saturating_add(1), now));
        }
        self.pace = None;
    }

    pub(super) fn take_lesson(&mut self) -> bool {
        std::mem::take(&mut self.has_lesson)
    }

    pub(super) fn take_in(&mut self, seen: &JobObservation, sample: &Sample, floor: Duration) {
        let now = seen.at;
        if let Some(pace) = &seen.vitals.pace {
            let slowest = match self.longest {
                None => pace.slowest_ever,
                Some(_) => pace.slowest_recent,
            };
            self.learn(slowest, floor, now);
            self.pace = Some((pace.clone(), now));
        }
        for (vertex, reading) in &sample.vertices {
            if let Reading::Counters(counters) = reading
                && let Some(times) = counters.times
            {
                let whole = Subtask {
                    index: 0,
                    records: counters.records_in.saturating_add(counters.records_out),
                    busy_ms: times.busy_ms,
                    clock_ms: times.clock_ms(),
                };
                self.mark((vertex.clone(), None), whole, floor, now);
            }
        }
        for (vertex, subtasks) in &seen.vitals.subtasks {
            for subtask in subtasks {
                self.mark((vertex.clone(), Some(subtask.index)), *subtask, floor, now);
            }
        }
        if self.stalled(now).is_none() && self.checkpoints_on_time(sample, now) != Some(false) {
            self.hung = None;
            self.restarts
                .take_if(|(_, at)| now.since(*at) > REPLAYED_WITHIN);
        }
    }

    fn mark(&mut self, of: (VertexId, Option<u32>), read: Subtask, floor: Duration, now: Time) {
        let anew = Mark {
            then: read,
            stalled: Duration::ZERO,
            fresh: now,
        };
        let mark = self.marks.entry(of).or_insert_with(|| anew.clone());
        let passed_ms = read.clock_ms - mark.then.clock_ms;
        let passed = Duration::try_from_secs_f64(passed_ms / 1000.0).unwrap_or_default();
        let busy = read.busy_ms - mark.then.busy_ms >= STALLED_BUSY * passed_ms;
        if read.records != mark.then.records || passed_ms < 0.0 || !busy {
            let ended = std::mem::replace(mark, anew).stalled;
            self.learn(ended, floor, now);
        } else if passed > mark.stalled {
            (mark.stalled, mark.fresh) = (passed, now);
        }
    }

    fn learn(&mut self, pause: Duration, floor: Duration, now: Time) {
        let known = self.longest.filter(|(_, at)| now.since(*at) < REMEMBER_FOR);
        if known.is_none_or(|(longest, _)| pause > longest) {
            self.longest = Some((pause, now));
            self.has_lesson |= pause.saturating_mul(2) > floor;
        } else if let Some((longest, at)) = known
            && pause.saturating_mul(2) >= longest
            && now.since(at) > RENEW_AFTER
        {
            self.longest = Some((longest, now));
            self.has_lesson |= longest.saturating_mul(2) > floor;
        }
    }

    fn longest(&self) -> Duration {
        self.longest.map_or(Duration::ZERO, |(longest, _)| longest)
    }

    /// The task that has been busy without progress for the longest, by metrics that are fresh.
    fn stalled(&self, now: Time) -> Option<(&(VertexId, Option<u32>), &Mark)> {
        let marks = self.marks.iter();
        marks
            .filter(|(_, mark)| !mark.stalled.is_zero() && now.since(mark.fresh) <= FRESH_FOR)
            .max_by_key(|(_, mark)| mark.stalled)
    }

    /// The pace, how long the tasks have run without completing a checkpoint, and whether they
    /// ever have.
    fn quiet(&self, sample: &Sample, now: Time) -> Option<(&Pace, Duration, bool)> {
        let (pace, read) = self.pace.as_ref()?;
        let uptime = sample.uptime.saturating_sub(now.since(*read));
        let own = pace.completed.filter(|ago| *ago < uptime);
        Some((pace, own.unwrap_or(uptime), own.is_some()))
    }

    /// Absent if the job does not checkpoint.
    pub(super) fn checkpoints_on_time(&self, sample: &Sample, now: Time) -> Option<bool> {
        let (pace, quiet, any) = self.quiet(sample, now)?;
        let slack = pace.slowest_recent.saturating_add(FRESH_FOR);
        Some(any && quiet <= pace.interval.saturating_add(slack))
    }

    /// Whether the job is well on its way to being called hung.
    pub(super) fn is_stalling(
        &self,
        sample: &Sample,
        floor: Duration,
        flow: &Flow,
        now: Time,
    ) -> bool {
        let early = self.longest().saturating_add(floor / 4);
        let stalled = self.stalled(now).map(|(_, mark)| mark);
        if stalled.is_some_and(Mark::is_in_first_record) {
            return false;
        }
        match self.quiet(sample, now) {
            Some((pace, _, any)) => {
                any && pace.pending > Some(early)
                    && (stalled.is_some() || !flow.is_plain_backpressure())
            }
            None => stalled.is_some_and(|mark| mark.stalled > early),
        }
    }

    pub(super) fn symptom(
        &mut self,
        seen: &JobObservation,
        sample: &Sample,
        floor: Duration,
        flow: &Flow,
    ) -> Option<Symptom> {
        let usual = floor.max(self.longest().saturating_mul(2));
        if let Some(hang) = self.hang(seen, sample, usual, flow) {
            self.hung = Some(seen.at);
            return Some(hang);
        }
        let (pace, quiet, any) = self.quiet(sample, seen.at)?;
        let mut allowed = usual.max(pace.interval).saturating_mul(3);
        if pace.failure.is_none() && !any {
            allowed = allowed.max(SLOW_START);
        }
        let only_slow = pace.failure.is_none() && flow.is_plain_backpressure();
        (quiet > pace.interval.saturating_add(allowed) && !only_slow).then(|| {
            Symptom::CheckpointsStopped {
                quiet,
                interval: pace.interval,
                usual: self.longest(),
                cause: pace.failure.clone(),
            }
        })
    }

    /// Two signs have to agree: a task is busy without progress, and something waits for it.
    fn hang(
        &self,
        seen: &JobObservation,
        sample: &Sample,
        usual: Duration,
        flow: &Flow,
    ) -> Option<Symptom> {
        let ((vertex, subtask), mark) = self.stalled(seen.at)?;
        let checkpoints = self.quiet(sample, seen.at);
        let mut allowed = match checkpoints {
            Some((pace, ..)) => usual.max(pace.interval.saturating_mul(3).min(LONGEST_BY_INTERVAL)),
            None => usual.saturating_mul(WITHOUT_CHECKPOINTS),
        };
        let starting = checkpoints.is_some_and(|(_, _, any)| !any);
        match self.restarts {
            // Doubling lets a long pause that is no hang come to its end, and be learned.
            Some((restarts, _)) => allowed = allowed.saturating_mul(2_u32.saturating_pow(restarts)),
            None if starting => allowed = allowed.max(SLOW_START),
            None => {}
        }
        if mark.is_in_first_record() {
            allowed = allowed.max(SLOW_START);
        }
        let stalled = match checkpoints {
            // The first sample after the hang may have come late, so the checkpoint tells the time.
            Some((pace, quiet, _)) => {
                let late = quiet.saturating_sub(pace.interval);
                // Checkpoints that time out are each under way only briefly.
                let overdue = match pace.failure {
                    Some(_) => late,
                    None => late.min(pace.pending?),
                };
                let agree = mark.stalled >= allowed / 20 * 9 && !overdue.is_zero();
                agree.then_some(overdue)?
            }
            None => flow.is_held_up().then_some(mark.stalled)?,
        };
        let name = seen.graph.vertex(vertex).map_or("", |it| &it.name);
        (stalled >= allowed).then(|| Symptom::Hung {
            vertex: short_name(name),
            subtask: *subtask,
            stalled,
            holds_checkpoint: checkpoints.is_some(),
            allowed,
        })
    }
}
