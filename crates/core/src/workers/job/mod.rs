//! The state machine of one worker job.
//!
//! A report touches only its own task. What follows from a batch of them is decided in a few
//! passes over the job, in the order of [`Job::review`], and commands are derived from the state,
//! so that one which is lost, or dies with the coordinator, is simply derived again.

mod checkpoint;
mod commands;
mod failure;
mod record;
mod report;
mod rescale;
mod schedule;
mod steer;
mod suspend;
mod view;

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use self::checkpoint::Pending;
use self::failure::Failures;
use self::record::Phase;
pub use self::record::{Record, State};
pub(super) use self::report::Verdict;
use self::schedule::Want;
pub use self::suspend::Halt;
pub use self::view::{TaskState, TaskView};
use super::pool::{Claims, Pool};
use super::{SpecError, Why, spec};
use crate::graph::Graph;
use crate::reason::Reason;
use crate::regions::{FailoverStrategy, Region, Regions, Task};
use crate::restart::Strategy;
use crate::time::Time;

/// A job is looked at this often even if nothing happens, and a command is repeated as often.
const REPEAT_EVERY: Duration = Duration::from_millis(500);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobSettings {
    pub restart: Strategy,
    pub failover: FailoverStrategy,
    /// It counts only when the job is submitted.
    pub batch: bool,
    pub checkpoint_interval: Option<Duration>,
    pub checkpoint_timeout: Duration,
    /// The time between asking a task to stop and killing it.
    pub cancel_grace: Duration,
    /// Tasks keep running when their worker's lease runs out.
    pub idempotent: bool,
}

/// What the coordinator knows of a task's present attempt, and can do without after a crash.
#[derive(Clone, Copy, Debug, Default)]
struct Watch {
    /// When it was deployed, or last listed in a heartbeat.
    seen: Option<Time>,
    /// When it was last sent the command that it has yet to carry out.
    told: Option<Time>,
    /// When its worker was found to have lost its lease in an outage.
    orphaned: Option<Time>,
    /// When it was found to be stopping.
    stopping: Option<Time>,
}

#[derive(Clone, Debug)]
pub struct Job {
    record: Record,
    settings: JobSettings,
    graph: Graph,
    regions: Regions,
    watches: Vec<Watch>,
    /// An attempt that a worker knows and the record does not, as after a restore from a backup.
    foreign_attempt: u64,
    failures: Failures,
    pending: BTreeMap<Region, Pending>,
    next_checkpoint: Option<Time>,
    wants: Vec<Want>,
    /// Tasks deployed since the job last said so.
    deployed: Vec<Task>,
    /// It has said that a task does not stop, and some task is stopping still.
    said_stuck: bool,
    events: Vec<(State, Why)>,
    changed: bool,
    /// Tasks that have failed are stopped, and not started again.
    pub(super) restarts_held: bool,
}

impl Job {
    /// Takes a job up from what was committed.
    pub fn adopt(record: Record, settings: JobSettings) -> Result<Self, SpecError> {
        let graph = record.spec.graph(record.batch)?;
        Ok(Self {
            regions: spec::regions(&graph, &record.size)?,
            graph,
            watches: vec![Watch::default(); record.tasks.len()],
            record,
            settings,
            foreign_attempt: 0,
            failures: Failures::default(),
            pending: BTreeMap::new(),
            next_checkpoint: None,
            wants: Vec::new(),
            deployed: Vec::new(),
            said_stuck: false,
            events: Vec::new(),
            restarts_held: false,
            changed: false,
        })
    }

    /// Decides all that does not need a slot. `jitter` is uniform in -1..=1.
    pub(super) fn review(&mut self, pool: &Pool, now: Time, jitter: f64) {
        // A checkpoint that a whole region answered counts, even if a task has failed since.
        self.complete_checkpoints(now);
        self.check_workers(pool, now);
        self.handle_failures(now, jitter);
        self.advance_rescale(pool, now);
        self.close_incident(now);
        self.watch_stops(pool, now);
        self.end_if_over(now);
        self.find_wants();
    }

    /// Says where the job stands, once the slots have been handed out.
    pub(super) fn conclude(&mut self, pool: &Pool, free: u32, now: Time) {
        if !self.record.state.is_live() {
            return;
        }
        self.start_checkpoints(now);
        self.announce_deployment();
        let state = self.record.state;
        if self.record.incident.is_some() || self.record.rescale.is_some() {
            return;
        }
        let count =
            |wanted: fn(Phase) -> bool| self.phases().filter(|phase| wanted(*phase)).count() as u32;
        let running = count(|phase| matches!(phase, Phase::Running(_)));
        let deploying = count(|phase| matches!(phase, Phase::Deploying(_)));
        // A batch job that runs in waves is doing what it should.
        let in_waves = self.record.batch && running + deploying > 0;
        if let Some(shortage) = self.shortage(pool, free).filter(|_| !in_waves) {
            if state == State::Waiting {
                self.explain(&shortage);
            } else {
                self.enter(State::Waiting, shortage, now);
            }
        } else if deploying == 0 || (self.record.batch && running > 0) {
            if state != State::Running {
                self.enter(State::Running, Why::Running { tasks: running }, now);
            }
        } else if state == State::Waiting {
            (self.record.state, self.record.since) = (State::Starting, now);
        }
    }

