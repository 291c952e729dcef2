//! The client against Flink's captured responses, and against faults that a real cluster does not
//! produce on demand.

#![expect(clippy::unwrap_used, reason = "a panic in a helper fails its test")]

mod requests;
mod savepoints;
mod server;
mod watching;
