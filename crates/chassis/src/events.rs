//! The stream of decisions: the judges' verdicts and the coordinator's changes.

use std::time::Duration;

use anyhow::Context as _;
use async_nats::jetstream::consumer::{DeliverPolicy, pull};
use futures::StreamExt;
use prost::Message;
use weir_core::coordination::Entry;
use weir_core::id::JobId;
use weir_core::reason::Reason;
use weir_core::time::Time;
use weir_proto::v1::event::Kind;
use weir_proto::v1::record::{Outgoing, Position};
use weir_proto::{v1, wire};

use crate::bus::{Bus, Reader, Stream, decode};
use crate::trace::{self, Traced};
use crate::{Service, subject};

/// A verdict that was delivered to a coordinator that then died holds up the rest for this long.
const REDELIVER_AFTER: Duration = Duration::from_secs(3);

/// An event. `serial` tells apart those of one job, kind and time.
pub fn event(
    job: &JobId,
    serial: u64,
    at: Time,
    reason: &Reason,
    kind: Kind,
    traceparent: Option<&str>,
) -> v1::Event {
    v1::Event {
        id: subject::token(&format!(
            "{job} {serial} {} {}",
            at.as_millis(),
            reason.code
        )),
        time: Some(wire::timestamp(at)),
        job: job.to_string(),
        reason: Some(reason.into()),
        trace_id: traceparent
            .and_then(trace::id_of)
            .unwrap_or_default()
            .to_owned(),
        asked_by: String::new(),
        kind: Some(kind),
    }
}

/// A history entry as an event.
pub fn of_entry(job: &JobId, entry: &Entry) -> v1::Event {
    let kind = Kind::JobChanged(v1::JobChanged {
        state: v1::JobState::from(entry.state).into(),
    });
    let event = event(
        job,
        entry.serial,
        entry.at,
        &entry.reason,
        kind,
        entry.trace.as_deref(),
    );
    v1::Event {
        asked_by: entry.asked_by.clone().unwrap_or_default(),
        ..event
    }
}

impl Bus {
    /// Addresses an event, for a commit's outbox.
    pub fn outgoing(&self, event: &v1::Event, traceparent: Option<String>) -> Outgoing {
        let role = if matches!(
            event.kind,
            Some(Kind::JobChanged(_) | Kind::WorkerChanged(_))
        ) {
            "change"
        } else {
            "verdict"
        };
        Outgoing {
            subject: self.subjects.event(Some(&event.job.as_str().into()), role),
            id: event.id.clone(),
            traceparent,
            payload: event.encode_to_vec(),
        }
    }

    /// The verdicts that the coordinator has not yet acknowledged.
    pub async fn verdicts(&self) -> anyhow::Result<Verdicts> {
        let stream = self.stream(Stream::Events).await?;
        let config = pull::Config {
            durable_name: Some(Service::RestartCoordinator.name().to_owned()),
            filter_subject: self.subjects.event(None, "verdict"),
            ack_wait: REDELIVER_AFTER,
            // With more in flight a redelivery would come after later messages.
            max_ack_pending: 1,
            ..Default::default()
        };
        let messages = stream.create_consumer(config).await?.messages().await?;
        let stream_created_nanos =
            i64::try_from(stream.cached_info().created.unix_timestamp_nanos())?;
        Ok(Verdicts {
            bus: self.clone(),
            messages,
            stream_created_nanos,
        })
    }

    /// The last `past` events of one job or of all, and then the new ones.
    pub async fn events(&self, job: Option<&JobId>, past: u64) -> anyhow::Result<Events> {
        let stream = self.stream(Stream::Events).await?;
        let from = match job {
            Some(_) => DeliverPolicy::All,
            None => {
                let start_sequence = stream
                    .cached_info()
                    .state
                    .last_sequence
                    .saturating_sub(past)
                    + 1;
                DeliverPolicy::ByStartSequence { start_sequence }
            }
        };
        Ok(Events {
            reader: Bus::read(&stream, self.subjects.event(job, "*"), from).await?,
            past,
        })
    }
}

pub struct Verdicts {
    bus: Bus,
    messages: pull::Stream,
    stream_created_nanos: i64,
}

/// A verdict that is delivered again until it is acknowledged.
pub struct Delivery {
    /// Absent if it could not be decoded. It is then set aside as it is acknowledged.
    pub event: Option<Traced<v1::Event>>,
    pub position: Position,
    message: async_nats::jetstream::Message,
    damage: Option<prost::DecodeError>,
    bus: Bus,
}

impl Verdicts {
    /// Waits for the next verdict. Safe to cancel.
    pub async fn next(&mut self) -> anyhow::Result<Delivery> {
        let message = self
            .messages
            .next()
            .await
            .context("NATS closed the consumer")??;
        let sequence = message
            .info()
            .map_err(anyhow::Error::from_boxed)?
            .stream_sequence;
        let event = v1::Event::decode(message.payload.clone());
        Ok(Delivery {
            damage: event.as_ref().err().cloned(),
            bus: self.bus.clone(),
            event: event
                .ok()
                .map(|event| Traced::from_message(event, &message)),
            position: Position {
                stream_created_nanos: self.stream_created_nanos,
                sequence,
            },
            message,
        })
    }
}

impl Delivery {
    /// Keeps a verdict that makes no sense for a person to look at.
    pub async fn set_aside(&self, why: &(dyn std::fmt::Display + Sync)) -> anyhow::Result<()> {
        let (subject, payload) = (&self.message.subject, self.message.payload.clone());
        self.bus.set_aside(subject, payload, why).await
    }

    pub async fn acknowledge(self) -> anyhow::Result<()> {
        if let Some(damage) = &self.damage {
            self.set_aside(damage).await?;
        }
        self.message.ack().await.map_err(anyhow::Error::from_boxed)
    }
}

pub struct Events {
    reader: Reader,
    past: u64,
}

impl Events {
    /// The next past event; after those, with `follow`, the next new one.
    pub async fn next(&mut self, follow: bool) -> anyhow::Result<Option<v1::Event>> {
        loop {
            let stored = match self.reader.next_stored().await? {
                Some(stored) if stored.pending >= self.past => continue,
                Some(stored) => stored,
                None if follow => self.reader.next().await?,
                None => return Ok(None),
            };
            if let Some(event) = decode(&stored.message) {
                return Ok(Some(event));
            }
        }
    }
}
