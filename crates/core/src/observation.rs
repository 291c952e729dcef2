//! What the metrics-collector sees. Whatever it could not read is absent, never zero.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::graph::{Graph, Parallelism};
use crate::id::{ClusterId, FlinkJobId, VertexId};
use crate::secrets::Secrets;
use crate::time::Time;
use crate::vitals::{Roster, Vitals};

#[derive(Clone, Debug, PartialEq)]
pub enum Observation {
    Cluster(ClusterObservation),
    Job(Box<JobObservation>),
}

impl Observation {
    pub fn cluster(&self) -> &ClusterId {
        match self {
            Self::Cluster(observation) => &observation.cluster,
            Self::Job(observation) => &observation.cluster,
        }
    }

    /// A later observation of the cluster with the same gist makes this one needless. Another state
    /// gives another gist, as does whatever is not read at every poll. Skew is left out, since a
    /// missed reading only waits for its next turn.
    pub fn gist(&self) -> String {
        match self {
            Self::Cluster(seen) => seen.answer.is_ok().to_string(),
            Self::Job(seen) => {
                let parts = [
                    seen.sample.is_some(),
                    seen.sample.as_ref().is_some_and(|it| it.gc_share.is_some()),
                    seen.checkpoints.is_some(),
                    !seen.vitals.exceptions.is_empty(),
                    !seen.vitals.subtasks.is_empty(),
                ];
                let bits = parts.iter().fold(0, |bits, &has| bits * 2 + u8::from(has));
                format!("{}-{}-{bits}", seen.run, seen.state)
            }
        }
    }
}

/// One poll of a cluster.
#[derive(Clone, Debug, PartialEq)]
pub struct ClusterObservation {
    pub cluster: ClusterId,
    /// When the poll began, by Weir's clock: all of it is at least this recent.
    pub at: Time,
    /// What it answered, or why it did not.
    pub answer: Result<ClusterView, String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ClusterView {
    /// As Flink words it, such as `1.20.5`.
    pub flink_version: String,
    pub taskmanagers: u32,
    pub slots_total: u32,
    pub slots_free: u32,
    /// It is in application mode, or has `web.submit.enable` off.
    pub refuses_jars: bool,
    /// Every job that the cluster lists, ended ones included.
    pub jobs: Vec<ListedJob>,
    pub roster: Option<Roster>,
}

impl ClusterView {
    pub fn slots_per_taskmanager(&self) -> u32 {
        self.slots_total
            .checked_div(self.taskmanagers)
            .unwrap_or(0)
            .max(1)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct ListedJob {
    pub id: FlinkJobId,
    pub name: String,
    pub state: RunState,
    /// By Flink's clock.
    pub started: Time,
}

/// Flink's job states, reduced to those that Weir tells apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunState {
    /// Initialising, or waiting for slots.
    Starting,
    Running,
    /// Restarting, failing, or changing hands between JobManagers.
    Restarting,
    Cancelling,
    Finished,
    Cancelled,
    Failed,
}

impl RunState {
    /// Whether tasks of this run may be running, now or later.
    pub fn is_live(self) -> bool {
        !matches!(self, Self::Finished | Self::Cancelled | Self::Failed)
    }
}

impl fmt::Display for RunState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Starting => "starting",
            Self::Running => "running",
            Self::Restarting => "restarting",
            Self::Cancelling => "cancelling",
            Self::Finished => "finished",
            Self::Cancelled => "cancelled",
            Self::Failed => "failed",
        })
    }
}

