//! Whether someone else steers a job's size.
//!
//! The size itself does not tell: Flink shrinks a job that loses a TaskManager, and may apply a
//! request of Weir's long after. The resource requirements do, since only a request changes them.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::change::{Change, Steps};
use super::fleet::{Moment, Scene};
use super::job::{Job, Mode, Phase};
use super::milestone::Milestone;
use crate::graph::Parallelism;
use crate::observation::JobObservation;

/// Flink may be read between any two requests of a quick series, but not before a longer one.
const MOST_ASKED: usize = 8;

/// A run's resource requirements, as digests: a graph may have a thousand vertices.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Requests {
    last_seen: Option<String>,
    /// Weir's own that Flink has not been seen to have yet, oldest first.
    asked: Vec<String>,
    /// Those that a coordinator was making when it was replaced, and may yet make when it wakes.
    #[serde(default)]
    inherited: Vec<String>,
}

fn digest(size: &Parallelism) -> String {
    let mut digest = Sha256::new();
    for (vertex, parallelism) in size {
        digest.update(format!("{vertex}:{parallelism},"));
    }
    hex::encode(&digest.finalize()[..8])
}

impl Requests {
    /// Returns whether the request is news, to be committed before it is made.
    pub(super) fn ask(&mut self, size: &Parallelism) -> bool {
        let size = digest(size);
        if self.asked.last() == Some(&size) {
            return false;
        }
        self.asked.push(size);
        if self.asked.len() > MOST_ASKED {
            self.asked.remove(0);
        }
        true
    }

    pub(super) fn inherit(&mut self) {
        if !self.asked.is_empty() {
            self.inherited.clone_from(&self.asked);
        }
    }

    /// Each counts once, so that whoever insists on that size is still yielded to.
    fn take_inherited(&mut self, size: &Parallelism) -> bool {
        let size = digest(size);
        self.inherited.extract_if(.., |it| *it == size).count() > 0
    }

    /// Returns whether the requirements have changed to something that Weir did not ask for.
    fn see(&mut self, size: &Parallelism) -> bool {
        let size = digest(size);
        let before = self.last_seen.replace(size.clone());
        if before == self.last_seen {
            return false;
        }
        match self.asked.iter().position(|asked| *asked == size) {
            Some(index) => {
                self.asked.drain(..=index);
                false
            }
            None => before.is_some(),
        }
    }
}

impl Job {
    fn undo_late_request(&mut self, seen: &JobObservation, at: &Moment) {
        if self.phase != Phase::Watching {
            // Whatever Weir is asking for now, it asks again.
            return self.calling.start_over();
        }
        let to = self.size.as_ref().unwrap_or(&self.parallelism).clone();
        self.parallelism.clone_from(&seen.parallelism);
        let steps = Steps::between(&self.graph, &self.parallelism, &to);
        self.rescale(to, &Change::UndoingLateRequest { steps }, false, at);
    }

    /// Returns whether someone else has just asked for a size.
    pub(super) fn observe_requests(
        &mut self,
        seen: &JobObservation,
        scene: &Scene,
        at: &Moment,
    ) -> bool {
        let Some(requested) = &seen.requested else {
            return false;
        };
        let known = self.run.requests.clone();
        let foreign = self.run.requests.see(requested);
        self.dirty |= known != self.run.requests;
        // A new version's first size is put together from Flink's own requirements.
        let first_size = matches!(&self.phase, Phase::Rescaling { from, to, .. } if from == to);
        if !foreign || (first_size && self.trial.is_some()) {
            return false;
        }
        if self.mode(scene) == Mode::Managed && self.run.requests.take_inherited(requested) {
            self.undo_late_request(seen, at);
            return false;
        }
        (self.size, self.care.home) = (Some(requested.clone()), None);
        let steps = Steps::between(&self.graph, &self.parallelism, requested);
        let change = if self.mode(scene) == Mode::Managed {
            (self.mode, self.yielded) = (Some(Mode::Advised), true);
            Change::Milestone(Milestone::OtherHands { steps })
        } else {
            Change::ResizedElsewhere { steps }
        };
        match self.phase {
            // Repeating Weir's request, or taking it back, would undo theirs.
            Phase::Rescaling { .. } | Phase::Withdrawing => {
                self.enter(Phase::Watching, &change, at)
            }
            Phase::Watching => self.explain(&change, at),
            _ => drop(self.note(&change, at)),
        }
        true
    }
}
