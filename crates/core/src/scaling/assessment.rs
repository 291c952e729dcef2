//! What the autoscaler makes of a job.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Policy;
use crate::graph::Parallelism;
use crate::id::VertexId;
use crate::reason::Reason;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Assessment {
    /// Why the job should change size, or why not.
    pub reason: Reason,
    /// The size to change to now, for every vertex.
    pub proposal: Option<Parallelism>,
    /// Set when the job needs more slots than are free.
    pub shortfall: Option<Shortfall>,
    /// The time that the sources' backlog took to arrive.
    pub lag: Option<Duration>,
    pub policy: Policy,
    /// The lag objective in force, under the `lag` policy.
    pub objective: Option<Duration>,
    /// How long this job's rescales have stopped it for, once one has been seen.
    pub downtime: Option<Duration>,
    /// How long they have taken to begin after being proposed.
    pub delay: Option<Duration>,
    /// The records a second that the `lag` policy expects at the sources in the present step.
    pub forecast: Option<f64>,
    /// In topological order. Empty while nothing has been measured.
    pub vertices: Vec<VertexAssessment>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shortfall {
    pub slots: u32,
    pub taskmanagers: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct VertexAssessment {
    pub id: VertexId,
    pub name: String,
    pub parallelism: u32,
    /// The parallelism that its load calls for, within its limits.
    pub wanted: u32,
    /// What it is, with the numbers: the bottleneck, a victim of backpressure, oversized, ...
    pub finding: Reason,
    /// Shares of its time, from 0 to 1.
    pub busy: Option<f64>,
    pub backpressured: Option<f64>,
    pub idle: Option<f64>,
    /// Records a second that it has to take to keep up.
    pub demand: Option<f64>,
    /// Records a second that it could take when fully busy.
    pub capacity: Option<f64>,
    pub pending_records: Option<u64>,
    pub partitions: Option<u32>,
}

/// What a job may grow into.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Room {
    /// The cluster starts TaskManagers on demand.
    Elastic,
    Limited {
        free_slots: u32,
        slots_per_taskmanager: u32,
    },
}
