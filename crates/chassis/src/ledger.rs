//! Commit, then act.
//!
//! A job's record is synced to sled and then written to a last-value subject with the sequence
//! that this instance last saw there. That write is both the replica and the fence: a new owner
//! rewrites every record before it acts, after which the old owner's writes are refused.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context as _, ensure};
use async_nats::jetstream::consumer::DeliverPolicy;
use async_nats::jetstream::message::PublishMessage;
use bytes::Bytes;
use prost::Message;
use serde::Serialize;
use serde::de::DeserializeOwned;
use weir_core::id::JobId;
use weir_proto::v1::Record;
use weir_proto::v1::record::{Outgoing, Position};

use crate::bus::{Bus, Stream};
use crate::store::{Stage, Store};
use crate::{Service, trace};

/// The version of the stored format.
const FORMAT: u32 = 1;

/// A job's new state, with the events that follow from it.
pub struct Commit {
    job: JobId,
    state: Vec<u8>,
    outbox: Vec<Outgoing>,
}

impl Commit {
    pub fn new(job: &JobId, state: &impl Serialize, outbox: Vec<Outgoing>) -> anyhow::Result<Self> {
        Ok(Self {
            job: job.clone(),
            state: rmp_serde::to_vec_named(state)?,
            outbox,
        })
    }
}

/// What the next commit of a job builds on.
#[derive(Default)]
struct Head {
    version: u64,
    /// Where NATS holds the record; 0 if nowhere.
    sequence: u64,
    position: Option<Position>,
}

/// One service's records. After any error it must be dropped and adopted anew.
pub struct Ledger {
    bus: Bus,
    store: Store,
    service: Service,
    epoch: u64,
    heads: HashMap<JobId, Head>,
}

impl Ledger {
    /// Takes over the newest record of each job, from NATS or from disk, writes it back to both
    /// under a new epoch, and sends what its last owner may not have sent.
    pub async fn adopt<State: DeserializeOwned>(
        bus: &Bus,
        store: &Store,
        service: Service,
    ) -> anyhow::Result<(Self, BTreeMap<JobId, State>)> {
        let mut heads: HashMap<JobId, Head> = HashMap::new();
        let mut newest = BTreeMap::new();
        let stream = bus.stream(Stream::Records).await?;
        let mut reader = Bus::read(
            &stream,
            bus.subjects.record(service, None),
            DeliverPolicy::All,
        )
        .await?;
        while let Some(stored) = reader.next_stored().await? {
            let record = Record::decode(stored.message.payload)
                .with_context(|| format!("the record at {} is damaged", stored.message.subject))?;
            let job = JobId::from(record.job.as_str());
            heads.entry(job.clone()).or_default().sequence = stored.sequence;
            newest.insert(job, record);
        }
        let mut epoch = 0;
        for (local, stage) in store.load()? {
            epoch = epoch.max(local.epoch);
            let job = JobId::from(local.job.as_str());
            let chosen = choose(local, stage, newest.remove(&job));
            newest.insert(job, chosen);
        }

        let mut states = BTreeMap::new();
        let mut commits = Vec::new();
        for (job, record) in newest {
            ensure!(
                record.format <= FORMAT,
                "the record of {job} has format {}, and this Weir reads up to {FORMAT}; run a newer Weir",
                record.format
            );
            let state = rmp_serde::from_slice(&record.state)
                .with_context(|| format!("cannot read the record of {job}"))?;
            states.insert(job.clone(), state);
            epoch = epoch.max(record.epoch);
            let head = heads.entry(job.clone()).or_default();
            (head.version, head.position) = (record.version, record.position);
            commits.push(Commit {
                job,
                state: record.state,
                outbox: record.outbox,
            });
        }
        let mut ledger = Self {
            bus: bus.clone(),
            store: store.clone(),
            service,
            epoch: epoch + 1,
            heads,
        };
        ledger.commit(commits).await?;
        Ok((ledger, states))
    }

    /// Higher than that of any earlier owner of a record that this one has.
    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    /// Whether the input at `position` is new to the job. If so, the job's next commit records it.
    pub fn advance(&mut self, job: &JobId, position: Position) -> bool {
        let Some(head) = self.heads.get_mut(job) else {
            return true;
        };
        let applied = head.position.is_some_and(|last| {
            last.stream_created_nanos == position.stream_created_nanos
                && last.sequence >= position.sequence
        });
        if !applied {
            head.position = Some(position);
        }
        !applied
    }

