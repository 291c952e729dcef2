//! Tells a table's series apart, chooses among them, and turns their cells into rates.
//!
//! A wide table has a column for each series. A long one has one column of values, and labels
//! beside it.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Context, bail, ensure};
use weir_core::time::Time;

use super::Options;
use super::clock::is_date;
use super::number::{Decimal, Number, is_missing, per_in_heading};
use super::table::{Cell, Table};

const MOST_SERIES: usize = 2_000;
const NAMES_SHOWN: usize = 6;
/// A series with this many samples and never a fall is more likely a total than a rate.
const STEADY_RISE: usize = 20;
/// Headings of columns that hold numbers and yet are labels.
const LABELS: [&str; 8] = [
    "",
    "id",
    "index",
    "partition",
    "shard",
    "subtask",
    "subtask_index",
    "table",
];

pub(super) struct Columns {
    pub values: Vec<usize>,
    labels: Vec<usize>,
}

pub(super) struct Series<'a> {
    name: String,
    /// The heading of its column.
    heading: &'a str,
    per_s: Option<f64>,
    cells: Vec<(Time, Cell<'a>)>,
}

fn is_same(a: &str, b: &str) -> bool {
    a.trim().to_lowercase() == b.to_lowercase()
}

impl Columns {
    pub(super) fn of(table: &Table, options: &Options) -> anyhow::Result<Self> {
        let is_numeric = |&column: &usize| {
            let filled = || table.column(column).filter(|cell| !is_missing(cell.text));
            let numbers =
                filled().filter(|cell| Number::read(cell.text).is_some() && !is_date(cell.text));
            2 * numbers.count() > filled().count()
        };
        let others = (0..table.headings.len())
            .filter(|&column| column != table.time && Some(column) != table.time_of_day);
        let (mut values, mut labels): (Vec<_>, Vec<_>) = others.partition(is_numeric);
        let is_among = |column: usize, names: &[&str]| {
            names
                .iter()
                .any(|name| is_same(name, &table.headings[column]))
        };
        let asked: Vec<_> = options.series.iter().map(String::as_str).collect();
        // Each step narrows the values down, unless that would leave none.
        let steps: [&dyn Fn(usize) -> bool; 3] = [
            &|column| is_among(column, &asked),
            &|column| asked.is_empty() && is_among(column, &["value", "_value"]),
            &|column| !is_among(column, &LABELS),
        ];
        for is_value in steps {
            if values.iter().any(|&column| is_value(column)) {
                let dropped = values.extract_if(.., |&mut column| !is_value(column));
                labels.extend(dropped.collect::<Vec<_>>());
            }
        }
        if values.is_empty() {
            let mut cells = labels.iter().rev().flat_map(|&column| table.column(column));
            match cells.find(|cell| !is_missing(cell.text) && Number::read(cell.text).is_none()) {
                Some(cell) => return Err(not_a_rate(cell)),
                None => bail!("there are times, but no column of rates beside them"),
            }
        }
        labels.sort_unstable();
        Ok(Self { values, labels })
    }

    pub(super) fn series<'a>(&self, table: &'a Table, times: &[Time]) -> Vec<Series<'a>> {
        // Where no time comes twice, what stands beside the values is only remarks. So is a column
        // that is the same in every row, or different in most.
        let is_long = times.iter().collect::<HashSet<_>>().len() < times.len();
        let tells_apart = |&&column: &&usize| {
            let texts: HashSet<_> = table.column(column).map(|cell| cell.text).collect();
            is_long && (2..=times.len() / 2).contains(&texts.len())
        };
        let labels: Vec<_> = self.labels.iter().filter(tells_apart).collect();
        let mut labelled: BTreeMap<String, Vec<_>> = BTreeMap::new();
        for (row, &time) in table.rows.iter().zip(times) {
            let label: Vec<_> = labels
                .iter()
                .map(|&&column| row.cell(column).text)
                .collect();
            labelled
                .entry(label.join(" "))
                .or_default()
                .push((time, row));
        }
        let mut found = Vec::new();
        for &column in &self.values {
            let heading = &table.headings[column];
            let per_s = per_in_heading(&table.subheadings[column]).or(per_in_heading(heading));
            found.extend(labelled.iter().map(|(label, rows)| Series {
                name: match (label.is_empty(), self.values.len()) {
                    (true, _) => heading.clone(),
                    (false, 1) => label.clone(),
                    (false, _) => format!("{heading} {label}"),
                },
                heading,
                per_s,
                cells: (rows.iter().map(|&(time, row)| (time, row.cell(column)))).collect(),
            }));
        }
        found
    }
}

fn not_a_rate(cell: Cell) -> anyhow::Error {
    anyhow::anyhow!(
        "{cell} is not a rate; write it as 1250, 1.25 K or 1250 ops/s, or leave the cell empty"
    )
}

fn list(series: &[Series]) -> String {
    let names = series
        .iter()
        .take(NAMES_SHOWN)
        .map(|one| format!("`{:.100}`", one.name));
    let rest = (series.len() > NAMES_SHOWN).then(|| format!("{} more", series.len() - NAMES_SHOWN));
    names.chain(rest).collect::<Vec<_>>().join(", ")
}

