//! What a vertex did over a span of time, and a sliding window of that.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

/// Totals over one span. Every rate and share is a ratio of two of them, so all cover the same
/// time. Times are those of an average subtask, in seconds.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(from = "Vec<f32>", into = "Vec<f32>")]
pub(super) struct Flow {
    pub seconds: f64,
    pub records_in: f64,
    pub records_out: f64,
    pub backlog_growth: f64,
    pub busy: f64,
    pub backpressured: f64,
    /// Busy time, and the time that a source waited for records that were there to be fetched.
    pub work: f64,
}

impl Flow {
    fn totals(self) -> [f64; 7] {
        [
            self.seconds,
            self.records_in,
            self.records_out,
            self.backlog_growth,
            self.busy,
            self.backpressured,
            self.work,
        ]
    }

    fn from_totals(totals: impl IntoIterator<Item = f64>) -> Self {
        let mut totals = totals.into_iter();
        let mut next = || totals.next().unwrap_or(0.0);
        Self {
            seconds: next(),
            records_in: next(),
            records_out: next(),
            backlog_growth: next(),
            busy: next(),
            backpressured: next(),
            work: next(),
        }
    }

    pub(super) fn plus(self, other: Self, weight: f64) -> Self {
        let pairs = self.totals().into_iter().zip(other.totals());
        Self::from_totals(pairs.map(|(ours, theirs)| ours + theirs * weight))
    }

    /// This flow followed by `newer`, where a second counts for less the older it is.
    pub(super) fn faded_into(self, newer: Self, memory: f64) -> Self {
        newer.plus(self, (-newer.seconds / memory).exp())
    }

    /// The same flow over one second, which turns totals into rates and shares.
    pub(super) fn per_second(self) -> Option<Self> {
        (self.seconds > 0.0).then(|| Self::default().plus(self, 1.0 / self.seconds))
    }

    /// The records that reached a source: those it read, and those it left.
    pub(super) fn arrivals(self) -> f64 {
        (self.records_in + self.backlog_growth).max(0.0)
    }
}

// A job stores several flows for each vertex, so they go without field names or needless digits.
impl From<Flow> for Vec<f32> {
    fn from(flow: Flow) -> Self {
        flow.totals().map(|total| total as f32).into()
    }
}

impl From<Vec<f32>> for Flow {
    fn from(totals: Vec<f32>) -> Self {
        Self::from_totals(totals.into_iter().map(f64::from))
    }
}

/// A window is kept in this many parts, however often it is sampled.
const PARTS: f64 = 6.0;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct Window {
    newest_first: VecDeque<Flow>,
}

impl Window {
    /// With `apart`, the flow is not mixed with older ones.
    pub(super) fn push(&mut self, flow: Flow, length: f64, apart: bool) {
        match self.newest_first.front_mut() {
            Some(part) if !apart && part.seconds < length / PARTS => *part = part.plus(flow, 1.0),
            _ => self.newest_first.push_front(flow),
        }
        let mut covered = 0.0;
        self.newest_first.retain(|part| {
            let is_needed = covered == 0.0 || covered < length;
            covered += part.seconds;
            is_needed
        });
        // Only a window that has just been lengthened has more parts than this.
        self.newest_first.truncate(PARTS as usize + 2);
    }

    /// The last `length` seconds, or as much of them as was seen.
    pub(super) fn last(&self, length: f64) -> Flow {
        self.newest_first.iter().fold(Flow::default(), |sum, part| {
            let inside = (length - sum.seconds) / part.seconds;
            sum.plus(*part, inside.clamp(0.0, 1.0))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_window_forgets_what_is_older_than_its_length() {
        let mut window = Window::default();
        for second in 0..1_000 {
            let flow = Flow {
                seconds: 1.0,
                records_in: if second < 930 { 500.0 } else { 10.0 },
                ..Flow::default()
            };
            window.push(flow, 60.0, false);
            assert!(window.newest_first.len() <= 8);
        }
        let last = window.last(60.0);
        assert_eq!((last.seconds, last.records_in), (60.0, 600.0));
    }
}
