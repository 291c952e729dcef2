//! The connection to NATS, and the streams that Weir keeps there.

use std::time::Duration;

use anyhow::Context as _;
use async_nats::jetstream;
use async_nats::jetstream::consumer::{DeliverPolicy, pull};
use async_nats::jetstream::message::{PublishMessage, StreamMessage};
use async_nats::jetstream::stream::{self, LastRawMessageErrorKind, StorageType};
use bytes::Bytes;
use futures::StreamExt;

pub use crate::nats::Nats;
use crate::subject::Subjects;
use crate::{fault, metrics, nats};

const EVENTS_MAX_AGE: Duration = Duration::from_hours(7 * 24);
const EVENTS_MAX_BYTES: i64 = 256 << 20;
const REJECTED_MAX_BYTES: i64 = 16 << 20;
/// How long a stream may stay silent while it is read to its end.
pub(crate) const READ_TIMEOUT: Duration = Duration::from_secs(10);
/// Publishes whose acknowledgements are awaited together.
const PIPELINE: usize = 256;

#[derive(Clone, Copy)]
pub(crate) enum Stream {
    /// Verdicts and changes, in order.
    Events,
    /// The last state of each job.
    Jobs,
    /// The last record of each job, for each service.
    Records,
    Leases,
    /// Messages that could not be read, for a person to look at.
    Rejected,
}

impl Stream {
    const ALL: [Self; 5] = [
        Self::Events,
        Self::Jobs,
        Self::Records,
        Self::Leases,
        Self::Rejected,
    ];

    fn kind(self) -> &'static str {
        match self {
            Self::Events => "events",
            Self::Jobs => "jobs",
            Self::Records => "records",
            Self::Leases => "leases",
            Self::Rejected => "rejected",
        }
    }
}

#[derive(Clone)]
pub struct Bus {
    pub(crate) client: async_nats::Client,
    pub(crate) jetstream: jetstream::Context,
    pub(crate) subjects: Subjects,
    pub(crate) replicas: usize,
}

impl Bus {
    /// Connects, and from then on reconnects by itself.
    pub async fn connect(nats: &Nats, namespace: &str) -> anyhow::Result<Self> {
        let client = nats.connect().await?;
        Ok(Self {
            jetstream: jetstream::new(client.clone()),
            replicas: nats::replicas(nats.replicas, &client.server_info())?,
            client,
            subjects: Subjects::new(namespace),
        })
    }

    pub fn is_connected(&self) -> bool {
        self.client.connection_state() == async_nats::connection::State::Connected
    }

    /// Creates the streams that are missing, and gives more replicas to those that have too few.
    pub async fn prepare(&self) -> anyhow::Result<()> {
        let prepare = async |stream: Stream| {
            let found = self
                .jetstream
                .get_or_create_stream(self.config_of(stream))
                .await;
            let found = found.with_context(|| {
                let needs = match self.replicas {
                    1 => "is JetStream on (nats-server -js)".to_owned(),
                    replicas => format!("are {replicas} nodes with JetStream up"),
                };
                format!("cannot create the {} stream; {needs}?", stream.kind())
            })?;
            self.replicate(&found).await
        };
        futures::future::try_join_all(Stream::ALL.map(prepare)).await?;
        Ok(())
    }

    /// It never lowers the number, which an operator may have raised.
    pub(crate) async fn replicate(&self, stream: &stream::Stream) -> anyhow::Result<()> {
        let mut config = stream.cached_info().config.clone();
        let replicas = config.num_replicas.max(self.replicas);
        nats::check_replicas(replicas, &self.client.server_info())?;
        if std::mem::replace(&mut config.num_replicas, replicas) < replicas {
            let updated = self.jetstream.update_stream(&config).await;
            updated.with_context(|| format!("cannot give {} {replicas} replicas", config.name))?;
        }
        Ok(())
    }

    /// Counts a stored message that cannot be read, and keeps a copy of it.
    pub(crate) async fn set_aside(
        &self,
        subject: &str,
        payload: Bytes,
        why: &(dyn std::fmt::Display + Sync),
    ) -> anyhow::Result<()> {
        metrics::UNDECODABLE.add(1, &[]);
        let stream = self.subjects.stream(Stream::Rejected.kind());
        tracing::error!(subject, %why, stream, "set a message aside");
        let copy = PublishMessage::build().payload(payload);
        let subject = self.subjects.under(Stream::Rejected.kind(), subject);
        self.store_all(vec![(subject, copy)]).await.map(drop)
    }

    fn config_of(&self, stream: Stream) -> stream::Config {
        let named = stream::Config {
            name: self.subjects.stream(stream.kind()),
            subjects: vec![self.subjects.under(stream.kind(), ">")],
            num_replicas: self.replicas,
            ..Default::default()
        };
        match stream {
            Stream::Events => stream::Config {
                max_age: EVENTS_MAX_AGE,
                max_bytes: EVENTS_MAX_BYTES,
                ..named
            },
            Stream::Jobs | Stream::Records => stream::Config {
                max_messages_per_subject: 1,
                ..named
            },
            // A server that restarts may have lost acknowledged writes. Losing the leases with
            // them makes every service compare NATS with its own store again. Replicas cover for
            // each other's loss, and need a disk to do so safely.
            Stream::Leases => stream::Config {
                max_messages_per_subject: 1,
                storage: if self.replicas == 1 {
                    StorageType::Memory
                } else {
                    StorageType::File
                },
                ..named
            },
            Stream::Rejected => stream::Config {
                max_age: EVENTS_MAX_AGE,
                max_bytes: REJECTED_MAX_BYTES,
                ..named
            },
        }
    }

