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

use crate::bus::Bus;
use crate::ledger::{Commit, Ledger};
use crate::mirror::Mirror;
use crate::observations::Observations;
use crate::store::Store;
use crate::trace::Traced;
use crate::{Service, clock, events, trace};

const SWEEP_EVERY: Duration = Duration::from_hours(1);

pub struct Judge<State> {
    pub jobs: Mirror,
    pub records: BTreeMap<JobId, State>,
    service: Service,
    bus: Bus,
    ledger: Ledger,
    observations: Observations,
    sweep: Interval,
    forgotten: Vec<JobId>,
}

impl<State: Serialize + DeserializeOwned> Judge<State> {
    pub async fn open(bus: &Bus, store: &Store, service: Service) -> anyhow::Result<Self> {
        let (ledger, records) = Ledger::adopt(bus, store, service).await?;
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
        })
    }

    /// Waits for the next observation, and follows the jobs meanwhile. Safe to cancel.
    pub async fn next(&mut self) -> anyhow::Result<Traced<Observation>> {
        loop {
            tokio::select! {
                biased;
                followed = self.jobs.follow() => followed?,
                _ = self.sweep.tick() => self.forgotten = self.jobs.forgotten(self.records.keys()),
                observation = self.observations.next() => return observation,
            }
        }
    }

    /// Commits a job's record, and then sends the verdict that `reason` is for, if there is one.
    pub async fn decide(
        &mut self,
        job: &JobId,
        reason: &Reason,
        verdict: Option<Kind>,
        parent: Option<&str>,
    ) -> anyhow::Result<()> {
        // The span of a poll is exported only if a verdict follows from it.
        let is_verdict = verdict.is_some();
        let traceparent = trace::decision(self.service, job, reason, parent.filter(|_| is_verdict));
        let event = verdict
            .map(|kind| events::event(job, 0, clock::now(), reason, kind, traceparent.as_deref()));
        let outbox = event.map(|event| self.bus.outgoing(&event, traceparent.clone()));
        self.commit_with(job, outbox.into_iter().collect()).await?;
        if is_verdict {
            trace::made(self.service, job, reason, traceparent.as_deref());
        }
        Ok(())
    }

    pub async fn commit(&mut self, job: &JobId) -> anyhow::Result<()> {
        self.commit_with(job, Vec::new()).await
    }

    async fn commit_with(
        &mut self,
        job: &JobId,
        outbox: Vec<weir_proto::v1::record::Outgoing>,
    ) -> anyhow::Result<()> {
        let commit = self
            .records
            .get(job)
            .map(|state| Commit::new(job, state, outbox))
            .transpose()?;
        self.ledger.commit(commit.into_iter().collect()).await?;
        // Done here, and not in `next`, which must be safe to cancel.
        for gone in std::mem::take(&mut self.forgotten) {
            if self.jobs.job(&gone).is_none() {
                self.records.remove(&gone);
                self.ledger.forget(&gone).await?;
            }
        }
        Ok(())
    }
}
