//! The answer to `/jobs/:id`: a run's state, graph and counters.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use weir_core::graph::{Input, Ship, Vertex};
use weir_core::id::VertexId;
use weir_core::observation::{Counters, Reading, RunState, Times};
use weir_core::time::Time;

use crate::metrics::figure;

use crate::trace::short_line;

/// A chain of SQL operators is named after all of them, which can take kilobytes.
const LONGEST_NAME: usize = 100;

/// How far two readings of a task's clock may disagree: its timers are not read together.
pub(crate) const CLOCK_SLACK_MS: f64 = 1000.0;

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub(crate) enum Status {
    Initializing,
    Created,
    Running,
    Failing,
    Restarting,
    Suspended,
    Reconciling,
    Cancelling,
    Canceled,
    Finished,
    Failed,
}

impl From<Status> for RunState {
    fn from(status: Status) -> Self {
        match status {
            Status::Initializing | Status::Created => Self::Starting,
            Status::Running => Self::Running,
            Status::Failing | Status::Restarting | Status::Suspended | Status::Reconciling => {
                Self::Restarting
            }
            Status::Cancelling => Self::Cancelling,
            Status::Canceled => Self::Cancelled,
            Status::Finished => Self::Finished,
            Status::Failed => Self::Failed,
        }
    }
}

#[derive(Debug, Deserialize)]
pub(crate) struct JobDetails {
    pub(crate) state: Status,
    /// The time of the answer, not of its contents.
    pub(crate) now: Time,
    #[serde(rename = "end-time")]
    pub(crate) ended: Time,
    /// From Flink 2.3.
    #[serde(rename = "schedulerType")]
    pub(crate) scheduler: Option<String>,
    pub(crate) timestamps: Timestamps,
    pub(crate) vertices: Vec<VertexDetails>,
    plan: Option<Plan>,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Timestamps {
    #[serde(rename = "RUNNING")]
    pub(crate) running: Time,
}

#[derive(Debug, Deserialize)]
pub(crate) struct VertexDetails {
    pub(crate) id: VertexId,
    name: String,
    /// Flink writes -1 for a value that it has yet to decide.
    parallelism: i32,
    #[serde(rename = "maxParallelism")]
    max_parallelism: i32,
    #[serde(rename = "slotSharingGroupId")]
    slot_group: Option<String>,
    duration: i64,
    tasks: TaskCounts,
    metrics: IoMetrics,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "UPPERCASE")]
struct TaskCounts {
    scheduled: u32,
    running: u32,
    finished: u32,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub(crate) struct IoMetrics {
    pub(crate) read_records: u64,
    pub(crate) read_records_complete: bool,
    pub(crate) write_records: u64,
    pub(crate) write_records_complete: bool,
    #[serde(deserialize_with = "figure")]
    pub(crate) accumulated_busy_time: Option<f64>,
    #[serde(deserialize_with = "figure")]
    pub(crate) accumulated_backpressured_time: Option<f64>,
    #[serde(deserialize_with = "figure")]
    pub(crate) accumulated_idle_time: Option<f64>,
}

#[derive(Debug, Deserialize)]
struct Plan {
    #[serde(default)]
    nodes: Vec<PlanNode>,
}

#[derive(Debug, Deserialize)]
struct PlanNode {
    id: VertexId,
    #[serde(default)]
    inputs: Vec<PlanInput>,
}

#[derive(Debug, Deserialize)]
struct PlanInput {
    id: VertexId,
    ship_strategy: Option<String>,
    exchange: Option<String>,
}

impl JobDetails {
    /// Empty while the run waits for slots. Its vertices are listed even then, but without their
    /// edges and at the size that it was submitted with.
    pub(crate) fn graph_vertices(&self) -> Vec<Vertex> {
        let nodes = self.plan.iter().flat_map(|plan| &plan.nodes);
        let inputs: BTreeMap<_, _> = nodes.map(|node| (&node.id, &node.inputs)).collect();
        let vertex = |vertex: &VertexDetails| {
            let inputs = inputs.get(&vertex.id)?;
            Some(Vertex {
                id: vertex.id.clone(),
                name: short_line(&vertex.name, LONGEST_NAME),
                max_parallelism: u32::try_from(vertex.max_parallelism).ok()?,
                partitions: None,
                // Flink 1.18 does not name the groups, and by default there is one.
                slot_group: Some(vertex.slot_group.as_deref().unwrap_or("default").to_owned()),
                inputs: inputs.iter().map(PlanInput::to_input).collect(),
            })
        };
        let vertices: Option<_> = self.vertices.iter().map(vertex).collect();
        vertices.unwrap_or_default()
    }

