//! A job as measured just now: what must flow through each vertex, and the size that takes.

use super::capacity::{Curve, SATURATED, Shape};
use super::estimator::{Estimator, Span, Tracked};
use super::flow::Flow;
use super::limits::Limits;
use super::topology::Node;
use super::trial::Trials;
use super::verdict::Verdict;
use super::wording::{Name, Rate};
use super::{BusyAggregator, JobView, Settings};
use crate::graph::{Graph, Parallelism, Ship};
use crate::time::Time;

/// Below this share of busy time, a vertex that takes no records has nothing else to do either.
const IDLE: f64 = 0.05;

pub(super) struct Survey<'a> {
    pub graph: &'a Graph,
    pub settings: &'a Settings,
    pub vertices: Vec<Surveyed<'a>>,
    /// The seconds of the window that every vertex has been measured for.
    pub measured: f64,
    /// The seconds that every vertex has been measured for since the warm-up.
    pub warm: f64,
}

pub(super) struct Surveyed<'a> {
    pub node: &'a Node<'a>,
    /// Its flow in an average second of the window.
    pub rates: Flow,
    /// The same over a longer time.
    pub usual: Flow,
    pub timed: bool,
    pub finished: bool,
    pub pending: Option<u64>,
    pub shape: Shape,
    pub curve: Option<Curve>,
    pub limits: Limits,
    /// For each input, the records that it sends here for each record that it takes.
    feeds: Vec<(usize, f64)>,
}

