//! A job as others may read it.

use super::record::Phase;
use super::{Job, JobSettings, Record, State};
use crate::graph::{Graph, Parallelism};
use crate::reason::Reason;
use crate::regions::{Region, Regions};
use crate::time::Time;
use crate::workers::Spec;
use crate::workers::protocol::WorkerKey;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TaskState {
    /// For its inputs, a slot, or the end of a backoff.
    Waiting,
    Deploying,
    Running,
    Stopping,
    /// The job has ended without it.
    Stopped,
    Finished,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TaskView {
    /// Its position in the graph.
    pub vertex: usize,
    pub subtask: u32,
    pub region: Region,
    pub state: TaskState,
    /// Of its latest start.
    pub attempt: u64,
    pub worker: Option<WorkerKey>,
    /// The newest checkpoint that its region completed, or 0.
    pub checkpoint: u64,
}

impl Job {
    /// What to commit.
    pub fn record(&self) -> &Record {
        &self.record
    }

    pub fn name(&self) -> &str {
        &self.record.name
    }

    pub fn spec(&self) -> &Spec {
        &self.record.spec
    }

    pub fn settings(&self) -> &JobSettings {
        &self.settings
    }

    pub fn is_batch(&self) -> bool {
        self.record.batch
    }

    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    pub fn regions(&self) -> &Regions {
        &self.regions
    }

    pub fn size(&self) -> &Parallelism {
        &self.record.size
    }

    pub fn submitted(&self) -> Time {
        self.record.submitted
    }

    pub fn state(&self) -> State {
        self.record.state
    }

    /// When the job came into its state.
    pub fn since(&self) -> Time {
        self.record.since
    }

    pub fn reason(&self) -> &Reason {
        &self.record.reason
    }

    /// What it has used of its restart strategy.
    pub fn attempts(&self) -> u32 {
        self.record.budget.attempts()
    }

    pub(crate) fn backoff_until(&self) -> Option<Time> {
        let charged = self.record.incident.filter(|incident| incident.charged);
        charged.map(|incident| incident.due)
    }

    /// The newest checkpoint that any task would start from.
    pub fn restore_point(&self) -> Option<u64> {
        self.record
            .vertices
            .iter()
            .filter_map(|vertex| vertex.tokens.newest())
            .max()
    }

    pub fn task_views(&self) -> impl Iterator<Item = TaskView> {
        self.tasks().zip(&self.record.tasks).map(|(task, record)| {
            let (vertex, subtask) = self.regions.topology().locate(task);
            let state = match record.phase {
                Phase::Deploying(_) => TaskState::Deploying,
                Phase::Running(_) => TaskState::Running,
                Phase::Stopping(_) => TaskState::Stopping,
                Phase::Finished(_) | Phase::OutputLost => TaskState::Finished,
                Phase::Created | Phase::Stopped | Phase::Due if self.state().is_live() => {
                    TaskState::Waiting
                }
                Phase::Created | Phase::Stopped | Phase::Due => TaskState::Stopped,
            };
            TaskView {
                vertex,
                subtask,
                region: self.regions.of(task),
                state,
                attempt: record.attempt,
                worker: record.phase.worker(),
                checkpoint: record.completed,
            }
        })
    }
}
