//! Managed jobs under Weir's own decision code in virtual time, with the hand-overs between the
//! services done in place.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use weir_chassis::announced::Announced;
use weir_core::config::WeirConfig;
use weir_core::coordination::{Answer, Call, Entry, Fleet, Moment, Proposal};
use weir_core::detection::Watch;
use weir_core::id::{ClusterId, JobId};
use weir_core::observation::{ClusterObservation, ClusterView, Observation, RunState};
use weir_core::planning::{Plan, Step};
use weir_core::scaling::{JobView, Room, Settings};
use weir_core::series::{Chunks, Recorder};
use weir_core::time::Time;
use weir_integration_tests::mock::MockJob;

/// What is stored follows the time that passes, and hardly the number of polls.
pub(crate) const POLL: Duration = Duration::from_mins(1);
pub(crate) const POLLS_A_DAY: usize = 24 * 60;
pub(crate) const CLUSTER: &str = "virtual";

/// A job, and what the judges keep of it.
pub(crate) struct Member {
    pub(crate) job: MockJob,
    pub(crate) plan: Plan,
    pub(crate) watch: Watch,
    pub(crate) recorder: Recorder,
    announced: Announced,
}

pub(crate) struct Company {
    pub(crate) fleet: Fleet,
    pub(crate) members: BTreeMap<JobId, Member>,
    pub(crate) now: Time,
    hired: u32,
}

/// What one poll of all jobs calls for.
#[derive(Default)]
pub(crate) struct News {
    pub(crate) changed: Vec<(JobId, Vec<Entry>)>,
    pub(crate) planned: Vec<JobId>,
    pub(crate) watched: Vec<JobId>,
}

impl Company {
    pub(crate) fn new(jobs: usize, now: Time) -> Result<Self> {
        let sets = [("weir.manage", "true"), ("weir.poll-interval", "1 min")];
        let sets = sets.map(|(key, value)| (key.to_owned(), value.to_owned()));
        let config = WeirConfig::new(None, &sets, &[format!("{CLUSTER}=http://flink.invalid")])?;
        let mut company = Self {
            fleet: Fleet::new(Arc::new(config), []),
            members: BTreeMap::new(),
            now,
            hired: 0,
        };
        (0..jobs).for_each(|_| company.hire());
        Ok(company)
    }

    fn hire(&mut self) {
        let job = MockJob::new(self.hired, self.now);
        let id = JobId::new(&CLUSTER.into(), &job.name);
        let member = Member {
            job,
            plan: Plan::default(),
            watch: Watch::default(),
            recorder: Recorder::new(self.hired as usize),
            announced: Announced::new(Default::default(), Default::default()),
        };
        self.members.insert(id, member);
        self.hired += 1;
    }

    /// Cancels the newest job, and starts one under a new name.
    pub(crate) fn replace_newest(&mut self) {
        if let Some(newest) = self.members.values_mut().next_back() {
            newest.job.state = RunState::Cancelled;
        }
        self.hire();
    }

    /// `save` is given each series that is due.
    pub(crate) fn poll(
        &mut self,
        mut save: impl FnMut(&JobId, &mut Recorder) -> Result<()>,
    ) -> Result<News> {
        self.now = self.now + POLL;
        let (cluster, now) = (ClusterId::from(CLUSTER), self.now);
        let at = Moment {
            now,
            entropy: 0,
            trace: None,
        };
        self.fleet.observe(&self.listing(), &at);
        let mut news = News::default();
        for (id, member) in &mut self.members {
            if !member.job.state.is_live() && !member.announced.has_run() {
                continue;
            }
            member.job.run_until(now);
            let seen = member.job.observed(&cluster, now);
            self.fleet
                .observe(&Observation::Job(Box::new(seen.clone())), &at);

            let health = &mut member.watch.health;
            let diagnosis = health.examine(&seen, &member.announced.circumstances);
            if health.take_lesson() || diagnosis.is_some() {
                news.watched.push(id.clone());
            }
            if let Some(diagnosis) = diagnosis {
                self.fleet.diagnose(id, &diagnosis, &at);
            }

            let view = JobView {
                graph: &seen.graph,
                parallelism: &seen.parallelism,
                sample: seen.sample.as_ref(),
                settings: &Settings::default(),
                room: Room::Elastic,
            };
            let step = member.plan.step(id, &view, member.announced.reception, now);
            let (_, assessment) = member.plan.latest().context("it has been assessed")?;
            if member.recorder.is_due(now) {
                save(id, &mut member.recorder)?;
            }
            member.recorder.record(&view, assessment, now);
            news.planned
                .extend((step != Step::Rest).then(|| id.clone()));
            if let Step::Propose(to) = step {
                let proposal = Proposal {
                    run: seen.run,
                    from: seen.parallelism,
                    to,
                    because: assessment.reason.clone(),
                    made: now,
                };
                self.fleet.propose(id, &proposal, &at);
            }
        }
        self.fleet.review(now);
        for order in self.fleet.advance(&at) {
            if let (Call::Rescale { to, .. }, Some(member)) =
                (order.call, self.members.get_mut(&order.job))
            {
                member.job.rescale(to);
            }
            self.fleet
                .answer(&order.job, order.ticket, Answer::Done, &at);
        }
        news.changed = self.fleet.take_changes(now);
        for (id, _) in &news.changed {
            match self.fleet.status(id).zip(self.members.get_mut(id)) {
                Some((status, member)) => {
                    member.announced = Announced::new(status.into(), Default::default())
                }
                None => drop(self.members.remove(id)),
            }
        }
        Ok(news)
    }

    fn listing(&self) -> Observation {
        let jobs = self.members.values().map(|member| member.job.listed());
        let view = ClusterView {
            flink_version: "1.20.5".to_owned(),
            taskmanagers: 1000,
            slots_total: 100_000,
            slots_free: 50_000,
            refuses_jars: false,
            jobs: jobs.collect(),
            roster: None,
        };
        Observation::Cluster(ClusterObservation {
            cluster: CLUSTER.into(),
            at: self.now,
            answer: Ok(view),
        })
    }
}

pub(crate) type AllSeries = BTreeMap<JobId, Chunks>;
