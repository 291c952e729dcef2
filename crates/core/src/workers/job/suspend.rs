//! Stopping a job at a checkpoint, and going on from there in the same version or another.

use super::record::{Phase, Rescale};
use super::{Job, JobSettings, State};
use crate::graph::Parallelism;
use crate::time::Time;
use crate::workers::{Refusal, Spec, Why};

/// How a job is to stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Halt {
    Suspend,
    /// As that, and its slots are kept for the next version.
    Upgrade,
    /// As that, but at once, with no checkpoint.
    RollBack,
}

impl Job {
    pub(in crate::workers) fn halt(&mut self, halt: Halt, now: Time) -> Result<(), Refusal> {
        self.check_live()?;
        if halt == Halt::RollBack {
            self.wind_down(State::Suspending, Why::Suspending, now);
        } else if self.record.rescale.is_some() {
            return Err(Refusal::RescaleUnderWay);
        } else {
            let checkpoint = self.record.checkpoint + 1;
            self.record.rescale = Some(Rescale {
                to: self.record.size.clone(),
                checkpoint,
                stopping: false,
                suspends: true,
            });
            self.enter(State::Stopping, Why::Stopping { checkpoint }, now);
        }
        self.record.keeps_slots = halt != Halt::Suspend;
        Ok(())
    }

    /// Whether it is on its way to being suspended.
    pub(crate) fn is_halting(&self) -> bool {
        let suspends = |rescale: &Rescale| rescale.suspends;
        self.record.state == State::Suspending || self.record.rescale.as_ref().is_some_and(suspends)
    }

    /// The size for `spec`: a vertex that has been rescaled keeps its size, as far as it may.
    pub(crate) fn size_in(&self, spec: &Spec) -> Result<Parallelism, Refusal> {
        spec.check(self.record.batch)?;
        let (mut size, in_file) = (spec.parallelism(), self.record.spec.parallelism());
        for vertex in spec.graph(self.record.batch)?.vertices() {
            let learned = self.record.size.get(&vertex.id);
            if let Some(&learned) =
                learned.filter(|&learned| Some(learned) != in_file.get(&vertex.id))
            {
                size.insert(vertex.id.clone(), learned.min(vertex.max_parallelism));
            }
        }
        Ok(size)
    }

    /// The job that goes on from this one's checkpoints, once this one has ended.
    pub fn successor(
        &self,
        spec: Spec,
        size: Parallelism,
        settings: JobSettings,
        now: Time,
    ) -> Result<Self, Refusal> {
        let mut job = Self::start(self.name(), (spec, size), settings, Some(self), false, now)?;
        if self.record.keeps_slots {
            // Like a recovery, it starts ahead of new work.
            job.tasks().for_each(|task| job.set_phase(task, Phase::Due));
        }
        Ok(job)
    }

    /// Whether each region that takes checkpoints has completed one since the job was submitted.
    pub(crate) fn has_checkpointed(&self) -> bool {
        self.regions
            .all()
            .filter(|&region| self.takes_checkpoints(region))
            .all(|region| {
                let mut tasks = self
                    .regions
                    .tasks(region)
                    .iter()
                    .map(|&task| self.record.tasks[task as usize]);
                tasks.all(|task| task.completed > 0 || task.phase.is_done())
            })
    }
}