impl<'a> Survey<'a> {
    /// Nothing until every vertex that still runs has been measured.
    pub(super) fn new(
        job: &JobView<'a>,
        nodes: &'a [Node<'a>],
        estimator: &Estimator,
        trials: &Trials,
        span: Span,
        now: Time,
    ) -> Option<Self> {
        let settings = job.settings;
        let pairs = || nodes.iter().zip(&estimator.vertices);
        let shape_of = |node: &Node, tracked: &Tracked| match settings.busy_aggregator {
            BusyAggregator::Max => tracked.model.shape(node.spread),
            BusyAggregator::Avg => Shape::EVEN,
        };
        let mut limits: Vec<_> = pairs()
            .enumerate()
            .map(|(position, (node, tracked))| {
                let (shape, outside) = (shape_of(node, tracked), trials.limit(position, now));
                Limits::of(node, shape, tracked.run.finished, outside, settings)
            })
            .collect();
        Limits::tie(&mut limits, nodes);

        let mut vertices: Vec<Surveyed> = Vec::with_capacity(nodes.len());
        let (mut measured, mut warm) = (span.seconds(), f64::MAX);
        for ((node, tracked), limits) in pairs().zip(limits) {
            let run = &tracked.run;
            let (mut rates, mut usual) = (Flow::default(), Flow::default());
            if !run.finished {
                let flow = run.window.last(span.seconds());
                (measured, warm) = (measured.min(flow.seconds), warm.min(run.warm));
                (rates, usual) = (flow.per_second()?, tracked.model.usual.per_second()?);
            }
            let shape = shape_of(node, tracked);
            let feeds = feeds(node, usual.records_in, &vertices, &estimator.vertices);
            vertices.push(Surveyed {
                node,
                rates,
                usual,
                timed: run.timed && !run.finished,
                finished: run.finished,
                pending: run.meter.pending.filter(|_| !run.finished),
                shape,
                curve: tracked.model.curve(shape).filter(|_| !run.finished),
                limits,
                feeds,
            });
        }
        Some(Self {
            graph: job.graph,
            settings,
            vertices,
            measured,
            warm,
        })
    }

    /// The rate at each vertex when each source reads at the rate given.
    pub(super) fn carry(&self, read: impl Fn(usize, &Surveyed) -> f64) -> Vec<f64> {
        let mut rates: Vec<f64> = Vec::with_capacity(self.vertices.len());
        for (position, vertex) in self.vertices.iter().enumerate() {
            let rate = if vertex.is_source() {
                read(position, vertex)
            } else {
                vertex
                    .feeds
                    .iter()
                    .map(|&(from, gain)| rates[from] * gain)
                    .sum()
            };
            rates.push(rate.min(f64::from(f32::MAX)));
        }
        rates
    }

    /// Lowers `needs` to what can flow past the vertices that cannot grow enough, so that the
    /// others are sized to be `utilization` busy with that.
    pub(super) fn passable(&self, needs: &[f64], utilization: f64) -> Vec<f64> {
        let mut passes = vec![1.0_f64; needs.len()];
        for (position, vertex) in self.vertices.iter().enumerate().rev() {
            if let Some(utmost) = vertex.utmost() {
                passes[position] = passes[position].min(utmost / utilization / needs[position]);
            }
            for &(from, _) in vertex.feeds.iter().filter(|(_, gain)| *gain > 0.0) {
                passes[from] = passes[from].min(passes[position]);
            }
        }
        self.carry(|position, _| needs[position] * passes[position])
    }

    /// The smallest size, within the limits, at which each vertex takes its rate.
    pub(super) fn size_for(&self, rate: impl Fn(usize) -> f64) -> Vec<u32> {
        let sizes = self.vertices.iter().enumerate();
        self.tied(
            sizes
                .map(|(position, vertex)| vertex.size_for(rate(position)))
                .collect(),
        )
    }

    /// Gives vertices that scale together the largest of their sizes.
    pub(super) fn tied(&self, sizes: Vec<u32>) -> Vec<u32> {
        self.tied_by(sizes, u32::max)
    }

    pub(super) fn tied_by(&self, mut sizes: Vec<u32>, pick: fn(u32, u32) -> u32) -> Vec<u32> {
        for (position, vertex) in self.vertices.iter().enumerate() {
            sizes[vertex.node.tie] = pick(sizes[vertex.node.tie], sizes[position]);
        }
        for (position, vertex) in self.vertices.iter().enumerate() {
            sizes[position] = sizes[vertex.node.tie];
        }
        sizes
    }

    /// As far towards `sizes` as one rescale may go.
    pub(super) fn step_towards(&self, sizes: &[u32]) -> Vec<u32> {
        let step = |(vertex, &size): (&Surveyed, &u32)| {
            vertex
                .limits
                .step(vertex.node.parallelism, size, self.settings)
        };
        self.tied(self.vertices.iter().zip(sizes).map(step).collect())
    }

    pub(super) fn current(&self) -> Vec<u32> {
        self.vertices
            .iter()
            .map(|vertex| vertex.node.parallelism)
            .collect()
    }

    pub(super) fn parallelism(&self, sizes: &[u32]) -> Parallelism {
        let ids = self
            .vertices
            .iter()
            .map(|vertex| vertex.node.vertex.id.clone());
        ids.zip(sizes.iter().copied()).collect()
    }

    pub(super) fn slots(&self, sizes: &[u32]) -> u32 {
        self.graph.slots(&self.parallelism(sizes))
    }

    /// The vertex with the highest score, among those that have one.
    pub(super) fn highest(
        &self,
        score: impl Fn(usize, &Surveyed) -> Option<f64>,
    ) -> Option<(usize, &Surveyed<'a>)> {
        let scores = (self.vertices.iter().enumerate())
            .filter_map(|(position, vertex)| Some((position, score(position, vertex)?)));
        let (position, _) = scores.max_by(|a, b| a.1.total_cmp(&b.1))?;
        Some((position, &self.vertices[position]))
    }

    pub(super) fn busiest(&self) -> Option<&Surveyed<'a>> {
        Some(
            self.highest(|_, vertex| vertex.timed.then(|| vertex.busy()))?
                .1,
        )
    }

    /// Names the vertex that is furthest short of its demand and cannot grow, if there is one.
    pub(super) fn limited(&self, demand: &[f64]) -> Option<Verdict> {
        let (position, vertex) = self.highest(|position, vertex| {
            let load = demand[position] / vertex.capacity()?;
            (vertex.is_capped() && load >= SATURATED).then_some(load)
        })?;
        Some(Verdict::Limited {
            vertex: vertex.name(),
            demand: Rate(demand[position]),
            capacity: Rate(vertex.capacity()?),
            ceiling: vertex.limits.ceiling.clone(),
        })
    }

    /// The seconds that the oldest backlog took to arrive, if any source reports one.
    pub(super) fn lag(&self) -> Option<f64> {
        self.vertices
            .iter()
            .filter_map(Surveyed::lag)
            .reduce(f64::max)
    }
}

