//! What each job that is not at rest waits for, so that a message costs the same however many wait.

use std::collections::{BTreeMap, BTreeSet};

use super::blocker::Blocker;
use super::brake::{Action, Brake};
use super::calls::Order;
use super::fleet::{Fleet, Moment, Scene};
use super::job::{Job, Phase};
use crate::id::{ClusterId, JobId};
use crate::time::Time;

/// Looking at a job too often does no harm, so an entry may outlast its cause.
#[derive(Debug, Default)]
pub(super) struct Agenda {
    timers: BTreeSet<(Time, JobId)>,
    timer_of: BTreeMap<JobId, Time>,
    /// They are looked at again after a poll of their cluster, or a change of pauses or settings.
    waiting: BTreeMap<ClusterId, BTreeSet<JobId>>,
    /// The recoveries that wait for other actions on their cluster to end.
    queues: BTreeMap<ClusterId, BTreeSet<JobId>>,
    pause_changes: u64,
}

/// What may move a job on, besides an input of its own and news of its cluster.
struct Wait {
    until: Option<Time>,
    for_turn: bool,
}

impl Agenda {
    fn set_timer(&mut self, id: &JobId, due: Option<Time>) {
        if let Some(old) = self.timer_of.remove(id) {
            self.timers.remove(&(old, id.clone()));
        }
        if let Some(due) = due {
            self.timer_of.insert(id.clone(), due);
            self.timers.insert((due, id.clone()));
        }
    }

    fn file(&mut self, id: &JobId, wait: Option<Wait>) {
        self.set_timer(id, wait.as_ref().and_then(|wait| wait.until));
        let Some(wait) = wait else { return };
        self.waiting
            .entry(id.cluster())
            .or_default()
            .insert(id.clone());
        if wait.for_turn {
            self.queues
                .entry(id.cluster())
                .or_default()
                .insert(id.clone());
        }
    }
}

impl Fleet {
    /// Lets time pass, and returns the calls that are due. Commit the changes before making them.
    pub fn advance(&mut self, at: &Moment) -> Vec<Order> {
        let pause_changes = self.desk.pause_changes();
        if std::mem::replace(&mut self.agenda.pause_changes, pause_changes) != pause_changes {
            self.wake_all();
        }
        let due = self
            .agenda
            .timers
            .iter()
            .take_while(|(due, _)| *due <= at.now);
        self.busy.extend(due.map(|(_, id)| id.clone()));
        let mut orders = Vec::new();
        for id in std::mem::take(&mut self.busy) {
            orders.extend(self.look_at(&id, at));
        }
        let queues = self.agenda.queues.keys();
        let open = queues.filter(|cluster| self.may_recover_on(cluster));
        for cluster in open.cloned().collect::<Vec<_>>() {
            while let Some(id) = self.next_in_queue(&cluster) {
                orders.extend(self.look_at(&id, at));
            }
        }
        orders
    }

    /// The next time at which [`Self::advance`] has something to do, unless an input comes first.
    pub fn next_deadline(&self, now: Time) -> Option<Time> {
        let mut deadlines = self.agenda.timers.iter().map(|(due, _)| *due);
        deadlines.find(|&due| due > now)
    }

    pub(super) fn wake(&mut self, cluster: &ClusterId) {
        self.busy
            .extend(self.agenda.waiting.remove(cluster).unwrap_or_default());
    }

    pub(super) fn wake_all(&mut self) {
        self.busy.extend(
            std::mem::take(&mut self.agenda.waiting)
                .into_values()
                .flatten(),
        );
    }

    fn look_at(&mut self, id: &JobId, at: &Moment) -> Option<Order> {
        let outcome = self.edit(id, |job, scene| {
            (job.advance(scene, at), job.wait(scene, at.now))
        });
        let (order, wait) = outcome.unwrap_or_default();
        self.busy.remove(id);
        self.agenda.file(id, wait);
        order.map(|order| self.with_siblings(order))
    }

    fn may_recover_on(&self, cluster: &ClusterId) -> bool {
        self.scene(cluster)
            .is_none_or(|scene| scene.has_turn(Action::Recovery).is_ok())
    }

    fn next_in_queue(&mut self, cluster: &ClusterId) -> Option<JobId> {
        if !self.may_recover_on(cluster) {
            return None;
        }
        let next = self.agenda.queues.get_mut(cluster)?.pop_first();
        if next.is_none() {
            self.agenda.queues.remove(cluster);
        }
        next
    }
}

impl Job {
    /// Absent if only an input of its own can move it on.
    fn wait(&self, scene: &Scene, now: Time) -> Option<Wait> {
        if self.phase == Phase::Watching || self.phase.has_ended() || self.calling.is_in_flight() {
            return None;
        }
        let (mut times, mut for_turn) = (vec![self.calling.not_before()], false);
        if let Phase::Waiting { until, asked } = self.phase {
            times.push(until);
            if let Err(Blocker::Brake(Brake::OldTaskmanagers { until })) =
                self.old_tasks_are_gone(scene, now)
            {
                times.push(until);
            }
            for_turn = !asked && now >= until && scene.has_turn(Action::Recovery).is_err();
        }
        let until = times.into_iter().filter(|&time| time > now).min();
        Some(Wait { until, for_turn })
    }
}
