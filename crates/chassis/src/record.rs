//! Records as NATS holds them, and the choice between two copies of one.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::Duration;

use anyhow::ensure;
use async_nats::jetstream::consumer::DeliverPolicy;
use async_nats::jetstream::message::PublishMessage;
use bytes::Bytes;
use prost::Message;
use serde::Serialize;
use serde::de::DeserializeOwned;
use weir_core::time::Time;
use weir_proto::v1::Record;

use crate::bus::{Bus, Reader, Stored, Stream, expecting};
use crate::{clock, subject};

/// The version of all that Weir stores. It rises when an older Weir would misread something.
pub(crate) const FORMAT: u32 = 2;
/// The record by which an owner claims a whole book. No cluster has an empty name.
pub(crate) const CLAIM: &str = "/owner";
/// How long NATS says that a job is forgotten, for disks that have not heard.
pub(crate) const KEEP_FORGOTTEN: Duration = Duration::from_hours(7 * 24);
/// Room in a NATS message for its headers.
const HEADER_BYTES: usize = 256;

/// How far the commit of a record has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    /// On disk, but NATS may not have it.
    Tentative,
    Accepted,
    /// Its outbox has gone out.
    Sent,
}

#[derive(Debug, thiserror::Error)]
#[error("{of} has format {format}, and this Weir reads up to {FORMAT}; run a newer Weir")]
pub(crate) struct NewerFormat {
    of: String,
    format: u32,
}

pub(crate) fn check_format(format: u32, of: &dyn Display) -> Result<(), NewerFormat> {
    if format > FORMAT {
        let of = of.to_string();
        return Err(NewerFormat { of, format });
    }
    Ok(())
}

/// A state as the present format holds it.
pub(crate) fn pack(state: &impl Serialize) -> anyhow::Result<Bytes> {
    Ok(lz4_flex::block::compress_prepend_size(&rmp_serde::to_vec_named(state)?).into())
}

pub(crate) fn unpack<State: DeserializeOwned>(record: &Record) -> anyhow::Result<State> {
    Ok(match record.format {
        ..=1 => rmp_serde::from_slice(&record.state)?,
        _ => rmp_serde::from_slice(&lz4_flex::block::decompress_size_prepended(&record.state)?)?,
    })
}

pub(crate) fn millis(time: Time) -> u64 {
    time.since(Time::default()).as_millis() as u64
}

/// One book of records: all that one ledger holds.
pub(crate) struct Book {
    pub(crate) records: BTreeMap<String, Record>,
    sequences: BTreeMap<String, u64>,
    /// When the stream was created, in milliseconds.
    created: u64,
    name: String,
    bus: Bus,
}

impl Book {
    /// Reads what NATS holds, and returns the reader of what comes after.
    pub(crate) async fn read(bus: &Bus, name: &str) -> anyhow::Result<(Self, Reader)> {
        let stream = bus.stream(Stream::Records).await?;
        let filter = bus.subjects.record(name, None);
        let mut reader = Bus::read(&stream, filter, DeliverPolicy::All).await?;
        let created = stream.cached_info().created.unix_timestamp();
        let mut book = Self {
            records: BTreeMap::new(),
            sequences: BTreeMap::new(),
            created: millis(Time::from_secs(created)),
            name: name.to_owned(),
            bus: bus.clone(),
        };
        while let Some(stored) = reader.next_stored().await? {
            if let Some(record) = bus.record_in(&stored).await? {
                book.sequences.insert(record.job.clone(), stored.sequence);
                book.records.insert(record.job.clone(), record);
            }
        }
        Ok((book, reader))
    }

    /// Where NATS holds the job's record; 0 if nowhere.
    pub(crate) fn sequence(&self, job: &str) -> u64 {
        self.sequences.get(job).copied().unwrap_or(0)
    }

    /// Whether NATS has lost what the disk's record says.
    pub(crate) fn lacks(&self, local: &Record, stage: Stage) -> bool {
        let remote = self.records.get(&local.job);
        let long_ago = millis(clock::now() - KEEP_FORGOTTEN);
        // The stream once held it, so the job has been forgotten, and even that has been dropped.
        let is_dropped = remote.is_none() && (self.created..long_ago).contains(&local.written);
        !is_dropped && is_newer(local, stage, remote)
    }

