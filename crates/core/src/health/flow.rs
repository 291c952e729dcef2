//! How records flow into a job, and whether a new size has made that worse.

use std::collections::VecDeque;
use std::time::Duration;

use super::symptom::Symptom;
use crate::graph::Parallelism;
use crate::observation::{JobObservation, Reading, Sample};

/// Below this share of its old rate, a size is clearly slower.
const CLEARLY_SLOWER: f64 = 0.7;
/// Of the records read. A backlog that grows by less is only wavering.
const FALLING_BEHIND: f64 = 0.1;
const BACKPRESSURED: f64 = 0.3;
/// The span over which the rate is taken while no size is on trial.
const USUAL_SPAN: Duration = Duration::from_mins(1);
const SHORTEST_SPAN_MS: f64 = 2000.0;

/// The sources' counters at one sample.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Point {
    clock_ms: f64,
    read: f64,
    backlog: Option<f64>,
    /// Of the source that has the most.
    backpressured_ms: f64,
}

impl Point {
    fn of(seen: &JobObservation, sample: &Sample) -> Option<Self> {
        let (mut clock_ms, mut read, mut backlog, mut backpressured_ms) = (None, 0.0, None, 0.0);
        for vertex in seen.graph.vertices() {
            let counters = match sample.vertices.get(&vertex.id)? {
                Reading::Counters(counters) => counters,
                Reading::Unknown if vertex.is_source() => return None,
                _ => continue,
            };
            clock_ms = clock_ms.or(counters.times.map(|times| times.clock_ms()));
            if vertex.is_source() {
                read += counters.records_in as f64;
                if let Some(pending) = counters.pending_records {
                    *backlog.get_or_insert(0.0) += pending as f64;
                }
                let own = counters.times.unwrap_or_default().backpressured_ms;
                backpressured_ms = own.max(backpressured_ms);
            }
        }
        Some(Self {
            clock_ms: clock_ms?,
            read,
            backlog,
            backpressured_ms,
        })
    }
}

/// What happened between two samples.
#[derive(Clone, Copy)]
struct Stretch<'a>(&'a Point, &'a Point);

impl Stretch<'_> {
    fn millis(self) -> f64 {
        self.1.clock_ms - self.0.clock_ms
    }

    fn read(self) -> f64 {
        self.1.read - self.0.read
    }

    fn rate(self) -> f64 {
        self.read() * 1000.0 / self.millis()
    }

    fn is_backpressured(self) -> bool {
        self.1.backpressured_ms - self.0.backpressured_ms > BACKPRESSURED * self.millis()
    }

    fn falls_behind(self) -> bool {
        match self.0.backlog.zip(self.1.backlog) {
            Some((before, after)) => after - before > FALLING_BEHIND * self.read(),
            None => self.is_backpressured(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Flow {
    size: Parallelism,
    points: VecDeque<Point>,
    /// Records a second at the size before this one.
    rate_before: Option<f64>,
}

impl Flow {
    pub(super) fn start_over(&mut self, size: &Parallelism) {
        if self.size != *size {
            self.size.clone_from(size);
            self.rate_before = self.stretch().map(Stretch::rate);
        }
        self.points.clear();
    }

    pub(super) fn take_in(
        &mut self,
        seen: &JobObservation,
        sample: &Sample,
        trial: Option<Duration>,
    ) {
        let last = self.points.back().map_or(0.0, |last| last.clock_ms);
        let Some(point) = Point::of(seen, sample).filter(|point| point.clock_ms > last) else {
            return;
        };
        self.points.push_back(point);
        let span = trial.map_or(USUAL_SPAN, |trial| trial / 3);
        let oldest = point.clock_ms - span.as_secs_f64() * 1000.0;
        while self.points.get(1).is_some_and(|it| it.clock_ms <= oldest) {
            self.points.pop_front();
        }
    }

    fn stretch(&self) -> Option<Stretch<'_>> {
        let stretch = Stretch(self.points.front()?, self.points.back()?);
        (stretch.millis() >= SHORTEST_SPAN_MS).then_some(stretch)
    }

    /// Records move, only not as fast as they could be read.
    pub(super) fn is_plain_backpressure(&self) -> bool {
        self.stretch()
            .is_some_and(|it| it.is_backpressured() && it.read() > 0.0)
    }

    /// Records are waiting to get in.
    pub(super) fn is_held_up(&self) -> bool {
        self.stretch()
            .is_some_and(|it| it.is_backpressured() || it.falls_behind())
    }

    /// The first third of a trial is for warming up, and the rate is taken over a third.
    pub(super) fn slower(&self, sample: &Sample, trial: Duration) -> Option<Symptom> {
        let (stretch, rate_before) = (self.stretch()?, self.rate_before?);
        let third = trial / 3;
        let measured =
            sample.uptime >= third * 2 && stretch.millis() >= third.as_secs_f64() * 1000.0;
        let rate = stretch.rate();
        (measured && rate < CLEARLY_SLOWER * rate_before && stretch.falls_behind())
            .then_some(Symptom::Slower { rate, rate_before })
    }
}
