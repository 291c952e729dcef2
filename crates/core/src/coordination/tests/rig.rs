//! One cluster called `c`, and the loops of the services around the fleet.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use crate::config::{Keys, WeirConfig};
use crate::coordination::*;
use crate::detection::Watch;
use crate::graph::{Graph, Input, Parallelism, Ship, Vertex};
use crate::id::{FlinkJobId, JobId};
use crate::incidents::Page;
use crate::observation::*;
use crate::reason::Reason;
use crate::time::Time;
use crate::vitals::{Pace, Roster, Vitals};

pub(super) const POLL: Duration = Duration::from_secs(10);
/// Flink gives up at once, so that each failure is Weir's to handle.
pub(super) const NO_FLINK_RESTARTS: (&str, &str) = ("restart-strategy.type", "none");

/// A jar whose `main` throws.
pub(super) const THROWING_JAR: &str = "throws";
/// A jar whose second vertex is `rework`.
pub(super) const REWIRED_JAR: &str = "rewired";

pub(super) fn keys(pairs: &[(&str, &str)]) -> Keys {
    pairs
        .iter()
        .map(|&(key, value)| (key.to_owned(), value.to_owned()))
        .collect()
}

pub(super) fn fixed_delay<'a>(attempts: &'a str, delay: &'a str) -> [(&'a str, &'a str); 3] {
    [
        ("restart-strategy.type", "fixed-delay"),
        ("restart-strategy.fixed-delay.attempts", attempts),
        ("restart-strategy.fixed-delay.delay", delay),
    ]
}

pub(super) fn size(read: u32, work: u32) -> Parallelism {
    [("read".into(), read), ("work".into(), work)].into()
}

pub(super) fn spec(name: &str, config: &[(&str, &str)], flink: &[(&str, &str)]) -> JobSpec {
    let flink = FlinkSpec {
        jar_sha256: "jar".to_owned(),
        entry_class: None,
        args: Vec::new(),
        parallelism: None,
        configuration: keys(flink),
    };
    JobSpec {
        name: name.to_owned(),
        cluster: None,
        config: keys(config),
        flink,
    }
}

