//! A client for Flink's REST API, from 1.18 to 2.x. Flink's quirks end here.
//!
//! A [`Client`] reads and steers one cluster. A [`JobWatcher`] polls one run of a job and returns
//! [`weir_core::observation`] values, in which whatever Flink serves stale or in part is absent.

mod access;
mod checkpoints;
mod client;
mod details;
mod error;
mod failure;
mod http;
mod memory;
mod metrics;
mod roster;
mod savepoint;
mod source;
mod source_names;
mod submit;
mod trace;
mod vitals;
mod watcher;

pub use client::Client;
pub use error::Error;
pub use submit::{Submission, Submitted};
pub use watcher::JobWatcher;
