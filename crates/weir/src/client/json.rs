//! Prints API messages as JSON.

use anyhow::Context;
use prost::Name;
use prost_reflect::DynamicMessage;
use weir_proto::json::{Json, POOL};

use crate::output;

pub(super) fn print<M: Name>(message: &M) -> anyhow::Result<()> {
    let descriptor = POOL
        .get_message_by_name(&M::full_name())
        .with_context(|| format!("{} has no descriptor", M::NAME))?;
    output::json(&Json(DynamicMessage::decode(
        descriptor,
        &message.encode_to_vec()[..],
    )?))
}
