//! The records a second that arrive at a job, on the simulator's grid.

use std::time::Duration;

use anyhow::ensure;
use weir_core::time::{Roughly, Time};

/// One step of virtual time, and one poll: Weir's default interval.
pub(crate) const TICK: Duration = Duration::from_secs(10);
pub(crate) const TICK_S: f64 = TICK.as_secs_f64();

const LONGEST: Duration = Duration::from_hours(100 * 24);
/// A hundred days of this still fit a counter.
const HIGHEST_RATE: f64 = 1e12;

#[derive(Clone, Debug, PartialEq)]
pub struct Traffic {
    start: Time,
    rates: Vec<f64>,
}

impl Traffic {
    /// The sum of some series of rates, each in the order of time. A series runs straight from
    /// each of its samples to the next, and is zero before its first and after its last.
    pub fn sum(series: &[Vec<(Time, f64)>]) -> anyhow::Result<Self> {
        let times = || series.iter().flatten().map(|&(at, _)| at);
        let start = times().min().unwrap_or_default();
        let length = times().max().unwrap_or_default().since(start);
        ensure!(
            length >= TICK,
            "the traffic covers {}, and a backtest needs at least {}",
            Roughly(length),
            Roughly(TICK)
        );
        ensure!(
            length <= LONGEST,
            "the traffic covers {} from {start}, and a backtest takes at most {}",
            Roughly(length),
            Roughly(LONGEST)
        );
        let mut rates = vec![0.0; length.div_duration_f64(TICK) as usize];
        let ticks = |at: Time| at.since(start).div_duration_f64(TICK);
        for &[(from, before), (to, after)] in series.iter().flat_map(|one| one.array_windows()) {
            let (from, to) = (ticks(from), ticks(to));
            let covered = from as usize..(to.ceil() as usize).min(rates.len());
            for tick in covered.filter(|_| from < to) {
                let (left, right) = (from.max(tick as f64), to.min(tick as f64 + 1.0));
                let along = (left.midpoint(right) - from) / (to - from);
                rates[tick] += (before + (after - before) * along) * (right - left);
            }
        }
        let traffic = Self { start, rates };
        ensure!(traffic.peak() > 0.0, "the traffic is zero throughout");
        ensure!(
            traffic.peak() <= HIGHEST_RATE,
            "the traffic peaks at {:e} records a second, and a backtest takes at most {HIGHEST_RATE:e}",
            traffic.peak()
        );
        Ok(traffic)
    }

    pub fn start(&self) -> Time {
        self.start
    }

    pub fn length(&self) -> Duration {
        TICK * self.rates.len() as u32
    }

    /// The mean of each tick. There is at least one.
    pub fn rates(&self) -> &[f64] {
        &self.rates
    }

    pub fn peak(&self) -> f64 {
        self.rates.iter().copied().fold(0.0, f64::max)
    }

    pub fn mean(&self) -> f64 {
        self.rates.iter().sum::<f64>() / self.rates.len() as f64
    }
}
