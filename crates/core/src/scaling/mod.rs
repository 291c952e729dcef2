//! How large a job should be.

mod assessment;
mod settings;

pub use assessment::{Assessment, Room, Shortfall, VertexAssessment};
pub use settings::{BusyAggregator, Policy, Settings};

/// Times of day or week in which no job is rescaled.
#[derive(Clone, Debug, PartialEq)]
pub struct ExcludedPeriod;
