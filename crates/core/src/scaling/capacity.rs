//! What a vertex can take at each parallelism.

use serde::{Deserialize, Serialize};

use super::flow::Flow;

/// A subtask this busy has no time left. Flink seldom reports the full 100%.
pub(super) const SATURATED: f64 = 0.95;

/// More subtasks are of use while doubling them gains at least this share of capacity.
pub(super) const WORTHWHILE_GAIN: f64 = 0.1;

/// No record takes less than this, which keeps the capacity of an all but idle vertex finite.
const LEAST_COST_S: f64 = 1e-8;

/// What has been learned about a vertex. It outlives restarts, and times without traffic.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Model {
    /// Seconds of one subtask's work for each record.
    cost: Option<f64>,
    /// The cost of a record to a source whose busy time leaves out the wait for its fetcher.
    fetch_cost: Option<f64>,
    /// Records out for each record in.
    pub selectivity: Option<f64>,
    /// The share of the records that go to one subtask however many there are.
    hot: f64,
    /// The extra load on the busiest subtask, where no key or partition is the cause.
    uneven: f64,
}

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
                (unblocked > 2.0 * flow.busy && flow.backpressured < flow.seconds / 2.0)
                    .then_some(most)
            } else {
                self.fetch_cost.map(|cost| cost.min(most))
            };
        }
        self.fetch_cost
            .map_or(flow.busy, |cost| flow.busy.max(cost * records))
    }

    pub(super) fn learn_cost(&mut self, flow: Flow, parallelism: u32, is_timed: bool) {
        if flow.records_in <= 0.0 {
            return;
        }
        self.selectivity = Some(flow.records_out / flow.records_in);
        if is_timed {
            let cost = flow.work * f64::from(parallelism) / flow.records_in;
            self.cost = Some(cost.max(LEAST_COST_S));
        }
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
        Shape {
            spread,
            hot: self.hot,
            uneven: self.uneven,
        }
    }

    pub(super) fn curve(&self, shape: Shape) -> Option<Curve> {
        self.cost.map(|cost| Curve { cost, shape })
    }
}

/// How a vertex's input is dealt out to its subtasks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Spread {
    Even,
    /// In whole partitions or key groups.
    Pieces(u32),
}

impl Spread {
    /// The share of the input on the subtask with the most pieces.
    fn fullest(self, parallelism: u32) -> f64 {
        match self {
            Self::Even => 1.0 / f64::from(parallelism),
            Self::Pieces(pieces) => f64::from(pieces.div_ceil(parallelism)) / f64::from(pieces),
        }
    }

    /// The fewest subtasks whose fullest holds no more than that of `parallelism` subtasks.
    pub(super) fn tighten(self, parallelism: u32) -> u32 {
        match self {
            Self::Even => parallelism,
            Self::Pieces(pieces) => pieces.div_ceil(pieces.div_ceil(parallelism)),
        }
    }
}

/// How the load on the busiest subtask depends on the parallelism.
#[derive(Clone, Copy, Debug)]
pub(super) struct Shape {
    pub spread: Spread,
    pub hot: f64,
    pub uneven: f64,
}

impl Shape {
    pub(super) const EVEN: Self = Self {
        spread: Spread::Even,
        hot: 0.0,
        uneven: 0.0,
    };

    fn busiest_share(self, parallelism: u32) -> f64 {
        let dealt = self.spread.fullest(parallelism) * (1.0 + self.uneven);
        (self.hot + (1.0 - self.hot) * dealt).min(1.0)
    }

    /// How many times busier than the average subtask the busiest one is.
    pub(super) fn skew(self, parallelism: u32) -> f64 {
        self.busiest_share(parallelism) * f64::from(parallelism)
    }

    /// The parallelism from which a hot key leaves too little to gain by doubling.
    pub(super) fn hot_key_ceiling(self) -> u32 {
        let spreadable = (1.0 - self.hot) / self.hot;
        let ceiling = spreadable * (1.0 - WORTHWHILE_GAIN) / (2.0 * WORTHWHILE_GAIN);
        (ceiling.ceil() as u32).max(1)
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Curve {
    cost: f64,
    shape: Shape,
}

impl Curve {
    /// Records a second at which the busiest subtask is fully busy.
    pub(super) fn capacity(self, parallelism: u32) -> f64 {
        1.0 / (self.cost * self.shape.busiest_share(parallelism))
    }

    /// The fewest subtasks that take `rate`, if `most` or fewer do.
    pub(super) fn size_for(self, rate: f64, most: u32) -> Option<u32> {
        // Rounding must not add a subtask to an exact fit.
        let rate = rate * (1.0 - 1e-6);
        let is_enough = |size| self.capacity(self.shape.spread.tighten(size)) >= rate;
        if !is_enough(most) {
            return None;
        }
        let (mut too_few, mut enough) = (0, most);
        while enough - too_few > 1 {
            let middle = too_few.midpoint(enough);
            if is_enough(middle) {
                enough = middle;
            } else {
                too_few = middle;
            }
        }
        Some(enough)
    }
}
