//! The autoscaler in closed loop with a model of a Flink job.

mod diagnosis;
mod lag;
mod limits;
mod metrics;
mod rig;
mod storage;
mod utilization;
