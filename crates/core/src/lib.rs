//! Every decision that Weir makes, as pure code.
//!
//! Nothing here has a clock, randomness or I/O: state, an input and `now` go in, and state,
//! effects and [reasons](reason::Reason) come out. The services and the offline commands call
//! the same functions.

pub mod access;
pub mod checkup;
mod coded;
pub mod config;
pub mod coordination;
pub mod detection;
pub mod glance;
pub mod graph;
pub mod health;
pub mod id;
pub mod incidents;
pub mod job_file;
pub mod observation;
pub mod planning;
pub mod reason;
pub mod regions;
pub mod restart;
mod rota;
pub mod scaling;
pub mod secrets;
pub mod series;
pub mod text;
pub mod time;
pub mod vitals;
pub mod workers;
