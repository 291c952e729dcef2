//! The detector against a model of a job with two vertices, in virtual time.

use std::time::Duration;

use super::*;
use crate::graph::{Graph, Input, Ship, Vertex};
use crate::observation::*;
use crate::vitals::*;

const INTERVAL: u64 = 5;

#[derive(Clone, Copy, PartialEq)]
enum Work {
    /// Records a second.
    Flowing(u64),
    Idle,
    /// Records move slowly, and checkpoints do not get through.
    Backpressured,
    Hung,
    /// Records flow, and checkpoints fail.
    StorageDown,
    Initializing,
    WithoutSlots,
}

struct Model {
    health: Health,
    job: Circumstances,
    now: u64,
    started: u64,
    subtasks: u32,
    checkpoints: bool,
    frozen: bool,
    skewed: bool,
    /// The counters of the source and of the operator, as they are and as Flink serves them.
    counters: [Counters; 2],
    served: [Counters; 2],
    completed: Option<u64>,
    pending: Option<u64>,
    slowest: u64,
    exceptions: Vec<(u64, &'static str)>,
}

impl Model {
    fn new() -> Self {
        Self {
            health: Health::default(),
            job: Circumstances {
                longest_pause: Duration::from_secs(20),
                at_rest: true,
                ..Circumstances::default()
            },
            now: 1000,
            started: 1000,
            subtasks: 1,
            checkpoints: true,
            frozen: false,
            skewed: false,
            counters: Default::default(),
            served: Default::default(),
            completed: None,
            pending: None,
            slowest: 0,
            exceptions: Vec::new(),
        }
    }

    fn warm() -> Self {
        let mut model = Self::new();
        assert_eq!(model.run(Work::Flowing(100), 120), []);
        model
    }

    fn restart(&mut self) {
        (self.started, self.pending, self.counters) = (self.now, None, Default::default());
    }

    fn crash(&mut self, cause: &'static str) {
        self.exceptions.push((self.now, cause));
        self.restart();
    }

    /// Returns the diagnoses of the polls meanwhile.
    fn run(&mut self, work: Work, secs: u64) -> Vec<Diagnosis> {
        let mut diagnoses = Vec::new();
        for _ in 0..secs {
            self.tick(work);
            if self.now.is_multiple_of(10)
                && let Some(diagnosis) = self.health.examine(&self.observe(work), &self.job)
            {
                self.job.incident = diagnosis.kind;
                diagnoses.push(diagnosis);
            }
        }
        diagnoses
    }

    fn kinds(&mut self, work: Work, secs: u64) -> Vec<Option<Kind>> {
        let mut kinds: Vec<_> = self.run(work, secs).iter().map(|it| it.kind).collect();
        kinds.dedup();
        kinds
    }

    fn tick(&mut self, work: Work) {
        self.now += 1;
        let (records, busy_ms, held_ms) = match work {
            Work::Flowing(rate) => (rate, 300.0, 0.0),
            Work::StorageDown => (100, 300.0, 0.0),
            Work::Backpressured => (3, 1000.0, 950.0),
            Work::Hung => (0, 1000.0, 1000.0),
            Work::Idle | Work::Initializing | Work::WithoutSlots => (0, 0.0, 0.0),
        };
        for (counters, (busy_ms, held_ms)) in self
            .counters
            .iter_mut()
            .zip([(0.0, held_ms), (busy_ms, 0.0)])
        {
            counters.records_in += records;
            let times = counters.times.get_or_insert_default();
            times.busy_ms += busy_ms;
            times.backpressured_ms += held_ms;
            times.idle_ms += 1000.0 - busy_ms - held_ms;
        }
        *self.counters[0].pending_records.get_or_insert(0) +=
            100_u64.saturating_sub(records) * u64::from(work != Work::Idle);
        if self.now.is_multiple_of(INTERVAL) && work != Work::StorageDown {
            self.pending.get_or_insert(self.now);
        }
        if matches!(work, Work::Flowing(_) | Work::Idle)
            && let Some(began) = self.pending.take()
        {
            (self.completed, self.slowest) = (Some(self.now), self.slowest.max(self.now - began));
        }
        if !self.frozen {
            self.served.clone_from(&self.counters);
        }
    }

