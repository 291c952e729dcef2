//! Commit, then act.
//!
//! A job's record is synced to sled and then written to a last-value subject with the sequence
//! that this instance last saw there. That write is both the replica and the fence: a new owner
//! rewrites every record before it acts, after which the old owner's writes are refused.
//!
//! A job that has no record yet cannot be fenced that way. So an owner also claims the whole book
//! before it reads it, and the first commit of a job counts only if the claim still stands after.

use std::collections::{BTreeMap, HashMap, VecDeque};

use anyhow::Context as _;
use async_nats::header::NATS_MESSAGE_ID;
use async_nats::jetstream::message::PublishMessage;
use futures::{StreamExt, TryStreamExt, stream};
use prost::Message;
use serde::Serialize;
use serde::de::DeserializeOwned;
use weir_core::id::JobId;
use weir_proto::v1::Record;
use weir_proto::v1::record::{Outgoing, Position};

use crate::bus::{Bus, Stream};
use crate::record::{Book, CLAIM, FORMAT, KEEP_FORGOTTEN, Stage, millis};
use crate::store::Store;
use crate::{Service, clock, fault, trace};

const LOOKUPS_AT_ONCE: usize = 64;

/// A job's new state, with the events that follow from it.
pub struct Commit {
    job: JobId,
    /// Empty once the job is forgotten.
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
    born: u64,
    /// Where NATS holds the record; 0 if nowhere.
    sequence: u64,
    position: Option<Position>,
}

/// One service's records. After any error it must be dropped and adopted anew.
pub struct Ledger {
    bus: Bus,
    store: Store,
    claim: Record,
    heads: HashMap<JobId, Head>,
    /// Oldest first: when each job was forgotten, and the version that says so.
    forgotten: VecDeque<(u64, JobId, u64)>,
}

impl Ledger {
    /// Takes over the newest record of each job, from NATS or from disk, writes it back to both
    /// under a new epoch, and sends what its last owner may not have sent.
    pub async fn adopt<State: DeserializeOwned>(
        bus: &Bus,
        store: &Store,
        service: Service,
    ) -> anyhow::Result<(Self, BTreeMap<JobId, State>)> {
        let on_disk = store.load()?;
        let mut ledger = Self::claim(bus, store, &on_disk).await?;
        let (book, _) = Book::read(bus, store.book()).await?;
        let mut records = newest(&book, on_disk, store)?;

        let mut states = BTreeMap::new();
        for record in &mut records {
            let job = JobId::from(record.job.as_str());
            ledger.claim.epoch = ledger.claim.epoch.max(record.epoch.saturating_add(1));
            if !record.state.is_empty() {
                match rmp_serde::from_slice(&record.state) {
                    Ok(state) => drop(states.insert(job.clone(), state)),
                    // The error could quote a secret. The record stays, for a Weir that can read it.
                    Err(_) => {
                        let subject = bus.subjects.record(store.book(), Some(&job));
                        let why = format!("the {service} cannot read its record of {job}");
                        bus.set_aside(&subject, record.encode_to_vec().into(), &why)
                            .await?;
                    }
                }
            }
            let head = Head {
                version: record.version,
                born: record.born,
                sequence: book.sequence(&record.job),
                position: record.position,
            };
            ledger.heads.insert(job, head);
        }
        let mut records: Vec<_> = stream::iter(records)
            .map(|record| ledger.without_sent(record))
            .buffer_unordered(LOOKUPS_AT_ONCE)
            .try_collect()
            .await?;
        records.sort_by_key(|record| record.written);
        // The versions stay, so that a disk which knows more still wins later.
        for record in &mut records {
            (record.format, record.epoch) = (FORMAT, ledger.epoch());
        }
        let writes = ledger.writes_of(&records)?;
        store.save(&records)?;
        store.reached(Stage::Accepted, &records)?;
        ledger.replicate(&records, writes).await?;
        store.sync().await?;
        ledger.send(&records).await?;
        ledger.drop_long_forgotten().await?;
        Ok((ledger, states))
    }

    async fn claim(bus: &Bus, store: &Store, on_disk: &[(Record, Stage)]) -> anyhow::Result<Self> {
        let (last, sequence) = bus.claim(store.book()).await?;
        let epochs = on_disk.iter().map(|(record, _)| record.epoch);
        let highest = epochs.fold(last.epoch, u64::max);
        let claim = Record {
            format: FORMAT,
            job: CLAIM.to_owned(),
            // The time keeps epochs rising even where every earlier one has been lost.
            epoch: millis(clock::now()).max(highest.saturating_add(1)),
            ..Record::default()
        };
        let write = bus.write_of(store.book(), &claim, sequence)?;
        let claimed = bus.store_all(vec![write]).await;
        let head = |sequence| Head {
            sequence,
            ..Head::default()
        };
        let claimed = claimed.context("NATS did not accept the takeover")?;
        Ok(Self {
            bus: bus.clone(),
            store: store.clone(),
            claim,
            heads: (claimed.into_iter().map(|it| (CLAIM.into(), head(it)))).collect(),
            forgotten: VecDeque::new(),
        })
    }

