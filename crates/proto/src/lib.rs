//! Weir's protobuf messages and their conversion to core types.

/// The package `weir.v1`.
#[allow(
    clippy::all,
    clippy::allow_attributes_without_reason,
    reason = "generated code"
)]
pub mod v1 {
    tonic::include_proto!("weir.v1");
}

/// An encoded `FileDescriptorSet` of all of `weir.v1`, for reflection and JSON.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));
