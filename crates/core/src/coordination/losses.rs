//! The TaskManagers that a job has lost. One loss fails its tasks several times over, because Flink
//! deploys them to the dead TaskManager until it has noticed.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::observation::{Failure, JobObservation};
use crate::time::Time;

/// Flink notices within its heartbeat timeout, which is 50 s by default.
const AFTERMATH: Duration = Duration::from_mins(1);
/// A failure is dated anew by each poll, and so never twice quite alike.
const DATING_ERROR: Duration = Duration::from_secs(5);
/// More than it takes to fail a size.
const MOST_LOSSES: usize = 4;
/// Parts of the innermost exceptions by which Flink tells of a TaskManager that has gone. Its own
/// copy of Netty carries the records between TaskManagers.
const SIGNS: [&str; 5] = [
    "TaskManager with id ",
    "The TaskExecutor is shutting down",
    "RecipientUnreachableException",
    "RemoteTransportException",
    "org.apache.flink.shaded.netty4.io.netty.channel.",
];

/// When each loss began, by Weir's clock.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct Losses(Vec<Time>);

impl Losses {
    pub(super) fn count(&self) -> u32 {
        self.0.len() as u32
    }

    /// Whether a failure at that time is part of a loss.
    pub(super) fn explain(&self, failed: Time) -> bool {
        let covers = |&lost: &Time| (lost - DATING_ERROR..=lost + AFTERMATH).contains(&failed);
        self.0.iter().any(covers)
    }

    /// Takes in a run's exceptions from `since` on. Returns whether they held a new loss.
    pub(super) fn observe(&mut self, seen: &JobObservation, since: Time) -> bool {
        let before = self.count();
        for exception in &seen.vitals.exceptions {
            self.add(&exception.cause, seen.at - exception.age, since);
        }
        self.count() > before
    }

    /// Takes in the end of a run. Only its last failure has a cause, which speaks for those that
    /// came just before it.
    pub(super) fn end_of_run(&mut self, failure: &Failure, since: Time, now: Time) {
        let just_before = failure.earlier.iter().filter(|ago| **ago <= AFTERMATH);
        let began = just_before.max().map_or(now, |&ago| now - ago);
        self.add(&failure.cause, began.max(since), since);
    }

    fn add(&mut self, cause: &str, failed: Time, since: Time) {
        // The failures of one loss are not always heard of in their order.
        let is_near = |&lost: &Time| (lost - AFTERMATH..=lost + AFTERMATH).contains(&failed);
        let is_new = failed >= since && !self.0.iter().any(is_near) && self.0.len() < MOST_LOSSES;
        if is_new && SIGNS.iter().any(|sign| cause.contains(sign)) {
            self.0.push(failed);
        }
    }
}