    /// Empties the outbox if NATS shows that it has gone out.
    async fn without_sent(&self, mut record: Record) -> anyhow::Result<Record> {
        if let Some(outgoing) = record.outbox.last() {
            let last = self.bus.last(Stream::Events, &outgoing.subject).await?;
            let id = last.as_ref().and_then(|it| it.headers.get(NATS_MESSAGE_ID));
            if id.is_some_and(|id| id.as_str() == outgoing.id) {
                record.outbox.clear();
            }
        }
        Ok(record)
    }

    /// Higher than that of any earlier owner.
    pub fn epoch(&self) -> u64 {
        self.claim.epoch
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
        let (epoch, written) = (self.epoch(), millis(clock::now()));
        let next = |Commit { job, state, outbox }| {
            let head = self.heads.entry(JobId::clone(&job)).or_default();
            if head.version == 0 {
                head.born = epoch;
            }
            head.version += 1;
            Record {
                format: FORMAT,
                job: job.to_string(),
                version: head.version,
                epoch,
                born: head.born,
                written,
                position: head.position,
                outbox,
                state,
            }
        };
        let records: Vec<_> = commits.into_iter().map(next).collect();
        let writes = self.writes_of(&records)?;
        fault::after("deciding");
        self.store.save(&records)?;
        self.store.sync().await?;
        fault::after("saving");
        self.replicate(&records, writes).await?;
        fault::after("replicating");
        // Synced before any effect: should NATS lose the write, the disk must vouch for it.
        self.store.reached(Stage::Accepted, &records)?;
        self.store.sync().await?;
        fault::after("confirming");
        self.send(&records).await?;
        fault::after("publishing");
        Ok(())
    }

    /// Drops a job's state for good. That is a commit too, or an old disk would bring the job back.
    pub async fn forget(&mut self, job: &JobId) -> anyhow::Result<()> {
        if self.heads.contains_key(job) {
            let (job, state, outbox) = (job.clone(), Vec::new(), Vec::new());
            self.commit(vec![Commit { job, state, outbox }]).await?;
        }
        self.drop_long_forgotten().await
    }

    fn writes_of(&self, records: &[Record]) -> anyhow::Result<Vec<(String, PublishMessage)>> {
        let sequence = |job: &str| self.heads.get(job).map_or(0, |head| head.sequence);
        let any_first = records.iter().any(|record| sequence(&record.job) == 0);
        let all = records.iter().chain(any_first.then_some(&self.claim));
        all.map(|it| self.bus.write_of(self.store.book(), it, sequence(&it.job)))
            .collect()
    }

    async fn replicate(
        &mut self,
        records: &[Record],
        writes: Vec<(String, PublishMessage)>,
    ) -> anyhow::Result<()> {
        let sequences = self.bus.store_all(writes).await;
        let sequences = sequences.context("NATS did not accept a commit")?;
        for (record, sequence) in records.iter().chain([&self.claim]).zip(sequences) {
            let job = JobId::from(record.job.as_str());
            if record.state.is_empty() && record.job != CLAIM {
                let forgotten = (record.written, job.clone(), record.version);
                self.forgotten.push_back(forgotten);
            }
            self.heads.entry(job).or_default().sequence = sequence;
        }
        Ok(())
    }

    async fn send(&self, records: &[Record]) -> anyhow::Result<()> {
        let events = records.iter().flat_map(|record| &record.outbox);
        let sent = self.bus.store_all(events.map(publication).collect()).await;
        sent.context("cannot publish an event")?;
        self.store.reached(Stage::Sent, records)
    }

    async fn drop_long_forgotten(&mut self) -> anyhow::Result<()> {
        let long_ago = millis(clock::now() - KEEP_FORGOTTEN);
        while let Some((_, job, version)) = self.forgotten.pop_front_if(|it| it.0 < long_ago) {
            let Some(head) = self.heads.get(&job).filter(|head| head.version == version) else {
                continue;
            };
            let subject = self.bus.subjects.record(self.store.book(), Some(&job));
            let stream = self.bus.stream(Stream::Records).await?;
            // Only up to this instance's own write, so a deposed owner cannot purge its successor's.
            let purge = stream.purge().filter(subject).sequence(head.sequence + 1);
            purge.await?;
            self.store.remove(job.as_str())?;
            self.heads.remove(&job);
        }
        Ok(())
    }
}

/// The better of NATS's and the disk's record of each job.
fn newest(
    book: &Book,
    on_disk: Vec<(Record, Stage)>,
    store: &Store,
) -> anyhow::Result<Vec<Record>> {
    let mut newest = book.records.clone();
    for (mut local, stage) in on_disk {
        let same = |it: &Record| (it.version, it.epoch) == (local.version, local.epoch);
        let remote = book.records.get(&local.job);
        if book.lacks(&local, stage) || remote.is_some_and(same) {
            if stage == Stage::Sent {
                local.outbox.clear();
            }
            newest.insert(local.job.clone(), local);
        } else if remote.is_none() {
            store.remove(&local.job)?;
        }
    }
    Ok(newest.into_values().collect())
}

fn publication(outgoing: &Outgoing) -> (String, PublishMessage) {
    let message = PublishMessage::build()
        .headers(trace::headers(outgoing.traceparent.as_deref()))
        .message_id(&outgoing.id)
        .payload(outgoing.payload.clone().into());
    (outgoing.subject.clone(), message)
}
