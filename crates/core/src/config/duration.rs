//! Durations as Flink writes them.

use std::time::Duration;

const MILLISECOND: i128 = 1_000_000;
const SECOND: i128 = 1000 * MILLISECOND;
const MINUTE: i128 = 60 * SECOND;
const HOUR: i128 = 60 * MINUTE;
const DAY: i128 = 24 * HOUR;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "a duration is a whole number and one of the units ms, s, min, h and d, such as `90 s`, \
     and is under 292 million years"
)]
pub struct DurationError;

/// Reads `10 s`, `5min`, `250` (milliseconds) or ISO 8601's `PT1H30M`, to a whole millisecond.
pub fn parse_duration(text: &str) -> Result<Duration, DurationError> {
    let text = text.trim_ascii().to_ascii_lowercase();
    let nanos = if text.starts_with(|c: char| c.is_ascii_digit()) {
        number_and_unit(&text)
    } else {
        iso_8601(&text)
    };
    nanos
        .filter(|nanos| *nanos >= 0)
        .and_then(|nanos| i64::try_from(nanos / MILLISECOND).ok())
        .map(|millis| Duration::from_millis(millis.unsigned_abs()))
        .ok_or(DurationError)
}

/// Writes a duration in the largest unit that loses nothing.
pub fn format_duration(duration: Duration) -> String {
    let nanos = i128::from(crate::time::millis(duration)) * MILLISECOND;
    let (unit, name) = [(DAY, "d"), (HOUR, "h"), (MINUTE, "min"), (SECOND, "s")]
        .into_iter()
        .find(|&(unit, _)| nanos % unit == 0 && (nanos > 0 || unit == SECOND))
        .unwrap_or((MILLISECOND, "ms"));
    format!("{} {name}", nanos / unit)
}

fn number_and_unit(text: &str) -> Option<i128> {
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit());
    let number: i128 = text.strip_suffix(unit)?.parse().ok()?;
    number.checked_mul(match unit.trim_ascii() {
        "d" | "day" | "days" => DAY,
        "h" | "hour" | "hours" => HOUR,
        "m" | "min" | "minute" | "minutes" => MINUTE,
        "s" | "sec" | "secs" | "second" | "seconds" => SECOND,
        "" | "ms" | "milli" | "millis" | "millisecond" | "milliseconds" => MILLISECOND,
        "µs" | "micro" | "micros" | "microsecond" | "microseconds" => 1000,
        "ns" | "nano" | "nanos" | "nanosecond" | "nanoseconds" => 1,
        _ => return None,
    })
}

/// Java's dialect, in which each part has its own sign and only seconds have a fraction.
fn iso_8601(text: &str) -> Option<i128> {
    let (sign, body) = text.split_once('p')?;
    let sign = match sign {
        "" | "+" => 1,
        "-" => -1,
        _ => return None,
    };
    if body.is_empty() || body.ends_with('t') {
        return None;
    }
    let (mut date, mut time) = body.split_once('t').unwrap_or((body, ""));
    let mut nanos = take_part(&mut date, 'd', DAY)?;
    for (letter, unit) in [('h', HOUR), ('m', MINUTE), ('s', SECOND)] {
        nanos += take_part(&mut time, letter, unit)?;
    }
    (date.is_empty() && time.is_empty()).then_some(sign * nanos)
}

/// Takes the part that ends in `letter` off the front of `text`. An absent part is zero.
fn take_part(text: &mut &str, letter: char, unit: i128) -> Option<i128> {
    let Some((number, rest)) = text.split_once(letter) else {
        return Some(0);
    };
    *text = rest;
    let (whole, fraction) = match number.split_once(['.', ',']) {
        Some(parts) if unit == SECOND => parts,
        _ => (number, ""),
    };
    if fraction.len() > 9 || !fraction.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let fraction: i128 = format!("{fraction:0<9}").parse().ok()?;
    let sign = if whole.starts_with('-') { -1 } else { 1 };
    Some(i128::from(whole.parse::<i64>().ok()?) * unit + sign * fraction)
}
