//! Checkpoints, which each region takes and completes by itself.

use std::collections::BTreeMap;

use super::Job;
use super::record::Phase;
use crate::regions::{Region, Task};
use crate::time::Time;
use crate::workers::Why;
use crate::workers::protocol::{KeyGroups, Token};
use crate::workers::why::Setback;

/// A checkpoint that a region has been asked for. It is not committed: a new coordinator asks
/// for a later one.
#[derive(Clone, Debug)]
pub(super) struct Pending {
    pub(super) checkpoint: u64,
    asked: Time,
    pub(super) answers: BTreeMap<Task, Vec<u8>>,
}

impl Job {
    /// Returns whether the answer is new.
    pub(super) fn answer(&mut self, task: Task, checkpoint: u64, token: &[u8]) -> bool {
        match self.pending.get_mut(&self.regions.of(task)) {
            Some(pending)
                if pending.checkpoint == checkpoint && !pending.answers.contains_key(&task) =>
            {
                pending.answers.insert(task, token.to_vec());
                true
            }
            _ => false,
        }
    }

    /// A partition must be produced from its start, so its producers take no checkpoints.
    pub(super) fn takes_checkpoints(&self, region: Region) -> bool {
        let topology = self.regions.topology();
        let mut tasks = self.regions.tasks(region).iter();
        !tasks.any(|&task| self.produces_partition(topology.locate(task).0))
    }

    pub(super) fn start_checkpoints(&mut self, now: Time) {
        let interval = self.settings.checkpoint_interval;
        let periodic = self.next_checkpoint.is_some_and(|due| now >= due);
        let planned = self.next_checkpoint.filter(|_| !periodic);
        self.next_checkpoint =
            interval.map(|interval| planned.map_or(now + interval, |due| due.min(now + interval)));
        let regions = if periodic {
            self.regions.all().collect()
        } else {
            self.regions_awaited_by_rescale()
        };
        let checkpoint = self.record.checkpoint + 1;
        for region in regions {
            let phases = || {
                self.regions
                    .tasks(region)
                    .iter()
                    .map(|&task| self.phase(task))
            };
            let running = |phase| matches!(phase, Phase::Running(_));
            if !self.pending.contains_key(&region)
                && phases().any(running)
                && phases().all(|phase| running(phase) || phase.is_done())
                && self.takes_checkpoints(region)
            {
                self.pending.insert(
                    region,
                    Pending {
                        checkpoint,
                        asked: now,
                        answers: BTreeMap::new(),
                    },
                );
                for &task in self.regions.tasks(region) {
                    self.watches[task as usize].told = None;
                }
                self.record.checkpoint = checkpoint;
                self.changed = true;
            }
        }
    }

    pub(super) fn complete_checkpoints(&mut self, now: Time) {
        if self.pending.is_empty() {
            return;
        }
        let (mut bytes, limit_bytes) = (self.record.state_bytes(), self.record.state_limit());
        let timeout = self.settings.checkpoint_timeout;
        let (mut trouble, mut failed) = (None, Vec::new());
        for (region, pending) in std::mem::take(&mut self.pending) {
            let checkpoint = pending.checkpoint;
            let silent =
                |task: &&Task| !pending.answers.contains_key(task) && !self.phase(**task).is_done();
            let laggard = self.regions.tasks(region).iter().find(silent).copied();
            let why = match laggard {
                Some(_) if now < pending.asked + timeout => {
                    self.pending.insert(region, pending);
                    continue;
                }
                Some(task) => Why::CheckpointExpired {
                    checkpoint,
                    task: self.regions.topology().name(task),
                    timeout_ms: timeout.as_millis() as u64,
                },
                None if self.store(region, pending, &mut bytes, limit_bytes) => continue,
                None => Why::CheckpointTooLarge {
                    checkpoint,
                    limit_bytes,
                },
            };
            trouble.get_or_insert(why);
            failed.push(region);
        }
        if let Some(why) = trouble {
            self.note(why);
            let awaited = self.regions_awaited_by_rescale();
            if awaited
                .iter()
                .any(|region| failed.binary_search(region).is_ok())
            {
                self.abandon_rescale(Setback::NoCheckpoint);
            }
        }
    }

    /// Stores all of a region's tokens, or none if that would take `bytes` past `limit`.
    fn store(&mut self, region: Region, pending: Pending, bytes: &mut usize, limit: usize) -> bool {
        let checkpoint = pending.checkpoint;
        // An empty token says that there is nothing new to keep, and so replaces nothing.
        let answers = pending
            .answers
            .into_iter()
            .filter(|(_, token)| !token.is_empty());
        let tokens: Vec<_> = answers
            .map(|(task, bytes)| {
                let (vertex, key_groups) = self.key_groups(task);
                (
                    vertex,
                    Token {
                        key_groups,
                        checkpoint,
                        bytes,
                    },
                )
            })
            .collect();
        let growth = tokens
            .iter()
            .map(|(vertex, token)| self.record.vertices[*vertex].tokens.growth(token));
        let after = bytes.saturating_add_signed(growth.sum());
        if after > limit {
            return false;
        }
        *bytes = after;
        for (vertex, token) in tokens {
            self.record.vertices[vertex].tokens.put(token);
        }
        for &task in self.regions.tasks(region) {
            self.record.tasks[task as usize].completed = checkpoint;
        }
        self.changed = true;
        true
    }

    /// A task's vertex, and the key groups that it owns there.
    pub(super) fn key_groups(&self, task: Task) -> (usize, KeyGroups) {
        let topology = self.regions.topology();
        let (vertex, subtask) = topology.locate(task);
        let max = self.graph.vertices()[vertex].max_parallelism;
        (
            vertex,
            KeyGroups::of(subtask, topology.parallelism(vertex), max),
        )
    }
}
