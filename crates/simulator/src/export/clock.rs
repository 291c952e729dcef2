//! Times as dashboards and spreadsheets write them.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Context, bail};
use jiff::civil::{self, Date, DateTime};
use jiff::fmt::strtime;
use jiff::tz::{Offset, TimeZone};
use weir_core::time::Time;

use super::number::{Decimal, Number, seconds_in};
use super::table::Cell;

/// Numbers from here on are Unix time, which passed this in 1973.
pub(super) const FIRST_UNIX_S: f64 = 1e8;
/// A spreadsheet's day numbers for the years 1982 to 2091, and its number for 1 January 1970.
const SHEET_DAYS: std::ops::Range<f64> = 30_000.0..70_000.0;
const SHEET_EPOCH: f64 = 25_569.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
}

/// A date and time, and its offset if it has one.
type Written = (DateTime, Option<Offset>);

pub(super) fn is_date(text: &str) -> bool {
    // Most cells are plain numbers, which need not be tried against each format.
    let has_parts = text.matches(['-', '/', '.', ' ']).count() >= 2;
    let orders = [DateOrder::DayFirst, DateOrder::MonthFirst];
    has_parts
        && orders
            .into_iter()
            .any(|order| written(text, order).is_some())
}

pub(super) fn is_time_of_day(text: &str) -> bool {
    text.contains(':') && time_of_day(text).is_some()
}

fn written(text: &str, order: DateOrder) -> Option<Written> {
    let Some(colon) = text.find(':') else {
        return Some((date(text, order)?.into(), None));
    };
    let day = text[..colon].trim_end_matches(|c: char| c.is_ascii_digit());
    let (time, offset) = time_of_day(&text[day.len()..])?;
    let day = date(day.trim_end_matches(['T', 't']), order)?;
    Some((day.to_datetime(time), offset))
}

fn date(text: &str, order: DateOrder) -> Option<Date> {
    if let Ok(date) = Date::strptime("%F", text.trim())
        && date.year() >= 1970
    {
        return Some(date);
    }
    let is_weekday = |word: &str| {
        ["%a", "%A"]
            .iter()
            .any(|day| strtime::parse(day, word).is_ok())
    };
    let words = text.split(|c: char| !c.is_alphanumeric());
    let words: Vec<_> = (words.filter(|word| !word.is_empty() && !is_weekday(word))).collect();
    let [first, _, last] = words[..] else {
        return None;
    };
    let numeric = match order {
        DateOrder::MonthFirst if !text.contains('.') => "%m %d",
        _ => "%d %m",
    };
    let words = words.join(" ");
    let parsed = if first.len() == 4 && first.parse::<u16>().is_ok() {
        Date::strptime("%Y %m %d", words).ok()
    } else {
        let year = if last.len() == 2 { "%y" } else { "%Y" };
        let mut formats = [numeric, "%d %b", "%d %B", "%b %d", "%B %d"].into_iter();
        formats.find_map(|format| Date::strptime(format!("{format} {year}"), &words).ok())
    };
    parsed.filter(|date| date.year() >= 1970)
}

fn time_of_day(text: &str) -> Option<(civil::Time, Option<Offset>)> {
    let text = text.to_ascii_uppercase();
    let zoneless = ["Z", "UTC", "GMT"]
        .iter()
        .find_map(|utc| text.strip_suffix(utc));
    let (time, offset) = match text.find(['+', '-']) {
        Some(sign) => {
            let offset = text[sign..].split_whitespace().next()?;
            let mut formats = ["%z", "%:z", "%:::z"].into_iter();
            let offset =
                formats.find_map(|format| strtime::parse(format, offset).ok()?.offset())?;
            (text[..sign].trim_end_matches("GMT"), Some(offset))
        }
        None => (zoneless.unwrap_or(&text), zoneless.map(|_| Offset::UTC)),
    };
    let time = time.trim().replace('\u{202f}', " ").replace(',', ".");
    let mut formats = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f %p", "%I:%M %p"].into_iter();
    let time = formats.find_map(|format| civil::Time::strptime(format, &time).ok())?;
    Some((time, offset))
}

/// Reads a column of dates. Those without an offset are in `zone`.
pub(super) fn dates(
    cells: &[Cell],
    order: Option<DateOrder>,
    zone: &TimeZone,
) -> anyhow::Result<Vec<Time>> {
    let read = |order| -> Result<Vec<Written>, usize> {
        let numbered = cells.iter().enumerate();
        numbered
            .map(|(row, cell)| written(cell.text, order).ok_or(row))
            .collect()
    };
    let unreadable = |row: usize| {
        anyhow::anyhow!(
            "{} is not a time; write it as 2026-03-31 14:05:00, or remove the line",
            cells[row]
        )
    };
    // A date that begins with its year reads the same in both orders.
    let is_year_first = |cell: &Cell| {
        let first = cell.text.split(['-', '/', '.']).next().unwrap_or_default();
        first.len() == 4 && first.bytes().all(|byte| byte.is_ascii_digit())
    };
    let either = cells
        .iter()
        .all(is_year_first)
        .then_some(DateOrder::DayFirst);
    let all = match order.or(either) {
        Some(order) => read(order).map_err(unreadable)?,
        None => match (read(DateOrder::DayFirst), read(DateOrder::MonthFirst)) {
            (Err(one), Err(other)) => return Err(unreadable(one.max(other))),
            (Ok(all), Err(_)) | (Err(_), Ok(all)) => all,
            (Ok(day_first), Ok(month_first)) => unswapped(cells, day_first, month_first)?,
        },
    };
    in_zone(cells, &all, zone)
}

