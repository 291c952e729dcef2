//! The lease that makes one instance of a service the active one.
//!
//! It is one message, which its holder keeps replacing. A standby that sees the same message for a
//! whole [`TERM`] by its own clock replaces it with its own, so no two clocks are compared. A holder
//! that was late waits, and goes on undisturbed if its next renewal shows that nobody stepped in.
//!
//! The lease only keeps instances out of each other's way. Safety rests on the ledger's fence.

use std::time::Duration;

use anyhow::{Context as _, anyhow};
use async_nats::jetstream::ErrorCode;
use async_nats::jetstream::context::{PublishError, PublishErrorKind};
use async_nats::jetstream::message::{PublishMessage, StreamMessage};
use async_nats::jetstream::stream::{LastRawMessageError, LastRawMessageErrorKind};
use bytes::Bytes;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::Service;
use crate::bus::{Bus, Stream};

/// How long a lease outlasts its last renewal, and so the wait after a crash.
pub(crate) const TERM: Duration = Duration::from_secs(3);
const RENEW_EVERY: Duration = Duration::from_millis(500);
const ASK_EVERY: Duration = Duration::from_millis(100);
/// A request that went to a dead NATS node is never answered, so it is soon made again.
const ANSWER_WITHIN: Duration = Duration::from_secs(1);
/// Longer than NATS takes to elect a leader. After it, the holder starts again from its records.
const GIVE_UP_AFTER: Duration = Duration::from_secs(15);
/// What follows it says why, if the holder could not go on.
const RELEASED: &[u8] = b"released ";

/// One instance's part in a service's lease, for as long as its process lives.
pub(crate) struct Candidate {
    bus: Bus,
    service: Service,
    mark: Bytes,
    /// Whether the last holder that it saw was another.
    follows: bool,
}

pub(crate) struct Lease {
    bus: Bus,
    service: Service,
    mark: Bytes,
    sequence: u64,
    expires: watch::Sender<Instant>,
}

impl Candidate {
    pub(crate) fn new(bus: &Bus, service: Service) -> Self {
        Self {
            bus: bus.clone(),
            service,
            mark: format!("held {:032x}", rand::random::<u128>()).into(),
            follows: false,
        }
    }

    /// Waits until the lease is free, and takes it. Calls `waiting` whenever it is not.
    pub(crate) async fn acquire(&mut self, waiting: impl Fn()) -> anyhow::Result<Lease> {
        let mut unchanged: Option<(u64, Instant)> = None;
        loop {
            let last = timeout(TERM, self.bus.lease(self.service)).await;
            let last = last.context("NATS does not answer")??;
            let sequence = last.as_ref().map_or(0, |last| last.sequence);
            let same = unchanged.filter(|(seen, _)| *seen == sequence);
            let (_, since) = *unchanged.insert(same.unwrap_or((sequence, Instant::now())));
            let is_free = match last {
                Some(last) => {
                    self.follows = last.payload != self.mark && !last.payload.starts_with(RELEASED);
                    !self.follows
                }
                // NATS may have been emptied. The last holder has the newest records and goes first.
                None => !self.follows,
            };
            if is_free || since.elapsed() >= TERM {
                let mut lease = Lease {
                    bus: self.bus.clone(),
                    service: self.service,
                    mark: self.mark.clone(),
                    sequence,
                    expires: watch::Sender::new(Instant::now()),
                };
                match lease.renew().await {
                    Ok(()) => {
                        self.follows = false;
                        return Ok(lease);
                    }
                    Err(rival) if rival.kind() == PublishErrorKind::WrongLastSequence => {}
                    Err(error) => return Err(error.into()),
                }
            }
            waiting();
            sleep(ASK_EVERY).await;
        }
    }
}

impl Lease {
    /// Until when no other instance takes over.
    pub(crate) fn expiry(&self) -> watch::Receiver<Instant> {
        self.expires.subscribe()
    }

    /// Renews the lease until it is lost, or until `done`.
    pub(crate) async fn hold(mut self, done: CancellationToken) -> anyhow::Result<Self> {
        let (mut pause, mut failing_since) = (RENEW_EVERY, None);
        while done.run_until_cancelled(sleep(pause)).await.is_some() {
            if let Ok(Ok(())) = timeout(ANSWER_WITHIN, self.renew()).await {
                (pause, failing_since) = (RENEW_EVERY, None);
                continue;
            }
            pause = ASK_EVERY;
            match timeout(ANSWER_WITHIN, self.bus.lease(self.service)).await {
                // A renewal may have arrived although its answer did not.
                Ok(Ok(Some(last))) if last.payload == self.mark => self.sequence = last.sequence,
                Ok(Ok(Some(_))) => return Err(anyhow!("the lease has passed to another instance")),
                Ok(Ok(None)) => return Err(anyhow!("NATS has lost the lease")),
                Ok(Err(error)) if is_stream_gone(&error) => {
                    return Err(anyhow!("NATS has lost the lease"));
                }
                _ => {}
            }
            if failing_since.get_or_insert_with(Instant::now).elapsed() > GIVE_UP_AFTER {
                return Err(anyhow!("cannot renew the lease, as NATS does not answer"));
            }
        }
        Ok(self)
    }

    /// Hands the lease on at once. Should that fail, a standby takes it after its term.
    pub(crate) async fn release(mut self, trouble: &str) {
        let released = [RELEASED, trouble.as_bytes()].concat();
        let _ = timeout(ANSWER_WITHIN, self.write(released.into())).await;
    }

    async fn renew(&mut self) -> Result<(), PublishError> {
        let sent = Instant::now();
        self.write(self.mark.clone()).await?;
        self.expires.send_replace(sent + TERM);
        Ok(())
    }

    async fn write(&mut self, value: Bytes) -> Result<(), PublishError> {
        let message = PublishMessage::build().payload(value);
        let message = message.expected_last_subject_sequence(self.sequence);
        let subject = self.bus.subjects.lease(self.service);
        let sent = self.bus.jetstream.send_publish(subject, message).await?;
        self.sequence = sent.await?.sequence;
        Ok(())
    }
}

fn is_stream_gone(error: &anyhow::Error) -> bool {
    let kind = error.downcast_ref().map(LastRawMessageError::kind);
    matches!(kind, Some(LastRawMessageErrorKind::JetStream(error)) if error.error_code() == ErrorCode::STREAM_NOT_FOUND)
}

impl Bus {
    async fn lease(&self, service: Service) -> anyhow::Result<Option<StreamMessage>> {
        self.last(Stream::Leases, &self.subjects.lease(service))
            .await
    }

    /// Why the service's last holder gave up, if nobody has taken over since.
    pub(crate) async fn trouble_of(&self, service: Service) -> Option<String> {
        let last = timeout(ANSWER_WITHIN, self.lease(service)).await;
        let last = last.ok()?.ok()??;
        let trouble = last.payload.strip_prefix(RELEASED)?;
        (!trouble.is_empty()).then(|| String::from_utf8_lossy(trouble).into_owned())
    }

    /// Ends the active instance's term, so that the next one reads the records anew.
    pub(crate) async fn unseat(&self, service: Service) -> anyhow::Result<()> {
        let nobody = PublishMessage::build().payload("held by nobody".into());
        let write = vec![(self.subjects.lease(service), nobody)];
        self.store_all(write).await.map(drop)
    }
}
