//! When a cluster is worth listing again before its next poll.

use std::time::Duration;

use crate::observation::ClusterView;
use crate::time::Time;

pub const SOONEST: Duration = Duration::from_secs(1);
/// A JobManager that is away for longer is not just restarting.
const WATCH_OUTAGE_FOR: Duration = Duration::from_mins(2);

#[derive(Default)]
pub struct Glances {
    jobmanager: Option<String>,
    down_since: Option<Time>,
    /// Until then, jobs may be waiting for the TaskManagers of a lost JobManager.
    handover_until: Time,
    next: Option<Time>,
}

impl Glances {
    /// Takes in a listing that began at `at`, and has no `view` if it failed.
    pub fn take_in(&mut self, view: Option<&ClusterView>, at: Time) {
        let Some(view) = view else {
            let down_for = at.since(*self.down_since.get_or_insert(at));
            self.next = (down_for < WATCH_OUTAGE_FOR).then_some(at);
            return;
        };
        let was_down = self.down_since.take().is_some();
        self.next = None;
        if let Some(roster) = &view.roster {
            let before = std::mem::replace(&mut self.jobmanager, roster.jobmanager.clone());
            let replaced = before.map_or(was_down, |it| Some(it) != roster.jobmanager);
            if replaced && !roster.high_availability {
                self.handover_until = at + roster.heartbeat_timeout + SOONEST * 2;
            }
            self.next = roster.next_overdue().map(|left| at + left);
        }
        if at < self.handover_until {
            self.next = Some(at);
        }
    }

    pub fn is_due(&self, now: Time) -> bool {
        self.next.is_some_and(|next| now >= next)
    }
}