    /// The adaptive scheduler waits with the job created, the default one with its tasks scheduled.
    pub(crate) fn waits_for_slots(&self) -> bool {
        let tasks = || self.vertices.iter().map(|vertex| &vertex.tasks);
        let none_runs = tasks().all(|tasks| tasks.running == 0);
        match self.state {
            Status::Created => true,
            Status::Running => none_runs && tasks().any(|tasks| tasks.scheduled > 0),
            _ => false,
        }
    }

    pub(crate) fn all_tasks_run(&self) -> bool {
        matches!(self.state, Status::Running) && self.vertices.iter().all(VertexDetails::is_up)
    }
}

impl PlanInput {
    fn to_input(&self) -> Input {
        // SQL jobs append the key, as in `HASH[customer]`.
        let strategy = self.ship_strategy.as_deref().unwrap_or_default();
        let ship = match strategy.split('[').next() {
            Some("FORWARD") => Ship::Forward,
            Some("RESCALE") => Ship::Rescale,
            Some("HASH") => Ship::Hash,
            Some("BROADCAST") => Ship::Broadcast,
            _ => Ship::Rebalance,
        };
        let exchange = self.exchange.as_deref().unwrap_or_default();
        Input {
            from: self.id.clone(),
            ship,
            blocking: exchange.starts_with("blocking"),
        }
    }
}

impl VertexDetails {
    pub(crate) fn parallelism(&self) -> u32 {
        u32::try_from(self.parallelism).unwrap_or(0)
    }

    /// How long ago this attempt was deployed.
    pub(crate) fn age(&self) -> Duration {
        Duration::from_millis(u64::try_from(self.duration).unwrap_or(0))
    }

    fn is_up(&self) -> bool {
        self.parallelism > 0
            && self.tasks.running.saturating_add(self.tasks.finished) == self.parallelism()
    }

    /// Whether the metric cache holds this very attempt of every subtask. Until it does, the
    /// metric endpoints serve the attempt before, with no marker.
    pub(crate) fn has_current_metrics(&self) -> bool {
        self.tasks.running > 0
            && self.metrics.read_records_complete
            && self.metrics.write_records_complete
    }

    /// Averages times that were summed over subtasks, if they can be of this attempt.
    pub(crate) fn times(&self, busy: f64, backpressured: f64, idle: f64) -> Option<Times> {
        let sum = busy + backpressured + idle;
        let lifetime_ms = self.duration as f64 + CLOCK_SLACK_MS;
        if sum <= 0.0 || sum > lifetime_ms * f64::from(self.parallelism()) {
            return None;
        }
        // A finished subtask's clock stands still, and would slow the average one.
        let running = f64::from(self.tasks.running.max(1));
        Some(Times {
            busy_ms: busy / running,
            backpressured_ms: backpressured / running,
            idle_ms: idle / running,
        })
    }

    pub(crate) fn own_times(&self) -> Option<Times> {
        self.times(
            self.metrics.accumulated_busy_time?,
            self.metrics.accumulated_backpressured_time?,
            self.metrics.accumulated_idle_time?,
        )
    }

    /// Right for any vertex but a running source, whose input Flink 1.x counts as zero.
    pub(crate) fn reading(&self) -> Reading {
        if self.tasks.finished == self.parallelism() {
            return Reading::Finished;
        }
        match self.own_times() {
            Some(times) if self.has_current_metrics() => Reading::Counters(Counters {
                records_in: self.metrics.read_records,
                records_out: self.metrics.write_records,
                times: Some(times),
                ..Counters::default()
            }),
            _ => Reading::Unknown,
        }
    }
}
