//! The types of values.

use std::fmt;
use std::time::Duration;

use jiff::tz::TimeZone;
use url::Url;

use super::duration::{format_duration, parse_duration};
use super::health::{self, Labels, Secret};
use super::yaml;
use crate::scaling::ExcludedPeriod;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Flag,
    /// A 32-bit whole number of at least this.
    Count(i32),
    /// From 0 to 1.
    Share,
    /// Above 0, up to 1.
    PositiveShare,
    /// At least 0.
    Factor,
    /// Above 1.
    Multiplier,
    /// At least this many milliseconds.
    Duration(u64),
    /// One of these words, in any case.
    Choice(&'static [&'static str]),
    RestartType,
    Vertices,
    Periods,
    TimeZone,
    Version,
    /// Fit to be part of a NATS subject and of a stream's name.
    Token,
    Url,
    /// For a browser to open. It holds this placeholder, if that is not empty.
    Link(&'static str),
    Pattern,
    File,
    Labels,
    Secret,
    SecretUrls,
    Folder,
}

#[derive(Clone, Debug)]
pub(super) enum Value {
    Flag(bool),
    Count(i32),
    Number(f64),
    Duration(Duration),
    Word(&'static str),
    Text(String),
    List(Vec<String>),
    Periods(Vec<ExcludedPeriod>),
    TimeZone(TimeZone),
    Version(Version),
    Labels(Labels),
    Urls(Vec<Secret<Url>>),
}

/// The major and minor number of a Flink release.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Version(pub u32, pub u32);

impl Version {
    /// Reads `2`, `1.20`, `1.20.5`, `2.1-SNAPSHOT`, and the Kubernetes operator's `v1_20`.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let mut parts = text.trim_start_matches('v').split(['.', '_', '-']);
        let major = parts.next()?.parse().ok()?;
        Some(Self(major, parts.next().unwrap_or("0").parse().ok()?))
    }
}

const RESTART_TYPES: [&str; 5] = [
    "none",
    "fixed-delay",
    "failure-rate",
    "exponential-delay",
    "fallback",
];
const MAX_TOKEN: usize = 64;

impl Kind {
    /// Reads a value without looking at its range. An error says what was expected.
    pub(super) fn parse(self, text: &str) -> Result<Value, String> {
        let value = match self {
            Self::Flag => match text.to_ascii_lowercase().as_str() {
                "true" | "yes" | "on" => Some(Value::Flag(true)),
                "false" | "no" | "off" => Some(Value::Flag(false)),
                _ => None,
            },
            Self::Count(_) => text.parse().ok().map(Value::Count),
            Self::Share | Self::PositiveShare | Self::Factor | Self::Multiplier => {
                // Java lets a number end in the letter of its type.
                let number = text.strip_suffix(['d', 'D', 'f', 'F']).unwrap_or(text);
                number.parse().ok().map(Value::Number)
            }
            Self::Duration(_) => Some(Value::Duration(
                parse_duration(text).map_err(|error| error.to_string())?,
            )),
            Self::Choice(words) => words
                .iter()
                .find(|word| word.eq_ignore_ascii_case(text))
                .map(|word| Value::Word(word)),
            Self::RestartType => match text.to_ascii_lowercase().as_str() {
                "off" | "disable" => Some(Value::Word("none")),
                text => RESTART_TYPES
                    .into_iter()
                    .find(|name| *name == text || name.replace('-', "") == text)
                    .map(Value::Word),
            },
            Self::Vertices => {
                list(text).map(|items| Value::List(items.into_iter().flat_map(vertices).collect()))
            }
            Self::Periods => match list(text) {
                Some(items) => Some(Value::Periods(
                    items
                        .iter()
                        .map(|item| period(item))
                        .collect::<Result<_, _>>()?,
                )),
                None => None,
            },
            Self::TimeZone => TimeZone::get(text).ok().map(Value::TimeZone),
            Self::File | Self::Secret => Some(Value::Text(text.to_owned())),
            Self::Labels => list(text)
                .and_then(|items| health::labels(&items))
                .map(Value::Labels),
            Self::SecretUrls => list(text)
                .and_then(|items| health::urls(&items))
                .map(Value::Urls),
            Self::Version => Version::parse(text).map(Value::Version),
            Self::Token | Self::Url | Self::Link(_) | Self::Pattern | Self::Folder => {
                Some(Value::Text(text.to_owned()))
            }
        };
        value.ok_or_else(|| self.expectation())
    }

    pub(super) fn admits(self, value: &Value) -> bool {
        match (self, value) {
            (Self::Count(min), Value::Count(count)) => *count >= min,
            (Self::Share, Value::Number(number)) => (0.0..=1.0).contains(number),
            (Self::PositiveShare, Value::Number(number)) => *number > 0.0 && *number <= 1.0,
            (Self::Factor, Value::Number(number)) => number.is_finite() && *number >= 0.0,
            (Self::Multiplier, Value::Number(number)) => number.is_finite() && *number > 1.0,
            (Self::Duration(min), Value::Duration(duration)) => {
                *duration >= Duration::from_millis(min)
            }
            (Self::Token, Value::Text(text)) => {
                let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
                (1..=MAX_TOKEN).contains(&text.len()) && text.bytes().all(allowed)
            }
            (Self::Folder, Value::Text(text)) => text.starts_with('/') || text.contains(":/"),
            (Self::Link(placeholder), Value::Text(text)) => {
                let is_fit = |url: Url| {
                    ["http", "https"].contains(&url.scheme()) && url.password().is_none()
                };
                text.contains(placeholder) && Url::parse(text).is_ok_and(is_fit)
            }
            _ => true,
        }
    }

