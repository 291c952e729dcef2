//! Observations go over plain NATS: each poll repeats the last, so a lost one costs nothing.

use anyhow::Context as _;
use futures::StreamExt;
use prost::Message;
use weir_core::observation::Observation;
use weir_proto::v1;

use crate::bus::{Bus, decode};
use crate::trace::{self, Traced};

pub struct Observations(async_nats::Subscriber);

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
        Ok(Observations(
            self.client.subscribe(self.subjects.observed(None)).await?,
        ))
    }
}

impl Observations {
    /// Waits for the next observation. Safe to cancel.
    pub async fn next(&mut self) -> anyhow::Result<Traced<Observation>> {
        loop {
            let message = self
                .0
                .next()
                .await
                .context("NATS closed the subscription")?;
            match decode::<v1::Observation>(&message).map(Observation::try_from) {
                Some(Ok(observation)) => return Ok(Traced::from_message(observation, &message)),
                Some(Err(error)) => tracing::warn!(%error, "skipped an invalid observation"),
                None => {}
            }
        }
    }
}
