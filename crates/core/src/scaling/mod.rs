//! How large a job should be.

mod assessment;
mod excluded_period;
mod settings;

pub use assessment::{Assessment, Room, Shortfall, VertexAssessment};
pub use excluded_period::{ExcludedPeriod, ExcludedPeriodError};
pub use settings::{BusyAggregator, Policy, Settings};
