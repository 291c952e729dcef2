//! The same traffic at a fixed size and under each policy.

use std::time::Duration;

use serde::Serialize;
use weir_core::graph::Parallelism;
use weir_core::reason::Reason;
use weir_core::scaling::{JobView, Policy, Room, Scaler, Settings};
use weir_core::time::{Roughly, Time};

use crate::job::Job;
use crate::plant::Plant;
use crate::traffic::{TICK, Traffic};

/// How busy a job is at first, if its size is not given.
const BUSY_AT_FIRST: f64 = 0.7;
/// Halvings in the search for the smallest fixed size.
const SEARCH_STEPS: u32 = 12;

/// A job at the end of one step of time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Moment {
    pub lag_s: f64,
    pub slots: u32,
    pub tasks: u32,
}

#[derive(Clone, Debug)]
pub struct Rescale {
    pub at: Time,
    pub to: Parallelism,
    pub slots: u32,
    pub reason: Reason,
}

#[derive(Clone, Debug)]
pub struct Run {
    pub name: String,
    pub moments: Vec<Moment>,
    pub rescales: Vec<Rescale>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Score {
    /// Minutes in which the oldest unread record was older than the objective.
    pub late_minutes: f64,
    pub worst_lag_seconds: f64,
    pub slot_hours: f64,
    /// Above what the traffic fills with every subtask evenly and fully busy.
    pub spare_slot_hours: f64,
    pub task_hours: f64,
    pub peak_slots: u32,
    pub rescales: usize,
}

impl Score {
    pub const COLUMNS: [&str; 7] = [
        "late",
        "worst lag",
        "slot-hours",
        "of them spare",
        "task-hours",
        "peak slots",
        "rescales",
    ];

    /// For people, in the order of [`Self::COLUMNS`].
    pub fn cells(&self) -> [String; 7] {
        let hours = |hours: f64| format!("{hours:.*}", if self.slot_hours < 10.0 { 2 } else { 0 });
        let time = |seconds: f64| match seconds.round() as u64 {
            0 => "0".to_owned(),
            seconds => Roughly(Duration::from_secs(seconds)).to_string(),
        };
        [
            time(self.late_minutes * 60.0),
            time(self.worst_lag_seconds),
            hours(self.slot_hours),
            hours(self.spare_slot_hours),
            hours(self.task_hours),
            self.peak_slots.to_string(),
            self.rescales.to_string(),
        ]
    }
}

#[derive(Clone, Debug)]
pub struct Backtest {
    pub start: Time,
    /// The time that each rate and each moment stands for.
    pub step: Duration,
    pub rates: Vec<f64>,
    /// The slots that one record a second fills.
    pub slots_a_record: f64,
    /// That of the `lag` policy, by which all runs are judged.
    pub objective: Duration,
    pub runs: Vec<Run>,
}

impl Backtest {
    /// Runs a fixed size, `utilization` and `lag`, in that order.
    ///
    /// All three start at `size`. Without one, the fixed size is the smallest that keeps the
    /// objective, which only hindsight knows.
    pub fn new(
        job: &Job,
        traffic: &Traffic,
        settings: &Settings,
        size: Option<&Parallelism>,
    ) -> Self {
        let at_first = || job.size_for(traffic.rates()[0] / BUSY_AT_FIRST, settings);
        let first = size.cloned().unwrap_or_else(at_first);
        let scaled = |policy| {
            let settings = Settings {
                policy,
                enabled: true,
                scaling_enabled: true,
                ..settings.clone()
            };
            run(job, traffic, first.clone(), Some(&settings))
        };
        let ((lag, objective), utilization) = std::thread::scope(|scope| {
            let utilization = scope.spawn(|| scaled(Policy::Utilization).0);
            (scaled(Policy::Lag), utilization.join())
        });
        let utilization = utilization.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        let objective = objective.unwrap_or_default();
        let smallest = || smallest_fixed(job, traffic, settings, objective);
        let (fixed, _) = run(job, traffic, size.cloned().unwrap_or_else(smallest), None);
        Self {
            start: traffic.start(),
            step: TICK,
            rates: traffic.rates().to_vec(),
            slots_a_record: job.slots_a_record(),
            objective,
            runs: vec![fixed, utilization, lag],
        }
    }

    pub fn length(&self) -> Duration {
        self.step * self.rates.len() as u32
    }

    pub fn score(&self, run: &Run) -> Score {
        let hours = |sum: f64| sum * self.step.as_secs_f64() / 3600.0;
        let moments = || run.moments.iter();
        let late = moments().filter(|moment| moment.lag_s > self.objective.as_secs_f64());
        let slot_hours = hours(moments().map(|moment| f64::from(moment.slots)).sum());
        let filled = hours(self.rates.iter().sum::<f64>() * self.slots_a_record);
        Score {
            late_minutes: hours(late.count() as f64) * 60.0,
            worst_lag_seconds: moments().map(|moment| moment.lag_s).fold(0.0, f64::max),
            slot_hours,
            spare_slot_hours: (slot_hours - filled).max(0.0),
            task_hours: hours(moments().map(|moment| f64::from(moment.tasks)).sum()),
            peak_slots: moments().map(|moment| moment.slots).max().unwrap_or(0),
            rescales: run.rescales.len(),
        }
    }
}

/// Also returns the objective in force at the end. Without settings, the size stays as it is.
fn run(
    job: &Job,
    traffic: &Traffic,
    size: Parallelism,
    settings: Option<&Settings>,
) -> (Run, Option<Duration>) {
    let mut plant = Plant::new(job, traffic, size);
    let (mut scaler, mut objective) = (Scaler::default(), None);
    let mut run = Run {
        name: settings.map_or_else(|| "fixed".to_owned(), |it| it.policy.to_string()),
        moments: Vec::with_capacity(traffic.rates().len()),
        rescales: Vec::new(),
    };
    while plant.advance() {
        run.moments.push(plant.moment());
        let Some(settings) = settings else { continue };
        let sample = plant.sample();
        let view = JobView {
            graph: &job.graph,
            parallelism: plant.size(),
            sample: sample.as_ref(),
            settings,
            room: Room::Elastic,
        };
        let assessment = scaler.assess(&view, plant.now());
        objective = assessment.objective;
        if let Some(to) = assessment.proposal.filter(|_| !plant.is_rescaling()) {
            run.rescales.push(Rescale {
                at: plant.now(),
                slots: job.graph.slots(&to),
                to: to.clone(),
                reason: assessment.reason,
            });
            plant.rescale(to);
        }
    }
    (run, objective)
}

fn smallest_fixed(
    job: &Job,
    traffic: &Traffic,
    settings: &Settings,
    objective: Duration,
) -> Parallelism {
    let keeps_up = |rate: f64| {
        let mut plant = Plant::new(job, traffic, job.size_for(rate, settings));
        while plant.advance() {
            if plant.lag() > objective.as_secs_f64() {
                return false;
            }
        }
        true
    };
    // A size below the mean only looks good in traffic that ends before its backlog shows.
    let (mut too_low, mut enough) = (traffic.mean(), traffic.peak() / BUSY_AT_FIRST);
    for _ in 0..SEARCH_STEPS {
        let rate = too_low.midpoint(enough);
        if keeps_up(rate) {
            enough = rate;
        } else {
            too_low = rate;
        }
    }
    job.size_for(enough, settings)
}
