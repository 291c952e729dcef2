//! What passes between workers and the services. It all goes over plain NATS: every message is
//! repeated until it has had its effect, so none needs storing.

use anyhow::Context as _;
use futures::{FutureExt, StreamExt};
use prost::Message;
use weir_core::workers::protocol::WorkerId;
use weir_core::workers::{Roster, Route};
use weir_proto::v1::worker_signal::Body;
use weir_proto::{Invalid, WorkerMessage, v1};

use crate::bus::{Bus, decode};
use crate::trace::{self, Traced};

/// What a gateway passes on.
pub enum Signal {
    /// The gateway is there. It comes the same way as heartbeats, and so shows that they could.
    Pulse {
        gateway: u64,
    },
    Message(WorkerId, Route, WorkerMessage),
    Closed(WorkerId, Route),
}

impl TryFrom<v1::WorkerSignal> for Signal {
    type Error = Invalid;

    fn try_from(signal: v1::WorkerSignal) -> Result<Self, Invalid> {
        let route = Route {
            gateway: signal.gateway,
            stream: signal.stream,
        };
        Ok(match signal.body {
            None => Self::Pulse {
                gateway: signal.gateway,
            },
            Some(Body::Closed(worker)) => Self::Closed(worker.try_into()?, route),
            Some(Body::Request(request)) => {
                let (worker, message) = request.read()?;
                Self::Message(worker, route, message)
            }
        })
    }
}

/// The messages of one subject.
pub struct Feed<T> {
    subscriber: async_nats::Subscriber,
    read: fn(&async_nats::Message) -> Option<T>,
}

impl<T> Feed<T> {
    /// Waits for the next message. Safe to cancel.
    pub async fn next(&mut self) -> anyhow::Result<Traced<T>> {
        loop {
            let message = self
                .subscriber
                .next()
                .await
                .context("NATS closed the subscription")?;
            if let Some(value) = (self.read)(&message) {
                return Ok(Traced::from_message(value, &message));
            }
        }
    }

    /// The messages that have arrived already.
    pub fn arrived(&mut self) -> impl Iterator<Item = Traced<T>> {
        // Without this, tokio would end the batch early to let other tasks run.
        std::iter::from_fn(|| tokio::task::unconstrained(self.next()).now_or_never()?.ok())
    }
}

fn checked<Wire: Message + Default, T: TryFrom<Wire, Error = Invalid>>(
    message: &async_nats::Message,
) -> Option<T> {
    let value = T::try_from(decode::<Wire>(message)?);
    value
        .inspect_err(|error| tracing::warn!(%error, "skipped an invalid message about a worker"))
        .ok()
}

impl Bus {
    pub async fn signal(&self, signal: &v1::WorkerSignal, parent: Option<&str>) {
        self.send_once("signals", signal, parent).await;
    }

    pub async fn signals(&self) -> anyhow::Result<Feed<Signal>> {
        self.feed("signals", checked::<v1::WorkerSignal, _>).await
    }

    pub async fn publish_roster(&self, roster: Roster, parent: Option<&str>) {
        self.send_once("roster", &v1::WorkerRoster::from(roster), parent)
            .await;
    }

    pub async fn rosters(&self) -> anyhow::Result<Feed<Roster>> {
        self.feed("roster", checked::<v1::WorkerRoster, _>).await
    }

    /// Sends to whichever gateways hold a stream of the worker.
    pub async fn tell_worker(
        &self,
        worker: &WorkerId,
        body: v1::attach_response::Body,
        parent: Option<&str>,
    ) {
        let response = v1::AttachResponse {
            worker: Some(worker.clone().into()),
            body: Some(body),
        };
        self.send_once(&format!("to.{}", worker.key()), &response, parent)
            .await;
    }

    pub async fn told_to(&self, worker: &WorkerId) -> anyhow::Result<Feed<v1::AttachResponse>> {
        self.feed(&format!("to.{}", worker.key()), decode).await
    }

    async fn feed<T>(
        &self,
        subject: &str,
        read: fn(&async_nats::Message) -> Option<T>,
    ) -> anyhow::Result<Feed<T>> {
        let subscriber = self
            .client
            .subscribe(self.subjects.under("workers", subject))
            .await?;
        Ok(Feed { subscriber, read })
    }

    async fn send_once(&self, subject: &str, message: &impl Message, parent: Option<&str>) {
        // The client would hold it back, and send a pile of stale ones later.
        if !self.is_connected() {
            return;
        }
        let (subject, payload) = (
            self.subjects.under("workers", subject),
            message.encode_to_vec(),
        );
        if let Err(error) = self
            .client
            .publish_with_headers(subject, trace::headers(parent), payload.into())
            .await
        {
            tracing::warn!(%error, "cannot send a message about a worker");
        }
    }
}
