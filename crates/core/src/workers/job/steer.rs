//! What people ask of a job.

use super::record::{Phase, Record, TaskRecord, VertexRecord, state_limit};
use super::{Job, JobSettings, State};
use crate::graph::Parallelism;
use crate::reason::Reason;
use crate::restart::Budget;
use crate::time::Time;
use crate::workers::{Refusal, RosterVersion, Spec, Why};

impl Job {
    /// A new job, which carries on from `earlier`, an ended job of the same name.
    pub(in crate::workers) fn submit(
        name: &str,
        spec: Spec,
        settings: JobSettings,
        earlier: Option<&Self>,
        without_state: bool,
        now: Time,
    ) -> Result<Self, Refusal> {
        spec.check(settings.batch)?;
        // The same job keeps the size that it was given; a changed one takes that of its file.
        let same = earlier.filter(|earlier| earlier.record.spec == spec);
        let size = same.map_or_else(|| spec.parallelism(), |same| same.record.size.clone());
        Self::start(name, (spec, size), settings, earlier, without_state, now)
    }

    pub(super) fn start(
        name: &str,
        (spec, size): (Spec, Parallelism),
        settings: JobSettings,
        earlier: Option<&Self>,
        without_state: bool,
        now: Time,
    ) -> Result<Self, Refusal> {
        let tasks: u32 = size.values().sum();
        // Workers remember attempts and checkpoints, so neither may start again from 1.
        let attempt = earlier.map_or(0, |earlier| {
            let attempts = earlier.record.tasks.iter().map(|task| task.attempt);
            attempts.fold(earlier.record.retired_attempt, u64::max)
        });
        let record = Record {
            name: name.to_owned(),
            batch: settings.batch,
            submitted: now,
            state: State::Starting,
            since: now,
            reason: Reason::default(),
            size,
            vertices: vec![VertexRecord::default(); spec.vertices.len()],
            spec,
            tasks: vec![
                TaskRecord {
                    attempt,
                    phase: Phase::Created,
                    completed: 0
                };
                tasks as usize
            ],
            retired_attempt: attempt,
            checkpoint: earlier.map_or(0, |earlier| earlier.record.checkpoint),
            budget: Budget::default(),
            incident: None,
            rescale: None,
            keeps_slots: false,
            placed_by: RosterVersion::default(),
        };
        let mut job = Self::adopt(record, settings)?;
        if let Some(earlier) = earlier.filter(|_| !without_state) {
            job.inherit_state(earlier)?;
        }
        let regions = job.regions.all().end;
        job.say(Why::Submitted { tasks, regions });
        Ok(job)
    }

    fn inherit_state(&mut self, earlier: &Self) -> Result<(), Refusal> {
        for (old, state) in earlier
            .graph
            .vertices()
            .iter()
            .zip(&earlier.record.vertices)
        {
            if state.tokens.newest().is_none() {
                continue;
            }
            let key_groups = old.max_parallelism;
            let heir = self.regions.topology().vertex(old.id.as_str());
            let heir =
                heir.filter(|&vertex| self.graph.vertices()[vertex].max_parallelism == key_groups);
            let heir = heir.ok_or_else(|| Refusal::StateDoesNotFit {
                vertex: old.id.clone(),
                key_groups,
            })?;
            self.record.vertices[heir].tokens = state.tokens.clone();
        }
        if self.record.state_bytes() > state_limit(self.record.tasks.len()) {
            return Err(Refusal::RecordTooLarge {
                tasks: self.task_count(),
            });
        }
        Ok(())
    }

    /// It waits for no checkpoint, since a task that hangs is a reason to ask for this.
    pub(in crate::workers) fn restart(&mut self, without_state: bool, now: Time) {
        for task in self.tasks() {
            self.stop(task);
        }
        if without_state {
            self.drop_state();
        }
        (self.record.budget, self.record.incident) = (Budget::default(), None);
        self.open_incident(now);
        self.enter(
            State::Restarting,
            Why::RestartRequested { without_state },
            now,
        );
    }

    pub(in crate::workers) fn cancel(&mut self, now: Time) -> Result<(), Refusal> {
        if !matches!(self.record.state, State::Cancelling | State::Cancelled) {
            if !matches!(self.record.state, State::Suspending | State::Suspended) {
                self.check_live()?;
            }
            self.wind_down(State::Cancelling, Why::CancelRequested, now);
        }
        Ok(())
    }

    pub(in crate::workers) fn configure(&mut self, settings: JobSettings) {
        self.settings = settings;
    }

    pub(super) fn check_live(&self) -> Result<(), Refusal> {
        match self.record.state {
            state if state.is_live() => Ok(()),
            state => Err(Refusal::NotLive { state }),
        }
    }
}
