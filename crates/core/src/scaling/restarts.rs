//! What a rescale of this job really takes.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::time::Time;

/// The median of this many outvotes one or two that went badly.
const REMEMBERED: usize = 5;

/// A proposal that waited longer than this waited for a person, not for a checkpoint.
const LONGEST_DELAY: Duration = Duration::from_mins(10);

/// A gap this many times the one before it means that Weir was not watching.
const MISSED_POLLS: u32 = 4;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Restarts {
    downtimes: Vec<Duration>,
    delays: Vec<Duration>,
    /// The last poll, and the gap before it.
    polled: Option<(Time, Duration)>,
    /// The last poll that found the job running, unless polls have been missed since.
    running: Option<Time>,
    /// The poll since which a change has been proposed.
    proposed: Option<Time>,
    /// When the job stopped for a rescale whose end has not been seen.
    stopped: Option<Time>,
}

impl Restarts {
    pub(super) fn polled(&mut self, now: Time) {
        let (last, usual_gap) = self.polled.unwrap_or((now, Duration::ZERO));
        let gap = now.since(last);
        if gap
            > usual_gap
                .max(Duration::from_secs(5))
                .saturating_mul(MISSED_POLLS)
        {
            (self.running, self.stopped) = (None, None);
        }
        self.polled = Some((now, gap));
    }

    pub(super) fn running(&mut self, is_proposing: bool, now: Time) {
        self.running = Some(now);
        self.proposed = is_proposing.then(|| self.proposed.unwrap_or(now));
    }

    /// Only a proposed rescale is timed: any other new size may follow an outage or a deployment.
    pub(super) fn rescaled(&mut self) {
        let Some((proposed, stopped)) = self.proposed.take().zip(self.running.take()) else {
            return;
        };
        self.stopped = Some(stopped);
        if stopped.since(proposed) <= LONGEST_DELAY {
            remember(&mut self.delays, stopped.since(proposed));
        }
    }

    /// Ends a rescale, if one is under way and it is known `when` the tasks went back to work. They
    /// stopped some time after they were last seen, so the downtime errs on the long side.
    pub(super) fn resumed(&mut self, when: impl FnOnce() -> Option<Time>) {
        if let Some(stopped) = self.stopped
            && let Some(resumed) = when()
        {
            remember(&mut self.downtimes, resumed.since(stopped));
            self.stopped = None;
        }
    }

    /// How long a rescale stops the job.
    pub(super) fn downtime(&self) -> Option<Duration> {
        median(&self.downtimes)
    }

    /// How long the job runs on after a proposal, for a cooldown or a checkpoint.
    pub(super) fn delay(&self) -> Option<Duration> {
        median(&self.delays)
    }

    pub(super) fn poll_interval(&self) -> Duration {
        self.polled.map_or(Duration::ZERO, |(_, gap)| gap)
    }
}

fn remember(durations: &mut Vec<Duration>, duration: Duration) {
    durations.insert(0, duration);
    durations.truncate(REMEMBERED);
}

fn median(durations: &[Duration]) -> Option<Duration> {
    let mut sorted = durations.to_vec();
    sorted.sort();
    sorted.get(sorted.len() / 2).copied()
}
