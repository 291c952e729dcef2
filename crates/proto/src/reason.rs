//! Reasons, whose facts travel as a `Struct`.

use prost::Message;
use prost_types::value::Kind;
use prost_types::{ListValue, Struct};
use serde_json::{Map, Value};
use weir_core::reason::Reason;

use crate::v1;

/// On the wire a `Struct`, but its fields stay encoded. Facts are mostly passed on unread, and
/// decoding them would be the largest cost of a listing.
#[derive(Clone, PartialEq, Eq, Hash, Message)]
pub struct EncodedStruct {
    #[prost(bytes = "vec", repeated, tag = "1")]
    fields: Vec<Vec<u8>>,
}

fn transcode<To: Message + Default>(from: &impl Message) -> To {
    To::decode(&from.encode_to_vec()[..]).unwrap_or_default()
}

impl v1::Reason {
    pub(crate) fn without_facts(reason: &Reason) -> Self {
        Self {
            code: reason.code.clone(),
            text: reason.text.clone(),
            facts: None,
        }
    }
}

impl From<&Reason> for v1::Reason {
    fn from(reason: &Reason) -> Self {
        Self {
            facts: Some(transcode(&to_struct(reason.facts.to_map()))),
            ..Self::without_facts(reason)
        }
    }
}

impl From<v1::Reason> for Reason {
    fn from(reason: v1::Reason) -> Self {
        Self {
            code: reason.code,
            text: reason.text,
            facts: from_struct(transcode(&reason.facts.unwrap_or_default())).into(),
        }
    }
}

fn to_struct(fields: Map<String, Value>) -> Struct {
    Struct {
        fields: fields
            .into_iter()
            .map(|(name, value)| (name, to_value(value)))
            .collect(),
    }
}

fn to_value(value: Value) -> prost_types::Value {
    let kind = match value {
        Value::Null => Kind::NullValue(0),
        Value::Bool(value) => Kind::BoolValue(value),
        Value::Number(number) => Kind::NumberValue(number.as_f64().unwrap_or_default()),
        Value::String(text) => Kind::StringValue(text),
        Value::Array(values) => Kind::ListValue(ListValue {
            values: values.into_iter().map(to_value).collect(),
        }),
        Value::Object(fields) => Kind::StructValue(to_struct(fields)),
    };
    prost_types::Value { kind: Some(kind) }
}

fn from_struct(fields: Struct) -> Map<String, Value> {
    fields
        .fields
        .into_iter()
        .map(|(name, value)| (name, from_value(value)))
        .collect()
}

fn from_value(value: prost_types::Value) -> Value {
    match value.kind {
        None | Some(Kind::NullValue(_)) => Value::Null,
        Some(Kind::BoolValue(value)) => value.into(),
        Some(Kind::NumberValue(number)) => number.into(),
        Some(Kind::StringValue(text)) => text.into(),
        Some(Kind::ListValue(list)) => list.values.into_iter().map(from_value).collect(),
        Some(Kind::StructValue(fields)) => from_struct(fields).into(),
    }
}
