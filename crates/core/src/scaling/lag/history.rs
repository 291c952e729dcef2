//! A job's traffic over the last eight days, in a few kilobytes.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::time::Time;

/// Eight days at the usual step, so that the same day of last week is still there.
const MOST_STEPS: usize = 8 * 24 * 4;

/// Bursts are resolved to this part of a step.
const SLICES: i64 = 15;

/// A gap of a step is bridged, or of this long where steps are shorter.
const BRIDGED_MS: i64 = 300_000;

/// How many steps back a backlog is traced.
const BACKLOG_STEPS: usize = 3;

/// One step of the traffic, in records a second.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Step(
    /// The mean.
    pub f32,
    /// The least capacity that would have kept the lag within the slack.
    pub f32,
);

/// An `Option<Step>` in two thirds of its size, since the steps are most of a job's memory.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(from = "Option<Step>", into = "Option<Step>")]
struct MaybeStep(Step);

impl From<Option<Step>> for MaybeStep {
    fn from(step: Option<Step>) -> Self {
        Self(step.unwrap_or(Step(f32::NAN, f32::NAN)))
    }
}

impl From<MaybeStep> for Option<Step> {
    fn from(MaybeStep(step): MaybeStep) -> Self {
        (!step.0.is_nan()).then_some(step)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct History {
    steps: VecDeque<MaybeStep>,
    slice_ms: i64,
    /// The number of the open slice, counted from the epoch, and the rates seen in it.
    slice: i64,
    seen: (f64, u32),
    /// The rates of the latest slices, newest first.
    recent: VecDeque<f32>,
    /// Of the open step: the sum and number of its slices' rates, and its need so far.
    open: (f64, u32, f64),
}

impl History {
    /// Oldest first. A step in which the job was not seen is empty.
    pub(super) fn steps(&self) -> impl ExactSizeIterator<Item = Option<Step>> {
        self.steps.iter().map(|&step| step.into())
    }

    pub(super) fn step_seconds(&self) -> f64 {
        (self.slice_ms * SLICES) as f64 / 1000.0
    }

    /// The number of the open step, counted from the epoch.
    pub(super) fn step(&self) -> i64 {
        self.slice.div_euclid(SLICES)
    }

    pub(super) fn record(&mut self, rate: f64, step_seconds: f64, slack: f64, now: Time) {
        let slice_ms = ((step_seconds * 1000.0) as i64 / SLICES).max(1);
        let slice = now.as_millis().div_euclid(slice_ms);
        let passed = slice.saturating_sub(self.slice);
        if slice_ms != self.slice_ms || !(-SLICES..MOST_STEPS as i64 * SLICES).contains(&passed) {
            *self = Self {
                slice_ms,
                slice,
                ..Self::default()
            };
        }
        // A short gap, such as a restart, is bridged.
        let gap = slice.saturating_sub(self.slice);
        let bridge = (gap <= SLICES.max(BRIDGED_MS / slice_ms)).then_some(rate);
        while self.slice < slice {
            let (sum, count) = std::mem::take(&mut self.seen);
            match (count > 0).then(|| sum / f64::from(count)).or(bridge) {
                Some(rate) => self.close_slice(rate, slack),
                None => self.recent.clear(),
            }
            self.slice += 1;
            if self.slice.rem_euclid(SLICES) == 0 {
                self.close_step();
            }
        }
        self.seen = (self.seen.0 + rate, self.seen.1.saturating_add(1));
    }

    fn close_slice(&mut self, rate: f64, slack: f64) {
        self.recent.push_front(rate as f32);
        self.recent.truncate(BACKLOG_STEPS * SLICES as usize);
        // What arrived in any span has to be read within that span and the slack.
        let slack = slack * 1000.0 / self.slice_ms as f64;
        let (mut arrived, mut need) = (0.0, 0.0_f64);
        for (slices, &rate) in (1..).zip(&self.recent) {
            arrived += f64::from(rate);
            need = need.max(arrived / (f64::from(slices) + slack));
        }
        // A backlog that has stopped growing is not charged to the quieter time after it.
        self.open = (
            self.open.0 + rate,
            self.open.1 + 1,
            self.open.2.max(need.min(rate)),
        );
    }

    fn close_step(&mut self) {
        let (sum, count, need) = std::mem::take(&mut self.open);
        let mean = sum / f64::from(count);
        if self.steps.len() >= MOST_STEPS {
            self.steps.pop_front();
        }
        // This is the largest thing kept of a job, so it gets no room to spare.
        self.steps.reserve_exact(1);
        let step = (count > 0).then(|| Step(mean as f32, need.max(mean) as f32));
        self.steps.push_back(step.into());
    }
}
