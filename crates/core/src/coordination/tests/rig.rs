//! One cluster called `c`, and the loops of the services around the fleet.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::flink::graph;
pub(super) use super::flink::{FlinkRun, REWIRED_JAR, SavepointFault, THROWING_JAR};
use crate::config::{Keys, WeirConfig};
use crate::coordination::*;
use crate::detection::Watch;
use crate::graph::Parallelism;
use crate::id::JobId;
use crate::incidents::Page;
use crate::observation::*;
use crate::reason::Reason;
use crate::time::Time;
use crate::vitals::Roster;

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

    pub(super) fn history(&self, id: &JobId) -> Vec<Reason> {
        let entries = self.fleet.job(id).unwrap().history();
        entries.into_iter().map(|entry| entry.reason).collect()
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

    fn moment(&mut self) -> Moment {
        self.moments += 1;
        Moment {
            now: self.now,
            entropy: self.moments,
            trace: None,
        }
    }
}
