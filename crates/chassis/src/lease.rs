//! The lease that makes one instance of a service the active one.
//!
//! The lease only keeps instances out of each other's way. Safety rests on the ledger's fence,
//! which also stops an owner that was paused and has not yet noticed that its lease is gone.

use std::time::Duration;

use anyhow::Context as _;
use async_nats::jetstream::context::{PublishError, PublishErrorKind};
use async_nats::jetstream::message::PublishMessage;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

use crate::Service;
use crate::bus::{Bus, Stream};

/// How long a lease outlasts its last renewal, and so the longest wait after a crash.
pub(crate) const TERM: Duration = Duration::from_secs(4);
const RENEW_EVERY: Duration = Duration::from_secs(1);
/// NATS tells nobody when a message expires, so those who wait have to ask.
const ASK_EVERY: Duration = Duration::from_millis(200);
const HELD: &[u8] = b"held";
const RELEASED: &[u8] = b"released";

pub(crate) struct Lease {
    bus: Bus,
    subject: String,
    sequence: u64,
    expires: Instant,
}

impl Lease {
    /// Waits until the lease is free, and takes it.
    pub(crate) async fn acquire(bus: &Bus, service: Service) -> anyhow::Result<Self> {
        let stream = bus.stream(Stream::Leases).await?;
        let subject = bus.subjects.lease(service);
        let mut lease = Self {
            bus: bus.clone(),
            subject,
            sequence: 0,
            expires: Instant::now(),
        };
        loop {
            let last = Bus::last(&stream, &lease.subject).await?;
            if last.as_ref().is_none_or(|last| last.payload == RELEASED) {
                lease.sequence = last.map_or(0, |last| last.sequence);
                match lease.write(HELD).await {
                    Ok(()) => return Ok(lease),
                    Err(rival) if rival.kind() == PublishErrorKind::WrongLastSequence => {}
                    Err(error) => return Err(error.into()),
                }
            }
            sleep(ASK_EVERY).await;
        }
    }

    /// Renews the lease until that fails, or until `done`, when it is handed on at once.
    pub(crate) async fn hold(mut self, done: CancellationToken) -> anyhow::Result<()> {
        while done.run_until_cancelled(sleep(RENEW_EVERY)).await.is_some() {
            timeout_at(self.expires, self.write(HELD))
                .await
                .context("the lease ran out")?
                .context("cannot renew the lease")?;
        }
        // Should this fail, the lease expires by itself.
        let _ = timeout(RENEW_EVERY, self.write(RELEASED)).await;
        Ok(())
    }

    async fn write(&mut self, value: &'static [u8]) -> Result<(), PublishError> {
        let sent = Instant::now();
        let message = PublishMessage::build()
            .payload(value.into())
            .expected_last_subject_sequence(self.sequence);
        self.sequence = self
            .bus
            .jetstream
            .send_publish(self.subject.clone(), message)
            .await?
            .await?
            .sequence;
        self.expires = sent + TERM;
        Ok(())
    }
}
