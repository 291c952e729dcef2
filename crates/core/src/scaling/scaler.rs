//! The autoscaler of one job.

use serde::{Deserialize, Serialize};

use super::estimator::{Change, Estimator, Span};
use super::proposal::Decision;
use super::survey::Survey;
use super::utilization::Utilization;
use super::verdict::Verdict;
use super::wording::Seconds;
use super::{Assessment, Room, Settings, finding, topology};
use crate::graph::{Graph, Parallelism};
use crate::observation::Sample;
use crate::reason::Reason;
use crate::time::Time;

/// One poll of a job, with the rules that it runs under.
#[derive(Clone, Copy, Debug)]
pub struct JobView<'a> {
    pub graph: &'a Graph,
    pub parallelism: &'a Parallelism,
    /// Absent while the job is not running.
    pub sample: Option<&'a Sample>,
    pub settings: &'a Settings,
    pub room: Room,
}

/// All that is remembered about one job. Its size depends on the number of vertices alone.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Scaler {
    estimator: Estimator,
    utilization: Utilization,
}

impl Scaler {
    /// Takes in one poll and says what size the job should have.
    ///
    /// A proposal is repeated for as long as it holds. The scaler learns that it was carried out
    /// only by seeing the new parallelism.
    pub fn assess(&mut self, job: &JobView, now: Time) -> Assessment {
        let settings = job.settings;
        if !settings.enabled {
            *self = Self::default();
            return unmeasured(&Verdict::Disabled);
        }
        let nodes = topology::nodes(job).filter(|nodes| !nodes.is_empty());
        let (Some(sample), Some(nodes)) = (job.sample, nodes) else {
            return unmeasured(&Verdict::NotRunning);
        };
        if self.estimator.follow(&nodes, sample) == Change::Resized {
            self.utilization = Utilization::default();
        }
        let span = Span {
            warm_up: settings.stabilization,
            window: settings.window,
        };
        let doubt = self.estimator.read(&nodes, sample, span, now);
        let waiting = |measured: f64| {
            if sample.uptime < span.warm_up {
                Verdict::Stabilizing {
                    uptime: sample.uptime.into(),
                    interval: span.warm_up.into(),
                }
            } else {
                Verdict::Collecting {
                    measured: measured.into(),
                    window: span.window.into(),
                }
            }
        };
        let Some(survey) = Survey::new(job, &nodes, &self.estimator, span) else {
            return unmeasured(&doubt.unwrap_or_else(|| waiting(0.0)));
        };
        // The parts of a full window may add up to a hair less than its length.
        let is_early = survey.measured < span.seconds() * 0.999;
        let (sizing, decision) = match doubt.or_else(|| is_early.then(|| waiting(survey.measured)))
        {
            Some(verdict) => (Utilization::preview(&survey), Decision::Hold(verdict)),
            None => self.utilization.decide(&survey, now),
        };
        let outcome = decision.outcome(&survey, job.room, now);
        Assessment {
            reason: Reason::of(&outcome.verdict),
            proposal: outcome.proposal,
            shortfall: outcome.shortfall,
            lag: survey.lag().map(|lag| Seconds::from(lag).duration()),
            vertices: finding::describe(&survey, &sizing),
        }
    }
}

fn unmeasured(verdict: &Verdict) -> Assessment {
    Assessment {
        reason: Reason::of(verdict),
        proposal: None,
        shortfall: None,
        lag: None,
        vertices: Vec::new(),
    }
}
