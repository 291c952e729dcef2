//! Why Weir did something, or did nothing.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value};

use crate::secrets;

/// A reason as it is stored, published and traced.
///
/// Each decision has its own enum of reasons, whose variants carry their numbers. This is the
/// common form of them all, so a stored history stays readable when those enums change.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reason {
    /// The variant's name in snake case, for programs to match on.
    pub code: String,
    /// One sentence for a person, with the numbers in it.
    pub text: String,
    /// The variant's fields.
    pub facts: Facts,
}

/// Named values, kept as MessagePack. Each job holds about ten reasons, whose facts are seldom
/// read and would take eight times the memory as a map.
#[derive(Clone, Default, PartialEq)]
pub struct Facts(Box<[u8]>);

impl Facts {
    pub fn to_map(&self) -> Map<String, Value> {
        rmp_serde::from_slice(&self.0).unwrap_or_default()
    }

    pub fn get(&self, name: &str) -> Option<Value> {
        self.to_map().remove(name)
    }
}

impl From<Map<String, Value>> for Facts {
    fn from(map: Map<String, Value>) -> Self {
        if map.is_empty() {
            return Self::default();
        }
        Self(rmp_serde::to_vec(&map).unwrap_or_default().into())
    }
}

impl fmt::Debug for Facts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_map().fmt(f)
    }
}

impl Serialize for Facts {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.to_map().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Facts {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Map::deserialize(deserializer).map(Self::from)
    }
}

impl Reason {
    /// Flattens a variant of an enum that has `#[serde(tag = "code", rename_all = "snake_case")]`.
    pub fn of(typed: &(impl Serialize + fmt::Display)) -> Self {
        let mut facts = match serde_json::to_value(typed) {
            Ok(Value::Object(facts)) => facts,
            _ => Map::new(),
        };
        let code = match facts.remove("code") {
            Some(Value::String(code)) => code,
            _ => String::new(),
        };
        // A reason may quote an exception or a path, and goes to logs, traces and readers.
        let mut text = typed.to_string();
        secrets::mask(&mut text);
        facts.values_mut().for_each(mask);
        Self {
            code,
            text,
            facts: facts.into(),
        }
    }
}

fn mask(fact: &mut Value) {
    match fact {
        Value::String(text) => secrets::mask(text),
        Value::Array(facts) => facts.iter_mut().for_each(mask),
        Value::Object(facts) => facts.values_mut().for_each(mask),
        _ => {}
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// Serializes a duration in a reason as seconds. Name the field `..._s`.
pub fn seconds<S: Serializer>(
    duration: &std::time::Duration,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(duration.as_secs_f64())
}