    /// Commits at most one record a job, and then sends their events.
    pub async fn commit(&mut self, commits: Vec<Commit>) -> anyhow::Result<()> {
        if commits.is_empty() {
            return Ok(());
        }
        let (mut versions, mut records, mut writes, mut events) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for Commit { job, state, outbox } in commits {
            let head = self.heads.entry(job.clone()).or_default();
            head.version += 1;
            events.extend(outbox.iter().map(publication));
            let (version, position) = (head.version, head.position);
            let record = Record {
                format: FORMAT,
                job: job.to_string(),
                version,
                epoch: self.epoch,
                position,
                outbox,
                state,
            };
            let record = Bytes::from(record.encode_to_vec());
            ensure!(
                record.len() < self.bus.client.max_payload(),
                "the record of {job} has {} bytes, more than NATS takes; raise its max_payload",
                record.len()
            );
            let write = PublishMessage::build()
                .payload(record.clone())
                .expected_last_subject_sequence(head.sequence);
            writes.push((self.bus.subjects.record(self.service, Some(&job)), write));
            records.push(record);
            versions.push((job, version));
        }
        self.store
            .save(versions.iter().map(|(job, _)| job).zip(&records))
            .await?;
        let sequences = self
            .bus
            .store_all(writes)
            .await
            .context("NATS did not accept a commit")?;
        for ((job, _), sequence) in versions.iter().zip(sequences) {
            self.heads.entry(job.clone()).or_default().sequence = sequence;
        }
        // Synced before any effect: should NATS lose the write, the disk must vouch for it.
        self.store.reached(Stage::Accepted, &versions)?;
        self.store.sync().await?;
        self.bus
            .store_all(events)
            .await
            .context("cannot publish an event")?;
        self.store.reached(Stage::Sent, &versions)
    }

    /// Drops a job's record for good.
    pub async fn forget(&mut self, job: &JobId) -> anyhow::Result<()> {
        let Some(head) = self.heads.remove(job) else {
            return Ok(());
        };
        self.store.remove(job)?;
        self.store.sync().await?;
        let subject = self.bus.subjects.record(self.service, Some(job));
        // Only up to this instance's own write, so a deposed owner cannot purge its successor's.
        self.bus
            .stream(Stream::Records)
            .await?
            .purge()
            .filter(subject)
            .sequence(head.sequence + 1)
            .await?;
        Ok(())
    }
}

fn publication(outgoing: &Outgoing) -> (String, PublishMessage) {
    let message = PublishMessage::build()
        .headers(trace::headers(outgoing.traceparent.as_deref()))
        .message_id(&outgoing.id)
        .payload(outgoing.payload.clone().into());
    (outgoing.subject.clone(), message)
}

/// Picks between the disk's record of a job and NATS's, without the events known to have gone out.
fn choose(mut local: Record, stage: Stage, remote: Option<Record>) -> Record {
    if stage == Stage::Sent {
        local.outbox.clear();
    }
    let Some(remote) = remote else { return local };
    // A tentative record shows that the version before it was accepted.
    let accepted = if stage == Stage::Tentative {
        local.version.saturating_sub(1)
    } else {
        local.version
    };
    let same = (local.version, local.epoch) == (remote.version, remote.epoch);
    if accepted > remote.version || (same && stage == Stage::Sent) {
        local
    } else {
        remote
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(version: u64, epoch: u64) -> Record {
        Record {
            version,
            epoch,
            outbox: vec![Outgoing::default()],
            ..Record::default()
        }
    }

    #[test]
    fn a_commit_that_nats_never_accepted_is_dropped() {
        assert_eq!(
            choose(record(6, 1), Stage::Tentative, Some(record(5, 1))),
            record(5, 1)
        );
    }

    #[test]
    fn the_disk_wins_where_nats_has_lost_an_accepted_commit() {
        assert_eq!(
            choose(record(6, 1), Stage::Accepted, Some(record(5, 1))),
            record(6, 1)
        );
        assert_eq!(
            choose(record(7, 1), Stage::Tentative, Some(record(5, 1))),
            record(7, 1)
        );
        assert_eq!(choose(record(6, 1), Stage::Tentative, None), record(6, 1));
    }

    #[test]
    fn a_later_owner_wins_over_the_disk() {
        assert_eq!(
            choose(record(6, 1), Stage::Tentative, Some(record(6, 2))),
            record(6, 2)
        );
        assert_eq!(
            choose(record(6, 1), Stage::Sent, Some(record(9, 2))),
            record(9, 2)
        );
    }

    #[test]
    fn events_are_sent_again_unless_they_are_known_to_have_gone_out() {
        assert_eq!(
            choose(record(6, 1), Stage::Accepted, Some(record(6, 1)))
                .outbox
                .len(),
            1
        );
        assert_eq!(
            choose(record(6, 1), Stage::Sent, Some(record(6, 1)))
                .outbox
                .len(),
            0
        );
    }
}
