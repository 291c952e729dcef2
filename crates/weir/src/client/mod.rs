//! The commands that are clients of the gRPC API.

pub(crate) mod adopt;
pub(crate) mod backup;
mod chunks;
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
pub(crate) mod pauses;
pub(crate) mod steer;
pub(crate) mod submit;
pub(crate) mod watch;
mod wording;
pub(crate) mod workers;

pub(crate) use connection::{Api, gateways, with_api};
use weir_proto::v1;

#[derive(Clone, clap::Args)]
pub(crate) struct JobArg {
    /// The job's name, its id (CLUSTER/NAME) or its Flink job id
    pub(crate) job: String,
}

pub(crate) async fn get_job(api: &mut Api, job: String) -> Result<v1::Job, tonic::Status> {
    let found = api.control.get_job(v1::GetJobRequest { job }).await?;
    Ok(found.into_inner().job.unwrap_or_default())
}
