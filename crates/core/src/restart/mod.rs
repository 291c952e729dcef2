//! Restart strategies: whether a failed job runs again, and after how long.
//!
//! They count as Flink's own do. [`crate::config`] chooses the strategy for a job.

mod budget;
mod strategy;

pub use budget::{Budget, Decision, Exhausted};
pub use strategy::Strategy;
pub(crate) use strategy::key;
