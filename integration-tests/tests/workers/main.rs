//! Worker jobs on the real binary, real NATS and real processes.
#![cfg(target_os = "linux")]

mod control;
mod examples;
mod failover;
mod outages;
