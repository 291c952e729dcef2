//! A job at work: it reads a queue as fast as its slowest subtask allows, and reports what Flink
//! would.

use std::collections::HashMap;
use std::time::Duration;

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use weir_core::graph::Parallelism;
use weir_core::observation::{Counters, Reading, Sample, Skew, Times};
use weir_core::time::Time;

use crate::backtest::Moment;
use crate::job::{Job, Work};
use crate::traffic::{TICK, TICK_S, Traffic};

/// Tasks that have just started are slow, until their caches are filled and their code compiled.
const COLD_SPEED: f64 = 0.7;
const WARM_AFTER_S: f64 = 60.0;
/// A tick's speed is off by up to this share, so that no policy gets exact measurements.
const JITTER: f64 = 0.05;

/// One vertex's counters in this run.
#[derive(Clone, Copy, Default)]
struct Tally {
    busy_s: f64,
    busiest_s: f64,
    backpressured_s: f64,
}

struct Change {
    to: Parallelism,
    stops: Time,
}

pub(crate) struct Plant<'a> {
    job: &'a Job,
    traffic: &'a Traffic,
    noise: SmallRng,
    ticks: usize,
    backlog: f64,
    /// The tick in which the oldest unread record arrived, and how many of that tick's are read.
    oldest: (usize, f64),
    change: Option<Change>,
    size: Parallelism,
    slots: u32,
    work: Vec<Work>,
    /// Whether each vertex feeds the bottleneck, however indirectly.
    blocked: Vec<bool>,
    running_since: Time,
    read: f64,
    tallies: Vec<Tally>,
}

impl<'a> Plant<'a> {
    /// A job that has run at this size until the traffic begins, and has no backlog.
    pub(crate) fn new(job: &'a Job, traffic: &'a Traffic, size: Parallelism) -> Self {
        let mut plant = Self {
            job,
            traffic,
            noise: SmallRng::seed_from_u64(0),
            ticks: 0,
            backlog: 0.0,
            oldest: (0, 0.0),
            change: None,
            size: Parallelism::new(),
            slots: 0,
            work: Vec::new(),
            blocked: Vec::new(),
            running_since: Time::default(),
            read: 0.0,
            tallies: Vec::new(),
        };
        plant.start(size, traffic.start() - Duration::from_hours(1));
        plant
    }

    fn start(&mut self, size: Parallelism, at: Time) {
        self.slots = self.job.graph.slots(&size);
        self.work = self.job.work(&size);
        self.blocked = feeders_of_bottleneck(self.job, &self.work);
        self.tallies = vec![Tally::default(); self.work.len()];
        (self.size, self.running_since, self.read) = (size, at, 0.0);
    }

    pub(crate) fn now(&self) -> Time {
        self.traffic.start() + TICK * self.ticks as u32
    }

    pub(crate) fn size(&self) -> &Parallelism {
        &self.size
    }

    pub(crate) fn is_rescaling(&self) -> bool {
        self.change.is_some() || self.now() < self.running_since
    }

    pub(crate) fn rescale(&mut self, to: Parallelism) {
        let stops = self.now() + self.job.delay;
        self.change = Some(Change { to, stops });
    }

    /// Runs one tick, unless the traffic has ended.
    pub(crate) fn advance(&mut self) -> bool {
        let Some(&rate) = self.traffic.rates().get(self.ticks) else {
            return false;
        };
        let from = self.now();
        self.ticks += 1;
        let until = self.now();
        let jitter = 1.0 + self.noise.random_range(-JITTER..JITTER);
        match self.change.take_if(|change| change.stops < until) {
            Some(Change { to, stops }) => {
                self.work_through(from, stops, rate, jitter);
                self.start(to, stops + self.job.downtime);
                self.work_through(stops, until, rate, jitter);
            }
            None => self.work_through(from, until, rate, jitter),
        }
        true
    }

