//! A chain of five vertices behind a Kafka source, under traffic that rises and falls each day.

use std::f64::consts::TAU;
use std::sync::LazyLock;
use std::time::Duration;

use weir_core::graph::{Graph, Input, Parallelism, Ship, Vertex};
use weir_core::id::{ClusterId, FlinkJobId, VertexId};
use weir_core::observation::{
    Checkpoints, Counters, JobObservation, ListedJob, Reading, RestorePoint, Retention, RunState,
    Sample, Times,
};
use weir_core::time::Time;
use weir_core::vitals::{Pace, Vitals};

/// Each vertex's name, and the records a second that one of its subtasks takes.
const STAGES: [(&str, f64); 5] = [
    ("Source: clock", 9000.0),
    ("parse", 4000.0),
    ("enrich", 1000.0),
    ("aggregate", 2500.0),
    ("archive: Writer", 6000.0),
];
pub(super) const PARTITIONS: u32 = 24;
pub(super) const CHECKPOINT_EVERY: Duration = Duration::from_secs(30);

pub(super) static GRAPH: LazyLock<Graph> = LazyLock::new(|| {
    let id = |position: usize| VertexId::from(format!("{:032x}", position + 1));
    let input = |from| Input {
        from: id(from),
        ship: Ship::Hash,
        blocking: false,
    };
    let vertex = |(position, (name, _)): (usize, (&str, f64))| Vertex {
        id: id(position),
        name: name.to_owned(),
        max_parallelism: 120,
        partitions: (position == 0).then_some(PARTITIONS),
        slot_group: Some(id(STAGES.len()).to_string()),
        inputs: position.checked_sub(1).map(input).into_iter().collect(),
    };
    Graph::new(STAGES.into_iter().enumerate().map(vertex).collect()).expect("a chain is a graph")
});

#[derive(Clone)]
pub struct MockJob {
    pub run: FlinkJobId,
    pub name: String,
    pub state: RunState,
    pub(super) started: Time,
    pub(super) running_since: Time,
    /// The time up to which it has run.
    pub(super) clock: Time,
    /// Chooses the height and the hour of its peak.
    seed: u32,
    pub(super) parallelism: Parallelism,
    pub(super) records: f64,
    pub(super) backlog: f64,
    /// Of an average subtask of each vertex.
    pub(super) times: [Times; STAGES.len()],
}

impl MockJob {
    pub fn new(number: u32, now: Time) -> Self {
        let vertices = GRAPH.vertices().iter();
        let job = Self {
            run: "".into(),
            name: String::new(),
            state: RunState::Running,
            started: now,
            running_since: now,
            clock: now,
            seed: number,
            parallelism: vertices.map(|vertex| (vertex.id.clone(), 12)).collect(),
            records: 0.0,
            backlog: 0.0,
            times: Default::default(),
        };
        job.numbered(number)
    }

    /// The same job under another name and id.
    pub fn numbered(&self, number: u32) -> Self {
        Self {
            run: format!("{:032x}", u128::from(number) | 0xf1 << 120).into(),
            name: format!("job-{number:05}"),
            ..self.clone()
        }
    }

    pub(super) fn rate(&self) -> f64 {
        let (days, seed) = (
            self.clock.as_millis() as f64 / 86_400e3,
            f64::from(self.seed),
        );
        let wave = |a_day: f64| (TAU * days * a_day + seed).sin();
        (6000.0 + 700.0 * (seed % 10.0)) * (1.0 + 0.6 * wave(1.0) + 0.1 * wave(7.3))
    }

    pub fn run_until(&mut self, now: Time) {
        let ms = now.since(self.clock).as_secs_f64() * 1000.0;
        if !self.state.is_live() || ms == 0.0 {
            return;
        }
        self.clock = now;
        let sizes = self.parallelism.values().zip(STAGES);
        let limits: Vec<_> = sizes
            .map(|(&subtasks, (_, each))| f64::from(subtasks) * each / 1000.0)
            .collect();
        let limit = limits.iter().copied().fold(f64::MAX, f64::min);
        self.backlog += self.rate() * ms / 1000.0;
        let taken = self.backlog.min(limit * ms);
        (self.backlog, self.records) = (self.backlog - taken, self.records + taken);
        let mut is_held_up = self.backlog > 0.0;
        for (times, own_limit) in self.times.iter_mut().zip(limits) {
            is_held_up &= own_limit > limit;
            let busy_ms = taken / own_limit;
            times.busy_ms += busy_ms;
            match is_held_up {
                true => times.backpressured_ms += ms - busy_ms,
                false => times.idle_ms += ms - busy_ms,
            }
        }
    }

    pub fn restart(&mut self) {
        (self.running_since, self.records) = (self.clock, 0.0);
        self.times = Default::default();
    }

    pub fn rescale(&mut self, to: Parallelism) {
        if std::mem::replace(&mut self.parallelism, to) != self.parallelism {
            self.restart();
        }
    }

    pub fn slots(&self) -> u32 {
        GRAPH.slots(&self.parallelism)
    }

    pub(super) fn last_checkpoint(&self) -> u32 {
        (self.clock.since(self.started).as_secs() / CHECKPOINT_EVERY.as_secs()) as u32 + 1
    }

    pub(super) fn checkpoint_path(&self, number: u32) -> String {
        format!("file:/checkpoints/{}/chk-{number}", self.run)
    }

    pub fn listed(&self) -> ListedJob {
        ListedJob {
            id: self.run.clone(),
            name: self.name.clone(),
            state: self.state,
            started: self.started,
        }
    }

    /// What a poll finds, for virtual time, in which there is no JobManager to ask.
    pub fn observed(&self, cluster: &ClusterId, at: Time) -> JobObservation {
        let reading = |(vertex, &times): (&Vertex, &Times)| {
            let counters = Counters {
                records_in: self.records as u64,
                records_out: self.records as u64,
                times: Some(times),
                skew: None,
                pending_records: vertex.is_source().then_some(self.backlog as u64),
            };
            (vertex.id.clone(), Reading::Counters(counters))
        };
        let path = Some(self.checkpoint_path(self.last_checkpoint()));
        JobObservation {
            cluster: cluster.clone(),
            run: self.run.clone(),
            at,
            state: self.state,
            adaptive: Some(true),
            graph: GRAPH.clone(),
            parallelism: self.parallelism.clone(),
            requested: Some(self.parallelism.clone()),
            sample: self.state.is_live().then(|| Sample {
                running_since: self.running_since,
                uptime: at.since(self.running_since),
                vertices: (GRAPH.vertices().iter().zip(&self.times))
                    .map(reading)
                    .collect(),
                gc_share: None,
            }),
            checkpoints: Some(Checkpoints {
                interval: Some(CHECKPOINT_EVERY),
                retention: Retention::Always,
                any: true,
                latest: Some(RestorePoint { path }),
            }),
            failure: None,
            vitals: Vitals {
                pace: Some(Pace {
                    interval: CHECKPOINT_EVERY,
                    completed: Some(
                        at.since(self.started + CHECKPOINT_EVERY * (self.last_checkpoint() - 1)),
                    ),
                    ..Pace::default()
                }),
                ..Vitals::default()
            },
        }
    }
}
