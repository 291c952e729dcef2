//! Observations go over plain NATS: polls repeat, so a lost one is soon made up for.

use std::collections::BTreeMap;

use anyhow::Context as _;
use async_nats::Subject;
use futures::{FutureExt, StreamExt};
use prost::Message;
use tokio::task::coop::{consume_budget, unconstrained};
use weir_core::observation::Observation;
use weir_proto::v1;

use crate::bus::{Bus, decode};
use crate::subject;
use crate::trace::{self, Traced};

/// More would keep calls and verdicts waiting.
const MOST_AT_ONCE: usize = 64;
const GIST: &str = "Weir-Gist";

/// A service that falls behind skips each observation that a later one repeats. So what waits is
/// bounded by the fleet. The rest keep their order.
pub struct Observations {
    subscriber: async_nats::Subscriber,
    /// Nothing in it is skipped any more, or what is repeated often would never get its turn.
    round: BTreeMap<u64, async_nats::Message>,
    /// The next round, by the order of arrival.
    waiting: BTreeMap<u64, async_nats::Message>,
    places: BTreeMap<(Subject, String), u64>,
    arrived: u64,
}

impl Bus {
    /// Publishes within the current trace.
    pub async fn publish_observation(&self, observation: Observation) -> anyhow::Result<()> {
        let subject = self.subjects.observed(Some(observation.cluster()));
        let mut headers = trace::headers(trace::current().as_deref());
        headers.insert(GIST, subject::token(&observation.gist()));
        let payload = v1::Observation::from(observation).encode_to_vec().into();
        let published = self.client.publish_with_headers(subject, headers, payload);
        Ok(published.await?)
    }

    pub async fn observations(&self) -> anyhow::Result<Observations> {
        let subscriber = self.client.subscribe(self.subjects.observed(None)).await?;
        Ok(Observations {
            subscriber,
            round: BTreeMap::new(),
            waiting: BTreeMap::new(),
            places: BTreeMap::new(),
            arrived: 0,
        })
    }
}

impl Observations {
    /// Waits for the next observation, and returns it with those that have arrived behind it. One
    /// commit can then serve them all, so a slow disk is synced less often. Safe to cancel.
    pub async fn next(&mut self) -> anyhow::Result<Vec<Traced<Observation>>> {
        if self.len() == 0 {
            let first = self.subscriber.next().await;
            self.keep(first.context("NATS closed the subscription")?);
        }
        // Other tasks get their turn, as if each message were taken from a channel.
        for _ in 0..self.len().min(MOST_AT_ONCE) {
            consume_budget().await;
        }
        Ok(self.take(MOST_AT_ONCE))
    }

    /// All that have arrived by now.
    pub fn all_waiting(&mut self) -> Vec<Traced<Observation>> {
        self.take(usize::MAX)
    }

    fn take(&mut self, most: usize) -> Vec<Traced<Observation>> {
        while let Some(Some(message)) = unconstrained(self.subscriber.next()).now_or_never() {
            self.keep(message);
        }
        let read = |message: async_nats::Message| {
            let observation = Observation::try_from(decode::<v1::Observation>(&message)?);
            let observation = observation
                .inspect_err(|error| tracing::warn!(%error, "skipped an invalid observation"));
            Some(Traced::from_message(observation.ok()?, &message))
        };
        let oldest = std::iter::from_fn(|| self.take_oldest());
        oldest.take(most).filter_map(read).collect()
    }

    fn len(&self) -> usize {
        self.round.len() + self.waiting.len()
    }

    fn keep(&mut self, message: async_nats::Message) {
        self.arrived += 1;
        if let Some(gist) = message.headers.as_ref().and_then(|it| it.get(GIST))
            && let about = (message.subject.clone(), gist.to_string())
            && let Some(repeated) = self.places.insert(about, self.arrived)
        {
            self.waiting.remove(&repeated);
        }
        self.waiting.insert(self.arrived, message);
    }

    fn take_oldest(&mut self) -> Option<async_nats::Message> {
        if self.round.is_empty() {
            self.round = std::mem::take(&mut self.waiting);
            self.places.clear();
        }
        Some(self.round.pop_first()?.1)
    }
}
