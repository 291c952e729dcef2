//! From failures to one incident, and from its end to the restart.

use std::time::Duration;

use super::record::{Incident, Phase};
use super::schedule::Tally;
use super::{Job, State};
use crate::regions::{Exchange, Task};
use crate::restart::Decision;
use crate::time::Time;
use crate::workers::pool::Pool;
use crate::workers::{Cause, LossCause, Why};

/// After an outage, the time that a worker has to come back and say what became of its tasks.
const TIME_TO_REPORT: Duration = Duration::from_secs(3);
/// An attempt that its worker's heartbeats leave out for this long is started anew.
const MISSING_AFTER: Duration = Duration::from_secs(10);
/// A task that still runs this long after it should have been killed is worth a word.
const STUCK_AFTER: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Blame {
    /// Not the fault of the job or of its workers.
    Free,
    /// It costs an attempt. The backoff counts from when it happened, this long ago.
    Costs(Duration),
}

impl Blame {
    pub(super) const NOW: Self = Self::Costs(Duration::ZERO);
}

/// The failures since the last review, which the restart strategy sees as one.
#[derive(Clone, Debug, Default)]
pub(super) struct Failures {
    tasks: Vec<Task>,
    /// The first one that costs an attempt, or else the first.
    root: Option<(Cause, Blame)>,
}

impl Failures {
    pub(super) fn add(&mut self, task: Task, blame: Blame, cause: impl FnOnce() -> Cause) {
        self.tasks.push(task);
        if self
            .root
            .as_ref()
            .is_none_or(|(_, root)| *root == Blame::Free && blame != Blame::Free)
        {
            self.root = Some((cause(), blame));
        }
    }
}

impl Job {
    /// Finds the tasks and partitions that went down with their workers.
    pub(super) fn check_workers(&mut self, pool: &Pool, now: Time) {
        for task in self.tasks() {
            let phase = self.phase(task);
            let worker = match phase {
                Phase::Finished(holder) => holder,
                _ => phase.worker(),
            };
            let Some(worker) = worker else { continue };
            let watch = &mut self.watches[task as usize];
            match pool.loss(worker, self.record.placed_by) {
                Some(_) if phase.is_done() => self.set_phase(task, Phase::OutputLost),
                Some(_) if !phase.is_active() => self.set_phase(task, Phase::Stopped),
                Some((LossCause::Outage, _))
                    if now < *watch.orphaned.get_or_insert(now) + TIME_TO_REPORT => {}
                Some((how, silence)) => {
                    let blame = match how {
                        LossCause::Died | LossCause::Silent => Blame::Costs(silence),
                        LossCause::Outage | LossCause::Left => Blame::Free,
                    };
                    self.set_phase(task, Phase::Stopped);
                    self.failures.add(task, blame, || Cause::WorkerLost {
                        worker: pool.name(worker),
                        how,
                    });
                }
                None if phase.is_active()
                    && pool.heard(worker) > *watch.seen.get_or_insert(now) + MISSING_AFTER =>
                {
                    // It is still cancelled first: its deploy may yet arrive.
                    self.failures.add(task, Blame::Free, || Cause::TaskDropped {
                        task: self.regions.topology().name(task),
                        worker: pool.name(worker),
                    });
                }
                None => {}
            }
        }
    }

    pub(super) fn handle_failures(&mut self, now: Time, jitter: f64) {
        self.find_needed_partitions();
        let Failures { tasks, root } = std::mem::take(&mut self.failures);
        if !self.record.state.is_live() {
            return;
        }
        let limit_bytes = self.record.state_limit();
        if self.record.state_bytes() > limit_bytes {
            self.record
                .vertices
                .iter_mut()
                .for_each(|vertex| vertex.locations.clear());
            return self.wind_down(State::Failing, Why::LocationsTooLarge { limit_bytes }, now);
        }
        let Some((cause, blame)) = root else { return };
        let (failed, of_tasks) = (tasks.len() as u32, self.task_count());
        let open = self.record.incident;
        let mut incident = open.unwrap_or(Incident {
            due: now,
            charged: false,
        });
        let mut backoff = None;
        if let Blame::Costs(ago) = blame
            && !incident.charged
        {
            match self
                .record
                .budget
                .on_failure(&self.settings.restart, now, jitter)
            {
                Decision::Restart { delay, .. } => backoff = Some(delay.saturating_sub(ago)),
                Decision::Fail(exhausted) => {
                    return self.wind_down(
                        State::Failing,
                        Why::BudgetSpent { cause, exhausted },
                        now,
                    );
                }
            }
        }
        let regions = self.stop_regions_of(tasks);
        let tasks = self.phases().filter(|phase| phase.is_held()).count() as u32;
        if let Some(delay) = backoff {
            incident = Incident {
                due: now + delay,
                charged: true,
            };
            let (attempt, delay_ms) = (self.record.budget.attempts(), delay.as_millis() as u64);
            let why = Why::Restarting {
                cause,
                failed,
                tasks,
                of_tasks,
                regions,
                attempt,
                delay_ms,
            };
            self.enter(State::Restarting, why, now);
        } else if open.is_some() {
            self.note(Why::FailureMerged {
                cause,
                failed,
                tasks,
            });
        } else {
            self.enter(
                State::Restarting,
                Why::Resuming {
                    cause,
                    failed,
                    tasks,
                    of_tasks,
                },
                now,
            );
        }
        self.record.incident = Some(incident);
    }

