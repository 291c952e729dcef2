//! One incarnation's heartbeats, and the lease that their answers add up to.

use std::collections::VecDeque;
use std::time::Duration;

use weir_proto::v1::WorkerLease;

use crate::os::Moment;

const FIRST_INTERVAL: Duration = Duration::from_millis(500);

/// Early heartbeats keep this distance, so that fifty tasks ending together make few of them.
const MIN_INTERVAL: Duration = Duration::from_millis(5);

/// How many unanswered heartbeats are remembered. An answer to an older one grants nothing.
const UNANSWERED: usize = 4096;

pub(crate) struct Incarnation {
    sequence: u64,
    /// When each of the last heartbeats was made, which is no later than when it was sent.
    made: VecDeque<Moment>,
    interval: Duration,
    last_regular: Option<Moment>,
    last: Moment,
    lease_end: Option<Moment>,
}

impl Incarnation {
    pub(crate) fn new() -> Self {
        Self {
            sequence: 0,
            made: VecDeque::new(),
            interval: FIRST_INTERVAL,
            last_regular: None,
            last: Moment::default(),
            lease_end: None,
        }
    }

    pub(crate) fn heartbeat_due(&self, has_news: bool) -> Moment {
        match self.last_regular {
            _ if has_news => self.last + MIN_INTERVAL,
            Some(last) => last + self.interval,
            None => self.last,
        }
    }

    /// The sequence of a heartbeat made now, and whether it is early.
    pub(crate) fn heartbeat(&mut self, now: Moment) -> (u64, bool) {
        let early = now < self.heartbeat_due(false);
        if !early {
            self.last_regular = Some(now);
        }
        self.last = now;
        self.sequence += 1;
        if self.made.len() == UNANSWERED {
            self.made.pop_front();
        }
        self.made.push_back(now);
        (self.sequence, early)
    }

    /// The lease's new end, if this answer moves it.
    pub(crate) fn renew(&mut self, lease: &WorkerLease, now: Moment) -> Option<Moment> {
        let age = usize::try_from(self.sequence.checked_sub(lease.sequence)?).ok()?;
        let made = *self.made.iter().nth_back(age)?;
        let end = made + Duration::from_millis(lease.duration_ms.into());
        let broken = self.lease_end.is_some_and(|old| old <= now);
        if broken || end <= self.lease_end.unwrap_or(now) {
            return None;
        }
        self.interval = Duration::from_millis(lease.heartbeat_interval_ms.into()).max(MIN_INTERVAL);
        self.lease_end = Some(end);
        self.lease_end
    }

    pub(crate) fn has_lease(&self, now: Moment) -> bool {
        self.lease_end.is_some_and(|end| now < end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(millis: u64) -> Moment {
        Moment::default() + Duration::from_millis(millis)
    }

    fn lease(sequence: u64) -> WorkerLease {
        WorkerLease {
            sequence,
            duration_ms: 10_000,
            heartbeat_interval_ms: 500,
        }
    }

    #[test]
    fn a_lease_counts_from_the_heartbeat_that_it_answers() {
        let mut incarnation = Incarnation::new();
        incarnation.heartbeat(at(1000));
        incarnation.heartbeat(at(1500));
        assert_eq!(incarnation.renew(&lease(1), at(9000)), Some(at(11_000)));
        assert_eq!(incarnation.renew(&lease(2), at(9001)), Some(at(11_500)));
        for useless in [0, 1, 2, 3] {
            assert_eq!(incarnation.renew(&lease(useless), at(9002)), None);
        }
        assert!(incarnation.has_lease(at(11_499)) && !incarnation.has_lease(at(11_500)));
    }

    #[test]
    fn a_lease_that_ran_out_is_never_renewed() {
        let mut incarnation = Incarnation::new();
        incarnation.heartbeat(at(0));
        incarnation.renew(&lease(1), at(1));
        incarnation.heartbeat(at(9900));
        assert_eq!(incarnation.renew(&lease(2), at(10_000)), None);
    }

    #[test]
    fn early_heartbeats_leave_the_rhythm_alone() {
        let mut incarnation = Incarnation::new();
        assert_eq!(incarnation.heartbeat(at(1000)), (1, false));
        assert_eq!(incarnation.heartbeat(at(1200)), (2, true));
        assert_eq!(incarnation.heartbeat_due(false), at(1500));
        assert_eq!(incarnation.heartbeat(at(1500)), (3, false));
    }
}
