//! Times reading a week of traffic, and backtesting it.

use std::fmt::Write;
use std::time::Instant;

use jiff::tz::TimeZone;
use weir_core::scaling::Settings;
use weir_simulator::export::{self, Options};
use weir_simulator::{Backtest, Job, Sketch};

const WEEK: &str = include_str!("../../../examples/traffic.csv");
const RUNS: usize = 3;

fn time<T>(what: &str, work: impl Fn() -> anyhow::Result<T>) -> anyhow::Result<T> {
    let mut seconds = Vec::new();
    loop {
        let start = Instant::now();
        let outcome = work()?;
        seconds.push(start.elapsed().as_secs_f64());
        if seconds.len() == RUNS {
            seconds.sort_by(f64::total_cmp);
            println!("{what}: {:.3} s", seconds[RUNS / 2]);
            return Ok(outcome);
        }
    }
}

fn main() -> anyhow::Result<()> {
    let read = |text: &str| export::read(text, &Options::default(), &TimeZone::UTC);
    let mut long = "time,partition,value\n".to_owned();
    for partition in 0..100 {
        for (time, rate) in WEEK.lines().skip(1).filter_map(|line| line.split_once(',')) {
            writeln!(long, "{time},{partition},{rate}")?;
        }
    }
    let (traffic, _) = time("read 2,017 lines", || read(WEEK))?;
    time("read 201,700 lines of 100 series", || read(&long))?;
    let job = Job::sketch(Sketch::default(), traffic.peak())?;
    let backtest = || Ok(Backtest::new(&job, &traffic, &Settings::default(), None));
    time("backtest a week", backtest).map(drop)
}
