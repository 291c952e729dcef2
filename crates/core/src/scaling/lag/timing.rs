//! The time scales of the `lag` policy, which follow from the objective and the job's restarts.

use std::time::Duration;

use crate::scaling::Settings;
use crate::scaling::estimator::Span;
use crate::scaling::restarts::Restarts;

const DEFAULT_OBJECTIVE_S: f64 = 120.0;

/// A JVM that has just started runs slowly for at least this long.
const SHORTEST_WARM_UP_S: f64 = 30.0;

/// A cold start loses time too, so a restart adds this many times its downtime to the lag.
const COLD_START: f64 = 1.3;

/// All in seconds.
#[derive(Clone, Copy, Debug)]
pub(in crate::scaling) struct Timing {
    pub objective: f64,
    /// How long a rescale stops the job.
    pub downtime: f64,
    /// From a change in the job to the restart that answers it.
    pub reaction: f64,
    /// The unit in which traffic is remembered and sizes are planned.
    pub step: f64,
    pub span: Span,
}

impl Timing {
    pub(in crate::scaling) fn new(settings: &Settings, restarts: &Restarts) -> Self {
        let seconds = |duration: Duration| duration.as_secs_f64();
        let known = restarts.downtime().or(settings.restart_time).map(seconds);
        let delay = restarts.delay().map_or(0.0, seconds);
        // A restart has to fit in the objective with room to notice that it is needed.
        let needed = DEFAULT_OBJECTIVE_S.max(3.0 * known.unwrap_or(0.0) + delay);
        let objective = settings
            .lag_objective
            .map_or(needed, seconds)
            .clamp(1.0, 1e9);
        let downtime = known.unwrap_or(objective / 4.0).min(1e9);
        let step = (seconds(settings.scale_down_interval) / 4.0).clamp(5.0, 3.0 * 3600.0);
        let window = (objective / 4.0).clamp(5.0, 60.0);
        // State that is slow to restore is also slow to warm.
        let warm_up = Duration::from_secs_f64(SHORTEST_WARM_UP_S.max(2.0 * downtime));
        Self {
            objective,
            downtime,
            reaction: delay + seconds(restarts.poll_interval()).min(objective),
            step,
            span: Span {
                warm_up: warm_up.min(settings.stabilization),
                window: Duration::from_secs_f64(window),
                memory: Duration::from_secs_f64(2.0 * step.max(window)),
            },
        }
    }

    /// What a restart adds to the lag.
    pub(super) fn restart(&self) -> f64 {
        self.downtime * COLD_START
    }

    /// The lag that a size may be planned to run up. The rest of what a restart leaves of the
    /// objective is for forecasts that miss.
    pub(super) fn slack(&self) -> f64 {
        (self.objective - self.downtime).max(0.0) / 3.0
    }
}
