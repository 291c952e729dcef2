//! The commands that the job's state calls for.

use std::collections::BTreeMap;

use super::record::Phase;
use super::{Job, REPEAT_EVERY};
use crate::regions::{Exchange, Task};
use crate::time::Time;
use crate::workers::protocol::{
    Attempt, CheckpointRequest, Commands, Deploy, TaskInput, Token, WorkerKey,
};

impl Job {
    /// Each command whose effect has not been reported, unless it has only just been sent.
    pub(in crate::workers) fn commands(
        &mut self,
        to: &mut BTreeMap<WorkerKey, Commands>,
        now: Time,
    ) {
        for task in self.tasks() {
            let told = self.watches[task as usize].told;
            if told.is_some_and(|told| (told..told + REPEAT_EVERY).contains(&now)) {
                continue;
            }
            match self.phase(task) {
                Phase::Deploying(worker) => to
                    .entry(worker)
                    .or_default()
                    .deploy
                    .extend(self.deploy(task)),
                Phase::Stopping(worker) => {
                    let cancel = (self.attempt(task), self.settings.cancel_grace);
                    to.entry(worker).or_default().cancel.push(cancel);
                }
                Phase::Running(worker) => {
                    let pending = self.pending.get(&self.regions.of(task));
                    let Some(pending) =
                        pending.filter(|pending| !pending.answers.contains_key(&task))
                    else {
                        continue;
                    };
                    to.entry(worker)
                        .or_default()
                        .checkpoint
                        .push(CheckpointRequest {
                            attempt: self.attempt(task),
                            checkpoint: pending.checkpoint,
                            completed: self.record.tasks[task as usize].completed,
                        });
                }
                _ => continue,
            }
            self.watches[task as usize].told = Some(now);
        }
    }

    fn attempt(&self, task: Task) -> Attempt {
        let topology = self.regions.topology();
        let (vertex, subtask) = topology.locate(task);
        Attempt {
            vertex: topology.ids()[vertex].clone(),
            subtask,
            number: self.record.tasks[task as usize].attempt,
        }
    }

    pub(super) fn restore(&self, task: Task) -> Vec<Token> {
        let (vertex, key_groups) = self.key_groups(task);
        self.record.vertices[vertex].tokens.covering(key_groups)
    }

    fn deploy(&self, task: Task) -> Option<Deploy> {
        let topology = self.regions.topology();
        let attempt = self.attempt(task);
        let (vertex, key_groups) = self.key_groups(task);
        let inputs = topology.inputs(vertex).map(|(_, edge)| {
            let (producers, start) = (
                topology.producers(edge, attempt.subtask),
                topology.tasks_of(edge.from).start,
            );
            let (first_subtask, last_subtask) =
                (producers.start - start, producers.end - start - 1);
            let locations = self.record.vertices[edge.from]
                .locations
                .range(first_subtask..=last_subtask);
            let locations = locations.filter(|_| edge.exchange == Exchange::Blocking);
            TaskInput {
                vertex: topology.ids()[edge.from].clone(),
                first_subtask,
                last_subtask,
                locations: locations
                    .map(|(subtask, location)| (*subtask, location.clone()))
                    .collect(),
            }
        });
        Some(Deploy {
            inputs: inputs.collect(),
            job_name: self.record.name.clone(),
            program: self
                .record
                .spec
                .vertices
                .iter()
                .find(|spec| spec.id == attempt.vertex)?
                .clone(),
            parallelism: topology.parallelism(vertex),
            max_parallelism: self.graph.vertices()[vertex].max_parallelism,
            key_groups,
            restore: self.restore(task),
            outlives_lease: self.settings.idempotent,
            attempt,
        })
    }
}
