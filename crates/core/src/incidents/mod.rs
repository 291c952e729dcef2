//! What a person on call sees and steers: incidents, pauses and alerts.
//!
//! The [`Desk`] learns of trouble from the detector's diagnoses and from each job's history, so it
//! serves every kind of job alike. It is committed in [`Page`]s, each small enough for one record.

mod alerts;
mod concerns;
mod delivery;
mod desk;
mod incident;
mod log;
mod payload;
mod shared;
#[cfg(test)]
mod tests;

pub use alerts::Alert;
pub use concerns::Concerns;
pub use delivery::{Delivery, Receiver};
pub use desk::{Desk, Page, Pause, Standing};
pub use incident::{Incident, Kind, Scope, Severity, Step};
pub use shared::Listed;