    /// Puts records in place of those that were read.
    pub(crate) async fn replace(&self, records: &[Record]) -> anyhow::Result<()> {
        let write = |it: &Record| self.bus.write_of(&self.name, it, self.sequence(&it.job));
        let writes = records.iter().map(write).collect::<Result<_, _>>()?;
        self.bus.store_all(writes).await.map(drop)
    }
}

/// Whether two records are copies of one commit. A takeover changes only the epoch.
pub(crate) fn is_same(one: &Record, other: &Record) -> bool {
    let commit = |it: &Record| (it.born, it.version, it.written);
    commit(one) == commit(other)
}

fn is_newer(local: &Record, stage: Stage, remote: Option<&Record>) -> bool {
    // A tentative record shows that the version before it was accepted.
    let accepted = local
        .version
        .saturating_sub((stage == Stage::Tentative).into());
    // At equal versions, a record that was begun later was begun in ignorance of the other.
    remote.map_or(accepted > 0, |remote| {
        (accepted, remote.born) > (remote.version, local.born)
    })
}

impl Bus {
    /// The job's record in a message, unless it is the claim or is damaged.
    pub(crate) async fn record_in(&self, stored: &Stored) -> anyhow::Result<Option<Record>> {
        let Stored {
            message, sequence, ..
        } = stored;
        if let Ok(record) = Record::decode(message.payload.clone()) {
            check_format(record.format, &"a record in NATS")?;
            let job = record.job.as_str().into();
            if message.subject.ends_with(&subject::job_tokens(Some(&job))) {
                return Ok(Some(record).filter(|record| record.job != CLAIM));
            }
        }
        let why = "a record in NATS is damaged";
        self.set_aside(&message.subject, message.payload.clone(), &why)
            .await?;
        // It would otherwise refuse the job's next write, which expects an empty subject.
        let stream = self.stream(Stream::Records).await?;
        let purge = stream.purge().filter(message.subject.as_str());
        purge.sequence(sequence + 1).await?;
        Ok(None)
    }

    /// A write that NATS refuses unless the job's last record is the one at `sequence`.
    pub(crate) fn write_of(
        &self,
        book: &str,
        record: &Record,
        sequence: u64,
    ) -> anyhow::Result<(String, PublishMessage)> {
        let (job, bytes) = (record.job.as_str(), record.encode_to_vec());
        ensure!(
            bytes.len() + HEADER_BYTES <= self.client.max_payload(),
            "the record of {job} has {} bytes, more than NATS takes; raise its max_payload",
            bytes.len()
        );
        let subject = self.subjects.record(book, Some(&job.into()));
        Ok((subject, expecting(sequence).payload(bytes.into())))
    }

    /// The book's last claim, and where it is. It is an error if a newer Weir made it.
    pub(crate) async fn claim(&self, book: &str) -> anyhow::Result<(Record, u64)> {
        let subject = self.subjects.record(book, Some(&CLAIM.into()));
        let Some(last) = self.last(Stream::Records, &subject).await? else {
            return Ok(Default::default());
        };
        let claim = Record::decode(last.payload).unwrap_or_default();
        check_format(claim.format, &format_args!("the {book}'s state in NATS"))?;
        Ok((claim, last.sequence))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn disk_wins(version: u64, stage: Stage, remote: Option<u64>) -> bool {
        let record = |version| Record {
            version,
            ..Record::default()
        };
        is_newer(&record(version), stage, remote.map(record).as_ref())
    }

    #[test]
    fn a_commit_that_nats_never_accepted_is_dropped() {
        assert!(!disk_wins(6, Stage::Tentative, Some(5)));
        assert!(!disk_wins(1, Stage::Tentative, None));
    }

    #[test]
    fn the_disk_wins_where_nats_has_lost_an_accepted_commit() {
        assert!(disk_wins(6, Stage::Accepted, Some(5)));
        assert!(disk_wins(7, Stage::Tentative, Some(5)));
        assert!(disk_wins(6, Stage::Tentative, None));
        assert!(disk_wins(1, Stage::Sent, None));
    }

    #[test]
    fn a_later_owner_wins_over_the_disk() {
        assert!(!disk_wins(6, Stage::Accepted, Some(6)));
        assert!(!disk_wins(6, Stage::Sent, Some(9)));
    }
}
