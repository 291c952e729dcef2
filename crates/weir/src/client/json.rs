//! Prints API messages as JSON.

use prost::Name;
use prost_reflect::DynamicMessage;
use serde::ser::Error as _;
use serde::{Serialize, Serializer};
use weir_proto::json::{Json, POOL};
use weir_proto::v1;

use crate::output;

pub(super) fn print<M: Name>(message: &M) -> anyhow::Result<()> {
    output::json(&Reflected(message))
}

/// One job at a time, since a fleet in reflected form takes many times its size.
pub(super) fn print_jobs(all: &v1::ListJobsResponse) -> anyhow::Result<()> {
    #[derive(Serialize)]
    struct Listing<'a> {
        jobs: Vec<Reflected<'a, v1::Job>>,
        next_page_token: &'a str,
        warnings: &'a [String],
    }
    let v1::ListJobsResponse {
        jobs,
        next_page_token,
        warnings,
    } = all;
    let jobs = jobs.iter().map(Reflected).collect();
    output::json(&Listing {
        jobs,
        next_page_token,
        warnings,
    })
}

struct Reflected<'a, M>(&'a M);

impl<M: Name> Serialize for Reflected<'_, M> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let descriptor = (POOL.get_message_by_name(&M::full_name()))
            .ok_or_else(|| S::Error::custom(format!("{} has no descriptor", M::NAME)))?;
        let reflected = DynamicMessage::decode(descriptor, &self.0.encode_to_vec()[..]);
        Json(reflected.map_err(S::Error::custom)?).serialize(serializer)
    }
}
