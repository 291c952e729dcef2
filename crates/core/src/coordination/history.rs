//! The latest decisions about a job.

use std::collections::VecDeque;

use miniz_oxide::{deflate, inflate};
use serde::{Deserialize, Serialize};

use super::status::JobState;
use crate::reason::Reason;
use crate::time::Time;

/// The history is part of the job's record, which has to fit into one NATS message.
const MOST_ENTRIES: usize = 100;
const MOST_TEXT_BYTES: usize = 64 << 10;
/// Packing takes a millisecond, so amid decisions it waits until there are more than this many.
const MOST_UNPACKED: usize = 20;
const DEFLATE_LEVEL: u8 = 6;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// Counts up through the job's life.
    pub serial: u64,
    pub at: Time,
    /// The job's state afterwards.
    pub state: JobState,
    pub reason: Reason,
    /// The W3C `traceparent` of the decision.
    pub trace: Option<String>,
    /// The name of the token that asked for it. Absent where Weir decided by itself.
    #[serde(default)]
    pub asked_by: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct History {
    /// The earlier entries, as deflated MessagePack. Unpacked, they would be most of Weir's memory
    /// and of each commit, and only a person reads them.
    #[serde(default, with = "serde_bytes")]
    packed: Vec<u8>,
    entries: VecDeque<Entry>,
    /// How many of the last entries have not been handed out for publication.
    #[serde(skip)]
    fresh: usize,
}

impl History {
    pub(super) fn push(
        &mut self,
        at: Time,
        state: JobState,
        reason: Reason,
        trace: Option<String>,
    ) {
        let serial = self.last().map_or(1, |last| last.serial + 1);
        self.entries.push_back(Entry {
            serial,
            at,
            state,
            reason,
            trace,
            asked_by: None,
        });
        self.fresh += 1;
    }

    /// Oldest first.
    pub(super) fn entries(&self) -> Vec<Entry> {
        let bytes = inflate::decompress_to_vec(&self.packed).unwrap_or_default();
        let mut all: Vec<Entry> = rmp_serde::from_slice(&bytes).unwrap_or_default();
        all.extend(self.entries.iter().cloned());
        let mut text_bytes = 0;
        let fits = |entry: &&Entry| {
            text_bytes += serde_json::to_vec(&entry.reason).map_or(0, |stored| stored.len());
            text_bytes <= MOST_TEXT_BYTES
        };
        let kept = all.iter().rev().take(MOST_ENTRIES).take_while(fits).count();
        all.split_off(all.len().saturating_sub(kept.max(1)))
    }

    pub(super) fn last(&self) -> Option<&Entry> {
        self.entries.back()
    }

    pub(super) fn attribute_fresh(&mut self, asker: &str) {
        for entry in self.entries.iter_mut().rev().take(self.fresh) {
            entry.asked_by = Some(asker.to_owned());
        }
    }

    pub(super) fn take_fresh(&mut self) -> Vec<Entry> {
        let first = self.entries.len() - std::mem::take(&mut self.fresh);
        let fresh = self.entries.range(first..).cloned().collect();
        if self.entries.len() > MOST_UNPACKED {
            self.pack();
        }
        fresh
    }

    /// Does nothing while there are fresh entries.
    pub(super) fn pack(&mut self) {
        if self.entries.len() <= 1 || self.fresh > 0 {
            return;
        }
        let mut earlier = self.entries();
        let last = earlier.pop();
        if let Ok(bytes) = rmp_serde::to_vec_named(&earlier) {
            self.packed = deflate::compress_to_vec(&bytes, DEFLATE_LEVEL);
            self.packed.shrink_to_fit();
            self.entries = last.into_iter().collect();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn note(history: &mut History, text: String) {
        let reason = Reason {
            text,
            ..Reason::default()
        };
        history.push(Time::default(), JobState::Running, reason, None);
    }

    fn serials(history: &History) -> Vec<u64> {
        history.entries().iter().map(|entry| entry.serial).collect()
    }

    #[test]
    fn the_last_hundred_entries_are_kept_in_a_fraction_of_their_size() {
        let mut history = History::default();
        for serial in 1..=130 {
            note(&mut history, format!("rescaled enrich to {serial} slots"));
            assert_eq!(history.take_fresh()[0].serial, serial);
        }
        assert_eq!(serials(&history), Vec::from_iter(31..=130));
        history.pack();
        let [stored, plain] = [
            rmp_serde::to_vec_named(&history),
            rmp_serde::to_vec_named(&history.entries()),
        ];
        assert!(stored.unwrap().len() * 5 < plain.unwrap().len());
    }

    #[test]
    fn long_entries_push_out_the_oldest() {
        let mut history = History::default();
        for _ in 0..9 {
            note(&mut history, "x".repeat(20 << 10));
            history.take_fresh();
        }
        assert_eq!(serials(&history), [7, 8, 9]);
    }

    #[test]
    fn a_history_of_the_first_format_is_whole_before_and_after_it_is_packed() {
        let mut written = History::default();
        (0..100).for_each(|number| note(&mut written, number.to_string()));
        let stored = serde_json::json!({ "entries": written.entries });
        let mut read: History = serde_json::from_value(stored).unwrap();
        assert_eq!(written.entries, read.entries());
        assert_eq!(read.take_fresh(), []);
        assert_eq!((read.entries.len(), read.entries()), (1, written.entries()));
    }
}
