//! Finds the table in a file: its separator, its headings, its rows and its column of times.

use std::fmt;

use anyhow::{Context, bail, ensure};
use csv::StringRecord;

use super::clock::{FIRST_UNIX_S, is_date, is_time_of_day};
use super::number::{Decimal, Number, seconds_in};

/// Rows enough to tell what a file is like.
const SAMPLE: usize = 200;
/// Short rows count as wide as the headings, so a small file could ask for any amount of work.
const MOST_CELLS: usize = 30_000_000;
const SHOWN_CHARS: usize = 60;
const TIME_WORDS: [&str; 9] = [
    "time",
    "timestamp",
    "date",
    "datetime",
    "ts",
    "t",
    "epoch",
    "elapsed",
    "ms",
];
const SUMMARIES: [&str; 10] = [
    "total",
    "totals",
    "grand total",
    "sum",
    "average",
    "avg",
    "mean",
    "min",
    "max",
    "count",
];

#[derive(Clone, Copy, Debug)]
pub(super) struct Cell<'a> {
    pub line: u64,
    pub text: &'a str,
}

impl fmt::Display for Cell<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{:.SHOWN_CHARS$}` on line {}", self.text, self.line)
    }
}

pub(super) struct Row {
    line: u64,
    fields: StringRecord,
}

impl Row {
    pub(super) fn cell(&self, column: usize) -> Cell<'_> {
        Cell {
            line: self.line,
            text: self.fields.get(column).unwrap_or_default(),
        }
    }

    /// Up to its last cell that is not empty.
    fn width(&self) -> usize {
        let empty = self.fields.iter().rev().take_while(|text| text.is_empty());
        self.fields.len() - empty.count()
    }

    /// Whether it has a time and a number, or something much like that.
    fn is_data(&self) -> bool {
        let is_value = |text: &&str| {
            text.starts_with(|c: char| c.is_ascii_digit())
                || Number::read(text).is_some()
                || is_date(text)
        };
        self.fields.iter().filter(is_value).nth(1).is_some() && self.time_heading().is_none()
    }

    fn time_heading(&self) -> Option<usize> {
        self.fields.iter().position(names_time)
    }
}

/// `Time`, `_time`, `Date (UTC)` or `seconds`, but not `orders per second`.
fn names_time(heading: &str) -> bool {
    let heading = heading.to_lowercase();
    let mut words = heading.split(|c: char| !c.is_alphanumeric());
    let first = words.find(|word| !word.is_empty() && *word != "unix");
    TIME_WORDS.contains(&first.unwrap_or_default()) || seconds_in(&heading).is_some()
}

pub(super) struct Table {
    pub separator: u8,
    /// One for each column.
    pub headings: Vec<String>,
    /// What stands between the headings and the data, such as units. One for each column.
    pub subheadings: Vec<String>,
    pub rows: Vec<Row>,
    pub time: usize,
    pub has_dates: bool,
    /// A column of times of day, beside one of dates alone.
    pub time_of_day: Option<usize>,
}

impl Table {
    pub(super) fn find(text: &str) -> anyhow::Result<Self> {
        // The csv crate counts lines by line feeds alone.
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let separator = separator(&text);
        let mut above: Vec<Row> = rows(&text, separator).collect::<Result<_, _>>()?;
        ensure!(!above.is_empty(), "the file is empty");
        let data: Vec<_> = above
            .iter()
            .filter(|row| row.is_data())
            .take(SAMPLE)
            .collect();
        let first = data.first().context(
            "no line has both a time and a number; each should be like `2026-03-31 14:05:00,1250`",
        )?;
        let header = (above.iter().take_while(|row| row.line < first.line))
            .filter(|row| row.width() >= 2 && !row.fields.iter().any(is_date))
            .max_by_key(|row| (row.time_heading().is_some(), row.line));
        let width = data.iter().map(|row| row.width()).max().unwrap_or(0);
        let named = header.and_then(Row::time_heading);
        let mostly = |is_so: fn(&str) -> bool| {
            let holds = |&column: &usize| {
                2 * data
                    .iter()
                    .filter(|row| is_so(row.cell(column).text))
                    .count()
                    > data.len()
            };
            named.into_iter().chain(0..width).find(holds)
        };
        let dates = mostly(is_date);
        let time = dates.or(named).or(mostly(is_unix_time)).unwrap_or(0);
        let time_of_day = dates
            .and(mostly(is_time_of_day))
            .filter(|_| !first.cell(time).text.contains(':'));

        let is_time = |text: &str| {
            if dates.is_some() {
                is_date(text)
            } else {
                Number::read(text).is_some()
            }
        };
        let after = header.map_or(0, |header| header.line);
        let start = (above.iter()).position(|row| {
            row.line > after && (row.line == first.line || is_time(row.cell(time).text))
        });
        let header = above.iter().position(|row| row.line == after);
        let mut rows = above.split_off(start.unwrap_or(0));
        let (header, units) =
            header.map_or((None, &[][..]), |at| (above.get(at), &above[at + 1..]));
        rows.retain(|row| {
            let is_summary = |text: &str| {
                let text = text.trim_end_matches(':');
                SUMMARIES.iter().any(|word| text.eq_ignore_ascii_case(word))
            };
            let is_header = header.is_some_and(|header| header.fields == row.fields);
            let text = row.cell(time).text;
            !(is_header
                || is_summary(text)
                || (text.is_empty() && row.fields.iter().any(is_summary)))
        });

        let width = header.map_or(width, |header| header.fields.len());
        ensure!(
            width.saturating_mul(rows.len()) <= MOST_CELLS,
            "{} rows of {width} columns are more than {MOST_CELLS} cells; export fewer series, or their sum",
            rows.len()
        );
        if let Some(row) = rows.iter().find(|row| row.width() > width) {
            bail!(
                "{} has no column; quote numbers that hold a comma, or give the column a heading",
                row.cell(row.width() - 1)
            );
        }
        let heading = |column: usize| match header {
            Some(header) => header.cell(column).text.to_owned(),
            None => format!("column {}", column + 1),
        };
        let mut subheadings = vec![String::new(); width];
        for row in units {
            for (subheading, text) in subheadings.iter_mut().zip(&row.fields) {
                subheading.push_str(text);
            }
        }
        Ok(Self {
            separator,
            headings: (0..width).map(heading).collect(),
            subheadings,
            rows,
            time,
            has_dates: dates.is_some(),
            time_of_day,
        })
    }

    pub(super) fn column(&self, column: usize) -> impl Iterator<Item = Cell<'_>> {
        self.rows.iter().map(move |row| row.cell(column))
    }
}

fn is_unix_time(text: &str) -> bool {
    Number::read(text).and_then(|number| number.value(Decimal::Point)) >= Some(FIRST_UNIX_S)
}

/// The rows that are not blank, a comment or a code fence.
fn rows(text: &str, separator: u8) -> impl Iterator<Item = csv::Result<Row>> {
    let mut reader = csv::ReaderBuilder::new();
    reader
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .trim(csv::Trim::All);
    let row = |fields: StringRecord| {
        // The reader's position is where it began to skip empty lines.
        let (line, byte) = (fields.position()).map_or((0, 0), |at| (at.line(), at.byte() as usize));
        let skipped = text.bytes().skip(byte).take_while(|&byte| byte == b'\n');
        Row {
            line: line + skipped.count() as u64,
            fields,
        }
    };
    let is_aside = |row: &Row| {
        let first = row.cell(0).text;
        row.width() == 0 || (row.width() == 1 && first.starts_with(['#', '`']))
    };
    let records = reader.from_reader(text.as_bytes()).into_records();
    (records.map(move |record| record.map(row)))
        .filter(move |row| !row.as_ref().is_ok_and(is_aside))
}

/// The one that a `sep=` line names, or else the one under which most lines are data.
fn separator(text: &str) -> u8 {
    if let [b's', b'e', b'p', b'=', named, ..] = text.trim_start_matches('"').as_bytes() {
        return *named;
    }
    let data_rows = |&separator: &u8| {
        let sample = rows(text, separator).take(SAMPLE).flatten();
        sample.filter(Row::is_data).count()
    };
    // A tie goes to the last, since decimal commas also split a line in two.
    b",|;\t"
        .iter()
        .copied()
        .max_by_key(data_rows)
        .unwrap_or(b',')
}