    fn work_through(&mut self, from: Time, until: Time, rate: f64, jitter: f64) {
        self.backlog += rate * until.since(from).as_secs_f64();
        let seconds = until.since(from.max(self.running_since)).as_secs_f64();
        if seconds == 0.0 {
            return;
        }
        let warmth = (until.since(self.running_since).as_secs_f64() / WARM_AFTER_S).min(1.0);
        let speed = jitter * (COLD_SPEED + (1.0 - COLD_SPEED) * warmth);
        let slowest = self
            .work
            .iter()
            .map(|work| work.busiest)
            .fold(0.0, f64::max);
        let taken = self.backlog.min(seconds * speed / slowest);
        self.backlog -= taken;
        self.read += taken;
        self.oldest.1 += taken;
        for ((tally, work), &blocked) in self.tallies.iter_mut().zip(&self.work).zip(&self.blocked)
        {
            let busy = taken * work.average / speed;
            tally.busy_s += busy;
            tally.busiest_s += taken * work.busiest / speed;
            if blocked && self.backlog > 0.0 {
                tally.backpressured_s += seconds - busy;
            }
        }
    }

    pub(crate) fn moment(&mut self) -> Moment {
        Moment {
            lag_s: self.lag(),
            slots: self.slots,
            tasks: self.size.values().sum(),
        }
    }

    /// The age of the oldest unread record, in seconds.
    pub(crate) fn lag(&mut self) -> f64 {
        if self.backlog == 0.0 {
            self.oldest = (self.ticks, 0.0);
        }
        let (tick, read) = &mut self.oldest;
        while *tick < self.ticks {
            let arrived = self.traffic.rates()[*tick] * TICK_S;
            if *read < arrived {
                return ((self.ticks - *tick) as f64 - *read / arrived) * TICK_S;
            }
            *read -= arrived;
            *tick += 1;
        }
        0.0
    }

    /// What a poll finds, unless the job is down.
    pub(crate) fn sample(&self) -> Option<Sample> {
        let uptime = self.now().since(self.running_since);
        if uptime.is_zero() {
            return None;
        }
        let stages = self.job.graph.vertices().iter().zip(&self.job.stages);
        let vertices = stages.zip(&self.tallies).map(|((vertex, stage), tally)| {
            let profile = &stage.profile;
            let idle_s = uptime.as_secs_f64() - tally.busy_s - tally.backpressured_s;
            let counters = Counters {
                records_in: (self.read * profile.records_in) as u64,
                records_out: (self.read * profile.records_out) as u64,
                times: Some(Times {
                    busy_ms: tally.busy_s * 1000.0,
                    backpressured_ms: tally.backpressured_s * 1000.0,
                    idle_ms: idle_s * 1000.0,
                }),
                skew: Some(Skew {
                    busiest_ms: tally.busiest_s * 1000.0,
                    average_ms: tally.busy_s * 1000.0,
                }),
                pending_records: (vertex.is_source())
                    .then_some((self.backlog * profile.records_in) as u64),
            };
            (vertex.id.clone(), Reading::Counters(counters))
        });
        Some(Sample {
            running_since: self.running_since,
            uptime,
            vertices: vertices.collect(),
            gc_share: None,
        })
    }
}

fn feeders_of_bottleneck(job: &Job, work: &[Work]) -> Vec<bool> {
    let vertices = job.graph.vertices();
    let positions: HashMap<_, usize> = vertices.iter().map(|vertex| &vertex.id).zip(0..).collect();
    let bottleneck = (0..work.len()).max_by(|&a, &b| work[a].busiest.total_cmp(&work[b].busiest));
    let mut blocked = vec![false; vertices.len()];
    for (position, vertex) in vertices.iter().enumerate().rev() {
        if blocked[position] || Some(position) == bottleneck {
            for &from in vertex.inputs.iter().filter_map(|i| positions.get(&i.from)) {
                blocked[from] = true;
            }
        }
    }
    blocked
}