/// A source with four partitions and a keyed vertex, in one slot group.
fn graph(vertices: &Parallelism) -> Graph {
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

pub(super) struct Rig {
    pub(super) fleet: Fleet,
    pub(super) now: Time,
    pub(super) runs: Vec<FlinkRun>,
    pub(super) slots: u32,
    pub(super) reachable: bool,
    pub(super) application_mode: bool,
    pub(super) roster: Option<Roster>,
    /// Whether Flink carries rescales out.
    pub(super) rescales: bool,
    /// Whether a job's `main` throws.
    pub(super) refuses_jars: bool,
    /// What a search of a checkpoint folder gives.
    pub(super) folder: Answer,
    /// Weir dies after its next call has had its effect, before it hears the answer.
    pub(super) crash_in_next_call: bool,
    pub(super) savepoint_fault: Option<SavepointFault>,
    pub(super) calls: Vec<Call>,
    config: Arc<WeirConfig>,
    committed: BTreeMap<JobId, String>,
    pages: BTreeMap<JobId, Page>,
    watches: BTreeMap<JobId, Watch>,
    moments: u128,
}

impl Rig {
    pub(super) fn new(settings: &[(&str, &str)]) -> Self {
        let settings: Vec<_> = keys(settings).into_iter().collect();
        let config = Arc::new(
            WeirConfig::new(None, &settings, &["c=http://localhost:8081".to_owned()]).unwrap(),
        );
        let mut rig = Self {
            fleet: Fleet::new(config.clone(), []),
            now: Time::from_secs(1_800_000_000),
            runs: Vec::new(),
            slots: 8,
            reachable: true,
            application_mode: false,
            roster: None,
            pages: BTreeMap::new(),
            rescales: true,
            refuses_jars: false,
            folder: Answer::Refused("unreadable".to_owned()),
            crash_in_next_call: false,
            savepoint_fault: None,
            calls: Vec::new(),
            config,
            committed: BTreeMap::new(),
            watches: BTreeMap::new(),
            moments: 0,
        };
        rig.poll();
        rig
    }

    pub(super) fn id(name: &str) -> JobId {
        JobId::new(&"c".into(), name)
    }

    /// Gives the fleet a command, and lets Weir act on it.
    pub(super) fn command<T>(&mut self, command: impl FnOnce(&mut Fleet, &Moment) -> T) -> T {
        let at = self.moment();
        let outcome = command(&mut self.fleet, &at);
        self.settle();
        outcome
    }

    /// Submits a job, and lets it run and checkpoint.
    pub(super) fn submit(&mut self, spec: JobSpec) -> JobId {
        let (id, _) = self
            .command(|fleet, at| fleet.submit(spec, &StartFrom::Newest, at))
            .unwrap();
        self.last_run().checkpoint();
        self.poll();
        id
    }

    /// Someone else starts a job.
    pub(super) fn deploy(&mut self, name: &str) -> &mut FlinkRun {
        let id = format!("{:032x}", self.runs.len() + 1).into();
        self.start(id, name, None, Keys::new());
        self.last_run().checkpoint();
        self.last_run()
    }

    pub(super) fn propose(&mut self, id: &JobId, to: Parallelism) {
        let status = self.fleet.status(id).unwrap();
        let proposal = Proposal {
            run: status.run.clone(),
            from: status.parallelism.clone(),
            to,
            because: Reason::default(),
            made: self.now,
        };
        self.command(|fleet, at| fleet.propose(id, &proposal, at));
    }

    pub(super) fn last_run(&mut self) -> &mut FlinkRun {
        self.runs.last_mut().unwrap()
    }

    pub(super) fn status(&self, id: &JobId) -> Status<'_> {
        self.fleet.status_at(id, self.now).unwrap()
    }

    /// The job's state, and the code of the reason for it.
    pub(super) fn standing(&self, id: &JobId) -> (JobState, String) {
        let status = self.status(id);
        (status.state, status.reason.code)
    }

    pub(super) fn history(&self, id: &JobId) -> Vec<&Reason> {
        self.fleet
            .job(id)
            .unwrap()
            .history()
            .map(|entry| &entry.reason)
            .collect()
    }

    /// `kill -9`, and a start from what was committed.
    pub(super) fn crash_weir(&mut self) {
        let jobs = self
            .committed
            .values()
            .map(|record| serde_json::from_str(record).unwrap());
        self.fleet = Fleet::new(self.config.clone(), jobs);
        self.watches.clear();
        for page in self.pages.values() {
            self.fleet.desk_mut().adopt(page.clone());
        }
    }

    pub(super) fn wait(&mut self, duration: Duration) {
        let until = self.now + duration;
        while self.now < until {
            self.poll();
        }
    }

    pub(super) fn poll(&mut self) {
        self.now = self.now + POLL;
        let live = self
            .runs
            .iter()
            .filter(|run| run.listed.state == RunState::Running);
        let used: u32 = live
            .map(|run| graph(&run.requested).slots(&run.parallelism))
            .sum();
        let view = ClusterView {
            flink_version: "2.3.0".to_owned(),
            taskmanagers: self.slots.div_ceil(4),
            slots_total: self.slots,
            slots_free: self.slots.saturating_sub(used),
            refuses_jars: self.application_mode,
            jobs: self.listing(),
            roster: self.roster.clone(),
        };
        let answer = if self.reachable {
            Ok(view)
        } else {
            Err("refused".to_owned())
        };
        let at = self.moment();
        self.fleet.observe(
            &Observation::Cluster(ClusterObservation {
                cluster: "c".into(),
                at: self.now,
                answer,
            }),
            &at,
        );
        let runs = if self.reachable {
            self.runs.clone()
        } else {
            Vec::new()
        };
        let seen: Vec<_> = runs.iter().map(|run| self.observation(run)).collect();
        for seen in &seen {
            self.fleet
                .observe(&Observation::Job(Box::new(seen.clone())), &at);
        }
        if self.reachable {
            self.detect(&seen, &at);
        }
        self.fleet.review(self.now);
        self.settle();
    }

    fn detect(&mut self, seen: &[JobObservation], at: &Moment) {
        let statuses = self
            .fleet
            .jobs_after("")
            .filter_map(|job| self.fleet.status(job.id()));
        let watched: Vec<_> = statuses
            .filter(|status| status.state.has_run())
            .map(|status| (status.id.clone(), status.run.clone()))
            .collect();
        for (id, run) in watched {
            let (watch, seen) = (
                self.watches.entry(id.clone()).or_default(),
                seen.iter().find(|seen| seen.run == run),
            );
            let verdict = watch
                .on_listing(&run, seen.is_some(), at.now)
                .or_else(|| watch.on_run(seen?, at.now));
            if let Some(verdict) = verdict {
                self.fleet.judge(&id, &verdict, at);
            }
        }
    }

    /// Commits and acts until nothing is due.
    fn settle(&mut self) {
        loop {
            let at = self.moment();
            let orders = self.fleet.advance(&at);
            for (id, _) in self.fleet.take_changes(self.now) {
                match self.fleet.job(&id) {
                    Some(job) => self
                        .committed
                        .insert(id, serde_json::to_string(job).unwrap()),
                    None => self.committed.remove(&id),
                };
            }
            for (key, page, _) in self.fleet.desk_mut().take_changes() {
                self.pages.remove(&key);
                self.pages.extend(page.map(|page| (key, page)));
            }
            if orders.is_empty() {
                return;
            }
            for order in orders {
                let answer = self.execute(&order.call);
                self.calls.push(order.call);
                if std::mem::take(&mut self.crash_in_next_call) {
                    return self.crash_weir();
                }
                self.fleet.answer(&order.job, order.ticket, answer, &at);
            }
        }
    }

    fn execute(&mut self, call: &Call) -> Answer {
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

    fn start(&mut self, id: FlinkJobId, name: &str, from: Option<String>, configuration: Keys) {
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
            jar: String::new(),
            requested: size(1, 1),
            savepoints: BTreeMap::new(),
            checkpoints_taken: 0,
            checkpointed: None,
        });
    }

    fn listing(&self) -> Vec<ListedJob> {
        self.runs.iter().map(|run| run.listed.clone()).collect()
    }

    fn observation(&self, run: &FlinkRun) -> JobObservation {
        let sample = Sample {
            running_since: run.running_since,
            uptime: self.now.since(run.running_since),
            gc_share: None,
            vertices: BTreeMap::new(),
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
                ..Vitals::default()
            },
        }
    }

    fn moment(&mut self) -> Moment {
        self.moments += 1;
        Moment {
            now: self.now,
            entropy: self.moments,
            trace: None,
        }
    }
}
