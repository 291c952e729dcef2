//! Why Weir did something, or did nothing.

use std::fmt;

use serde::{Deserialize, Serialize};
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
    pub facts: Map<String, Value>,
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
        Self { code, text, facts }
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
pub fn seconds<S: serde::Serializer>(
    duration: &std::time::Duration,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(duration.as_secs_f64())
}
