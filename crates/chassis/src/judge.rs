//! What the two judges share: they follow the coordinator's jobs and keep a record of each.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::Interval;
use weir_core::id::JobId;
use weir_core::observation::Observation;
use weir_core::reason::Reason;
use weir_proto::v1::event::Kind;
use weir_proto::v1::record::Outgoing;

use crate::bus::Bus;
use crate::ledger::{Acting, Commit, Ledger};
use crate::mirror::Mirror;
use crate::observations::Observations;
use crate::store::Store;
use crate::trace::Traced;
use crate::{Service, clock, events, trace};

const SWEEP_EVERY: Duration = Duration::from_hours(1);

pub struct Judge<State> {
    pub jobs: Mirror,
    pub records: BTreeMap<JobId, Box<State>>,
    service: Service,
    bus: Bus,
    ledger: Ledger,
    observations: Observations,
    sweep: Interval,
    forgotten: Vec<JobId>,
    /// The records for the next commit, each with the verdicts that then go out.
    changed: BTreeMap<JobId, Vec<(Reason, Outgoing)>>,
}

impl<State: Serialize + DeserializeOwned> Judge<State> {
    pub async fn open(bus: &Bus, store: &Store, service: Service) -> anyhow::Result<Self> {
        let (ledger, records) = Ledger::adopt(bus, store, service, Acting::OnCommits).await?;
        let (jobs, observations) = (Mirror::open(bus).await?, bus.observations().await?);
        let sweep = clock::every(SWEEP_EVERY);
        Ok(Self {
            jobs,
            records,
            service,
            bus: bus.clone(),
            ledger,
            observations,
            sweep,
            forgotten: Vec::new(),
            changed: BTreeMap::new(),
        })
    }

    /// Waits for the next observations, and follows the jobs meanwhile. Safe to cancel.
    pub async fn next(&mut self) -> anyhow::Result<Vec<Traced<Observation>>> {
        loop {
            tokio::select! {
                biased;
                followed = self.jobs.follow() => followed?,
                _ = self.sweep.tick() => self.forgotten = self.jobs.forgotten(self.records.keys()),
                observations = self.observations.next() => return observations,
            }
        }
    }

    /// Has the job's record committed, and after it the verdict that `reason` is for, if there is one.
    pub fn decide(
        &mut self,
        job: &JobId,
        reason: &Reason,
        verdict: Option<Kind>,
        parent: Option<&str>,
    ) {
        // The span of a poll is exported only if a verdict follows from it.
        let parent = parent.filter(|_| verdict.is_some());
        let traceparent = trace::decision(self.service, job, reason, parent);
        let verdicts = self.changed.entry(job.clone()).or_default();
        if let Some(kind) = verdict {
            let (serial, now) = (verdicts.len() as u64, clock::now());
            let event = events::event(job, serial, now, reason, kind, traceparent.as_deref());
            verdicts.push((reason.clone(), self.bus.outgoing(&event, traceparent)));
        }
    }

    /// Has the job's record committed.
    pub fn remember(&mut self, job: &JobId) {
        self.changed.entry(job.clone()).or_default();
    }

    /// Commits all that was decided since the last call at once, and then sends the verdicts.
    pub async fn commit(&mut self) -> anyhow::Result<()> {
        let (mut commits, mut made) = (Vec::new(), Vec::new());
        // Done here, and not in `next`, which must be safe to cancel.
        for gone in std::mem::take(&mut self.forgotten) {
            if self.jobs.job(&gone).is_none() && !self.changed.contains_key(&gone) {
                self.records.remove(&gone);
                commits.push(Commit::forget(&gone));
            }
        }
        for (job, verdicts) in std::mem::take(&mut self.changed) {
            let Some(state) = self.records.get(&job) else {
                continue;
            };
            let mut outbox = Vec::new();
            for (reason, outgoing) in verdicts {
                made.push((job.clone(), reason, outgoing.traceparent.clone()));
                outbox.push(outgoing);
            }
            commits.push(Commit::new(&job, state, outbox)?);
        }
        self.ledger.commit(commits).await?;
        for (job, reason, traceparent) in made {
            trace::made(self.service, &job, &reason, traceparent.as_deref());
        }
        Ok(())
    }
}
