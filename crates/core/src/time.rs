//! Points in time, and durations as people read them.

use std::fmt;
use std::ops::{Add, Sub};
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Milliseconds since the Unix epoch.
///
/// Arithmetic saturates, because a configured duration may be as long as `i64::MAX` milliseconds.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(transparent)]
pub struct Time(i64);

impl Time {
    pub const fn from_millis(millis: i64) -> Self {
        Self(millis)
    }

    pub const fn from_secs(secs: i64) -> Self {
        Self(secs.saturating_mul(1000))
    }

    pub const fn as_millis(self) -> i64 {
        self.0
    }

    /// The time passed since `earlier`, or zero if that is later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(u64::try_from(self.0.saturating_sub(earlier.0)).unwrap_or(0))
    }
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(millis(duration)))
    }
}

impl Sub<Duration> for Time {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(millis(duration)))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match jiff::Timestamp::from_second(self.0.div_euclid(1000)) {
            Ok(timestamp) => timestamp.fmt(f),
            Err(_) => f.write_str("the far future"),
        }
    }
}

/// A duration in whole milliseconds, saturating.
pub fn millis(duration: Duration) -> i64 {
    i64::try_from(duration.as_millis()).unwrap_or(i64::MAX)
}

/// Shows a duration rounded for reading: `250 ms`, `1.5 s`, `12 min`, `3.5 h`.
#[derive(Clone, Copy, Debug)]
pub struct Roughly(pub Duration);

impl fmt::Display for Roughly {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let secs = self.0.as_secs_f64();
        let (value, unit) = match self.0.as_secs() {
            0 => (secs * 1000.0, "ms"),
            1..120 => (secs, "s"),
            120..7200 => (secs / 60.0, "min"),
            7200..172_800 => (secs / 3600.0, "h"),
            _ => (secs / 86_400.0, "d"),
        };
        let rounded = if value < 10.0 {
            (value * 10.0).round() / 10.0
        } else {
            value.round()
        };
        write!(f, "{rounded} {unit}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_duration_does_not_wrap_into_the_past() {
        let now = Time::from_secs(1_800_000_000);
        assert!(now + Duration::MAX > now);
        assert_eq!(now.since(now + Duration::from_secs(1)), Duration::ZERO);
    }

    #[test]
    fn durations_are_rounded_for_reading() {
        let shown = [250, 1_500, 90_000, 720_000, 12_600_000]
            .map(|ms| Roughly(Duration::from_millis(ms)).to_string());
        assert_eq!(shown, ["250 ms", "1.5 s", "90 s", "12 min", "3.5 h"]);
    }
}
