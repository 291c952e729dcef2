//! What each Weir service needs once.
//!
//! A service runs its loop inside [`Chassis::own`], reads from the [`bus::Bus`], and commits
//! through a [`ledger::Ledger`] before it acts. Any error ends the loop, which then starts again
//! from what was committed, so a lost connection and a crash take the same path.

pub mod announced;
pub mod backup;
pub mod bus;
pub mod calls;
pub mod checkup;
pub mod clock;
pub mod events;
pub mod fault;
pub mod health;
pub mod jars;
pub mod judge;
mod lease;
pub mod ledger;
pub mod metrics;
pub mod mirror;
mod nats;
pub mod observations;
mod record;
mod routine;
mod series_store;
mod service;
mod standby;
pub mod store;
mod subject;
pub mod telemetry;
pub mod trace;
pub mod watchlist;
pub mod workers;

pub use service::{Chassis, Service};