    pub(super) fn expectation(self) -> String {
        format!("expected {self}")
    }

    /// Whether digits are text here, so that `1.20` must not become `1.2`.
    pub(super) fn is_text(self) -> bool {
        matches!(
            self,
            Self::Vertices
                | Self::Version
                | Self::Token
                | Self::Pattern
                | Self::File
                | Self::Secret
        )
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Flag => f.write_str("`true` or `false`"),
            Self::Count(min) => write!(f, "a whole number from {min} to {}", i32::MAX),
            Self::Share => f.write_str("a number from 0 to 1"),
            Self::PositiveShare => f.write_str("a number above 0, up to 1"),
            Self::Factor => f.write_str("a number from 0"),
            Self::Multiplier => f.write_str("a number above 1"),
            Self::Duration(0) => f.write_str("a duration"),
            Self::Duration(min) => write!(
                f,
                "a duration from {}",
                format_duration(Duration::from_millis(*min))
            ),
            Self::Choice(words) => write!(f, "`{}`", words.join("` or `")),
            Self::RestartType => write!(f, "one of `{}`", RESTART_TYPES.join("`, `")),
            Self::Vertices => f.write_str("a list of vertex ids or names, as `a;b` or `[a, b]`"),
            Self::Periods => f.write_str("a list of periods, as `a;b` or `['a', 'b']`"),
            Self::TimeZone => f.write_str("a time zone such as `Europe/Berlin`"),
            Self::Version => f.write_str("a Flink version such as `1.20`"),
            Self::Token => write!(f, "1 to {MAX_TOKEN} letters, digits, `-` and `_`"),
            Self::Url => f.write_str("an http or https URL with no query"),
            Self::File => f.write_str("a path"),
            Self::Labels => {
                f.write_str("up to 32 labels, as `team=a;tier=1` or `[team=a, tier=1]`")
            }
            Self::Secret => f.write_str("text, which is never shown"),
            Self::SecretUrls => f.write_str("a list of http or https URLs, which are never shown"),
            Self::Folder => f.write_str("a URI or an absolute path"),
            Self::Link("") => f.write_str("an http or https URL with no password"),
            Self::Link(placeholder) => write!(f, "{}, holding `{placeholder}`", Self::Link("")),
            Self::Pattern => f.write_str("a pattern with `*` and `?`"),
        }
    }
}

/// Reads either of Flink's list forms: YAML's `[a, b]` and the older `a;b`.
fn list(text: &str) -> Option<Vec<String>> {
    let items = if text.starts_with('[') {
        yaml::parse_fragment(text)?.texts()?
    } else {
        text.split(';').map(unquote).collect::<Option<_>>()?
    };
    let trimmed = items.iter().map(|item| item.trim().to_owned());
    Some(trimmed.filter(|item| !item.is_empty()).collect())
}

fn unquote(item: &str) -> Option<String> {
    let item = item.trim();
    if item.starts_with(['"', '\'']) {
        return Some(yaml::parse_fragment(item)?.text()?.to_owned());
    }
    Some(item.to_owned())
}

/// A name may hold commas and capitals, but ids with commas between them are several ids.
fn vertices(item: String) -> Vec<String> {
    let parts = item.split(',').map(str::trim);
    let is_id = |part: &str| part.len() == 32 && part.bytes().all(|byte| byte.is_ascii_hexdigit());
    if parts.clone().all(is_id) {
        return parts.map(str::to_ascii_lowercase).collect();
    }
    vec![item]
}

fn period(text: &str) -> Result<ExcludedPeriod, String> {
    text.parse::<ExcludedPeriod>()
        .map_err(|error| super::printable(&error.to_string()))
}

/// A field's type, which a value of the matching [`Kind`] can fill.
pub(super) trait FromValue: Sized {
    fn from_value(value: &Value) -> Option<Self>;
}

macro_rules! from_value {
    ($($target:ty: $pattern:pat => $result:expr,)*) => {$(
        impl FromValue for $target {
            fn from_value(value: &Value) -> Option<Self> {
                match value {
                    $pattern => Some($result),
                    _ => None,
                }
            }
        }
    )*};
}

from_value! {
    bool: Value::Flag(flag) => *flag,
    u32: Value::Count(count) => u32::try_from(*count).ok()?,
    f64: Value::Number(number) => *number,
    Duration: Value::Duration(duration) => *duration,
    &'static str: Value::Word(word) => *word,
    String: Value::Text(text) => text.clone(),
    std::collections::BTreeSet<String>: Value::List(items) => items.iter().cloned().collect(),
    Vec<ExcludedPeriod>: Value::Periods(periods) => periods.clone(),
    TimeZone: Value::TimeZone(zone) => zone.clone(),
    Version: Value::Version(version) => *version,
    Labels: Value::Labels(labels) => labels.clone(),
    Vec<Secret<Url>>: Value::Urls(urls) => urls.clone(),
}

impl<T: FromValue> FromValue for Option<T> {
    fn from_value(value: &Value) -> Option<Self> {
        T::from_value(value).map(Some)
    }
}
