//! The latest decisions about a job.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::status::JobState;
use crate::reason::Reason;
use crate::time::Time;

/// The history is part of the job's record, which has to fit into one NATS message.
const MOST_ENTRIES: usize = 100;
const MOST_TEXT_BYTES: usize = 64 << 10;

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
        let text_bytes = |entries: &VecDeque<Entry>| {
            entries
                .iter()
                .map(|entry| serde_json::to_vec(&entry.reason).map_or(0, |stored| stored.len()))
                .sum::<usize>()
        };
        while self.entries.len() > self.fresh
            && (self.entries.len() > MOST_ENTRIES || text_bytes(&self.entries) > MOST_TEXT_BYTES)
        {
            self.entries.pop_front();
        }
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter()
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
        let fresh = std::mem::take(&mut self.fresh);
        self.entries
            .range(self.entries.len() - fresh..)
            .cloned()
            .collect()
    }
}
