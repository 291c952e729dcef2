//! A rescale: secure the slots, take a checkpoint, stop what changes, start it at the new size.

use super::record::{Phase, Rescale, TaskRecord, state_limit};
use super::{Job, State, Watch};
use crate::graph::Parallelism;
use crate::reason::Reason;
use crate::regions::{Region, Task};
use crate::time::Time;
use crate::workers::pool::Pool;
use crate::workers::why::Setback;
use crate::workers::{Refusal, Why, spec};

impl Job {
    /// `to` may leave out the vertices that keep their size.
    pub(in crate::workers) fn rescale(
        &mut self,
        to: &Parallelism,
        take_checkpoint: bool,
        because: Option<Reason>,
        pool: &Pool,
        now: Time,
    ) -> Result<(), Refusal> {
        self.check_live()?;
        if let Some(unknown) = to
            .keys()
            .find(|vertex| !self.record.size.contains_key(*vertex))
        {
            let problem = format!("the job has no vertex `{unknown}`");
            return Err(Refusal::Invalid { problem });
        }
        let mut size = self.record.size.clone();
        size.extend(to.clone());
        let tasks = spec::regions(&self.graph, &size)?.topology().tasks().end;
        match &self.record.rescale {
            Some(under_way) if under_way.to == size => return Ok(()),
            Some(_) => return Err(Refusal::RescaleUnderWay),
            None if size == self.record.size => return Err(Refusal::SameSize),
            None if self.record.state_bytes() > state_limit(tasks as usize) => {
                return Err(Refusal::RecordTooLarge { tasks });
            }
            None => {}
        }
        let (needed, free) = (self.growth_to(&size), pool.spare_slots());
        if needed > free {
            return Err(Refusal::TooFewSlots { needed, free });
        }
        let checkpoint = take_checkpoint.then_some(self.record.checkpoint + 1);
        let (from, to) = (
            differing(&self.record.size, &size),
            differing(&size, &self.record.size),
        );
        self.record.rescale = Some(Rescale {
            to: size,
            checkpoint: checkpoint.unwrap_or(0),
            stopping: false,
            suspends: false,
        });
        self.enter(
            State::Rescaling,
            Why::Rescaling {
                from,
                to,
                checkpoint,
                because,
            },
            now,
        );
        Ok(())
    }

    /// The slots that the rescale under way adds.
    pub(super) fn growth(&self) -> u32 {
        self.record
            .rescale
            .as_ref()
            .map_or(0, |rescale| self.growth_to(&rescale.to))
    }

    /// The slots to secure before a job is stopped. A batch job needs none, since it can run in
    /// waves, and neither does one with nothing running.
    fn growth_to(&self, size: &Parallelism) -> u32 {
        if self.record.batch
            || self.record.state == State::Waiting && !self.phases().any(Phase::is_active)
        {
            return 0;
        }
        size.values().sum::<u32>().saturating_sub(self.task_count())
    }

    fn resized_tasks(&self, rescale: &Rescale) -> Vec<Task> {
        if rescale.suspends {
            return self.tasks().collect();
        }
        let topology = self.regions.topology();
        let resized = differing(&rescale.to, &self.record.size).into_keys();
        let resized = resized.filter_map(|id| topology.vertex(id.as_str()));
        resized
            .flat_map(|vertex| topology.tasks_of(vertex))
            .collect()
    }

    /// The regions that the rescale will stop and that have yet to complete its checkpoint.
    /// One that is restarting has nothing newer to save.
    pub(super) fn regions_awaited_by_rescale(&self) -> Vec<Region> {
        let Some(rescale) = self
            .record
            .rescale
            .as_ref()
            .filter(|rescale| !rescale.stopping)
        else {
            return Vec::new();
        };
        let mut regions = self.regions.to_restart(
            self.settings.failover,
            self.resized_tasks(rescale),
            |_, _| false,
        );
        regions.retain(|&region| {
            let tasks = || {
                self.regions
                    .tasks(region)
                    .iter()
                    .map(|&task| self.record.tasks[task as usize])
            };
            tasks().any(|task| task.phase.is_active() && task.completed < rescale.checkpoint)
                && tasks().all(|task| task.phase.is_active() || task.phase.is_done())
                && self.takes_checkpoints(region)
        });
        regions
    }

    pub(super) fn advance_rescale(&mut self, pool: &Pool, now: Time) {
        let Some(rescale) = self
            .record
            .rescale
            .clone()
            .filter(|rescale| !rescale.stopping)
        else {
            return;
        };
        if !self.regions_awaited_by_rescale().is_empty() {
            return;
        }
        if rescale.suspends {
            return self.wind_down(State::Suspending, Why::Suspending, now);
        }
        if self.phases().any(Phase::is_active) && self.growth() > pool.free_slots() {
            return self.abandon_rescale(Setback::SlotsGone);
        }
        self.stop_regions_of(self.resized_tasks(&rescale));
        self.record.rescale = Some(Rescale {
            stopping: true,
            ..rescale
        });
        self.changed = true;
        self.open_incident(now);
    }

    pub(super) fn abandon_rescale(&mut self, because: Setback) {
        match self.record.rescale.take() {
            Some(Rescale { suspends: true, .. }) => self.say(Why::StopAbandoned),
            _ => self.say(Why::RescaleAbandoned { because }),
        }
    }

    /// Takes on the new size, now that every task of the vertices that change has stopped.
    pub(super) fn resize(&mut self, now: Time) {
        let Some(Rescale { to, .. }) = self.record.rescale.take_if(|rescale| rescale.stopping)
        else {
            return;
        };
        // The size was checked when it was asked for.
        let Ok(regions) = spec::regions(&self.graph, &to) else {
            return;
        };
        let (old, new) = (self.regions.topology(), regions.topology());
        let retired = self.record.retired_attempt;
        let mut tasks = Vec::with_capacity(new.tasks().len());
        for vertex in 0..old.ids().len() {
            let span = old.tasks_of(vertex);
            let before = &self.record.tasks[span.start as usize..span.end as usize];
            let (kept, removed) = before.split_at(before.len().min(new.tasks_of(vertex).len()));
            let attempts = removed.iter().map(|task| task.attempt);
            self.record.retired_attempt = attempts.fold(self.record.retired_attempt, u64::max);
            tasks.extend_from_slice(kept);
            let added = TaskRecord {
                attempt: retired,
                ..before[0]
            };
            tasks.resize(new.tasks_of(vertex).end as usize, added);
        }
        self.watches = vec![Watch::default(); tasks.len()];
        self.pending.clear();
        let resized = differing(&to, &self.record.size);
        (self.record.tasks, self.record.size, self.regions) = (tasks, to, regions);
        let tasks = self.task_count();
        self.enter(State::Rescaling, Why::Rescaled { to: resized, tasks }, now);
    }
}

/// The entries of `size` that `other` does not share.
fn differing(size: &Parallelism, other: &Parallelism) -> Parallelism {
    let mut differing = size.clone();
    differing.retain(|vertex, parallelism| other.get(vertex) != Some(parallelism));
    differing
}