impl Surveyed<'_> {
    pub(super) fn name(&self) -> Name {
        Name::of(self.node.vertex)
    }

    pub(super) fn is_source(&self) -> bool {
        self.node.inputs.is_empty()
    }

    pub(super) fn backlog(&self) -> f64 {
        self.pending.unwrap_or(0) as f64
    }

    fn lag(&self) -> Option<f64> {
        let pending = self.pending? as f64;
        // A backlog that nothing is added to is as long as it takes to read.
        let rates = [self.rates.arrivals(), self.rates.records_in];
        match rates.into_iter().find(|&rate| rate >= 1e-3) {
            Some(rate) => Some(pending / rate),
            None => (pending == 0.0).then_some(0.0),
        }
    }

    /// The share of its time that the subtask that stands for it is at work.
    pub(super) fn busy(&self) -> f64 {
        (self.rates.work * self.shape.skew(self.node.parallelism)).clamp(0.0, 1.0)
    }

    pub(super) fn is_saturated(&self) -> bool {
        self.busy() >= SATURATED
    }

    pub(super) fn capacity(&self) -> Option<f64> {
        Some(self.curve?.capacity(self.node.parallelism))
    }

    /// Its capacity by the window alone, whatever the model says.
    pub(super) fn achieved(&self) -> f64 {
        self.rates.records_in / self.busy().max(IDLE)
    }

    /// Its capacity at the largest size that it may have.
    pub(super) fn utmost(&self) -> Option<f64> {
        Some(
            self.curve?
                .capacity(self.shape.spread.tighten(self.limits.most)),
        )
    }

    /// Whether no size that it may have takes more than its present one.
    pub(super) fn is_capped(&self) -> bool {
        self.shape.spread.tighten(self.limits.most) <= self.node.parallelism
    }

    pub(super) fn size_for(&self, rate: f64) -> u32 {
        let Limits { least, most, .. } = self.limits;
        let current = self.node.parallelism;
        let size = match self.curve {
            Some(curve) if rate > 0.0 || self.busy() < IDLE => (curve.size_for(rate, most))
                .unwrap_or_else(|| self.shape.spread.tighten(most).max(current)),
            None if rate == 0.0 && self.timed && self.busy() < IDLE => least,
            _ => current,
        };
        size.clamp(least, most)
    }
}

/// Works out the flow on each edge into a vertex, which Flink does not report.
///
/// All that a producer with one output writes is meant for this vertex, even what still waits in
/// network buffers. The rest of what the vertex took came from producers with several outputs.
fn feeds(node: &Node, taken: f64, above: &[Surveyed], tracked: &[Tracked]) -> Vec<(usize, f64)> {
    let written = |from: usize| above[from].usual.records_out;
    let is_whole =
        |&(from, ship): &(usize, Ship)| above[from].node.outputs == 1 && ship != Ship::Broadcast;
    let (mut unexplained, mut shared) = (taken, 0.0);
    for input in &node.inputs {
        if is_whole(input) {
            unexplained -= written(input.0);
        } else {
            shared += written(input.0);
        }
    }
    let share = if shared > 0.0 {
        unexplained.max(0.0) / shared
    } else {
        1.0
    };
    let gain = |input: &(usize, Ship)| {
        let selectivity = tracked[input.0].model.selectivity.unwrap_or(1.0);
        (
            input.0,
            selectivity * if is_whole(input) { 1.0 } else { share },
        )
    };
    node.inputs.iter().map(gain).collect()
}