/// Series are added up unasked only if they are parts of one thing, such as a topic's partitions.
pub(super) fn choose<'a>(
    mut found: Vec<Series<'a>>,
    options: &Options,
    notes: &mut Vec<String>,
) -> anyhow::Result<Vec<Series<'a>>> {
    let is_called =
        |one: &Series, name: &str| is_same(name, &one.name) || is_same(name, one.heading);
    if let Some(name) =
        (options.series.iter()).find(|name| !found.iter().any(|one| is_called(one, name)))
    {
        bail!(
            "no series is called `{name}`; the file has {}",
            list(&found)
        );
    }
    if !options.series.is_empty() {
        found.retain(|one| options.series.iter().any(|name| is_called(one, name)));
    }
    ensure!(
        found.len() <= MOST_SERIES,
        "there are {} series, and a backtest takes at most {MOST_SERIES}; export their sum",
        found.len()
    );
    if found.len() > 1 {
        let family = |one: &Series| match one.name.split_once('{') {
            Some((metric, _)) => metric.to_owned(),
            None => one.name.replace(|c: char| c.is_ascii_digit(), ""),
        };
        let families: HashSet<_> = found.iter().map(family).collect();
        // Unnamed columns and percentiles differ by their numbers too.
        let is_other = |family: &String| ["column ", "p"].contains(&family.as_str());
        let are_parts = families.len() == 1
            && !families.iter().any(is_other)
            && !found[0].name.contains("quantile");
        ensure!(
            are_parts || options.sum || !options.series.is_empty(),
            "there are {} series from line {} on: {}; pass --series NAME to choose, or --sum to add them up",
            found.len(),
            found[0].cells[0].1.line,
            list(&found)
        );
        notes.push(format!(
            "the traffic is the sum of {} series: {}",
            found.len(),
            list(&found)
        ));
    }
    Ok(found)
}

impl Series<'_> {
    /// Records a second, in the order of time.
    pub(super) fn rates(
        mut self,
        options: &Options,
        decimal: Decimal,
        notes: &mut Vec<String>,
    ) -> anyhow::Result<Vec<(Time, f64)>> {
        if let Some((_, cell)) = self
            .cells
            .iter()
            .find(|(_, cell)| cell.text.starts_with('#'))
        {
            notes.push(format!("{cell} is taken for a gap"));
        }
        self.cells.retain(|(_, cell)| !is_missing(cell.text));
        self.cells.sort_by_key(|&(time, _)| time);
        let mut samples: Vec<(Time, f64)> = Vec::with_capacity(self.cells.len());
        let mut per_s = Vec::with_capacity(self.cells.len());
        for (index, &(time, cell)) in self.cells.iter().enumerate() {
            let number = Number::read(cell.text).ok_or_else(|| not_a_rate(cell))?;
            let value = number.value(decimal).ok_or_else(|| not_a_rate(cell))?;
            ensure!(
                value >= 0.0,
                "{cell} is a negative rate; correct it, or leave the cell empty"
            );
            match samples.last().filter(|(before, _)| *before == time) {
                Some(&(_, same)) => (same == value).then_some(()).with_context(|| {
                    format!(
                        "{cell} and {} are for the same time; remove one, add a column that names each \
                         line's series, or, if the clocks went back, pass --set weir.autoscaler.time-zone=ZONE",
                        self.cells[index - 1].1
                    )
                })?,
                None => {
                    samples.push((time, value));
                    let asked = options.per.map(|per| per.as_secs_f64());
                    per_s.push(asked.or(number.per_s).or(self.per_s).unwrap_or(1.0));
                }
            }
        }
        let falls = samples.array_windows().filter(|[a, b]| b.1 < a.1).count();
        let is_rising = samples.first().map(|first| first.1) < samples.last().map(|last| last.1);
        let metric = self.name.split('{').next().unwrap_or_default();
        let is_total = [metric, self.heading]
            .iter()
            .any(|name| name.ends_with("_total"));
        // A counter falls only when it starts again.
        if options.counter || (is_total && falls * STEADY_RISE < samples.len()) {
            notes.push("the values are read as running totals".to_owned());
            return Ok(growth(&samples));
        }
        if is_rising && falls == 0 && samples.len() >= STEADY_RISE {
            notes.push(
                "the values never fall; if they are running totals, pass --counter".to_owned(),
            );
        }
        let rate = |((time, value), per_s)| (time, value / per_s);
        Ok(samples.into_iter().zip(per_s).map(rate).collect())
    }
}

/// The rates of a counter, as Prometheus has them: each at the end of the time that it is for.
fn growth(totals: &[(Time, f64)]) -> Vec<(Time, f64)> {
    let rate = |&[(from, before), (to, after)]: &[(Time, f64); 2]| {
        (after >= before).then(|| (to, (after - before) / to.since(from).as_secs_f64()))
    };
    let mut rates: Vec<_> = totals.array_windows().filter_map(rate).collect();
    if let (Some(&(start, _)), Some(&(_, first))) = (totals.first(), rates.first()) {
        rates.insert(0, (start, first));
    }
    rates
}
