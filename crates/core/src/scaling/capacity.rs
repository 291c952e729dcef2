//! What a vertex can take at each parallelism.

/// A subtask this busy has no time left. Flink seldom reports the full 100%.
pub(super) const SATURATED: f64 = 0.95;

/// More subtasks are of use while capacity grows with at least this power of their number, which
/// is 15% for a doubling.
pub(super) const WORTHWHILE_GAIN: f64 = 0.2;

/// How a vertex's input is dealt out to its subtasks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Spread {
    Even,
    /// In whole partitions or key groups.
    Pieces(u32),
}

impl Spread {
    /// The share of the input on the subtask with the most pieces.
    pub(super) fn fullest(self, parallelism: u32) -> f64 {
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
    /// A record's cost grows with the parallelism to this power.
    pub contention: f64,
}

impl Shape {
    pub(super) const EVEN: Self = Self {
        spread: Spread::Even,
        hot: 0.0,
        uneven: 0.0,
        contention: 0.0,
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
        let ceiling = spreadable * (1.0 / (WORTHWHILE_GAIN + self.contention) - 1.0);
        (ceiling.ceil() as u32).max(1)
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Curve {
    /// Seconds of work for each record at a parallelism of 1.
    cost: f64,
    shape: Shape,
}

impl Curve {
    pub(super) fn through(cost: f64, parallelism: u32, shape: Shape) -> Self {
        let cost = cost / f64::from(parallelism).powf(shape.contention);
        Self { cost, shape }
    }

    /// Records a second at which the busiest subtask is fully busy.
    pub(super) fn capacity(self, parallelism: u32) -> f64 {
        let cost = self.cost * f64::from(parallelism).powf(self.shape.contention);
        1.0 / (cost * self.shape.busiest_share(parallelism))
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
