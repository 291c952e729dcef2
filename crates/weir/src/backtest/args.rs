//! The options of `weir backtest`.

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::time::Duration;

use weir_core::config::parse_duration;
use weir_simulator::Sketch;
use weir_simulator::export::{self, DateOrder, Decimal};

use crate::config_args::ConfigArgs;

const SUBTASK_RATES: std::ops::RangeInclusive<f64> = 1e-6..=1e12;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A CSV file of times and records a second, or a job whose traffic Weir has recorded
    #[arg(value_name = "FILE|JOB")]
    pub(super) traffic: String,
    /// Write the table and a chart to this self-contained page
    #[arg(long, value_name = "FILE")]
    pub(super) html: Option<PathBuf>,
    /// The fixed size to compare with, and the size to start at [default: the smallest that keeps the objective]
    #[arg(long, value_name = "N")]
    pub(super) parallelism: Option<NonZeroU32>,
    /// How long a rescale stops the job [default: as measured, or 30s]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub(super) restart_time: Option<Duration>,
    #[command(flatten)]
    pub(super) config: ConfigArgs,
    #[command(flatten)]
    pub(super) sketch: SketchArgs,
    #[command(flatten)]
    pub(super) csv: CsvArgs,
}

#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "The job behind a CSV file")]
pub(super) struct SketchArgs {
    /// Records a second that one fully busy subtask takes [default: a 24th of the peak]
    #[arg(long, value_name = "RATE", value_parser = subtask_rate)]
    pub(super) subtask_rate: Option<f64>,
    /// The partitions that its source reads [default: as many as it needs]
    #[arg(long, value_name = "N")]
    partitions: Option<NonZeroU32>,
    /// Its max parallelism [default: 128, or more for a large job]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=32_768))]
    key_groups: Option<u32>,
}

#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "Reading a CSV file")]
pub(super) struct CsvArgs {
    /// The series to use, by its heading or label; repeat it to add several up
    #[arg(long, value_name = "NAME", conflicts_with = "sum")]
    series: Vec<String>,
    /// Add up all series
    #[arg(long)]
    sum: bool,
    /// The values count records over this time, such as 5min [default: as their unit says, or 1s]
    #[arg(long, value_name = "DURATION", value_parser = duration, conflicts_with = "counter")]
    per: Option<Duration>,
    /// The values are running totals
    #[arg(long)]
    counter: bool,
    /// The decimal mark, if the file leaves it open
    #[arg(long, value_parser = ["point", "comma"])]
    decimal: Option<String>,
    /// The order in dates, if the file leaves it open
    #[arg(long, value_parser = ["day-first", "month-first"])]
    dates: Option<String>,
}

impl Args {
    pub(super) fn is_about_a_file(&self) -> bool {
        let path = Path::new(&self.traffic);
        let is_table = |ending| {
            ["csv", "tsv"]
                .iter()
                .any(|known| known.eq_ignore_ascii_case(ending))
        };
        (path.exists() && !path.is_dir())
            || path
                .extension()
                .and_then(|it| it.to_str())
                .is_some_and(is_table)
    }

    pub(super) fn describes_a_file(&self) -> bool {
        self.sketch != SketchArgs::default() || self.csv != CsvArgs::default()
    }
}

impl SketchArgs {
    pub(super) fn sketch(&self) -> Sketch {
        Sketch {
            subtask_rate: self.subtask_rate,
            partitions: self.partitions,
            key_groups: self.key_groups.and_then(NonZeroU32::new),
        }
    }
}

impl CsvArgs {
    pub(super) fn options(&self) -> export::Options {
        export::Options {
            series: self.series.clone(),
            sum: self.sum,
            counter: self.counter,
            per: self.per,
            decimal: self.decimal.as_deref().map(|mark| match mark {
                "comma" => Decimal::Comma,
                _ => Decimal::Point,
            }),
            dates: self.dates.as_deref().map(|order| match order {
                "day-first" => DateOrder::DayFirst,
                _ => DateOrder::MonthFirst,
            }),
        }
    }
}

/// Flink reads a bare number as milliseconds, which nobody means here.
fn duration(text: &str) -> Result<Duration, String> {
    let duration = parse_duration(text).map_err(|error| error.to_string())?;
    if text.trim().parse::<u64>().is_ok() || duration.is_zero() {
        return Err("expected a time above zero with its unit, such as 45s or 5min".to_owned());
    }
    Ok(duration)
}

fn subtask_rate(text: &str) -> Result<f64, &'static str> {
    let rate = text
        .parse()
        .ok()
        .filter(|rate| SUBTASK_RATES.contains(rate));
    rate.ok_or("expected records a second, above zero, such as 2500")
}
