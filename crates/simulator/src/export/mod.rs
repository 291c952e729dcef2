//! Reads traffic from CSV as Grafana, Prometheus tools and spreadsheets export it.
//!
//! What can be read in two ways is an error that names the line, the value and the option that
//! settles it. What was assumed or bridged comes back as a note.

mod clock;
mod number;
mod series;
mod table;

use std::time::Duration;

use jiff::tz::TimeZone;
use weir_core::time::{Roughly, Time};

pub use clock::DateOrder;
pub use number::Decimal;

use self::table::{Cell, Table};
use crate::Traffic;

/// Samples this many times further apart than usual have a gap between them.
const GAP: u32 = 2;

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The series to add up, by name.
    pub series: Vec<String>,
    /// Add up every series.
    pub sum: bool,
    /// The values are running totals.
    pub counter: bool,
    /// The time that a value counts records over, whatever its unit says.
    pub per: Option<Duration>,
    pub decimal: Option<Decimal>,
    pub dates: Option<DateOrder>,
}

/// The traffic, and notes on how it was read. Times without an offset are in `zone`.
pub fn read(
    text: &str,
    options: &Options,
    zone: &TimeZone,
) -> anyhow::Result<(Traffic, Vec<String>)> {
    let table = Table::find(text)?;
    let mut notes = Vec::new();
    let columns = series::Columns::of(&table, options)?;
    let decimal = match options.decimal {
        Some(decimal) => decimal,
        None => {
            let numeric = columns
                .values
                .iter()
                .chain((!table.has_dates).then_some(&table.time));
            let cells = numeric.flat_map(|&column| table.column(column));
            number::decimal_mark(cells, table.separator, &mut notes)?
        }
    };
    let times = times(&table, options, decimal, zone)?;
    let found = columns.series(&table, &times);
    let chosen = series::choose(found, options, &mut notes)?;
    let rates = (chosen.into_iter())
        .map(|series| series.rates(options, decimal, &mut notes))
        .collect::<anyhow::Result<Vec<_>>>()?;
    notes.dedup();
    notes.extend(gaps(&rates));
    notes.extend(partial(&rates));
    Ok((Traffic::sum(&rates)?, notes))
}

fn times(
    table: &Table,
    options: &Options,
    decimal: Decimal,
    zone: &TimeZone,
) -> anyhow::Result<Vec<Time>> {
    let mut cells: Vec<Cell> = table.column(table.time).collect();
    if !table.has_dates {
        let heading =
            [&table.headings, &table.subheadings].map(|all| all[table.time].to_lowercase());
        return clock::numbers(&cells, &heading.join(" "), decimal, zone);
    }
    let of_day = table
        .time_of_day
        .into_iter()
        .flat_map(|column| table.column(column));
    let joined: Vec<_> = (cells.iter().zip(of_day))
        .map(|(date, time)| format!("{} {}", date.text, time.text))
        .collect();
    for (cell, text) in cells.iter_mut().zip(&joined) {
        cell.text = text;
    }
    clock::dates(&cells, options.dates, zone)
}

/// Says what [`Traffic::sum`] will bridge in these series, if anything.
pub fn gaps(series: &[Vec<(Time, f64)>]) -> Option<String> {
    let mut gaps = Vec::new();
    for samples in series {
        let mut steps: Vec<_> = samples
            .array_windows()
            .map(|[a, b]| b.0.since(a.0))
            .collect();
        steps.sort();
        let usual = steps
            .get(steps.len().saturating_sub(1) / 2)
            .copied()
            .unwrap_or_default();
        gaps.extend(
            steps
                .into_iter()
                .filter(|&step| step >= usual.saturating_mul(GAP)),
        );
    }
    let longest = Roughly(*gaps.iter().max()?);
    Some(match gaps.len() {
        1 => format!("a gap of {longest} in the traffic is bridged with a straight line"),
        count => format!(
            "{count} gaps of up to {longest} in the traffic are bridged with straight lines"
        ),
    })
}

fn partial(series: &[Vec<(Time, f64)>]) -> Option<String> {
    let ends = |samples: &Vec<(Time, f64)>| Some((samples.first()?.0, samples.last()?.0));
    let all = (series.iter().filter_map(ends)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
    let count = series.iter().filter(|samples| ends(samples) != all).count();
    (count > 0).then(|| format!("a series counts as zero before it begins and after it ends, which bears on {count} of them"))
}
