//! `weir worker` with real processes, against a scripted server.
#![cfg(target_os = "linux")]
#![expect(clippy::unwrap_used, reason = "helpers of tests fail by panicking")]

mod commands;
mod script;
mod stopping;
mod tasks;
