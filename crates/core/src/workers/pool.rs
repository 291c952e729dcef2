//! The workers as the coordinator sees them: which take tasks, and how many slots are free.

use std::collections::{BTreeMap, BinaryHeap};
use std::time::Duration;

use super::protocol::{Heartbeat, WorkerId, WorkerKey};
use super::{LossCause, Member, Roster, RosterVersion, Standing};
use crate::time::Time;

/// The slots that one job takes, and those that it has a claim to.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Claims {
    pub(super) used: BTreeMap<WorkerKey, u32>,
    /// For tasks that are to start again. No new work may take them.
    pub(super) reserved: u32,
}

#[derive(Clone, Debug)]
struct Worker {
    member: Member,
    /// Of its newest heartbeat.
    sequence: u64,
    heard: Time,
    /// Superseded attempts that it still runs.
    strays: u32,
    /// Its evicted tasks are reported before any roster can say so.
    leaving: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Pool {
    version: RosterVersion,
    complete: bool,
    workers: BTreeMap<WorkerKey, Worker>,
    suspects: u32,
    claims: Claims,
}

impl Pool {
    /// Each worker in the order of their keys, with the number of tasks placed on it.
    pub fn members(&self) -> impl Iterator<Item = (WorkerKey, &Member, u32)> {
        let workers = self.workers.iter();
        workers.map(|(key, worker)| (*key, &worker.member, self.used(*key)))
    }

    pub fn id(&self, key: WorkerKey) -> Option<&WorkerId> {
        self.workers.get(&key).map(|worker| &worker.member.id)
    }

    /// The slots that new work may take.
    pub(crate) fn spare_slots(&self) -> u32 {
        self.free_slots().saturating_sub(self.claims.reserved)
    }

    pub(super) fn free_slots(&self) -> u32 {
        self.free().map(|(free, _)| free).sum()
    }

    /// Returns whether any worker came, went or changed.
    pub(super) fn update(&mut self, roster: Roster) -> bool {
        if roster.version <= self.version {
            return false;
        }
        let mut changed = self.complete != roster.complete;
        (self.version, self.complete) = (roster.version, roster.complete);
        let standings = roster.members.iter().map(|member| member.standing);
        self.suspects = standings.filter(|standing| standing.is_suspect()).count() as u32;
        let mut before = std::mem::take(&mut self.workers);
        for member in roster.members {
            let key = member.id.key();
            let known = before.remove(&key);
            changed |= known.as_ref().is_none_or(|known| known.member != member);
            let worker = match known {
                Some(known) => Worker { member, ..known },
                None => Worker {
                    member,
                    sequence: 0,
                    heard: Time::default(),
                    strays: 0,
                    leaving: false,
                },
            };
            self.workers.insert(key, worker);
        }
        changed || !before.is_empty()
    }

    /// Returns whether the heartbeat is the newest of a worker that has a lease.
    pub(super) fn hear(&mut self, key: WorkerKey, heartbeat: &Heartbeat, now: Time) -> bool {
        let Some(worker) = self.workers.get_mut(&key) else {
            return false;
        };
        let counts = heartbeat.sequence > worker.sequence && !worker.member.standing.is_lost();
        if counts {
            (worker.sequence, worker.leaving, worker.heard) =
                (heartbeat.sequence, heartbeat.leaving, now);
        }
        counts
    }

    pub(super) fn set_strays(&mut self, key: WorkerKey, strays: u32) {
        if let Some(worker) = self.workers.get_mut(&key) {
            worker.strays = strays;
        }
    }

    pub(super) fn heard(&self, key: WorkerKey) -> Time {
        self.workers
            .get(&key)
            .map(|worker| worker.heard)
            .unwrap_or_default()
    }

    pub fn name(&self, key: WorkerKey) -> String {
        self.id(key)
            .map_or_else(|| key.to_string(), |id| id.name.clone())
    }

    pub(super) fn version(&self) -> RosterVersion {
        self.version
    }

    /// Why a worker is lost, and for how long it had been silent by then. `known_in` is a roster
    /// that listed it: its absence from an older one means nothing.
    pub(super) fn loss(
        &self,
        key: WorkerKey,
        known_in: RosterVersion,
    ) -> Option<(LossCause, Duration)> {
        match self.workers.get(&key).map(|worker| worker.member.standing) {
            Some(Standing::Lost { cause, silent_ms }) => {
                Some((cause, Duration::from_millis(silent_ms)))
            }
            None if self.complete && self.version >= known_in => {
                Some((LossCause::Outage, Duration::ZERO))
            }
            _ => None,
        }
    }

    pub(super) fn suspects(&self) -> u32 {
        self.suspects
    }

    pub(super) fn reserved(&self) -> u32 {
        self.claims.reserved
    }

    pub(super) fn replace_claims(&mut self, old: &Claims, new: &Claims) {
        for (key, slots) in &new.used {
            *self.claims.used.entry(*key).or_default() += slots;
        }
        for (key, slots) in &old.used {
            match self.used(*key) - slots {
                0 => self.claims.used.remove(key),
                left => self.claims.used.insert(*key, left),
            };
        }
        self.claims.reserved = self.claims.reserved + new.reserved - old.reserved;
    }

    pub(super) fn vacancies(&self) -> Vacancies {
        let by_room: BinaryHeap<_> = self.free().collect();
        Vacancies {
            total: by_room.iter().map(|(free, _)| free).sum(),
            by_room,
        }
    }

    fn used(&self, key: WorkerKey) -> u32 {
        self.claims.used.get(&key).copied().unwrap_or(0)
    }

    fn free(&self) -> impl Iterator<Item = (u32, WorkerKey)> {
        let workers = self.workers.iter();
        workers
            .filter(|(_, worker)| worker.member.standing == Standing::Trusted && !worker.leaving)
            .map(|(key, worker)| {
                let taken = self.used(*key) + worker.strays;
                (worker.member.slots.saturating_sub(taken), *key)
            })
    }
}

/// The free slots of trusted workers, while they are handed out.
pub(super) struct Vacancies {
    by_room: BinaryHeap<(u32, WorkerKey)>,
    total: u32,
}

impl Vacancies {
    pub(super) fn total(&self) -> u32 {
        self.total
    }

    /// Takes up to `slots` from the emptiest worker, and only then from the next. So regions spread
    /// over the workers, while each touches as few as it can and a loss restarts few of them.
    pub(super) fn take(&mut self, slots: u32) -> Vec<WorkerKey> {
        let mut wanted = slots.min(self.total);
        self.total -= wanted;
        let mut taken = Vec::new();
        while wanted > 0
            && let Some(mut emptiest) = self.by_room.peek_mut()
        {
            let share = wanted.min(emptiest.0);
            taken.extend(std::iter::repeat_n(emptiest.1, share as usize));
            emptiest.0 -= share;
            wanted -= share;
        }
        taken
    }
}
