//! Exponential smoothing around a daily and weekly shape, with the weights that have missed least.

/// A method is judged on its forecasts for the next step, and for this many steps ahead.
const FAR: usize = 4;

/// A miss from this many steps ago counts a quarter as much as one just made.
const FADING_STEPS: f64 = 192.0;

/// A shape is averaged over this many steps to either side, so that one day's noise is not repeated.
const SHAPE_BLUR: usize = 2;

/// A miss counts by its square up to this size and by its size beyond, so that one outage does
/// not decide the method.
const OUTLIER: f64 = 0.4;

/// The steps of history that it takes to outweigh the first method.
const FIRST_METHOD_STEPS: f64 = 20.0;

/// Each weight is from 0 to 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Method {
    /// How much of a miss is taken to be a change of level.
    pub gain: f64,
    /// How much of a departure from the usual is left a step later.
    pub persistence: f64,
    /// How far the shape of the days before is trusted.
    daily: f64,
    /// How much of that shape is taken from the same day of last week.
    weekly: f64,
}

/// What is assumed of a job that has no history yet.
const FIRST_METHOD: Method = Method {
    gain: 0.7,
    persistence: 0.97,
    daily: 0.8,
    weekly: 0.0,
};

type Weight = fn(&mut Method) -> &mut f64;

const CHOICES: [(Weight, &[f64]); 4] = [
    (|method| &mut method.gain, &[0.1, 0.2, 0.35, 0.5, 1.0]),
    (|method| &mut method.weekly, &[0.5, 1.0]),
    (|method| &mut method.daily, &[0.0, 0.3, 0.6, 1.0]),
    (|method| &mut method.persistence, &[0.7, 0.85, 0.93, 1.0]),
];

/// How far a step's mean and need were above their forecast.
pub(super) struct Miss {
    pub at: usize,
    pub weight: f64,
    pub mean: f64,
    pub need: f64,
    /// How far the mean of a later step was above the forecast made for it then.
    far: f64,
}

pub(super) struct Series {
    /// The levels of each step's mean and need.
    steps: Vec<Option<(f64, f64)>>,
    mean: f64,
    /// For each step, past or to come: how far above the mean the days before it were at that
    /// time, and how far the same day of the week before was.
    shapes: Vec<Option<(f64, f64)>>,
}

impl Series {
    pub(super) fn new(steps: Vec<Option<(f64, f64)>>, day: usize, horizon: usize) -> Self {
        let mean_of =
            |steps: &[Option<(f64, f64)>]| average(steps.iter().flatten().map(|step| step.0));
        let mean = mean_of(&steps).unwrap_or(0.0);
        let blurred: Vec<_> = (0..steps.len())
            .map(|at| {
                mean_of(&steps[at.saturating_sub(SHAPE_BLUR)..steps.len().min(at + SHAPE_BLUR + 1)])
            })
            .collect();
        let shape = |at: usize| {
            let days_ago = |days: usize| Some((*blurred.get(at.checked_sub(days * day)?)?)? - mean);
            let daily = average((1..=7).filter_map(days_ago))?;
            Some((daily, days_ago(7).unwrap_or(daily)))
        };
        let shapes = (0..steps.len() + horizon).map(shape).collect();
        Self {
            steps,
            mean,
            shapes,
        }
    }

    /// The level that a step usually has, if the days before it tell.
    fn usual(&self, method: Method, at: usize) -> Option<f64> {
        let (daily, weekly) = (*self.shapes.get(at)?)?;
        Some(self.mean + method.daily * (daily + method.weekly * (weekly - daily)))
    }

    /// The level expected of the step after `at`, given that of `at`.
    fn next(&self, method: Method, at: usize, level: f64) -> f64 {
        // The level does not jump where the knowledge of a shape begins or ends.
        let both = self.usual(method, at).zip(self.usual(method, at + 1));
        let (usual, next) = both.unwrap_or((self.mean, self.mean));
        next + method.persistence * (level - usual)
    }

    /// What a method expects of each step in turn, past and to come.
    fn expectations(&self, method: Method) -> impl Iterator<Item = f64> {
        let first = self
            .steps
            .iter()
            .flatten()
            .next()
            .map_or(0.0, |step| step.0);
        (0..self.shapes.len()).scan(first, move |level, at| {
            let expected = *level;
            let miss = self.seen(at).map_or(0.0, |(mean, _)| mean - expected);
            *level = self.next(method, at, expected + method.gain * miss);
            Some(expected)
        })
    }

    fn seen(&self, at: usize) -> Option<(f64, f64)> {
        *self.steps.get(at)?
    }

    pub(super) fn path(&self, method: Method) -> Vec<f64> {
        self.expectations(method).skip(self.steps.len()).collect()
    }

    pub(super) fn misses(&self, method: Method) -> impl Iterator<Item = Miss> {
        self.expectations(method)
            .enumerate()
            .filter_map(move |(at, expected)| {
                let (mean, need) = self.seen(at)?;
                let later = (at..at + FAR).fold(expected, |level, at| self.next(method, at, level));
                Some(Miss {
                    at,
                    weight: (1.0 + (self.steps.len() - at) as f64 / FADING_STEPS).powi(-2),
                    mean: mean - expected,
                    need: need - expected,
                    far: self.seen(at + FAR).map_or(0.0, |(mean, _)| mean - later),
                })
            })
    }

    /// The method that has missed least, found one weight at a time. A shape that stops fitting
    /// loses its weight here.
    pub(super) fn best_method(&self) -> Method {
        let score = |method: Method| {
            let (near, far) = self.misses(method).fold((1e-9, 1e-9), |(near, far), miss| {
                (
                    near + miss.weight * loss(miss.mean),
                    far + miss.weight * loss(miss.far),
                )
            });
            f64::ln(near * far)
        };
        let caution = FIRST_METHOD_STEPS / (self.steps.len() + 1) as f64;
        let mut best = (FIRST_METHOD, score(FIRST_METHOD));
        for (weight, choices) in CHOICES {
            let (mut method, mut bar) = best;
            let first = *weight(&mut method);
            for &choice in choices {
                *weight(&mut method) = choice;
                let score = score(method);
                let cautious = score + caution * (choice - first).powi(2);
                if cautious < bar {
                    (best, bar) = ((method, score), cautious);
                }
            }
        }
        best.0
    }
}

fn loss(miss: f64) -> f64 {
    miss.abs() * miss.abs().min(OUTLIER)
}

fn average(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.fold((0.0, 0), |(sum, count), value| (sum + value, count + 1));
    (count > 0).then(|| sum / f64::from(count))
}
