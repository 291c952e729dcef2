//! One cluster called `c`, and the loops of the services around the fleet.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use crate::config::{Keys, WeirConfig};
use crate::coordination::*;
use crate::detection::Watch;
use crate::graph::{Graph, Input, Parallelism, Ship, Vertex};
use crate::id::{FlinkJobId, JobId};
use crate::observation::*;
use crate::reason::Reason;
use crate::time::Time;

pub(super) const POLL: Duration = Duration::from_secs(10);
/// Flink gives up at once, so that each failure is Weir's to handle.
pub(super) const NO_FLINK_RESTARTS: (&str, &str) = ("restart-strategy.type", "none");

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
fn graph() -> Graph {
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
        vertex("work", None, vec![input]),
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
    checkpoints_taken: u32,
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

pub(super) struct Rig {
    pub(super) fleet: Fleet,
    pub(super) now: Time,
    pub(super) runs: Vec<FlinkRun>,
    pub(super) slots: u32,
    pub(super) reachable: bool,
    /// Whether Flink carries rescales out.
    pub(super) rescales: bool,
    /// Whether a job's `main` throws.
    pub(super) refuses_jars: bool,
    /// What a search of a checkpoint folder gives.
    pub(super) folder: Answer,
    /// Weir dies after its next call has had its effect, before it hears the answer.
    pub(super) crash_in_next_call: bool,
    pub(super) calls: Vec<Call>,
    config: Arc<WeirConfig>,
    committed: BTreeMap<JobId, String>,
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
            rescales: true,
            refuses_jars: false,
            folder: Answer::Refused("unreadable".to_owned()),
            crash_in_next_call: false,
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
        let used: u32 = live.map(|run| graph().slots(&run.parallelism)).sum();
        let view = ClusterView {
            flink_version: "2.3.0".to_owned(),
            taskmanagers: self.slots.div_ceil(4),
            slots_total: self.slots,
            slots_free: self.slots.saturating_sub(used),
            jobs: self.listing(),
            roster: None,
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
                if self.refuses_jars {
                    return Answer::Refused("main threw".to_owned());
                }
                let configuration = submission.spec.configuration.clone();
                self.start(
                    submission.run.clone(),
                    &configuration["pipeline.name"].clone(),
                    submission.from.clone(),
                    configuration,
                );
                Answer::Done
            }),
            Call::Rescale { run, to } => {
                live.find(|live| live.listed.id == *run)
                    .map_or_else(gone, |run| {
                        if self.rescales && run.parallelism != *to {
                            (run.parallelism, run.running_since) = (to.clone(), now);
                        }
                        Answer::Done
                    })
            }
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
            checkpoints_taken: 0,
        });
    }

    fn listing(&self) -> Vec<ListedJob> {
        self.runs.iter().map(|run| run.listed.clone()).collect()
    }

    fn observation(&self, run: &FlinkRun) -> JobObservation {
        let sample = Sample {
            running_since: run.running_since,
            uptime: self.now.since(run.running_since),
            vertices: BTreeMap::new(),
        };
        JobObservation {
            cluster: "c".into(),
            run: run.listed.id.clone(),
            at: self.now,
            state: run.listed.state,
            adaptive: Some(run.adaptive),
            graph: graph(),
            parallelism: run.parallelism.clone(),
            sample: (run.listed.state == RunState::Running).then_some(sample),
            checkpoints: Some(run.checkpoints.clone()),
            failure: run.failure.clone(),
            vitals: Default::default(),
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