    /// When to review the job even if nothing is reported.
    pub(super) fn deadline(&self, now: Time) -> Option<Time> {
        let due = self.record.incident.map(|incident| incident.due);
        let timers = due
            .into_iter()
            .chain(self.next_checkpoint)
            .filter(|at| *at > now);
        (!self.record.state.has_ended()).then(|| timers.fold(now + REPEAT_EVERY, Time::min))
    }

    pub(super) fn claims(&self) -> Claims {
        let mut claims = Claims::default();
        for worker in self.phases().filter_map(Phase::worker) {
            *claims.used.entry(worker).or_default() += 1;
        }
        let pausing = matches!(self.record.state, State::Suspending | State::Suspended);
        if self.record.state.is_live() || (pausing && self.record.keeps_slots) {
            let stopped = self
                .phases()
                .filter(|phase| *phase == Phase::Stopped)
                .count();
            let due = self.wants.iter().filter(|want| want.recovery);
            let due: usize = due.map(|want| want.tasks.len()).sum();
            claims.reserved = (stopped + due) as u32 + self.growth();
        }
        claims
    }

    /// The events since the last call, if there is anything to commit.
    pub(super) fn take_change(&mut self) -> Option<Vec<(State, Why)>> {
        std::mem::take(&mut self.changed).then(|| std::mem::take(&mut self.events))
    }

    fn end_if_over(&mut self, now: Time) {
        if self.phases().any(|phase| phase.worker().is_some()) {
            return;
        }
        match self.record.state {
            State::Cancelling => self.enter(State::Cancelled, Why::Cancelled, now),
            State::Suspending => {
                let checkpoint = self.restore_point();
                self.enter(State::Suspended, Why::Suspended { checkpoint }, now);
            }
            // It keeps the reason for which it was failing.
            State::Failing => {
                (self.record.state, self.record.since) = (State::Failed, now);
                self.changed = true;
            }
            state if state.is_live() && self.phases().all(Phase::is_done) => {
                // A checkpoint from the middle of a finished run is no place to start the next.
                self.drop_state();
                (self.record.incident, self.record.rescale) = (None, None);
                let tasks = self.task_count();
                self.enter(State::Finished, Why::Finished { tasks }, now);
            }
            _ => {}
        }
    }

    /// Stops every task for good.
    fn wind_down(&mut self, state: State, why: Why, now: Time) {
        for task in self.tasks() {
            if !self.phase(task).is_done() {
                self.stop(task);
            }
        }
        (self.record.incident, self.record.rescale) = (None, None);
        self.enter(state, why, now);
    }

    /// Ends a task's attempt, or discards its result. One that has not started stays as it is.
    fn stop(&mut self, task: Task) {
        let next = match self.phase(task) {
            Phase::Deploying(worker) | Phase::Running(worker) => Phase::Stopping(worker),
            Phase::Finished(_) | Phase::OutputLost | Phase::Due => Phase::Stopped,
            Phase::Created | Phase::Stopping(_) | Phase::Stopped => return,
        };
        self.set_phase(task, next);
        self.pending.remove(&self.regions.of(task));
        let (vertex, subtask) = self.regions.topology().locate(task);
        self.record.vertices[vertex].locations.remove(&subtask);
    }

    fn drop_state(&mut self) {
        self.record.vertices.fill(Default::default());
        self.pending.clear();
    }

    fn enter(&mut self, state: State, why: Why, now: Time) {
        (self.record.state, self.record.since) = (state, now);
        self.say(why);
    }

    /// Records an event that also explains the job's state.
    fn say(&mut self, why: Why) {
        self.explain(&why);
        self.note(why);
    }

    fn note(&mut self, why: Why) {
        self.events.push((self.record.state, why));
        self.changed = true;
    }

    fn explain(&mut self, why: &Why) {
        let reason = Reason::of(why);
        self.changed |= reason != self.record.reason;
        self.record.reason = reason;
    }

    fn tasks(&self) -> std::ops::Range<Task> {
        self.regions.topology().tasks()
    }

    fn task_count(&self) -> u32 {
        self.tasks().end
    }

    fn phases(&self) -> impl Iterator<Item = Phase> {
        self.record.tasks.iter().map(|task| task.phase)
    }

    fn phase(&self, task: Task) -> Phase {
        self.record.tasks[task as usize].phase
    }

    fn set_phase(&mut self, task: Task, phase: Phase) {
        self.record.tasks[task as usize].phase = phase;
        self.watches[task as usize] = Watch::default();
        self.changed = true;
    }
}
