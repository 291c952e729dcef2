//! The parts of an observation that only tell how healthy a cluster or a job is.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::id::VertexId;
use crate::time::Time;

/// How late a heartbeat may be. The lower limit spares clusters that beat fast on a busy machine.
const HEARTBEAT_SLACK: Duration = Duration::from_secs(3);
const SHORTEST_SILENCE: Duration = Duration::from_secs(13);

/// The processes of a cluster.
#[derive(Clone, Debug, PartialEq)]
pub struct Roster {
    /// Differs after each start of the JobManager. Absent if the cluster does not reveal it.
    pub jobmanager: Option<String>,
    pub high_availability: bool,
    pub heartbeat_interval: Duration,
    pub heartbeat_timeout: Duration,
    pub taskmanagers: Vec<TaskManager>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct TaskManager {
    pub id: String,
    pub slots_used: u32,
    /// Absent before its first heartbeat, and on a cluster without live jobs, which does not tell
    /// the time.
    pub heartbeat_age: Option<Duration>,
}

impl Roster {
    /// The age at which a heartbeat is overdue.
    fn silent_after(&self) -> Duration {
        let late = self.heartbeat_interval.saturating_add(HEARTBEAT_SLACK);
        late.max(SHORTEST_SILENCE)
    }

    pub fn silent(&self) -> impl Iterator<Item = &TaskManager> {
        let limit = Some(self.silent_after());
        let all = self.taskmanagers.iter();
        all.filter(move |taskmanager| taskmanager.heartbeat_age >= limit)
    }

    /// How soon the next TaskManager would count as silent, should it have stopped by now.
    pub fn next_overdue(&self) -> Option<Duration> {
        let left = |of: &TaskManager| self.silent_after().checked_sub(of.heartbeat_age?);
        self.taskmanagers.iter().filter_map(left).min()
    }
}

/// What a run shows of its progress, besides its counters.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Vitals {
    pub waits_for_slots: bool,
    /// Absent if the job does not checkpoint, or if this poll did not ask.
    pub pace: Option<Pace>,
    /// The failures that Flink remembers of the run, oldest first.
    pub exceptions: Vec<Exception>,
    /// Read only while a checkpoint is late, and only for a few busy vertices.
    pub subtasks: BTreeMap<VertexId, Vec<Subtask>>,
}

/// How a run's checkpoints are going.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pace {
    /// The time that Flink leaves between two checkpoints, at most.
    pub interval: Duration,
    /// How long ago the newest checkpoint completed.
    pub completed: Option<Duration>,
    /// How long the oldest one that is under way has taken so far.
    pub pending: Option<Duration>,
    /// The longest that a completed one took: of the last few, and in the run's life.
    pub slowest_recent: Duration,
    pub slowest_ever: Duration,
    /// Why one has failed since the newest that completed.
    pub failure: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Exception {
    /// By Flink's clock, so it tells one failure from another.
    pub at: Time,
    pub age: Duration,
    /// The innermost exception, as `class: message`.
    pub cause: String,
    /// Only the default scheduler names it.
    pub task: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Subtask {
    pub index: u32,
    /// Read and written.
    pub records: u64,
    pub busy_ms: f64,
    /// As in [`crate::observation::Times::clock_ms`].
    pub clock_ms: f64,
}
