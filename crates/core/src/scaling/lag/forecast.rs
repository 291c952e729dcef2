//! Where the traffic is heading, and how wrong such forecasts have been for this job.
//!
//! A level is the logarithm of a rate, so that errors are shares of the traffic.

use super::history::{History, Step};
use super::smoothing::{Method, Series};

/// The steps that are forecast: eight hours at the usual step.
pub(super) const HORIZON: usize = 32;

/// The cumulative shares at which past errors are cut into groups: finer towards the rare, large
/// ones, since those decide the headroom.
const CUTS: [f64; 12] = [
    0.08, 0.25, 0.5, 0.7, 0.82, 0.9, 0.94, 0.965, 0.98, 0.99, 0.996, 1.0,
];

/// The errors that a job is assumed to have made before its history begins.
const FIRST_ERRORS: [f64; 4] = [-0.15, -0.05, 0.05, 0.15];

/// A fall counts as no larger than this: traffic that has stopped is not about to leap.
const LARGEST_FALL: f64 = -0.4;

/// The weight of the latest error in the measure of how restless the traffic is.
const RESTLESSNESS_GAIN: f64 = 0.2;

/// The share of the past in which the traffic was below that of the busy hour.
const BUSY_HOUR: f64 = 0.95;

/// Traffic below this share of the busy hour's is all much the same.
const SILENCE: f64 = 0.03;

/// One way in which the next step may turn out.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Surprise {
    pub chance: f64,
    /// How far above the forecast the capacity needed in that step is.
    pub need: f64,
    /// How far that moves the forecast for the steps after it.
    pub shift: f64,
}

#[derive(Debug)]
pub(super) struct Forecast {
    /// Added to each rate before its logarithm is taken, so that a silent hour is no outlier.
    offset: f64,
    /// In records a second.
    pub busy_hour: f64,
    /// The expected level of each coming step.
    pub path: Vec<f64>,
    /// The share of a shift that is left after a step.
    pub persistence: f64,
    pub surprises: Vec<Surprise>,
}

impl Forecast {
    /// Forecasts from the start of the open step or, going by the present `rate`, from within it.
    pub(super) fn new(history: &History, rate: f64, is_within_step: bool) -> Self {
        let mut needs: Vec<f32> = history.steps().flatten().map(|step| step.1).collect();
        needs.sort_by(f32::total_cmp);
        let busy_hour = (needs.get((needs.len() as f64 * BUSY_HOUR) as usize))
            .map_or(rate, |&need| f64::from(need));
        let offset = SILENCE * busy_hour + 1e-3;
        let level = |rate: f32| (f64::from(rate) + offset).ln();
        let mut steps: Vec<_> = (history.steps())
            .map(|step| step.map(|Step(mean, need)| (level(mean), level(need))))
            .collect();
        let present = (rate + offset).ln();
        if is_within_step || needs.is_empty() {
            steps.push(Some((present, present)));
        }
        let day = (86_400.0 / history.step_seconds()).round() as usize;
        let series = Series::new(steps, day, HORIZON);
        let method = series.best_method();
        Self {
            offset,
            busy_hour,
            path: series.path(method),
            persistence: method.persistence,
            surprises: grouped(errors(&series, method, history.steps().len()), method.gain),
        }
    }

    pub(super) fn level(&self, rate: f64) -> f64 {
        (rate + self.offset).ln()
    }

    pub(super) fn rate(&self, level: f64) -> f64 {
        (level.exp() - self.offset).max(0.0)
    }
}

/// The method's errors in the first `steps` steps. Calm and restless times come in spells, so each
/// is moved half way to the size that it would have had in the present one.
fn errors(series: &Series, method: Method, steps: usize) -> Vec<Surprise> {
    let mut restlessness = FIRST_ERRORS[2].midpoint(FIRST_ERRORS[3]);
    let scale = |restlessness: f64| (restlessness + 0.01).sqrt();
    let mut errors = Vec::with_capacity(steps + FIRST_ERRORS.len());
    for miss in series.misses(method).filter(|miss| miss.at < steps) {
        let mean = miss.mean.max(LARGEST_FALL);
        errors.push(Surprise {
            chance: miss.weight,
            need: miss.need / scale(restlessness),
            shift: mean / scale(restlessness),
        });
        restlessness += RESTLESSNESS_GAIN * (mean.abs() - restlessness);
    }
    for error in &mut errors {
        error.need *= scale(restlessness);
        error.shift *= scale(restlessness);
    }
    errors.extend(FIRST_ERRORS.map(|error| Surprise {
        chance: 1.0,
        need: error,
        shift: error,
    }));
    errors
}

fn grouped(mut errors: Vec<Surprise>, gain: f64) -> Vec<Surprise> {
    errors.sort_by(|a, b| a.need.total_cmp(&b.need));
    let total: f64 = errors.iter().map(|error| error.chance).sum();
    let drift = errors
        .iter()
        .map(|error| error.chance * error.shift)
        .sum::<f64>()
        / total;
    let mut groups = vec![Surprise::default(); CUTS.len()];
    let mut below = 0.0;
    for error in errors {
        let above = below + error.chance / total;
        let mut from = 0.0_f64;
        for (group, to) in groups.iter_mut().zip(CUTS) {
            let chance = (above.min(to) - from.max(below)).max(0.0);
            group.chance += chance;
            group.need += error.need * chance / (to - from);
            group.shift += (error.shift - drift) * gain * chance / (to - from);
            from = to;
        }
        below = above;
    }
    groups
}