    fn observe(&self, work: Work) -> JobObservation {
        let (ago, time) = (
            |at| Duration::from_secs(self.now - at),
            |at: u64| Time::from_secs(at as i64),
        );
        let vertex = |id: &str, inputs| Vertex {
            id: id.into(),
            name: id.to_owned(),
            max_parallelism: 16,
            partitions: None,
            slot_group: None,
            inputs,
        };
        let input = Input {
            from: "read".into(),
            ship: Ship::Hash,
            blocking: false,
        };
        let [read, mut operator] = self.served.clone();
        operator.skew = operator.times.filter(|_| self.skewed).map(|times| Skew {
            busiest_ms: times.clock_ms(),
            average_ms: times.busy_ms,
        });
        let sample = Sample {
            running_since: time(self.started),
            uptime: ago(self.started),
            gc_share: None,
            vertices: [
                ("read".into(), Reading::Counters(read)),
                ("work".into(), Reading::Counters(operator)),
            ]
            .into(),
        };
        let pace = Pace {
            interval: Duration::from_secs(INTERVAL),
            completed: self.completed.map(ago),
            pending: self.pending.map(ago),
            slowest_recent: Duration::from_secs(self.slowest),
            slowest_ever: Duration::from_secs(self.slowest),
            failure: (work == Work::StorageDown).then(|| "disk full".to_owned()),
        };
        let exception = |&(at, cause): &(u64, &str)| Exception {
            at: time(at),
            age: ago(at),
            cause: cause.to_owned(),
            task: None,
        };
        let path = self.completed.map(|at| format!("chk-{at}"));
        JobObservation {
            cluster: "c".into(),
            run: "run".into(),
            at: time(self.now),
            state: RunState::Running,
            adaptive: Some(true),
            graph: Graph::new(vec![vertex("read", vec![]), vertex("work", vec![input])]).unwrap(),
            parallelism: [("read".into(), 1), ("work".into(), self.subtasks)].into(),
            sample: (!matches!(work, Work::Initializing | Work::WithoutSlots)).then_some(sample),
            checkpoints: Some(Checkpoints {
                interval: Some(pace.interval),
                retention: Retention::Always,
                any: path.is_some(),
                latest: Some(RestorePoint { path }),
            }),
            failure: None,
            requested: None,
            vitals: Vitals {
                waits_for_slots: work == Work::WithoutSlots,
                pace: self.checkpoints.then_some(pace),
                exceptions: self.exceptions.iter().map(exception).collect(),
                ..Vitals::default()
            },
        }
    }
}

#[test]
fn a_hang_is_found_in_20_to_35_s_whenever_it_begins() {
    for offset in 0..10 {
        let mut model = Model::warm();
        model.run(Work::Flowing(100), offset);
        assert_eq!(model.run(Work::Hung, 19), []);
        let found = model.run(Work::Hung, 16);
        assert_eq!(
            (found[0].kind, &*found[0].affected[0]),
            (Some(Kind::Hung), "work")
        );
        assert_eq!(model.kinds(Work::Flowing(100), 10), [None]);
    }
}

#[test]
fn idleness_backpressure_and_a_slow_start_are_no_trouble() {
    for work in [Work::Idle, Work::Backpressured, Work::Initializing] {
        assert_eq!(Model::warm().run(work, 550), []);
    }
    let mut loading = Model::new();
    assert_eq!(loading.run(Work::Hung, 280), []);
    assert!(!loading.health.is_suspect(Time::from_secs(1280)));
    assert_eq!(loading.kinds(Work::Hung, 60), [Some(Kind::Hung)]);
}

#[test]
fn frozen_metrics_are_never_a_hang() {
    let mut model = Model::warm();
    model.frozen = true;
    assert_eq!(model.run(Work::Flowing(100), 600), []);
    assert_eq!(
        model.kinds(Work::Hung, 600),
        [Some(Kind::CheckpointsStopped)]
    );
}

#[test]
fn a_pause_that_ended_by_itself_is_allowed_from_then_on() {
    let mut model = Model::warm();
    assert_eq!(model.kinds(Work::Hung, 90), [Some(Kind::Hung)]);
    assert_eq!(model.kinds(Work::Flowing(100), 3600), [None]);
    assert_eq!(model.run(Work::Hung, 150), []);
}

#[test]
fn a_long_pause_that_restarts_cut_short_gets_its_time_in_the_end() {
    let mut model = Model::warm();
    let mut restarts = 0;
    while model.kinds(Work::Hung, 70).contains(&Some(Kind::Hung)) {
        restarts += 1;
        model.restart();
        model.run(Work::Flowing(100), 20);
    }
    assert_eq!(restarts, 2);
}

#[test]
fn a_job_without_checkpoints_is_given_longer() {
    let mut model = Model::new();
    model.checkpoints = false;
    model.run(Work::Flowing(100), 60);
    assert_eq!(model.run(Work::Hung, 110), []);
    assert_eq!(model.kinds(Work::Hung, 20), [Some(Kind::Hung)]);
}

#[test]
fn failing_checkpoints_and_a_lack_of_slots_are_reported() {
    for (work, kind) in [
        (Work::StorageDown, Kind::CheckpointsStopped),
        (Work::WithoutSlots, Kind::WaitingForSlots),
    ] {
        let mut model = Model::warm();
        assert_eq!(model.run(work, 50), []);
        assert_eq!(model.kinds(work, 30), [Some(kind)]);
        assert_eq!(model.kinds(Work::Flowing(100), 20), [None]);
    }
}

#[test]
fn a_restart_by_flink_is_counted_once_and_a_rescale_not_at_all() {
    let mut model = Model::warm();
    model.subtasks = 2;
    model.restart();
    assert_eq!(model.run(Work::Flowing(100), 60), []);
    model.crash("boom");
    let told = model.run(Work::Flowing(100), 600);
    let told: Vec<_> = told.iter().map(|it| (it.kind, it.restarts.len())).collect();
    assert_eq!(told, [(Some(Kind::Restarted), 1), (None, 0)]);
}

#[test]
fn the_same_error_from_the_same_checkpoint_is_called_that() {
    for (causes, code) in [
        (["port 1", "port 22", "port 3"], "recurring_error"),
        (["a", "b", "c"], "crash_loop"),
    ] {
        let (mut model, mut told) = (Model::warm(), Vec::new());
        for cause in causes.iter().cycle().take(12) {
            model.crash(cause);
            told.extend(model.run(Work::Initializing, 4));
        }
        told.extend(model.run(Work::Flowing(100), 120));
        let [.., last_ill, well] = &told[..] else {
            panic!("{told:?}")
        };
        assert_eq!((&*last_ill.what.code, well.kind), (code, None));
        assert_eq!(told.iter().map(|it| it.restarts.len()).sum::<usize>(), 12);
    }
}

#[test]
fn a_new_size_is_slower_only_if_it_also_falls_behind() {
    for (work, found) in [
        (Work::Flowing(40), true),
        (Work::Flowing(90), false),
        (Work::Idle, false),
    ] {
        let mut model = Model::warm();
        (model.subtasks, model.job.trial) = (4, Some(Duration::from_mins(3)));
        model.restart();
        assert_eq!(model.run(work, 110), []);
        assert_eq!(model.kinds(work, 30) == [Some(Kind::RescaleFailed)], found);
    }
}

#[test]
fn one_saturated_subtask_among_idle_ones_is_a_straggler() {
    let mut model = Model::new();
    (model.subtasks, model.skewed) = (4, true);
    assert_eq!(
        model.kinds(Work::Flowing(100), 600),
        [Some(Kind::Straggler)]
    );
}

#[test]
fn a_taskmanager_is_silent_once_it_has_missed_a_heartbeat() {
    let mut heartbeats = Heartbeats::default();
    let mut told = |age| {
        let taskmanager = TaskManager {
            id: "tm".to_owned(),
            slots_used: 0,
            heartbeat_age: Some(Duration::from_secs(age)),
        };
        let roster = Roster {
            jobmanager: None,
            high_availability: false,
            heartbeat_interval: Duration::from_secs(10),
            heartbeat_timeout: Duration::from_secs(50),
            taskmanagers: vec![taskmanager],
        };
        heartbeats
            .examine(&roster, Time::default())
            .map(|it| it.kind)
    };
    let silent = Some(Some(Kind::SilentTaskmanager));
    assert_eq!(
        [11, 13, 20, 1].map(&mut told),
        [None, silent, None, Some(None)]
    );
}
