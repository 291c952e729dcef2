//! A job that runs second by second and reports as Flink does, through a metric cache.

use std::time::Duration;

use weir_core::graph::{Graph, Input, Parallelism, Ship, Vertex};
use weir_core::observation::{Counters, Reading, Sample, Skew, Times};
use weir_core::scaling::{Assessment, JobView, Policy, Room, Scaler, Settings, VertexAssessment};
use weir_core::time::Time;

pub(crate) const MINUTE: u32 = 60;
pub(crate) const HOUR: u32 = 3600;

/// A vertex as it really is, which the scaler has to find out.
#[derive(Clone)]
pub(crate) struct Operator {
    pub vertex: Vertex,
    pub parallelism: u32,
    /// Records a second of one fully busy subtask.
    pub speed: f64,
    /// Records a second that arrive at a source.
    pub arrivals: f64,
    /// The share of its producers' records that it is sent.
    pub takes: f64,
    pub selectivity: f64,
    pub hot_key: f64,
    /// Each subtask is slowed by the parallelism to this power.
    pub contention: f64,
    /// The most records a second that a system outside the job lets it take.
    pub outside_limit: f64,
    /// The share of its working time that it reports as busy.
    pub reported_busy: f64,
    pub reports_times: bool,
    pub reports_backlog: bool,
    /// Reported in place of its counters.
    pub reading: Option<Reading>,
    pub backlog: f64,
    totals: Totals,
}

#[derive(Clone, Default)]
struct Totals {
    records: f64,
    written: f64,
    times: Times,
    busiest_ms: f64,
}

pub(crate) fn source(name: &str, speed: f64, parallelism: u32, arrivals: f64) -> Operator {
    Operator {
        vertex: Vertex {
            id: format!("id-of-{name}").into(),
            name: name.to_owned(),
            max_parallelism: 120,
            partitions: None,
            slot_group: None,
            inputs: Vec::new(),
        },
        parallelism,
        speed,
        arrivals,
        takes: 1.0,
        selectivity: 1.0,
        hot_key: 0.0,
        contention: 0.0,
        outside_limit: f64::INFINITY,
        reported_busy: 1.0,
        reports_times: true,
        reports_backlog: true,
        reading: None,
        backlog: 0.0,
        totals: Totals::default(),
    }
}

pub(crate) fn operator(name: &str, speed: f64, parallelism: u32) -> Operator {
    source(name, speed, parallelism, 0.0)
}

impl Operator {
    pub(crate) fn reading(mut self, from: &str, ship: Ship) -> Self {
        self.vertex.inputs.push(Input {
            from: format!("id-of-{from}").into(),
            ship,
            blocking: false,
        });
        self
    }

    fn busiest_share(&self) -> f64 {
        let keys = self
            .vertex
            .is_keyed()
            .then_some(self.vertex.max_parallelism);
        let pieces = self.vertex.partitions.or(keys).unwrap_or(self.parallelism);
        let dealt = f64::from(pieces.div_ceil(self.parallelism)) / f64::from(pieces);
        self.hot_key + (1.0 - self.hot_key) * dealt
    }

    fn capacity(&self) -> f64 {
        let speed = self.speed / f64::from(self.parallelism).powf(self.contention);
        self.outside_limit.min(speed / self.busiest_share())
    }

    fn work(&mut self, records: f64, is_blocked: bool) {
        let busiest = 1000.0 * self.reported_busy * records / self.capacity();
        let busy = busiest / self.busiest_share() / f64::from(self.parallelism);
        let blocked = if is_blocked { 1000.0 - busy } else { 0.0 };
        self.totals.records += records;
        self.totals.written += records * self.selectivity;
        self.totals.busiest_ms += busiest;
        self.totals.times.busy_ms += busy;
        self.totals.times.backpressured_ms += blocked;
        self.totals.times.idle_ms += 1000.0 - busy - blocked;
    }

