//! Numbers and names as they appear in a sentence. Each is stored in full as a fact.

use std::fmt;
use std::time::Duration;

use serde::Serialize;

use crate::graph::Vertex;
use crate::text::clip;
use crate::time::Roughly;

/// Flink names a chain after all its operators, which can fill several lines.
const LONGEST_NAME: usize = 60;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub(super) struct Name(String);

impl Name {
    pub(super) fn of(vertex: &Vertex) -> Self {
        Self(clip(&vertex.name, LONGEST_NAME).replace(char::is_control, " "))
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}`", self.0)
    }
}

/// A part of a whole, where the whole is 1.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(super) struct Share(pub f64);

impl fmt::Display for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}%", (self.0 * 100.0).round() as u64)
    }
}

/// Records a second.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(super) struct Rate(pub f64);

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tenths = |value: f64| (value * 10.0).round() / 10.0;
        match self.0 {
            rate @ ..10.0 => write!(f, "{}/s", tenths(rate)),
            rate @ ..10_000.0 => write!(f, "{}/s", rate.round() as u64),
            rate @ ..1e6 => write!(f, "{}k/s", tenths(rate / 1e3)),
            rate => write!(f, "{}M/s", tenths(rate / 1e6)),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(super) struct Seconds(f64);

impl Seconds {
    pub(super) fn duration(self) -> Duration {
        Duration::try_from_secs_f64(self.0.max(0.0)).unwrap_or(Duration::MAX)
    }
}

impl From<f64> for Seconds {
    fn from(seconds: f64) -> Self {
        Self(seconds)
    }
}

impl From<Duration> for Seconds {
    fn from(duration: Duration) -> Self {
        Self(duration.as_secs_f64())
    }
}

impl fmt::Display for Seconds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.duration() {
            Duration::ZERO => f.write_str("0 s"),
            duration => Roughly(duration).fmt(f),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(super) struct SlotHours(pub f64);

impl fmt::Display for SlotHours {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            hours @ ..1.0 => write!(f, "{:.1} slot-minutes", hours * 60.0),
            hours => write!(f, "{hours:.1} slot-hours"),
        }
    }
}
