//! What is learned about a vertex. It outlives restarts, and times without traffic.

use serde::{Deserialize, Serialize};

use super::capacity::{Curve, Shape, Spread};
use super::flow::Flow;

/// No record takes less than this, which keeps the capacity of an all but idle vertex finite.
const LEAST_COST_S: f64 = 1e-8;

/// Before any rescale a vertex is taken to scale linearly, as firmly as one step of about 1.5 times
/// would have shown.
const LINEAR_PRIOR: f64 = 0.15;

/// The weight that the earlier rescales keep when another is added.
const RESCALE_MEMORY: f64 = 0.8;

/// Beyond this a step buys next to nothing, which a trial deals with.
const MOST_CONTENTION: f64 = 0.7;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Model {
    /// Its flow of late, in which older seconds count for less.
    pub usual: Flow,
    /// Records out for each record in.
    pub selectivity: Option<f64>,
    cost: Option<Cost>,
    /// Whether the cost was measured after a warm-up.
    settled: bool,
    /// The cost at the size before this one, while it is still being compared with.
    before: Option<Cost>,
    /// Over past rescales, the sums of x² and xy, where x is the change in the logarithm of the
    /// parallelism and y that of the cost.
    rescales: (f64, f64),
    /// The cost of a record to a source whose busy time leaves out the wait for its fetcher.
    fetch_cost: Option<f64>,
    /// The share of the records that go to one subtask however many there are.
    hot: f64,
    /// The extra load on the busiest subtask, where no key or partition is the cause.
    uneven: f64,
}

/// Seconds of one subtask's work for each record, and the parallelism at which that was measured.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Cost(f64, u32);

impl Model {
    /// The time that an average subtask worked. With a backlog, what a source achieved is its
    /// capacity, however idle it looks; that is remembered for when the backlog is gone.
    pub(super) fn work(
        &mut self,
        flow: Flow,
        parallelism: u32,
        skew: f64,
        is_backlogged: bool,
    ) -> f64 {
        let unblocked = (flow.seconds - flow.backpressured).max(0.0) / skew;
        let records = flow.records_in / f64::from(parallelism);
        if records > 0.0 {
            let most = unblocked / records;
            self.fetch_cost = if is_backlogged {
                let waits = unblocked > 2.0 * flow.busy && flow.backpressured < flow.seconds / 2.0;
                waits.then_some(most)
            } else {
                self.fetch_cost.map(|cost| cost.min(most))
            };
        }
        self.fetch_cost
            .map_or(flow.busy, |cost| flow.busy.max(cost * records))
    }

    pub(super) fn learn_volume(&mut self, flow: Flow, memory: f64) {
        self.usual = self.usual.faded_into(flow, memory);
        if flow.records_in + flow.records_out > 0.0 && self.usual.records_in >= 1.0 {
            self.selectivity = Some(self.usual.records_out / self.usual.records_in);
        }
    }

    /// A cost from the warm-up serves only until there has been a better one.
    pub(super) fn learn_cost(&mut self, flow: Flow, parallelism: u32, is_warm: bool) {
        if flow.records_in < 1.0 || (self.settled && !is_warm) {
            return;
        }
        if self.settled && self.cost.is_some_and(|cost| cost.1 != parallelism) {
            self.end_comparison();
            self.before = self.cost;
        }
        let cost = flow.work * f64::from(parallelism) / flow.records_in;
        self.cost = Some(Cost(cost.max(LEAST_COST_S), parallelism));
        self.settled = is_warm;
    }

    /// Stops putting changes of the cost down to the last rescale.
    pub(super) fn end_comparison(&mut self) {
        self.rescales = self.rescales_so_far();
        self.before = None;
    }

    /// Leaves the last rescale out of the curve, since something else explains its result.
    pub(super) fn drop_comparison(&mut self) {
        self.cost = self.before.take().or(self.cost);
    }

    fn rescales_so_far(&self) -> (f64, f64) {
        let (squares, products) = self.rescales;
        let Some((before, after)) = self.before.zip(self.cost) else {
            return self.rescales;
        };
        let x = (f64::from(after.1) / f64::from(before.1)).ln();
        let slope = ((after.0 / before.0).ln() / x).clamp(-MOST_CONTENTION, MOST_CONTENTION);
        (
            squares * RESCALE_MEMORY + x * x,
            products * RESCALE_MEMORY + x * x * slope,
        )
    }

    pub(super) fn learn_skew(&mut self, skew: f64, parallelism: u32, spread: Spread) {
        let busiest = (skew / f64::from(parallelism)).min(1.0);
        let even = spread.fullest(parallelism);
        // A lone subtask takes everything, which says nothing about the keys.
        if even >= 1.0 {
            return;
        }
        match spread {
            Spread::Pieces(_) => self.hot = ((busiest - even) / (1.0 - even)).max(0.0),
            Spread::Even => self.uneven = busiest / even - 1.0,
        }
    }

    pub(super) fn shape(&self, spread: Spread) -> Shape {
        let (squares, products) = self.rescales_so_far();
        Shape {
            spread,
            hot: self.hot,
            uneven: self.uneven,
            contention: (products / (squares + LINEAR_PRIOR)).max(0.0),
        }
    }

    pub(super) fn curve(&self, shape: Shape) -> Option<Curve> {
        self.cost
            .map(|Cost(cost, parallelism)| Curve::through(cost, parallelism, shape))
    }
}