    fn report(&self, with_skew: bool, jitter_ms: f64, buffered: f64) -> Reading {
        let mut times = self.totals.times;
        times.busy_ms += jitter_ms;
        times.idle_ms -= jitter_ms;
        let skew = Skew {
            busiest_ms: self.totals.busiest_ms,
            average_ms: self.totals.times.busy_ms,
        };
        let hidden = self.backlog.min(buffered);
        let has_backlog = self.reports_backlog && self.vertex.is_source();
        self.reading.clone().unwrap_or(Reading::Counters(Counters {
            records_in: (self.totals.records + hidden) as u64,
            records_out: (self.totals.written + hidden * self.selectivity) as u64,
            times: self.reports_times.then_some(times),
            skew: (self.reports_times && with_skew).then_some(skew),
            pending_records: has_backlog.then_some((self.backlog - hidden) as u64),
        }))
    }
}

pub(crate) struct Rig {
    /// In topological order.
    pub operators: Vec<Operator>,
    pub settings: Settings,
    pub scaler: Scaler,
    /// The slots of the cluster, two to a TaskManager. Without them it is elastic.
    pub slots: Option<u32>,
    /// Whether proposals are carried out.
    pub managed: bool,
    /// Seconds between polls, and between refreshes of the metric cache.
    pub poll: u32,
    pub cache: u32,
    /// Seconds that a restart takes.
    pub downtime: u32,
    /// Seconds from a proposal to the restart.
    pub delay: u32,
    pub gc_share: Option<f64>,
    /// Records that the network buffers behind each source hold.
    pub buffers: f64,
    /// How far busy time is off, in alternate directions.
    pub jitter_ms: f64,
    pub now: u32,
    /// When each rescale was proposed, and what was said then.
    pub rescales: Vec<(u32, Assessment)>,
    pub last: Option<Assessment>,
    /// The largest backlog so far, in seconds of arrivals.
    pub worst_lag: f64,
    accepted: Option<(u32, Parallelism)>,
    running_since: u32,
    cached: Option<Sample>,
}

impl Rig {
    /// A managed job under the `utilization` policy, with timings of seconds.
    pub(crate) fn new(operators: Vec<Operator>) -> Self {
        let settings = Settings {
            policy: Policy::Utilization,
            stabilization: Duration::from_secs(5),
            window: Duration::from_secs(20),
            scale_down_interval: Duration::from_secs(30),
            utilization_min: 0.6,
            utilization_max: 0.8,
            restart_time: Some(Duration::ZERO),
            ..Settings::default()
        };
        Self {
            operators,
            settings,
            scaler: Scaler::default(),
            slots: None,
            managed: true,
            poll: 1,
            cache: 2,
            downtime: 2,
            delay: 0,
            gc_share: None,
            worst_lag: 0.0,
            accepted: None,
            buffers: 0.0,
            jitter_ms: 0.0,
            now: 0,
            rescales: Vec::new(),
            last: None,
            running_since: 0,
            cached: None,
        }
    }

    /// `read`, then `work` at 100 records a second a subtask, then `write`.
    pub(crate) fn pipeline(arrivals: f64, workers: u32) -> Self {
        Self::new(vec![
            source("read", 10_000.0, 1, arrivals),
            operator("work", 100.0, workers).reading("read", Ship::Rebalance),
            operator("write", 10_000.0, 1).reading("work", Ship::Rebalance),
        ])
    }

    /// The same job under Weir's defaults, and Flink's.
    pub(crate) fn with_defaults(self) -> Self {
        Self {
            settings: Settings::default(),
            poll: 10,
            cache: 10,
            downtime: 10,
            ..self
        }
    }

    #[expect(clippy::unwrap_used, reason = "a test names only its own operators")]
    pub(crate) fn operator(&mut self, name: &str) -> &mut Operator {
        self.operators
            .iter_mut()
            .find(|op| op.vertex.name == name)
            .unwrap()
    }

    pub(crate) fn sizes(&self) -> Vec<u32> {
        self.operators.iter().map(|op| op.parallelism).collect()
    }

    pub(crate) fn assessment(&self) -> &Assessment {
        self.last.as_ref().expect("the job has been polled")
    }

    /// When and why the job was rescaled, for the message of a failed test.
    pub(crate) fn story(&self) -> Vec<String> {
        self.rescales
            .iter()
            .map(|(at, said)| format!("{at} s: {}", said.reason))
            .collect()
    }

    pub(crate) fn code(&self) -> &str {
        &self.assessment().reason.code
    }

    pub(crate) fn vertex(&self, name: &str) -> &VertexAssessment {
        let mut vertices = self.assessment().vertices.iter();
        vertices
            .find(|vertex| vertex.name == name)
            .expect("the vertex has been measured")
    }

