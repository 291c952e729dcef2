//! Follows a job's samples: what each vertex did lately, and what that says of its capacity.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::capacity::SATURATED;
use super::flow::{Flow, Window};
use super::meter::Meter;
use super::model::Model;
use super::topology::Node;
use super::verdict::Verdict;
use super::wording::Name;
use crate::id::VertexId;
use crate::observation::{Counters, Reading, Sample, Times};
use crate::time::Time;

/// Counters that stand still for this long are no longer a cached sample but a frozen one.
const STALE_AFTER: Duration = Duration::from_mins(1);

/// A source with this much to read never has to wait for a record to arrive.
const STANDING_BACKLOG_S: f64 = 30.0;

/// Fewer records than this come in a fetch or two, or are transaction markers that nobody reads.
const STANDING_BACKLOG_RECORDS: f64 = 1_000.0;

/// Busy for this long without taking a record, a vertex is stuck rather than slow.
const STUCK_AFTER_S: f64 = 10.0;

/// The part of a run that a policy looks at.
#[derive(Clone, Copy, Debug)]
pub(super) struct Span {
    /// Left out at the start of each run.
    pub warm_up: Duration,
    /// What the present is measured over.
    pub window: Duration,
    /// What costs and selectivities are measured over.
    pub memory: Duration,
}

impl Span {
    pub(super) fn seconds(self) -> f64 {
        self.window.as_secs_f64().max(1.0)
    }

    /// The tasks' clocks drift, so a full window may measure a little less than its length.
    pub(super) fn is_filled_by(self, seconds: f64) -> bool {
        seconds >= self.seconds() * 0.98
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Estimator {
    running_since: Option<Time>,
    /// In the order of the graph.
    pub vertices: Vec<Tracked>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Tracked {
    pub id: VertexId,
    #[serde(default)]
    parallelism: u32,
    #[serde(default)]
    pub model: Model,
    #[serde(default)]
    pub run: Run,
}

/// What is known of a vertex since the job last started.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Run {
    pub meter: Meter,
    pub window: Window,
    pub finished: bool,
    /// Whether it reports where its time goes.
    pub timed: bool,
    /// The seconds measured since the warm-up.
    pub warm: f64,
    /// The flow that the cost of a record is taken from.
    costed: Flow,
    /// Seconds for which it has been busy without taking a record.
    stuck: f64,
    /// Whether that is in its first record, in which it may be loading a model.
    loading: bool,
}

/// How a job differs from the last one seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Change {
    None,
    Restarted,
    Resized,
    /// It has other vertices, or is seen for the first time.
    Replaced,
}

impl Estimator {
    /// Starts a new run if the job has restarted. Vertices that remain keep their models.
    pub(super) fn follow(&mut self, nodes: &[Node], sample: &Sample) -> Change {
        let pairs = || self.vertices.iter().zip(nodes);
        let same_graph = self.vertices.len() == nodes.len()
            && pairs().all(|(tracked, node)| tracked.id == node.vertex.id);
        let same_size =
            same_graph && pairs().all(|(tracked, node)| tracked.parallelism == node.parallelism);
        let same_run =
            self.running_since.replace(sample.running_since) == Some(sample.running_since);
        if same_size && same_run {
            return Change::None;
        }
        let mut models: BTreeMap<_, _> = (self.vertices.drain(..))
            .map(|tracked| (tracked.id, tracked.model))
            .collect();
        self.vertices.extend(nodes.iter().map(|node| Tracked {
            id: node.vertex.id.clone(),
            parallelism: node.parallelism,
            model: models.remove(&node.vertex.id).unwrap_or_default(),
            run: Run::default(),
        }));
        if same_size {
            Change::Restarted
        } else if same_graph {
            Change::Resized
        } else {
            // Flows are compared along edges, so all have to cover the same time.
            for tracked in &mut self.vertices {
                tracked.model.usual = Flow::default();
            }
            Change::Replaced
        }
    }

