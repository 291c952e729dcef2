//! A model of Flink: its runs, what it reports of them, and how it answers calls.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::config::Keys;
use crate::coordination::*;
use crate::graph::{Graph, Input, Parallelism, Ship, Vertex};
use crate::id::FlinkJobId;
use crate::observation::*;
use crate::time::Time;
use crate::vitals::{Exception, Pace, Vitals};

use super::rig::{POLL, Rig, size};

/// A jar whose `main` throws.
pub(super) const THROWING_JAR: &str = "throws";
/// A jar whose second vertex is `rework`.
pub(super) const REWIRED_JAR: &str = "rewired";

/// A source with four partitions and a keyed vertex, in one slot group.
pub(super) fn graph(vertices: &Parallelism) -> Graph {
    let work = if vertices.contains_key("rework") {
        "rework"
    } else {
        "work"
    };
    let vertex = |id: &str, partitions, inputs| Vertex {
        id: id.into(),
        name: id.to_owned(),
        max_parallelism: 16,
        partitions,
        slot_group: Some("default".to_owned()),
        inputs,
    };
    let input = Input {
        from: "read".into(),
        ship: Ship::Hash,
        blocking: false,
    };
    Graph::new(vec![
        vertex("read", Some(4), vec![]),
        vertex(work, None, vec![input]),
    ])
    .unwrap()
}

/// A job as Flink has it.
#[derive(Clone, Debug)]
pub(super) struct FlinkRun {
    pub(super) listed: ListedJob,
    pub(super) from: Option<String>,
    pub(super) configuration: Keys,
    pub(super) parallelism: Parallelism,
    pub(super) running_since: Time,
    pub(super) adaptive: bool,
    pub(super) checkpoints: Checkpoints,
    pub(super) failure: Option<Failure>,
    pub(super) exceptions: Vec<Exception>,
    pub(super) jar: String,
    /// The upper bounds of its resource requirements. Their vertices are the run's.
    pub(super) requested: Parallelism,
    /// By trigger id.
    pub(super) savepoints: BTreeMap<String, String>,
    checkpoints_taken: u32,
    checkpointed: Option<Time>,
}

impl FlinkRun {
    pub(super) fn checkpoint(&mut self) -> String {
        self.checkpoints_taken += 1;
        let path = format!("file:/ck/{}/chk-{}", self.listed.id, self.checkpoints_taken);
        (self.checkpoints.any, self.checkpoints.latest) = (
            true,
            Some(RestorePoint {
                path: Some(path.clone()),
            }),
        );
        path
    }

    /// Sets the requirements, and has the slots to meet them.
    pub(super) fn resize(&mut self, to: Parallelism) {
        (self.requested, self.parallelism) = (to.clone(), to);
    }

    fn savepoint(&mut self, trigger: &Trigger, fault: Option<SavepointFault>) -> Answer {
        let path = match (self.savepoints.get(&trigger.id), fault) {
            (Some(path), _) => path.clone(),
            (None, _) if !self.listed.state.is_live() => return Answer::RunOver,
            (None, Some(SavepointFault::Slow)) => return Answer::InProgress,
            (None, fault) => {
                if fault == Some(SavepointFault::Fails) || self.listed.state != RunState::Running {
                    return Answer::Refused("the disk is full".to_owned());
                }
                let folder = trigger
                    .folder
                    .as_ref()
                    .or(trigger.beside_checkpoints.as_ref());
                let path = format!("{}/savepoint-{}", folder.unwrap(), trigger.id);
                self.savepoints.insert(trigger.id.clone(), path.clone());
                let latest = Some(RestorePoint {
                    path: Some(path.clone()),
                });
                (self.checkpoints.any, self.checkpoints.latest) = (true, latest);
                match fault {
                    _ if !trigger.stop => {}
                    None => self.listed.state = RunState::Finished,
                    Some(SavepointFault::StopFailsJob) => self.fail(None, 0),
                    Some(_) => {}
                }
                path
            }
        };
        let goes_on = trigger.stop && self.listed.state.is_live();
        let stop_error = goes_on.then(|| "a task did not finish".to_owned());
        Answer::Saved { path, stop_error }
    }

    /// A checkpoint whose time Flink reports.
    pub(super) fn checkpoint_at(&mut self, now: Time) {
        self.checkpoint();
        self.checkpointed = Some(now + Duration::from_secs(1));
    }

    /// Flink gives up, under the strategy of that type if one is given.
    pub(super) fn fail(&mut self, under: Option<&str>, earlier: usize) {
        self.listed.state = RunState::Failed;
        let earlier = vec![Duration::from_secs(5); earlier];
        self.failure = Some(Failure {
            cause: "boom".to_owned(),
            gave_up_under: under.map(str::to_owned),
            earlier,
        });
    }

