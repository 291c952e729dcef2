//! How large a job should be.
//!
//! [`Scaler::assess`] runs each poll through the same steps: the `estimator` turns counters into
//! flows and a model of each vertex's `capacity`, the `survey` carries demand through the graph
//! within each vertex's `limits`, a policy wishes for a size, and `proposal` fits it to the cluster.

mod assessment;
mod capacity;
mod estimator;
mod excluded_period;
mod finding;
mod flow;
mod limits;
mod meter;
mod proposal;
mod scaler;
mod settings;
mod survey;
mod topology;
mod utilization;
mod verdict;
mod wording;

pub use assessment::{Assessment, Room, Shortfall, VertexAssessment};
pub use excluded_period::{ExcludedPeriod, ExcludedPeriodError};
pub use scaler::{JobView, Scaler};
pub use settings::{BusyAggregator, Policy, Settings};