    /// Stops all that must restart along with these tasks, and returns how many regions that is.
    pub(super) fn stop_regions_of(&mut self, tasks: Vec<Task>) -> u32 {
        let is_lost = |_, producer| self.phase(producer) == Phase::OutputLost;
        let mut regions = self
            .regions
            .to_restart(self.settings.failover, tasks, is_lost);
        let started = |task: &Task| self.phase(*task) != Phase::Created;
        regions.retain(|&region| self.regions.tasks(region).iter().any(started));
        for task in self.regions.tasks_in(&regions).collect::<Vec<_>>() {
            self.stop(task);
        }
        regions.len() as u32
    }

    /// Runs the producer of a lost partition again, once a task that has yet to start needs it.
    fn find_needed_partitions(&mut self) {
        if !self.phases().any(|phase| phase == Phase::OutputLost) {
            return;
        }
        let topology = self.regions.topology();
        let waiting: Tally = self
            .phases()
            .map(|phase| phase.awaits_slot() || phase.is_held())
            .collect();
        for task in topology.tasks() {
            let (vertex, subtask) = topology.locate(task);
            let mut outputs = topology.outputs(vertex).map(|(_, edge)| edge);
            if self.record.tasks[task as usize].phase == Phase::OutputLost
                && outputs.any(|edge| {
                    edge.exchange == Exchange::Blocking
                        && waiting.any(topology.consumers(edge, subtask))
                })
            {
                self.failures
                    .add(task, Blame::Free, || Cause::PartitionLost {
                        task: topology.name(task),
                    });
            }
        }
    }

    pub(super) fn close_incident(&mut self, now: Time) {
        let over = self.record.incident.is_some_and(|incident| {
            now >= incident.due && !(incident.charged && self.restarts_held)
        });
        if !over
            || self
                .phases()
                .any(|phase| matches!(phase, Phase::Stopping(_)))
        {
            return;
        }
        self.record.incident = None;
        self.changed = true;
        for task in self.tasks() {
            if self.phase(task) == Phase::Stopped {
                self.set_phase(task, Phase::Due);
            }
        }
        self.resize(now);
    }

    /// A task that cannot be killed holds up its job for as long as its worker has a lease.
    pub(super) fn watch_stops(&mut self, pool: &Pool, now: Time) {
        let watched = (0..).zip(self.record.tasks.iter().zip(&mut self.watches));
        let stopping = watched.filter_map(|(task, (record, watch))| match record.phase {
            Phase::Stopping(worker) => Some((*watch.stopping.get_or_insert(now), task, worker)),
            _ => None,
        });
        let patience = self.settings.cancel_grace.saturating_add(STUCK_AFTER);
        let stuck = stopping
            .min()
            .filter(|(since, ..)| now.since(*since) > patience);
        if let Some((since, task, worker)) = stuck.filter(|_| !self.said_stuck) {
            let (task, worker) = (self.regions.topology().name(task), pool.name(worker));
            let waited_ms = now.since(since).as_millis() as u64;
            let why = Why::StillStopping {
                task,
                worker,
                waited_ms,
            };
            // A job that is failing keeps the reason for that.
            if self.record.state == State::Failing {
                self.note(why)
            } else {
                self.say(why)
            }
        }
        self.said_stuck = stuck.is_some();
    }

    /// Holds the stopped tasks until the rest have stopped too.
    pub(super) fn open_incident(&mut self, now: Time) {
        self.record.incident.get_or_insert(Incident {
            due: now,
            charged: false,
        });
    }
}
