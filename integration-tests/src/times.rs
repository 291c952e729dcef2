//! The timings of a benchmark.

use std::time::{Duration, Instant};

pub struct Times(Vec<Duration>);

impl FromIterator<Duration> for Times {
    fn from_iter<All: IntoIterator<Item = Duration>>(all: All) -> Self {
        let mut times: Vec<_> = all.into_iter().collect();
        times.sort();
        Self(times)
    }
}

impl Times {
    /// Times `work` for each round, with a pause in between so that the rounds meet Weir at
    /// different points of its cycle.
    pub async fn of(rounds: usize, pause: Duration, mut work: impl AsyncFnMut(usize)) -> Self {
        let mut times = Vec::new();
        for round in 0..rounds {
            let start = Instant::now();
            work(round).await;
            times.push(start.elapsed());
            tokio::time::sleep(pause).await;
        }
        times.into_iter().collect()
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// By nearest rank, and zero if there are none.
    pub fn percentile(&self, percent: usize) -> Duration {
        let rank = (self.0.len() * percent).div_ceil(100).saturating_sub(1);
        self.0.get(rank).copied().unwrap_or_default()
    }
}
