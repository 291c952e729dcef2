//! Phi accrual: how unlikely a silence is, given a worker's own heartbeats so far.

use std::time::Duration;

/// The weight of the newest interval, so that about the last fifty count.
const WEIGHT: f64 = 0.02;
/// A perfectly regular worker must not be suspected for the first slight delay.
const MIN_DEVIATION_S: f64 = 0.1;
/// A stall of this length, such as a garbage collection, counts as no delay at all.
const ACCEPTED_PAUSE_S: f64 = 1.0;

/// The moving mean and variance of the intervals between heartbeats, in seconds.
#[derive(Clone, Copy, Debug)]
pub(super) struct Rhythm {
    mean: f64,
    variance: f64,
}

impl Rhythm {
    pub(super) fn expecting(interval: Duration) -> Self {
        let mean = interval.as_secs_f64();
        Self {
            mean,
            variance: (mean / 4.0).powi(2),
        }
    }

    pub(super) fn record(&mut self, interval: Duration) {
        let error = interval.as_secs_f64() - self.mean;
        self.mean += WEIGHT * error;
        self.variance = (1.0 - WEIGHT) * (self.variance + WEIGHT * error * error);
    }

    /// `-log10` of the chance that a live worker stays silent this long.
    pub(super) fn phi(&self, silence: Duration) -> f64 {
        let deviation = self.variance.sqrt().max(MIN_DEVIATION_S);
        let z = (silence.as_secs_f64() - self.mean - ACCEPTED_PAUSE_S) / deviation;
        // The normal distribution's tail is close to 1 / (1 + e^x). This form cannot overflow.
        let x = z * (1.5976 + 0.070_566 * z * z);
        (x.max(0.0) + (-x.abs()).exp().ln_1p()) / std::f64::consts::LN_10
    }
}
