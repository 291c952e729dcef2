//! Observations go over plain NATS: each poll repeats the last, so a lost one costs nothing.

use anyhow::Context as _;
use futures::StreamExt;
use futures::stream::ReadyChunks;
use prost::Message;
use weir_core::observation::Observation;
use weir_proto::v1;

use crate::bus::{Bus, decode};
use crate::trace::{self, Traced};

/// More would keep calls and verdicts waiting.
const MOST_AT_ONCE: usize = 64;

pub struct Observations(ReadyChunks<async_nats::Subscriber>);

impl Bus {
    /// Publishes within the current trace.
    pub async fn publish_observation(&self, observation: Observation) -> anyhow::Result<()> {
        let subject = self.subjects.observed(Some(observation.cluster()));
        let payload = v1::Observation::from(observation).encode_to_vec().into();
        Ok(self
            .client
            .publish_with_headers(
                subject,
                trace::headers(trace::current().as_deref()),
                payload,
            )
            .await?)
    }

    pub async fn observations(&self) -> anyhow::Result<Observations> {
        let subscriber = self.client.subscribe(self.subjects.observed(None)).await?;
        Ok(Observations(subscriber.ready_chunks(MOST_AT_ONCE)))
    }
}

impl Observations {
    /// Waits for the next observation, and returns it with those that have arrived behind it. One
    /// commit can then serve them all, so a slow disk is synced less often. Safe to cancel.
    pub async fn next(&mut self) -> anyhow::Result<Vec<Traced<Observation>>> {
        let messages = self
            .0
            .next()
            .await
            .context("NATS closed the subscription")?;
        let read = |message: async_nats::Message| {
            let observation = Observation::try_from(decode::<v1::Observation>(&message)?);
            let observation = observation
                .inspect_err(|error| tracing::warn!(%error, "skipped an invalid observation"));
            Some(Traced::from_message(observation.ok()?, &message))
        };
        Ok(messages.into_iter().filter_map(read).collect())
    }
}