    /// Flink reports no checkpoints while a job waits for slots.
    pub(super) fn lose_slots(&mut self) {
        self.listed.state = RunState::Starting;
        (self.checkpoints.any, self.checkpoints.latest) = (false, None);
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum SavepointFault {
    Slow,
    Fails,
    /// The savepoint is complete, and then the job fails.
    StopFailsJob,
    /// The savepoint is complete, and the job runs on.
    StopIgnored,
}

impl Rig {
    pub(super) fn execute(&mut self, call: &Call) -> Answer {
        let (now, listing) = (self.now, self.listing());
        let mut live = self
            .runs
            .iter_mut()
            .filter(|run| run.listed.state.is_live());
        let gone = || Answer::Unknown("no such job".to_owned());
        match call {
            _ if !self.reachable => Answer::Unknown("refused".to_owned()),
            Call::FindCheckpoint { .. } => self.folder.clone(),
            Call::Submit(submission) => submission.answered_by(&listing).unwrap_or_else(|| {
                if self.refuses_jars || submission.spec.jar_sha256 == THROWING_JAR {
                    return Answer::Refused("main threw".to_owned());
                }
                let configuration = submission.spec.configuration.clone();
                self.start(
                    submission.run.clone(),
                    &configuration["pipeline.name"].clone(),
                    submission.from.clone(),
                    configuration,
                );
                let run = self.last_run();
                run.jar.clone_from(&submission.spec.jar_sha256);
                if run.jar == REWIRED_JAR {
                    run.resize([("read".into(), 1), ("rework".into(), 1)].into());
                }
                Answer::Done
            }),
            Call::Savepoint { run, trigger } => {
                let found = self.runs.iter_mut().find(|known| known.listed.id == *run);
                found.map_or(Answer::RunOver, |run| {
                    run.savepoint(trigger, self.savepoint_fault)
                })
            }
            Call::Rescale { run, to } | Call::CarrySize { run, to } => live
                .find(|live| live.listed.id == *run)
                .map_or_else(gone, |run| {
                    if matches!(call, Call::Rescale { .. }) && !to.keys().eq(run.requested.keys()) {
                        return Answer::Refused("unknown vertex".to_owned());
                    }
                    for (vertex, bound) in &mut run.requested {
                        *bound = *to.get(vertex).unwrap_or(bound);
                    }
                    if self.rescales && run.parallelism != run.requested {
                        (run.parallelism, run.running_since) = (run.requested.clone(), now);
                    }
                    Answer::Done
                }),
            Call::Cancel { run } => {
                live.find(|live| live.listed.id == *run)
                    .map_or_else(gone, |run| {
                        run.listed.state = RunState::Cancelled;
                        if run.checkpoints.retention != Retention::Always {
                            run.checkpoints.latest = None;
                        }
                        Answer::Done
                    })
            }
        }
    }

    pub(super) fn start(
        &mut self,
        id: FlinkJobId,
        name: &str,
        from: Option<String>,
        configuration: Keys,
    ) {
        let latest = from.clone().map(|path| RestorePoint { path: Some(path) });
        self.runs.push(FlinkRun {
            listed: ListedJob {
                id,
                name: name.to_owned(),
                state: RunState::Running,
                started: self.now + Duration::from_millis(self.runs.len() as u64),
            },
            from,
            configuration,
            parallelism: size(1, 1),
            running_since: self.now,
            adaptive: true,
            checkpoints: Checkpoints {
                interval: Some(POLL),
                retention: Retention::Always,
                any: latest.is_some(),
                latest,
            },
            failure: None,
            exceptions: Vec::new(),
            jar: String::new(),
            requested: size(1, 1),
            savepoints: BTreeMap::new(),
            checkpoints_taken: 0,
            checkpointed: None,
        });
    }

    pub(super) fn listing(&self) -> Vec<ListedJob> {
        self.runs.iter().map(|run| run.listed.clone()).collect()
    }

    pub(super) fn observation(&self, run: &FlinkRun) -> JobObservation {
        let sample = Sample {
            running_since: run.running_since,
            uptime: self.now.since(run.running_since),
            gc_share: None,
            vertices: BTreeMap::new(),
        };
        let aged = |exception: &Exception| Exception {
            age: self.now.since(exception.at),
            ..exception.clone()
        };
        JobObservation {
            cluster: "c".into(),
            run: run.listed.id.clone(),
            at: self.now,
            state: run.listed.state,
            adaptive: Some(run.adaptive),
            graph: graph(&run.requested),
            requested: Some(run.requested.clone()),
            parallelism: run.parallelism.clone(),
            sample: (run.listed.state == RunState::Running).then_some(sample),
            checkpoints: Some(run.checkpoints.clone()),
            failure: run.failure.clone(),
            vitals: Vitals {
                pace: run.checkpointed.map(|at| Pace {
                    completed: Some(self.now.since(at)),
                    ..Pace::default()
                }),
                exceptions: run.exceptions.iter().map(aged).collect(),
                ..Vitals::default()
            },
        }
    }
}
