//! API messages in protobuf's JSON mapping, with the field names of the `.proto` files.

use std::sync::LazyLock;

use anyhow::Context;
use prost::Name;
use prost_reflect::{DescriptorPool, DynamicMessage, SerializeOptions};
use serde::{Serialize, Serializer};

use crate::output;

static POOL: LazyLock<DescriptorPool> =
    LazyLock::new(|| DescriptorPool::decode(weir_proto::DESCRIPTORS).unwrap_or_default());

struct Json(DynamicMessage);

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let options = SerializeOptions::new()
            .use_proto_field_name(true)
            .skip_default_fields(false)
            .stringify_64_bit_integers(false);
        self.0.serialize_with_options(serializer, &options)
    }
}

pub(super) fn print<M: Name>(message: &M) -> anyhow::Result<()> {
    let descriptor = POOL
        .get_message_by_name(&M::full_name())
        .with_context(|| format!("{} has no descriptor", M::NAME))?;
    output::json(&Json(DynamicMessage::decode(
        descriptor,
        &message.encode_to_vec()[..],
    )?))
}
