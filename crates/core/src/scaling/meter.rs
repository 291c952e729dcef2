//! Turns one vertex's counters into flows.

use serde::{Deserialize, Serialize};

use super::flow::Flow;
use crate::observation::{Counters, Skew};
use crate::time::Time;

/// Busy time is off by up to half a second between samples. A skew that rests on less than
/// several times that is noise.
const SKEW_EVIDENCE_MS: f64 = 3_000.0;

/// Skew is taken over about this much busy time, so that a key that turns hot shows in minutes.
const SKEW_MEMORY_MS: f64 = 120_000.0;

/// The last counters of one run of a vertex.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Meter {
    last: Option<Mark>,
    /// When the counters last moved, by Weir's clock.
    pub moved: Time,
    pub pending: Option<u64>,
    /// The busy time of the busiest subtask and of the average one: as last read, and lately.
    skew_read: (f64, f64),
    skew_recent: (f64, f64),
}

/// Clock, records in, records out, busy time and backpressured time; times in milliseconds.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Mark(f64, u64, u64, f64, f64);

impl Meter {
    /// What happened since the last counters. There is nothing for the first ones, for a repeat
    /// of the last, and for counters that have started again.
    pub(super) fn read(&mut self, counters: &Counters, clock_ms: f64, now: Time) -> Option<Flow> {
        if let Some(skew) = counters.skew {
            self.read_skew(skew);
        }
        if self
            .last
            .is_some_and(|last| (clock_ms - last.0).abs() < 1.0)
        {
            return None;
        }
        let times = counters.times.unwrap_or_default();
        let mark = Mark(
            clock_ms,
            counters.records_in,
            counters.records_out,
            times.busy_ms,
            times.backpressured_ms,
        );
        let pending_before = std::mem::replace(&mut self.pending, counters.pending_records);
        self.moved = now;
        let last = self.last.replace(mark).filter(|last| last.0 < mark.0)?;
        // Busy time that steps back is kept as it is: the next step makes up for it.
        let busy = (mark.3 - last.3) / 1000.0;
        Some(Flow {
            seconds: (mark.0 - last.0) / 1000.0,
            records_in: mark.1.checked_sub(last.1)? as f64,
            records_out: mark.2.checked_sub(last.2)? as f64,
            backlog_growth: (self.pending.zip(pending_before))
                .map_or(0.0, |(after, before)| after as f64 - before as f64),
            busy,
            backpressured: (mark.4 - last.4) / 1000.0,
            work: busy,
        })
    }

    fn read_skew(&mut self, skew: Skew) {
        let busiest = skew.busiest_ms - self.skew_read.0;
        let average = skew.average_ms - self.skew_read.1;
        if !(busiest + average).is_finite() {
            return;
        }
        // Straight after a restart Flink may still serve the figures of the run before.
        if average < -SKEW_EVIDENCE_MS {
            self.skew_recent = (skew.busiest_ms, skew.average_ms);
        } else {
            let kept = (-average.max(0.0) / SKEW_MEMORY_MS).exp();
            let (old_busiest, old_average) = self.skew_recent;
            self.skew_recent = (old_busiest * kept + busiest, old_average * kept + average);
        }
        self.skew_read = (skew.busiest_ms, skew.average_ms);
    }

    /// How many times busier than the average subtask the busiest one is.
    pub(super) fn skew(&self) -> Option<f64> {
        let (busiest, average) = self.skew_recent;
        (busiest >= SKEW_EVIDENCE_MS && average > 0.0).then(|| (busiest / average).max(1.0))
    }
}