    /// Takes in a sample, and says why nothing may be decided on it, if that is so.
    pub(super) fn read(
        &mut self,
        nodes: &[Node],
        sample: &Sample,
        span: Span,
        now: Time,
    ) -> Option<Verdict> {
        // A legacy source has no clock, but its counters are cached along with the others.
        let job_clock_ms = (sample.vertices.values())
            .filter_map(|reading| Some(usable(reading)?.times?.clock_ms()))
            .reduce(f64::max)
            .unwrap_or(sample.uptime.as_secs_f64() * 1000.0);
        self.start_over_once_loaded(sample);
        let mut doubt = None;
        let mut any_saturated = false;
        // Consumers come first, since whether they are saturated bears on their sources.
        for (tracked, node) in self.vertices.iter_mut().zip(nodes).rev() {
            let reading = sample.vertices.get(&node.vertex.id);
            let vertex = || Name::of(node.vertex);
            tracked.run.finished = reading == Some(&Reading::Finished);
            if tracked.run.finished {
                continue;
            }
            let Some(counters) = reading.and_then(usable) else {
                doubt = Some(Verdict::MetricsMissing { vertex: vertex() });
                continue;
            };
            let clock_ms = counters
                .times
                .as_ref()
                .map_or(job_clock_ms, Times::clock_ms);
            let flow = tracked.run.meter.read(counters, clock_ms, now);
            tracked.run.timed = counters.times.is_some();
            if let Some(skew) = tracked.run.meter.skew() {
                tracked
                    .model
                    .learn_skew(skew, node.parallelism, node.spread);
            }
            let skew = tracked.model.shape(node.spread).skew(node.parallelism);
            if let Some(mut flow) = flow {
                let is_backlogged =
                    tracked.has_standing_backlog(flow) && (tracked.run.timed || !any_saturated);
                flow.work = tracked
                    .model
                    .work(flow, node.parallelism, skew, is_backlogged);
                tracked.add(flow, node, sample.uptime, span);
            }
            tracked.run.loading = tracked.run.stuck > 0.0 && tracked.is_in_first_record(counters);
            let recent = tracked.run.window.last(span.seconds());
            any_saturated |= recent.busy * skew + recent.backpressured > SATURATED * recent.seconds;
            let age = now.since(tracked.run.meter.moved);
            if age > STALE_AFTER {
                doubt = Some(Verdict::MetricsStale { age: age.into() });
            } else if tracked.run.stuck >= STUCK_AFTER_S || tracked.run.loading {
                let duration = tracked.run.stuck.into();
                doubt.get_or_insert(Verdict::Stuck {
                    vertex: vertex(),
                    duration,
                });
            }
        }
        for tracked in &mut self.vertices {
            tracked.learn_cost(span, any_saturated);
        }
        doubt
    }

    /// The time that a vertex took to load says nothing of its capacity, nor of the others'.
    fn start_over_once_loaded(&mut self, sample: &Sample) {
        let has_loaded = |tracked: &Tracked| {
            let counters = || sample.vertices.get(&tracked.id).and_then(usable);
            tracked.run.loading && counters().is_some_and(|now| !tracked.is_in_first_record(now))
        };
        if self.vertices.iter().any(has_loaded) {
            for tracked in &mut self.vertices {
                tracked.run = Run::default();
            }
        }
    }
}

impl Tracked {
    fn is_in_first_record(&self, counters: &Counters) -> bool {
        counters.records_in <= u64::from(self.parallelism)
    }

    fn has_standing_backlog(&self, flow: Flow) -> bool {
        let pending = self.run.meter.pending.unwrap_or(0) as f64;
        let throughout = pending.min(pending - flow.backlog_growth);
        throughout >= STANDING_BACKLOG_RECORDS
            && throughout * flow.seconds >= STANDING_BACKLOG_S * flow.records_in
    }

    fn add(&mut self, flow: Flow, node: &Node, uptime: Duration, span: Span) {
        let run = &mut self.run;
        let has_input = !node.vertex.is_source() || run.meter.pending.is_some_and(|left| left > 0);
        let one_is_busy = flow.busy * f64::from(node.parallelism) >= SATURATED * flow.seconds;
        let is_stuck = flow.records_in + flow.records_out == 0.0 && one_is_busy && has_input;
        run.stuck = if is_stuck {
            run.stuck + flow.seconds
        } else {
            0.0
        };

        let began = (uptime.as_secs_f64() - flow.seconds).max(0.0);
        let is_warm = run.warm > 0.0 || began >= span.warm_up.as_secs_f64();
        run.window
            .push(flow, span.seconds(), is_warm && run.warm == 0.0);
        let memory = span.memory.as_secs_f64().max(1.0);
        self.model.learn_volume(flow, memory);
        if is_warm {
            run.warm += flow.seconds;
            run.costed = run.costed.faded_into(flow, memory);
        }
    }

    /// A job under strain shows what its vertices can do now, which outweighs all that went before.
    fn learn_cost(&mut self, span: Span, is_strained: bool) {
        let run = &mut self.run;
        let is_warm = span.is_filled_by(run.warm);
        if is_warm && is_strained {
            run.costed = run.window.last(span.seconds());
        }
        let flow = if is_warm {
            run.costed
        } else {
            run.window.last(span.seconds())
        };
        if run.timed || flow.work > 0.0 {
            self.model.learn_cost(flow, self.parallelism, is_warm);
        }
        if run.warm > span.seconds() + span.memory.as_secs_f64() / 2.0 {
            self.model.end_comparison();
        }
    }
}

/// How long ago the last task finished restoring its state, once every vertex says.
pub(super) fn time_at_work(sample: &Sample) -> Option<Duration> {
    let mut running = sample
        .vertices
        .values()
        .filter(|reading| **reading != Reading::Finished);
    running.try_fold(sample.uptime, |least, reading| {
        let clock = usable(reading)?
            .times
            .map(|times| Duration::from_secs_f64(times.clock_ms() / 1000.0));
        Some(clock.map_or(least, |clock| clock.min(least)))
    })
}

fn usable(reading: &Reading) -> Option<&Counters> {
    match reading {
        Reading::Counters(counters) => (counters.times)
            .is_none_or(|times| (0.0..1e15).contains(&times.clock_ms()))
            .then_some(counters),
        Reading::Finished | Reading::Unknown => None,
    }
}
