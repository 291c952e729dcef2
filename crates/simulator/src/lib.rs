//! Answers "what would Weir have done?" by running the production autoscaler in virtual time.
//!
//! [`Traffic`] comes from an [`export`] or a recorded series, and [`Job`] models what handles it.
//! [`Backtest`] runs the two under each policy, and [`page`] and [`chart`] draw the result.

mod backtest;
pub mod chart;
pub mod export;
mod job;
pub mod page;
mod plant;
mod traffic;

pub use backtest::{Backtest, Moment, Rescale, Run, Score};
pub use job::{Job, Sketch};
pub use traffic::Traffic;
