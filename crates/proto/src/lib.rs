//! Weir's protobuf messages and their conversion to core types.
//!
//! Core to protobuf is `From`. The way back is `TryFrom`, and checks what protobuf cannot.

mod assessment;
mod event;
mod graph;
mod incident;
mod job;
pub mod json;
mod observation;
mod operation;
mod reason;
mod restart;
mod series;
mod vitals;
pub mod wire;
mod worker;
mod worker_job;

/// The package `weir.v1`.
#[allow(
    clippy::all,
    clippy::allow_attributes_without_reason,
    reason = "generated code"
)]
pub mod v1 {
    tonic::include_proto!("weir.v1");
}

pub use event::{Judgement, judgement};
pub use graph::graph;
pub use job::start_from;
pub use reason::EncodedStruct;
pub use wire::Invalid;
pub use worker::{WorkerMessage, command_messages};

/// An encoded `FileDescriptorSet` of all of `weir.v1`, for reflection and JSON.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));
