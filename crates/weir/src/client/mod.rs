//! The commands that are clients of the gRPC API.

pub(crate) mod adopt;
pub(crate) mod backup;
pub(crate) mod clusters;
pub(crate) mod config;
mod connection;
pub(crate) mod dashboard;
pub(crate) mod events;
pub(crate) mod explain;
pub(crate) mod incidents;
pub(crate) mod jobs;
mod json;
pub(crate) mod operations;
pub(crate) mod steer;
pub(crate) mod submit;
pub(crate) mod watch;
mod wording;
pub(crate) mod workers;

pub(crate) use connection::{Api, gateways, with_api};

#[derive(Clone, clap::Args)]
pub(crate) struct JobArg {
    /// The job's name, its id (CLUSTER/NAME) or its Flink job id
    pub(crate) job: String,
}
