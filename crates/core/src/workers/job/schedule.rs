//! Which tasks could start, and where they go.

use std::collections::BTreeSet;
use std::ops::Range;

use super::Job;
use super::record::Phase;
use crate::regions::{Exchange, Task};
use crate::workers::Why;
use crate::workers::pool::{Pool, Vacancies};

/// Tasks that start together or not at all.
#[derive(Clone, Debug)]
pub(super) struct Want {
    pub(super) tasks: Vec<Task>,
    pub(super) recovery: bool,
}

/// A running count of marked tasks, which answers for a whole range of them in one step.
pub(super) struct Tally(Vec<u32>);

impl Tally {
    fn new() -> Self {
        Self(vec![0])
    }

    fn push(&mut self, marked: bool) {
        self.0.push(self.0[self.0.len() - 1] + u32::from(marked));
    }

    pub(super) fn any(&self, tasks: Range<Task>) -> bool {
        self.0[tasks.end as usize] > self.0[tasks.start as usize]
    }
}

impl FromIterator<bool> for Tally {
    fn from_iter<Marks: IntoIterator<Item = bool>>(marks: Marks) -> Self {
        let mut tally = Self::new();
        marks.into_iter().for_each(|marked| tally.push(marked));
        tally
    }
}

impl Job {
    pub(super) fn find_wants(&mut self) {
        self.wants.clear();
        let resizing = self
            .record
            .rescale
            .as_ref()
            .is_some_and(|rescale| rescale.stopping);
        if !self.record.state.is_live() || resizing || !self.phases().any(Phase::awaits_slot) {
            return;
        }
        let ready = self.ready();
        let self_dependent = self.regions.self_dependent();
        for region in self.regions.all() {
            let members = self.regions.tasks(region);
            let waiting = || {
                members
                    .iter()
                    .copied()
                    .filter(|&task| self.phase(task).awaits_slot())
            };
            let tasks: Vec<_> = waiting().filter(|&task| ready[task as usize]).collect();
            // A region that waits for its own output can only start piece by piece.
            let in_pieces = self_dependent[self.regions.topology().locate(members[0]).0];
            let held = members.iter().any(|&task| self.phase(task).is_held());
            if !tasks.is_empty() && !held && (in_pieces || tasks.len() == waiting().count()) {
                let recovery = tasks.iter().any(|&task| self.phase(task) == Phase::Due);
                self.wants.push(Want { tasks, recovery });
            }
        }
    }

    /// For each task, whether its blocking inputs are finished and its pipelined ones can run.
    fn ready(&self) -> Vec<bool> {
        let topology = self.regions.topology();
        let unfinished: Tally = self
            .phases()
            .map(|phase| !matches!(phase, Phase::Finished(_)))
            .collect();
        // Producers come first, so this holds them by the time that their consumers ask.
        let mut stuck = Tally::new();
        let each = topology.tasks().map(|task| {
            let (vertex, subtask) = topology.locate(task);
            let waits = self.phase(task).awaits_slot();
            let ready = waits
                && topology
                    .inputs(vertex)
                    .all(|(_, edge)| match edge.exchange {
                        Exchange::Blocking => !unfinished.any(topology.producers(edge, subtask)),
                        Exchange::Pipelined => !stuck.any(topology.producers(edge, subtask)),
                    });
            stuck.push(waits && !ready);
            ready
        });
        each.collect()
    }

    pub(in crate::workers) fn wants_slots(&self) -> bool {
        !self.wants.is_empty()
    }

    /// Deploys the recovering regions, or else the new ones, as far as they fit while leaving
    /// `reserved` slots free.
    pub(in crate::workers) fn place(
        &mut self,
        recovery: bool,
        vacancies: &mut Vacancies,
        reserved: u32,
        pool: &Pool,
    ) {
        for want in std::mem::take(&mut self.wants) {
            let slots = want.tasks.len() as u32;
            if want.recovery != recovery || slots + reserved > vacancies.total() {
                self.wants.push(want);
                continue;
            }
            for (&task, worker) in want.tasks.iter().zip(vacancies.take(slots)) {
                let attempt = &mut self.record.tasks[task as usize].attempt;
                *attempt = self.foreign_attempt.max(*attempt).saturating_add(1);
                self.set_phase(task, Phase::Deploying(worker));
            }
            self.record.placed_by = self.record.placed_by.max(pool.version());
            self.deployed.extend(want.tasks);
        }
    }

    pub(super) fn announce_deployment(&mut self) {
        let deployed = std::mem::take(&mut self.deployed);
        // The waves of a running batch job would crowd everything else out of its history.
        if deployed.is_empty() || self.record.state == super::State::Running {
            return;
        }
        let workers: BTreeSet<_> = deployed
            .iter()
            .map(|&task| self.phase(task).worker())
            .collect();
        let restored = deployed.iter().flat_map(|&task| self.restore(task));
        self.say(Why::Deployed {
            tasks: deployed.len() as u32,
            workers: workers.len() as u32,
            checkpoint: restored.map(|token| token.checkpoint).max(),
        });
    }

    pub(super) fn shortage(&self, pool: &Pool, free: u32) -> Option<Why> {
        let sizes = || self.wants.iter().map(|want| want.tasks.len() as u32);
        let recovering = self.wants.iter().any(|want| want.recovery);
        Some(Why::WaitingForSlots {
            next_region: sizes().min()?,
            tasks: sizes().sum(),
            free,
            reserved: if recovering {
                0
            } else {
                pool.reserved().min(free)
            },
            suspect_workers: pool.suspects(),
        })
    }
}