/// One poll of one run of a job.
#[derive(Clone, Debug, PartialEq)]
pub struct JobObservation {
    pub cluster: ClusterId,
    pub run: FlinkJobId,
    /// When the poll began, by Weir's clock.
    pub at: Time,
    pub state: RunState,
    /// Whether the job is under the adaptive scheduler, which alone rescales in place.
    pub adaptive: Option<bool>,
    /// Empty until Flink has built it.
    pub graph: Graph,
    pub parallelism: Parallelism,
    /// The upper bounds of its resource requirements, read since its size last changed.
    pub requested: Option<Parallelism>,
    /// Present while the job is running and every task runs or has finished.
    pub sample: Option<Sample>,
    /// Always present, and read after the end, once the run has ended.
    pub checkpoints: Option<Checkpoints>,
    /// Present once the run has failed.
    pub failure: Option<Failure>,
    pub vitals: Vitals,
}

impl JobObservation {
    /// Takes the job's secrets out of the exceptions that it quotes.
    pub fn hide(&mut self, secrets: &Secrets) {
        let causes = self.vitals.exceptions.iter_mut().map(|it| &mut it.cause);
        let last = self.failure.as_mut().map(|it| &mut it.cause);
        let checkpoint = self.vitals.pace.as_mut().and_then(|it| it.failure.as_mut());
        (causes.chain(last).chain(checkpoint)).for_each(|cause| secrets.hide(cause));
    }
}

/// The counters of a running job. They start again from zero whenever `running_since` changes.
#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    /// When the tasks last started, by Flink's clock. Only its changes mean anything.
    pub running_since: Time,
    /// How long ago that was.
    pub uptime: Duration,
    pub vertices: BTreeMap<VertexId, Reading>,
    /// The largest share of its recent time, from 0 to 1, that one of the job's TaskManagers spent
    /// collecting garbage. It may be absent from most samples, or all.
    pub gc_share: Option<f64>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Reading {
    Counters(Counters),
    /// All its subtasks have finished.
    Finished,
    /// Incomplete, not yet registered, or left over from an earlier attempt.
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Counters {
    /// Summed over subtasks. For a source, what it read from outside.
    pub records_in: u64,
    /// Summed over subtasks.
    pub records_out: u64,
    /// Absent for a legacy source, which reports no busy time.
    pub times: Option<Times>,
    /// Read less often than the rest, so absent from most samples.
    pub skew: Option<Skew>,
    /// The backlog of a source that reports one.
    pub pending_records: Option<u64>,
}

/// Where an average subtask's time has gone. Busy time may step back a little between samples.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Times {
    pub busy_ms: f64,
    pub backpressured_ms: f64,
    pub idle_ms: f64,
}

impl Times {
    /// When the counters were taken, in task time. Flink caches its metrics, so this, and not the
    /// time of the poll, is what rates divide by. An unchanged clock means the same sample again.
    pub fn clock_ms(&self) -> f64 {
        self.busy_ms + self.backpressured_ms + self.idle_ms
    }
}

/// The accumulated busy time of the busiest subtask and of the average one, taken together.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Skew {
    pub busiest_ms: f64,
    pub average_ms: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Checkpoints {
    /// Absent if the job does not checkpoint.
    pub interval: Option<Duration>,
    pub retention: Retention,
    /// Whether Flink reports any checkpoint that this run completed or restored, even a deleted
    /// one. A run that waits for slots reports none, whatever it had.
    pub any: bool,
    /// The newest completed checkpoint or savepoint, else the one restored. Absent if deleted.
    pub latest: Option<RestorePoint>,
}

/// What becomes of a job's checkpoint when the job ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Retention {
    Never,
    AfterFailure,
    Always,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RestorePoint {
    /// Absent for a checkpoint kept in the JobManager's memory, which no new run can read.
    pub path: Option<String>,
}

/// Why a run ended in failure.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    /// The innermost exception, as `class: message`, cut to a few hundred characters.
    pub cause: String,
    /// Set if Flink gave up because of its restart strategy: that strategy's type, such as
    /// `fixed-delay` or `none`.
    pub gave_up_under: Option<String>,
    /// How long before the end each earlier failure came, oldest first. Flink restarted the run
    /// after each, and remembers only the last few.
    pub earlier: Vec<Duration>,
}