    pub(crate) fn restart(&mut self) {
        self.running_since = self.now + self.downtime;
        self.cached = None;
        for operator in &mut self.operators {
            operator.totals = Totals::default();
        }
    }

    pub(crate) fn run(&mut self, seconds: u32) {
        for _ in 0..seconds {
            for operator in &mut self.operators {
                self.worst_lag = self
                    .worst_lag
                    .max(operator.backlog / operator.arrivals.max(1.0));
                operator.backlog += operator.arrivals;
            }
            if self.now >= self.running_since {
                self.process();
            }
            self.now += 1;
            if self.now > self.running_since && self.now.is_multiple_of(self.cache) {
                self.refresh_cache();
            }
            if self.now.is_multiple_of(self.poll) {
                self.assess();
            }
            if let Some((_, sizes)) = self.accepted.take_if(|(due, _)| *due <= self.now) {
                for operator in &mut self.operators {
                    operator.parallelism = sizes[&operator.vertex.id];
                }
                self.restart();
            }
        }
    }

    /// The load on each operator when the sources read `share` of their backlog.
    fn loads(&self, share: f64) -> Vec<f64> {
        let mut loads: Vec<f64> = Vec::new();
        for operator in &self.operators {
            let feeds = |producer: &Operator| {
                let mut inputs = operator.vertex.inputs.iter();
                inputs.any(|input| input.from == producer.vertex.id)
            };
            let sent: f64 = (self.operators.iter().zip(&loads))
                .filter(|(producer, _)| feeds(producer))
                .map(|(producer, load)| load * producer.selectivity)
                .sum();
            loads.push(operator.backlog * share + sent * operator.takes);
        }
        loads
    }

    fn process(&mut self) {
        let passes = (self.operators.iter().zip(self.loads(1.0)))
            .map(|(operator, load)| (operator.capacity() / load).min(1.0));
        let narrowest = passes.enumerate().min_by(|a, b| a.1.total_cmp(&b.1));
        let (bottleneck, share) = narrowest.unwrap_or((0, 1.0));
        for (position, load) in self.loads(share).into_iter().enumerate() {
            let operator = &mut self.operators[position];
            let is_blocked = position < bottleneck && operator.backlog >= self.buffers;
            operator.work(load, is_blocked);
            operator.backlog *= 1.0 - share;
        }
    }

    fn refresh_cache(&mut self) {
        let refreshes = self.now / self.cache;
        let jitter_ms = self.jitter_ms * f64::from(refreshes % 2);
        let with_skew = refreshes.is_multiple_of(3);
        let report = |op: &Operator| {
            (
                op.vertex.id.clone(),
                op.report(with_skew, jitter_ms, self.buffers),
            )
        };
        self.cached = Some(Sample {
            running_since: Time::from_secs(self.running_since.into()),
            uptime: Duration::ZERO,
            gc_share: self.gc_share.filter(|_| with_skew),
            vertices: self.operators.iter().map(report).collect(),
        });
    }

    fn assess(&mut self) {
        let vertices = self.operators.iter().map(|op| op.vertex.clone());
        let graph = Graph::new(vertices.collect()).expect("the graph is valid");
        let parallelism: Parallelism = (self.operators.iter())
            .map(|op| (op.vertex.id.clone(), op.parallelism))
            .collect();
        if let Some(sample) = &mut self.cached {
            sample.uptime = Duration::from_secs((self.now - self.running_since).into());
        }
        let job = JobView {
            graph: &graph,
            parallelism: &parallelism,
            sample: self.cached.as_ref(),
            settings: &self.settings,
            room: self.slots.map_or(Room::Elastic, |slots| Room::Limited {
                free_slots: slots - graph.slots(&parallelism),
                slots_per_taskmanager: 2,
            }),
        };
        let assessment = self.scaler.assess(&job, Time::from_secs(self.now.into()));
        let is_free = self.managed && self.accepted.is_none();
        if let Some(proposal) = assessment.proposal.as_ref().filter(|_| is_free) {
            assert_ne!(*proposal, parallelism);
            self.accepted = Some((self.now + self.delay, proposal.clone()));
            self.rescales.push((self.now, assessment.clone()));
        }
        self.last = Some(assessment);
    }
}
