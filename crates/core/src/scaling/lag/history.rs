//! A job's traffic over the last eight days, in a few kilobytes.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::coded;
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
#[derive(Clone, Copy, Debug, Deserialize)]
pub(super) struct Step(
    /// The mean.
    pub f32,
    /// The least capacity that would have kept the lag within the slack.
    pub f32,
);

/// Oldest first, each as two codes. They are the largest thing kept of a job, in memory, on disk
/// and in NATS.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(from = "StoredSteps")]
struct Steps(#[serde(serialize_with = "serde_bytes::serialize")] Vec<u8>);

const STEP_BYTES: usize = 2 * size_of::<u16>();

#[derive(Deserialize)]
#[serde(untagged)]
enum StoredSteps {
    Coded(#[serde(with = "serde_bytes")] Vec<u8>),
    FirstFormat(Vec<Option<Step>>),
}

impl From<StoredSteps> for Steps {
    fn from(stored: StoredSteps) -> Self {
        Self(match stored {
            StoredSteps::Coded(bytes) => bytes,
            StoredSteps::FirstFormat(steps) => steps.into_iter().flat_map(Self::encode).collect(),
        })
    }
}

impl Steps {
    fn encode(step: Option<Step>) -> [u8; STEP_BYTES] {
        let rates = [step.map(|it| it.0), step.map(|it| it.1)];
        let [[a, b], [c, d]] = rates.map(|it| coded::encode(it.map(f64::from)).to_le_bytes());
        [a, b, c, d]
    }

    fn decode(&[a, b, c, d]: &[u8; STEP_BYTES]) -> Option<Step> {
        let rate = |bytes| Some(coded::decode(u16::from_le_bytes(bytes))? as f32);
        Some(Step(rate([a, b])?, rate([c, d])?))
    }

    fn push(&mut self, step: Option<Step>) {
        if self.0.len() >= MOST_STEPS * STEP_BYTES {
            self.0.drain(..STEP_BYTES);
        }
        self.0.reserve_exact(STEP_BYTES);
        self.0.extend(Self::encode(step));
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct History {
    steps: Steps,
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
        self.steps.0.as_chunks().0.iter().map(Steps::decode)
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
        let step = (count > 0).then(|| Step(mean as f32, need.max(mean) as f32));
        self.steps.push(step);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_steps_of_the_first_format_are_read_and_stored_again() {
        let first = serde_json::json!({ "steps": [[0.0, 0.0], null, [1200.0, 1500.5]] });
        let read: History = rmp_serde::from_slice(&rmp_serde::to_vec(&first).unwrap()).unwrap();
        let stored = rmp_serde::to_vec_named(&read).unwrap();
        let steps: Vec<_> = rmp_serde::from_slice::<History>(&stored)
            .unwrap()
            .steps()
            .collect();
        let [Some(Step(0.0, 0.0)), None, Some(Step(mean, need))] = steps[..] else {
            panic!("{steps:?}")
        };
        assert!((mean - 1200.0).abs() < 0.4 && (need - 1500.5).abs() < 0.5);
    }
}
