//! Flink's `config.yaml`: YAML 1.2, flattened with dots.

use std::sync::Arc;

use super::file::Line;
use super::kind::Kind;
use super::yaml::{self, Field, Shape};
use super::{ConfigError, lookup, printable};

pub(super) fn read(file: &Arc<str>, text: &str) -> Result<Vec<Line>, ConfigError> {
    let root = yaml::parse(file, text)?;
    match &root.shape {
        Shape::Null => Ok(Vec::new()),
        Shape::Map(fields) => yaml::flatten(file, fields)?
            .iter()
            .map(|field| line(file, field))
            .collect(),
        _ => Err(ConfigError::at_line(
            file,
            root.line,
            "expected `key: value`, with a space after the colon",
        )),
    }
}

fn line(file: &Arc<str>, field: &Field) -> Result<Line, ConfigError> {
    let refuse = |problem: &str| {
        ConfigError::at_line(
            file,
            field.line,
            format!("`{}` {problem}", printable(&field.key)),
        )
    };
    if field.tab_after_colon {
        return Err(refuse("has a tab after a colon, where Flink needs a space"));
    }
    let value = match &field.value.shape {
        Shape::Null => return Err(refuse("has no value")),
        Shape::Scalar { text, plain: true }
            if !lookup::kind_of(&field.key).is_some_and(Kind::is_text) =>
        {
            rewrite(text).unwrap_or_else(|| text.to_string())
        }
        _ => field.value.to_text(),
    };
    Ok(Line {
        key: field.key.to_string(),
        value,
        number: field.line,
    })
}

/// A boolean or a number as Flink passes it on, after Java has read and printed it.
fn rewrite(text: &str) -> Option<String> {
    if matches!(text, "True" | "TRUE" | "False" | "FALSE") {
        return Some(text.to_ascii_lowercase());
    }
    let (digits, radix) = match text.split_at_checked(2) {
        Some(("0x", digits)) => (digits, 16),
        Some(("0o", digits)) => (digits, 8),
        _ => (text, 10),
    };
    if let Ok(whole) = i128::from_str_radix(digits, radix) {
        return Some(whole.to_string());
    }
    let number = text
        .parse::<f64>()
        .ok()
        .filter(|number| number.is_finite())?;
    if number == 0.0 || (1e-3..1e7).contains(&number.abs()) {
        return Some(format!("{number:?}"));
    }
    let scientific = format!("{number:E}");
    Some(if scientific.contains('.') {
        scientific
    } else {
        scientific.replace('E', ".0E")
    })
}