/// With day and month swapped, each midnight skips a month.
fn unswapped(
    cells: &[Cell],
    day_first: Vec<Written>,
    month_first: Vec<Written>,
) -> anyhow::Result<Vec<Written>> {
    let Some(row) = day_first.iter().zip(&month_first).position(|(a, b)| a != b) else {
        return Ok(day_first);
    };
    let longest_gap = |all: &[Written]| {
        let mut days: Vec<_> = all.iter().map(|(time, _)| time.date()).collect();
        days.sort();
        let gaps = days
            .array_windows()
            .map(|[a, b]| b.duration_since(*a).as_hours());
        gaps.max().unwrap_or(0)
    };
    match [&day_first, &month_first].map(|all| longest_gap(all) >= 28 * 24) {
        [false, true] => Ok(day_first),
        [true, false] => Ok(month_first),
        _ => bail!(
            "{} may be {} or {}; pass --dates day-first or --dates month-first",
            cells[row],
            day_first[row].0.strftime("%-d %B"),
            month_first[row].0.strftime("%-d %B")
        ),
    }
}

/// When the clocks go back an hour comes twice, and the order of the lines tells which is which.
fn in_zone(cells: &[Cell], all: &[Written], zone: &TimeZone) -> anyhow::Result<Vec<Time>> {
    let is_descending = all.first().map(|first| first.0) > all.last().map(|last| last.0);
    let mut repeated_days = HashSet::new();
    let mut before = None;
    let mut convert = |&(time, offset): &Written| {
        if let Some(offset) = offset {
            return offset.to_timestamp(time).ok();
        }
        let either = zone.to_ambiguous_timestamp(time);
        if !either.is_ambiguous() {
            before = None;
        } else if before
            .replace(time)
            .is_some_and(|before| before != time && (before > time) != is_descending)
        {
            repeated_days.insert(time.date());
        }
        if repeated_days.contains(&time.date()) == is_descending {
            either.earlier().ok()
        } else {
            either.later().ok()
        }
    };
    let time = |(cell, written)| {
        let timestamp = convert(written).with_context(|| format!("{cell} is out of range"))?;
        Ok(Time::from_millis(timestamp.as_millisecond()))
    };
    cells.iter().zip(all).map(time).collect()
}

/// Reads a column of Unix times in any unit, of a spreadsheet's day numbers, or of time elapsed.
pub(super) fn numbers(
    cells: &[Cell],
    heading: &str,
    decimal: Decimal,
    zone: &TimeZone,
) -> anyhow::Result<Vec<Time>> {
    let value = |cell: &Cell| {
        let value = Number::read(cell.text).and_then(|number| number.value(decimal));
        (value.filter(|&value| value >= 0.0))
            .with_context(|| format!("{cell} is not a time; remove the line"))
    };
    let values: Vec<f64> = cells.iter().map(value).collect::<Result<_, _>>()?;
    let least = values.iter().copied().fold(f64::INFINITY, f64::min);
    let mut words = heading.split(|c: char| !c.is_alphabetic());
    let named = words.find_map(|word| seconds_in(word).or((word == "ms").then_some(1e-3)));
    let unit_s = if least >= FIRST_UNIX_S {
        let mut units = [1e-9, 1e-6, 1e-3].into_iter();
        (units.find(|unit| least * unit >= FIRST_UNIX_S)).unwrap_or(1.0)
    } else if named.is_none_or(|unit| unit == 86_400.0)
        && values.iter().all(|day| SHEET_DAYS.contains(day))
    {
        let local = |day: &f64| {
            let since = Duration::from_secs(((day - SHEET_EPOCH) * 86_400.0).round() as u64);
            (
                civil::date(1970, 1, 1).at(0, 0, 0, 0).saturating_add(since),
                None,
            )
        };
        return in_zone(cells, &values.iter().map(local).collect::<Vec<_>>(), zone);
    } else {
        named.with_context(|| {
            format!(
                "{} is not a date or a Unix time; if it is time elapsed, head its column `seconds`, `minutes` or `hours`",
                cells[0]
            )
        })?
    };
    let time = |value: f64| Time::from_millis((value * unit_s * 1000.0).round() as i64);
    Ok(values.into_iter().map(time).collect())
}
