//! Leases workers and judges them. The rules are in [`weir_core::workers::Detector`].

use std::time::Duration;

use tokio::time::Instant;
use weir_chassis::bus::Bus;
use weir_chassis::ledger::{Acting, Commit, Ledger};
use weir_chassis::store::Store;
use weir_chassis::trace::{self, Traced};
use weir_chassis::workers::{Feed, Signal};
use weir_chassis::{clock, events};
use weir_core::id::JobId;
use weir_core::time::Time;
use weir_core::workers::protocol::WorkerId;
use weir_core::workers::{CLUSTER, Detector, LeaseSettings, Memory, Reply};
use weir_proto::WorkerMessage;
use weir_proto::v1::event::Kind;

use crate::SERVICE;

/// Changes are gathered for this long, so that a thousand workers cost no thousand rosters.
const TICK: Duration = Duration::from_millis(50);
const ROSTER_EVERY: Duration = Duration::from_millis(500);
/// The events of one commit must fit its record. The roster tells of every worker all the same.
const MOST_EVENTS: usize = 500;

pub(crate) struct Warden {
    bus: Bus,
    ledger: Ledger,
    signals: Feed<Signal>,
    detector: Detector,
    memory: Memory,
    /// The time of day at the start, which then runs on steadily whatever is done to the clock.
    started: (Time, Instant),
    /// They wait for the commit of the loss that they state.
    dismissals: Vec<WorkerId>,
    /// The `traceparent` of the first confirmed stop since the last tick.
    stop_trace: Option<String>,
}

impl Warden {
    pub(crate) async fn open(
        bus: &Bus,
        store: &Store,
        settings: LeaseSettings,
    ) -> anyhow::Result<Self> {
        let (ledger, mut records) =
            Ledger::adopt::<Memory>(bus, store, SERVICE, Acting::OnRecords).await?;
        let memory = records.remove(CLUSTER).unwrap_or_default();
        let started = (clock::now(), Instant::now());
        let mut warden = Self {
            bus: bus.clone(),
            ledger,
            signals: bus.signals().await?,
            detector: Detector::new(settings, memory.clone(), started.0),
            memory,
            started,
            dismissals: Vec::new(),
            stop_trace: None,
        };
        // The length of a lease is on record before any is given.
        warden.judge(true).await?;
        Ok(warden)
    }

    pub(crate) async fn serve(mut self) -> anyhow::Result<()> {
        let (mut ticks, mut rosters) = (clock::every(TICK), clock::every(ROSTER_EVERY));
        loop {
            tokio::select! {
                signal = self.signals.next() => self.hear(signal?).await,
                _ = ticks.tick() => self.judge(false).await?,
                _ = rosters.tick() => self.judge(true).await?,
            }
        }
    }

    fn now(&self) -> Time {
        self.started.0 + self.started.1.elapsed()
    }

    async fn hear(&mut self, signal: Traced<Signal>) {
        let now = self.now();
        let (worker, reply) = match signal.value {
            Signal::Pulse { gateway } => return self.detector.pulse(gateway, now),
            Signal::Closed(worker, route) => return self.detector.closed(&worker, route, now),
            Signal::Message(worker, route, WorkerMessage::Heartbeat(heartbeat)) => {
                let reply = self.detector.heartbeat(&worker, route, &heartbeat, now);
                (worker, reply)
            }
            Signal::Message(worker, _, WorkerMessage::Stopped(cause)) => {
                self.stop_trace = self.stop_trace.take().or(signal.parent);
                let reply = self.detector.stopped(&worker, cause, now);
                (worker, Some(reply))
            }
        };
        match reply {
            Some(Reply::Dismissal) => self.dismissals.push(worker),
            Some(lease) => self.bus.tell_worker(&worker, lease.into(), None).await,
            None => {}
        }
    }

    /// Commits the verdicts, and then gives them out.
    async fn judge(&mut self, roster_due: bool) -> anyhow::Result<()> {
        // Nobody is judged while a heartbeat of theirs waits to be read.
        for signal in self.signals.arrived().collect::<Vec<_>>() {
            self.hear(signal).await;
        }
        self.detector.tick(self.now());
        let (news, memory) = (self.detector.take_news(), self.detector.take_memory());
        let changed = !news.is_empty() || memory.is_some();
        let (record, no_job) = (JobId::from(CLUSTER), JobId::from(""));
        let (stop_trace, mut loss_trace, mut outbox) = (self.stop_trace.take(), None, Vec::new());
        for member in news.iter().take(MOST_EVENTS) {
            let reason = member.reason();
            let traced = member
                .standing
                .is_lost()
                .then(|| trace::decision(SERVICE, &record, &reason, stop_trace.as_deref()));
            let (traceparent, kind) = (traced.flatten(), Kind::WorkerChanged(member.into()));
            let mut event = events::event(
                &no_job,
                0,
                member.since,
                &reason,
                kind,
                traceparent.as_deref(),
            );
            event.id = format!("{}{}", member.id.key(), event.id);
            trace::made(SERVICE, &record, &reason, traceparent.as_deref());
            loss_trace = loss_trace.or_else(|| traceparent.clone());
            outbox.push(self.bus.outgoing(&event, traceparent));
        }
        if let Some(memory) = memory {
            self.memory = memory;
        }
        if changed {
            self.ledger
                .commit(vec![Commit::new(&record, &self.memory, outbox)?])
                .await?;
        }
        if changed || roster_due {
            self.bus
                .publish_roster(self.detector.roster(), loss_trace.as_deref())
                .await;
        }
        for worker in std::mem::take(&mut self.dismissals) {
            self.bus
                .tell_worker(&worker, Reply::Dismissal.into(), None)
                .await;
        }
        Ok(())
    }
}
