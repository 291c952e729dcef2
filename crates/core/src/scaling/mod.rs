//! How large a job should be.
//!
//! [`Scaler::assess`] runs each poll through the same steps: the `estimator` turns counters into
//! flows and a model of each vertex's `capacity`, the `survey` carries demand through the graph
//! within each vertex's `limits`, a policy (`lag` or `utilization`) wishes for a size, a `trial`
//! takes back growth that bought nothing, and `proposal` fits the wish to the cluster.

mod assessment;
mod capacity;
mod estimator;
mod excluded_period;
mod finding;
mod flow;
mod lag;
mod limits;
mod meter;
mod model;
mod profile;
mod proposal;
mod restarts;
mod scaler;
mod settings;
mod survey;
mod topology;
mod trial;
mod utilization;
mod verdict;
mod wording;

pub use assessment::{Assessment, Room, Shortfall, VertexAssessment};
pub use excluded_period::{ExcludedPeriod, ExcludedPeriodError};
pub use profile::{Profile, VertexProfile};
pub use scaler::{JobView, Scaler};
pub use settings::{BusyAggregator, Policy, Settings};
