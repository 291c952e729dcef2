//! The autoscaler of one job.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::estimator::{self, Change, Estimator, Span};
use super::finding::{self, Sizing};
use super::lag::{Lag, Timing};
use super::proposal::{Decision, Wish};
use super::restarts::Restarts;
use super::survey::Survey;
use super::topology::{self, Node};
use super::trial::{LEAST_EVIDENCE_S, Suspicion, Trials};
use super::utilization::Utilization;
use super::verdict::Verdict;
use super::wording::{Seconds, Share};
use super::{Assessment, Policy, Profile, Room, Settings};
use crate::graph::{Graph, Parallelism};
use crate::observation::Sample;
use crate::reason::Reason;
use crate::time::Time;

/// Garbage collection is read now and then, and a reading stands for this long.
const GC_READING_LASTS: Duration = Duration::from_mins(5);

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

/// All that is remembered about one job. Its size is bounded by the number of vertices.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Scaler {
    estimator: Estimator,
    restarts: Restarts,
    trials: Trials,
    /// The last reading of the share of time in garbage collection.
    gc: Option<(Time, f64)>,
    utilization: Utilization,
    lag: Lag,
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
            return self.without_measurements(settings, &Verdict::Disabled);
        }
        self.restarts.polled(now);
        let nodes = topology::nodes(job).filter(|nodes| !nodes.is_empty());
        let (Some(sample), Some(nodes)) = (job.sample, nodes) else {
            return self.without_measurements(settings, &Verdict::NotRunning);
        };
        let timing = self.follow(&nodes, sample, settings, now);
        let span = match settings.policy {
            Policy::Lag => timing.span,
            Policy::Utilization => Utilization::span(settings),
        };
        let doubt = self.estimator.read(&nodes, sample, span, now);
        let Some(survey) = Survey::new(job, &nodes, &self.estimator, &self.trials, span, now)
        else {
            self.restarts.running(false, now);
            let verdict = doubt.unwrap_or_else(|| waiting(sample, span, settings.policy, 0.0));
            return self.without_measurements(settings, &verdict);
        };
        let measured = match settings.policy {
            Policy::Lag => survey.measured,
            Policy::Utilization => survey.warm,
        };
        let early = || {
            (!span.is_filled_by(measured)).then(|| waiting(sample, span, settings.policy, measured))
        };
        let (sizing, decision) = match (doubt.or_else(early), settings.policy) {
            (Some(verdict), Policy::Lag) => (Lag::preview(&survey), Decision::Hold(verdict)),
            (Some(verdict), Policy::Utilization) => {
                (Utilization::preview(&survey), Decision::Hold(verdict))
            }
            (None, _) => self.decide(&survey, &timing, span, now),
        };
        let outcome = decision.outcome(&survey, job.room, now);
        if let Verdict::ScaleUp(_) = outcome.verdict {
            self.trials.begin(&survey, now);
        }
        self.restarts.running(outcome.proposal.is_some(), now);
        Assessment {
            proposal: outcome.proposal,
            shortfall: outcome.shortfall,
            lag: survey.lag().map(|lag| Seconds::from(lag).duration()),
            vertices: finding::describe(&survey, &sizing),
            ..self.without_measurements(settings, &outcome.verdict)
        }
    }

    pub fn profile(&self) -> Profile {
        Profile::of(&self.estimator, &self.restarts)
    }

    /// Tells each part about a restart, a rescale or a new graph.
    fn follow(
        &mut self,
        nodes: &[Node],
        sample: &Sample,
        settings: &Settings,
        now: Time,
    ) -> Timing {
        let change = self.estimator.follow(nodes, sample);
        match change {
            Change::None | Change::Restarted => {}
            Change::Resized => {
                self.restarts.rescaled();
                self.trials.resized(now);
                self.utilization = Utilization::default();
            }
            Change::Replaced => (self.trials, self.utilization) = Default::default(),
        }
        self.restarts
            .resumed(|| Some(now - estimator::time_at_work(sample)?));
        if let Some(share) = sample.gc_share.filter(|share| share.is_finite()) {
            self.gc = Some((now, share));
        }
        let timing = Timing::new(settings, &self.restarts);
        self.lag.follow(change, &timing, now);
        timing
    }

    /// Asks the policy, and then lets a diagnosis overrule it.
    fn decide(
        &mut self,
        survey: &Survey,
        timing: &Timing,
        span: Span,
        now: Time,
    ) -> (Sizing, Decision) {
        let settings = survey.settings;
        let (mut sizing, decision) = match settings.policy {
            Policy::Lag => self.lag.decide(survey, timing, now),
            Policy::Utilization => self.utilization.decide(survey, now),
        };
        let gc = self.gc.filter(|&(at, share)| {
            now.since(at) < GC_READING_LASTS && share > settings.gc_threshold
        });
        if let Some((_, share)) = gc {
            let (share, threshold) = (Share(share), Share(settings.gc_threshold));
            return (
                sizing,
                Decision::Hold(Verdict::MemoryPressure { share, threshold }),
            );
        }
        let is_warm = span.is_filled_by(survey.warm);
        match is_warm.then(|| self.trials.judge(survey, now)).flatten() {
            Some(Suspicion::Unproven) => {
                let (measured, window) = (survey.warm.into(), LEAST_EVIDENCE_S.into());
                return (
                    sizing,
                    Decision::Hold(Verdict::Collecting { measured, window }),
                );
            }
            Some(Suspicion::Proven(position)) => {
                self.estimator.vertices[position].model.drop_comparison()
            }
            None => {}
        }
        if let Some(wish) = self.trials.retreat(survey, now) {
            sizing.wanted.clone_from(&wish.sizes);
            return (sizing, Decision::Change(wish));
        }
        let to_quota = Wish::to_quota(survey, &sizing.need);
        (sizing, to_quota.map_or(decision, Decision::Change))
    }

    fn without_measurements(&self, settings: &Settings, verdict: &Verdict) -> Assessment {
        let objective =
            || Seconds::from(Timing::new(settings, &self.restarts).objective).duration();
        Assessment {
            reason: Reason::of(verdict),
            proposal: None,
            shortfall: None,
            lag: None,
            policy: settings.policy,
            objective: (settings.policy == Policy::Lag).then(objective),
            downtime: self.restarts.downtime(),
            delay: self.restarts.delay(),
            forecast: self
                .lag
                .expected()
                .filter(|_| settings.policy == Policy::Lag),
            vertices: Vec::new(),
        }
    }
}

fn waiting(sample: &Sample, span: Span, policy: Policy, measured: f64) -> Verdict {
    if policy == Policy::Utilization && sample.uptime < span.warm_up {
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
}
