//! What a person asked for and may be waiting on, and how it turned out.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::change::Change;
use super::fleet::Moment;
use super::job::{Job, Phase};
use super::milestone::Milestone;
use crate::reason::Reason;
use crate::time::Time;

/// Enough for a caller to find its own outcome after others have asked for more.
const MOST_OPERATIONS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OperationKind {
    Start,
    Upgrade,
    Savepoint,
    Suspend,
    Resume,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Pending,
    Succeeded,
    Failed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Operation {
    /// Counts up from 1 through the job's life.
    pub serial: u64,
    pub kind: OperationKind,
    pub started: Time,
    pub outcome: Outcome,
    /// Why it ended as it did.
    pub reason: Option<Reason>,
    /// The savepoint that it took.
    pub savepoint: Option<String>,
}

/// A job's latest operations, oldest first. Only the last can be pending.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Operations(VecDeque<Operation>);

impl Operations {
    pub fn iter(&self) -> impl Iterator<Item = &Operation> {
        self.0.iter()
    }

    pub fn last(&self) -> Option<&Operation> {
        self.0.back()
    }

    pub fn pending(&self) -> Option<OperationKind> {
        let last = self.last()?;
        (last.outcome == Outcome::Pending).then_some(last.kind)
    }

    pub(super) fn begin(&mut self, kind: OperationKind, now: Time) {
        self.end(Outcome::Failed, Reason::of(&Milestone::Superseded));
        self.0.push_back(Operation {
            serial: self.last().map_or(1, |last| last.serial + 1),
            kind,
            started: now,
            outcome: Outcome::Pending,
            reason: None,
            savepoint: None,
        });
        if self.0.len() > MOST_OPERATIONS {
            self.0.pop_front();
        }
    }

    /// Ends the pending operation, if there is one.
    pub(super) fn end(&mut self, outcome: Outcome, reason: Reason) {
        if let Some(pending) = self.pending_mut() {
            (pending.outcome, pending.reason) = (outcome, Some(reason));
        }
    }

    pub(super) fn saved(&mut self, path: &str) {
        if let Some(pending) = self.pending_mut() {
            pending.savepoint = Some(path.to_owned());
        }
    }

    fn pending_mut(&mut self) -> Option<&mut Operation> {
        let last = self.0.back_mut();
        last.filter(|last| last.outcome == Outcome::Pending)
    }
}

impl Job {
    /// Ends the pending operation, and enters that in the history.
    pub(super) fn conclude(&mut self, outcome: Outcome, milestone: Milestone, at: &Moment) {
        let reason = self.note(&Change::Milestone(milestone), at);
        self.operations.end(outcome, reason);
    }

    /// Fails the pending operation if the phase just entered leaves no way to complete it.
    pub(super) fn drop_stranded_operation(&mut self) {
        let is_over = match self.phase {
            Phase::Suspended => false,
            Phase::Cancelling { then: None } => true,
            _ => self.phase.has_ended(),
        };
        let may_yet_stop = matches!(
            self.phase,
            Phase::Saving { .. }
                | Phase::Cancelling { then: Some(_) }
                | Phase::Waiting { asked: true, .. }
                | Phase::Suspended
        );
        let stranded = match self.operations.pending() {
            Some(OperationKind::Savepoint | OperationKind::Suspend) => {
                !matches!(self.phase, Phase::Saving { .. })
            }
            _ => is_over || (self.next_version.is_some() && !may_yet_stop),
        };
        if stranded {
            self.operations.end(Outcome::Failed, self.reason.clone());
            (self.next_version, self.trial) = (None, None);
        }
    }
}
