//! What has been learned about a job, in the terms that a simulation of it needs.

use std::time::Duration;

use super::capacity::Spread;
use super::estimator::{Estimator, Tracked};
use super::restarts::Restarts;
use crate::id::VertexId;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Profile {
    pub vertices: Vec<VertexProfile>,
    /// How long a rescale stops the job, once one has been seen.
    pub downtime: Option<Duration>,
    /// How long the job runs on after a proposal.
    pub delay: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct VertexProfile {
    pub id: VertexId,
    /// Records a second of late. Only their ratios within the job mean anything.
    pub records_in: f64,
    pub records_out: f64,
    /// Seconds of work for each record at a parallelism of 1; 0 if no record has been timed.
    pub cost_s: f64,
    /// A record's cost grows with the parallelism to this power.
    pub contention: f64,
    /// The share of the records that go to one subtask however many there are.
    pub hot_share: f64,
}

impl Profile {
    pub(super) fn of(estimator: &Estimator, restarts: &Restarts) -> Self {
        let vertex = |tracked: &Tracked| {
            let model = &tracked.model;
            let (usual, shape) = (model.usual.per_second()?, model.shape(Spread::Even));
            let cost_s = model
                .curve(shape)
                .map_or(0.0, |curve| 1.0 / curve.capacity(1));
            Some(VertexProfile {
                id: tracked.id.clone(),
                records_in: usual.records_in,
                records_out: usual.records_out,
                cost_s: cost_s * (1.0 + shape.uneven),
                contention: shape.contention,
                hot_share: shape.hot,
            })
        };
        Self {
            vertices: estimator.vertices.iter().filter_map(vertex).collect(),
            downtime: restarts.downtime(),
            delay: restarts.delay(),
        }
    }
}
