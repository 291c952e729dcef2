//! Takes in what a worker says about one attempt.

use super::Job;
use super::failure::Blame;
use super::record::Phase;
use crate::regions::{Exchange, Task};
use crate::secrets::Secrets;
use crate::time::Time;
use crate::workers::pool::Pool;
use crate::workers::protocol::{End, Report, TaskFailure, WorkerKey};
use crate::workers::{Cause, LossCause};

/// What a report is to its job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::workers) enum Verdict {
    /// It is about the task's present attempt, and may hold news.
    Taken { news: bool },
    /// The attempt is the present one, but another worker holds it until that one is written off.
    TooEarly,
    /// The attempt has been superseded, or was never this job's.
    Refused,
}

impl Job {
    pub(in crate::workers) fn report(
        &mut self,
        worker: WorkerKey,
        report: &Report,
        pool: &Pool,
        now: Time,
    ) -> Verdict {
        let attempt = &report.attempt;
        let task = self
            .regions
            .topology()
            .task(attempt.vertex.as_str(), attempt.subtask);
        let known = task.map_or(self.record.retired_attempt, |task| {
            self.record.tasks[task as usize].attempt
        });
        if attempt.number > known {
            self.foreign_attempt = self.foreign_attempt.max(attempt.number);
        }
        let Some((task, holder)) = task
            .filter(|_| attempt.number == known)
            .and_then(|task| Some((task, self.phase(task).worker()?)))
        else {
            return Verdict::Refused;
        };
        // After an outage a worker comes back as a new incarnation, which speaks for the old one.
        let inherited = holder != worker;
        if inherited
            && !matches!(
                pool.loss(holder, self.record.placed_by),
                Some((LossCause::Outage, _))
            )
        {
            return Verdict::TooEarly;
        }
        let before = self.phase(task);
        let answered = report
            .checkpoint
            .as_ref()
            .is_some_and(|(id, token)| self.answer(task, *id, token));
        match &report.end {
            Some(end) => self.ended(task, worker, end, inherited, pool),
            None if before.is_active() && before != Phase::Running(worker) => {
                self.set_phase(task, Phase::Running(worker));
            }
            None if inherited => self.set_phase(task, Phase::Stopping(worker)),
            None => {}
        }
        if inherited {
            self.record.placed_by = self.record.placed_by.max(pool.version());
        }
        self.watches[task as usize].seen = Some(now);
        Verdict::Taken {
            news: answered || self.phase(task) != before,
        }
    }

    fn ended(&mut self, task: Task, worker: WorkerKey, end: &End, in_outage: bool, pool: &Pool) {
        let was_active = self.phase(task).is_active();
        self.set_phase(task, Phase::Stopped);
        let name = self.regions.topology().name(task);
        match end {
            End::Failed(failure) => {
                let known_loss = was_active && self.mark_lost_inputs(task, failure);
                // One that was being stopped, or ran into a loss that is known, is a consequence.
                // So is one that lost a partner to an outage of Weir's; a real fault will recur.
                let blame = if was_active && !known_loss && !in_outage {
                    Blame::NOW
                } else {
                    Blame::Free
                };
                self.failures.add(task, blame, || {
                    let topology = self.regions.topology();
                    let id = &topology.ids()[topology.locate(task).0];
                    let vertex = self.record.spec.vertices.iter().find(|it| it.id == *id);
                    let secrets = vertex.map(|it| Secrets::of(&it.environment, &it.command));
                    let secrets = secrets.unwrap_or_default();
                    Cause::TaskFailed {
                        task: name,
                        attempt: self.record.tasks[task as usize].attempt,
                        worker: pool.name(worker),
                        message: secrets.hidden(&failure.message),
                        exit_code: failure.exit_code,
                        signal: failure.signal,
                        stderr_tail: secrets.hidden(&failure.stderr_tail),
                    }
                });
            }
            _ if !was_active => {}
            End::Finished {
                location,
                on_worker,
            } => {
                let (vertex, subtask) = self.regions.topology().locate(task);
                let has_partition = self.produces_partition(vertex);
                let holder = (has_partition && *on_worker).then_some(worker);
                self.set_phase(task, Phase::Finished(holder));
                if has_partition && !location.is_empty() {
                    self.record.vertices[vertex]
                        .locations
                        .insert(subtask, location.clone());
                }
            }
            End::Cancelled | End::LeaseExpired | End::Evicted => {
                let worker = pool.name(worker);
                self.failures.add(task, Blame::Free, || match end {
                    End::Evicted => Cause::WorkerLost {
                        worker,
                        how: LossCause::Left,
                    },
                    End::LeaseExpired => Cause::WorkerLost {
                        worker,
                        how: LossCause::Outage,
                    },
                    _ => Cause::TaskDropped { task: name, worker },
                });
            }
        }
    }

    /// Returns whether the task named a partition that was already known to be lost.
    fn mark_lost_inputs(&mut self, task: Task, failure: &TaskFailure) -> bool {
        let topology = self.regions.topology();
        let (vertex, subtask) = topology.locate(task);
        let reads = |producer: &Task| {
            let mut inputs = topology.inputs(vertex).map(|(_, edge)| edge);
            inputs.any(|edge| {
                edge.exchange == Exchange::Blocking
                    && topology.producers(edge, subtask).contains(producer)
            })
        };
        let named = failure.lost_inputs.iter();
        let lost: Vec<_> = named
            .filter_map(|(vertex, subtask)| topology.task(vertex.as_str(), *subtask))
            .filter(reads)
            .collect();
        let known = lost
            .iter()
            .any(|&producer| self.phase(producer) == Phase::OutputLost);
        for producer in lost {
            if self.phase(producer).is_done() {
                self.set_phase(producer, Phase::OutputLost);
            }
        }
        known
    }

    pub(super) fn produces_partition(&self, vertex: usize) -> bool {
        let mut outputs = self.regions.topology().outputs(vertex);
        outputs.any(|(_, edge)| edge.exchange == Exchange::Blocking)
    }
}