    pub(crate) async fn stream(&self, stream: Stream) -> anyhow::Result<stream::Stream> {
        let found = self
            .jetstream
            .get_stream(self.subjects.stream(stream.kind()))
            .await;
        found.with_context(|| format!("cannot open the {} stream", stream.kind()))
    }

    /// The newest message on the subjects that match `filter`.
    pub(crate) async fn last(
        &self,
        stream: Stream,
        filter: &str,
    ) -> anyhow::Result<Option<StreamMessage>> {
        let name = self.subjects.stream(stream.kind());
        Self::last_in(&self.jetstream.get_stream_no_info(name).await?, filter).await
    }

    async fn last_in<Info>(
        stream: &stream::Stream<Info>,
        filter: &str,
    ) -> anyhow::Result<Option<StreamMessage>> {
        match stream.get_last_raw_message_by_subject(filter).await {
            Ok(message) => Ok(Some(message)),
            Err(error) if error.kind() == LastRawMessageErrorKind::NoMessageFound => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// Publishes in order, and returns the stream sequence that each message was given.
    pub(crate) async fn store_all(
        &self,
        messages: Vec<(String, PublishMessage)>,
    ) -> anyhow::Result<Vec<u64>> {
        let mut sequences = Vec::with_capacity(messages.len());
        let mut messages = messages.into_iter().peekable();
        while messages.peek().is_some() {
            let mut acks = Vec::new();
            for (subject, message) in messages.by_ref().take(PIPELINE) {
                acks.push(self.jetstream.send_publish(subject, message).await?);
            }
            for ack in acks {
                sequences.push(match ack.await {
                    Err(error) if is_being_stored(&error) => 0,
                    ack => ack?.sequence,
                });
            }
        }
        Ok(sequences)
    }

    /// Reads the messages that match `filter` in order, those stored already and then new ones.
    pub(crate) async fn read(
        stream: &stream::Stream,
        filter: String,
        from: DeliverPolicy,
    ) -> anyhow::Result<Reader> {
        let end = Self::last_in(stream, &filter)
            .await?
            .map(|message| message.sequence);
        let keeps_last_values = stream.cached_info().config.max_messages_per_subject == 1;
        let replaceable = keeps_last_values.then(|| (stream.clone(), filter.clone()));
        let config = pull::OrderedConfig {
            filter_subject: filter,
            deliver_policy: from,
            ..Default::default()
        };
        let consumer = stream.create_consumer(config).await?;
        // The consumer may sit on a replica that lags, so only the leader's word ends the reading.
        let end = end.filter(|&end| match from {
            DeliverPolicy::ByStartSequence { start_sequence } => end >= start_sequence,
            _ => true,
        });
        Ok(Reader {
            messages: consumer.messages().await?,
            end,
            replaceable,
        })
    }
}

pub(crate) struct Reader {
    messages: pull::Ordered,
    /// The sequence of the last message that was stored already, until it has been read.
    end: Option<u64>,
    /// The stream and filter, if a write removes the subject's message before it. One that is
    /// removed unread is then found only past the end.
    replaceable: Option<(stream::Stream, String)>,
}

/// A stored message.
pub(crate) struct Stored {
    pub(crate) message: async_nats::Message,
    pub(crate) sequence: u64,
    /// How many more were waiting behind it.
    pub(crate) pending: u64,
}

impl Reader {
    /// The next of the messages that were stored when reading began, or of those that replaced them.
    pub(crate) async fn next_stored(&mut self) -> anyhow::Result<Option<Stored>> {
        let Some(end) = self.end else { return Ok(None) };
        let stored = tokio::time::timeout(READ_TIMEOUT, self.next())
            .await
            .context("NATS stopped delivering")??;
        if stored.sequence >= end {
            self.end = match &self.replaceable {
                Some((stream, filter)) if stored.pending > 0 => {
                    let last = Bus::last_in(stream, filter).await?.map(|it| it.sequence);
                    last.filter(|&last| last > stored.sequence)
                }
                _ => None,
            };
        }
        Ok(Some(stored))
    }

    /// Waits for the next message. Safe to cancel.
    pub(crate) async fn next(&mut self) -> anyhow::Result<Stored> {
        let message = self
            .messages
            .next()
            .await
            .context("NATS closed the stream")??;
        let info = message.info().map_err(anyhow::Error::from_boxed)?;
        let (sequence, pending) = (info.stream_sequence, info.pending);
        Ok(Stored {
            message: message.message,
            sequence,
            pending,
        })
    }
}

/// Decodes a message, or says in the log that it was skipped: one bad message must not stop the rest.
pub(crate) fn decode<M: prost::Message + Default>(message: &async_nats::Message) -> Option<M> {
    M::decode(message.payload.clone())
        .inspect_err(|error| {
            metrics::UNDECODABLE.add(1, &[]);
            tracing::warn!(subject = message.subject.as_str(), %error, "skipped an undecodable message");
        })
        .ok()
}

/// Only events have ids. After an election a cluster can say this of one for a long time, and no
/// service should wait for it: a verdict is repeated, and a change is in its job's history.
fn is_being_stored(error: &jetstream::context::PublishError) -> bool {
    let refusal = std::error::Error::source(error).and_then(|it| it.downcast_ref());
    refusal.map(jetstream::Error::error_code)
        == Some(jetstream::ErrorCode::STREAM_DUPLICATE_MESSAGE_CONFLICT)
}

/// A message that NATS refuses unless the last one on its subject is at `sequence`; 0 for none.
pub(crate) fn expecting(sequence: u64) -> PublishMessage {
    if fault::is_fenced() {
        PublishMessage::build().expected_last_subject_sequence(sequence)
    } else {
        PublishMessage::build()
    }
}
