//! Commit, then act.
//!
//! A job's record is synced to sled and then written to a last-value subject with the sequence
//! that this instance last saw there. That write is both the replica and the fence. An owner also
//! claims the whole book before it reads it, and a commit counts only if the claim still stands after.
//!
//! A deposed owner can therefore act on nothing, but may still get one record in. Where a new owner
//! acts on records as they stand, it rewrites them first, so that such a write is refused too.

use std::collections::{BTreeMap, HashMap, VecDeque};

use anyhow::Context as _;
use async_nats::header::NATS_MESSAGE_ID;
use async_nats::jetstream::message::PublishMessage;
use bytes::Bytes;
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use prost::Message;
use serde::Serialize;
use serde::de::DeserializeOwned;
use weir_core::id::JobId;
use weir_proto::v1::Record;
use weir_proto::v1::record::{Outgoing, Position};

use crate::bus::{Bus, Stream};
use crate::record::{self, Book, CLAIM, FORMAT, KEEP_FORGOTTEN, Stage, is_same, millis};
use crate::store::Store;
use crate::{Service, clock, fault, trace};

const LOOKUPS_AT_ONCE: usize = 64;
/// So that a takeover does not hold several copies of all records.
const ADOPTED_AT_ONCE: usize = 256;

/// What sets off a service's effects.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Acting {
    /// Its records as they stand.
    OnRecords,
    /// Only a commit, which is refused if another owner has written the record since it was read.
    OnCommits,
}

/// Which copies of a record are up to date.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Held {
    InNats,
    OnDisk,
    Both,
}

/// A job's new state, with the events that follow from it.
pub struct Commit {
    job: JobId,
    /// Empty once the job is forgotten.
    state: Bytes,
    outbox: Vec<Outgoing>,
}

impl Commit {
    pub fn new(job: &JobId, state: &impl Serialize, outbox: Vec<Outgoing>) -> anyhow::Result<Self> {
        Ok(Self {
            job: job.clone(),
            state: record::pack(state)?,
            outbox,
        })
    }

    /// Drops a job's state for good. That is a commit too, or an old disk would bring the job back.
    pub fn forget(job: &JobId) -> Self {
        Self {
            job: job.clone(),
            state: Bytes::new(),
            outbox: Vec::new(),
        }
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
    /// Takes over the newest record of each job, from NATS or from disk, brings both up to date, and
    /// sends what its last owner may not have sent.
    pub async fn adopt<State: DeserializeOwned>(
        bus: &Bus,
        store: &Store,
        service: Service,
        acting: Acting,
    ) -> anyhow::Result<(Self, BTreeMap<JobId, State>)> {
        let on_disk = store.outlines()?;
        let (last_claim, sequence) = bus.claim(store.book()).await?;
        // An owner of the first format does not check its claim when it commits.
        let acting = match last_claim.format {
            ..=1 => Acting::OnRecords,
            _ => acting,
        };
        let epochs = on_disk.iter().map(|(record, _)| record.epoch);
        let highest_epoch = epochs.fold(last_claim.epoch, u64::max);
        let mut ledger = Self::claim(bus, store, highest_epoch, sequence).await?;
        let (mut book, _) = Book::read(bus, store.book()).await?;
        let mut records = newest(&mut book, on_disk, store)?;
        for (record, _) in &records {
            ledger.claim.epoch = ledger.claim.epoch.max(record.epoch.saturating_add(1));
            let head = Head {
                version: record.version,
                born: record.born,
                sequence: book.sequence(&record.job),
                position: record.position,
            };
            ledger.heads.insert(record.job.as_str().into(), head);
        }
        store.save(std::slice::from_ref(&ledger.claim))?;

        records.sort_by_key(|(record, _)| record.written);
        let (mut records, mut states) = (records.into_iter().peekable(), BTreeMap::new());
        while records.peek().is_some() {
            let batch: Vec<_> = records.by_ref().take(ADOPTED_AT_ONCE).collect();
            for (record, _) in batch.iter().filter(|(it, _)| !it.state.is_empty()) {
                let job = JobId::from(record.job.as_str());
                match record::unpack(record) {
                    Ok(state) => drop(states.insert(job, state)),
                    // The error could quote a secret. The record stays, for a Weir that can read it.
                    Err(_) => {
                        let subject = bus.subjects.record(store.book(), Some(&job));
                        let why = format!("the {service} cannot read its record of {job}");
                        bus.set_aside(&subject, record.encode_to_vec().into(), &why)
                            .await?;
                    }
                }
            }
            ledger.take_over(batch, acting).await?;
        }
        store.sync().await?;
        ledger.drop_long_forgotten().await?;
        Ok((ledger, states))
    }

    async fn take_over(
        &mut self,
        batch: Vec<(Record, Held)>,
        acting: Acting,
    ) -> anyhow::Result<()> {
        let check = |(record, held): (Record, Held)| {
            let had_outbox = !record.outbox.is_empty();
            (self.without_sent(record)).map_ok(move |record| (record, held, had_outbox))
        };
        let checked: Vec<_> = stream::iter(batch)
            .map(check)
            .buffered(LOOKUPS_AT_ONCE)
            .try_collect()
            .await?;
        let (mut for_disk, mut for_nats) = (Vec::new(), Vec::new());
        for (mut record, held, had_outbox) in checked {
            if acting == Acting::OnRecords || held == Held::OnDisk || !record.outbox.is_empty() {
                // The version stays, so that a disk which knows more still wins later.
                record.epoch = self.epoch();
                for_nats.push(record.clone());
            } else {
                self.note_if_forgotten(&record);
            }
            for_disk.extend((held != Held::Both || had_outbox).then_some(record));
        }
        let writes = self.writes_of(&for_nats)?;
        self.store.save(&for_disk)?;
        self.store.reached(Stage::Accepted, &for_disk)?;
        self.replicate(&for_nats, writes).await?;
        if for_disk.iter().any(|record| !record.outbox.is_empty()) {
            self.store.sync().await?;
        }
        self.send(&for_disk).await
    }

    /// Replaces the claim that NATS holds at `sequence`.
    async fn claim(bus: &Bus, store: &Store, highest: u64, sequence: u64) -> anyhow::Result<Self> {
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
    pub async fn commit(&mut self, mut commits: Vec<Commit>) -> anyhow::Result<()> {
        commits.retain(|it| !it.state.is_empty() || self.heads.contains_key(&it.job));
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
        if records.iter().any(|record| record.state.is_empty()) {
            self.drop_long_forgotten().await?;
        }
        Ok(())
    }

    fn writes_of(&self, records: &[Record]) -> anyhow::Result<Vec<(String, PublishMessage)>> {
        let sequence = |job: &str| self.heads.get(job).map_or(0, |head| head.sequence);
        let all = records.iter().chain([&self.claim]);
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
            self.heads.entry(job).or_default().sequence = sequence;
        }
        records.iter().for_each(|it| self.note_if_forgotten(it));
        Ok(())
    }

    fn note_if_forgotten(&mut self, record: &Record) {
        if record.state.is_empty() {
            let job = record.job.as_str().into();
            (self.forgotten).push_back((record.written, job, record.version));
        }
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

/// The better of NATS's and the disk's record of each job. It takes the records out of `book`.
fn newest(
    book: &mut Book,
    on_disk: Vec<(Record, Stage)>,
    store: &Store,
) -> anyhow::Result<Vec<(Record, Held)>> {
    let mut newest = Vec::new();
    for (local, stage) in on_disk.into_iter().filter(|(it, _)| it.job != CLAIM) {
        let is_lost = book.lacks(&local, stage);
        let (mut record, held) = match book.records.remove(&local.job) {
            _ if is_lost => (store.fill_in(local)?, Held::OnDisk),
            Some(remote) if is_same(&remote, &local) && stage != Stage::Tentative => {
                (remote, Held::Both)
            }
            Some(remote) => (remote, Held::InNats),
            None => {
                store.remove(&local.job)?;
                continue;
            }
        };
        if stage == Stage::Sent && held != Held::InNats {
            record.outbox.clear();
        }
        newest.push((record, held));
    }
    let rest = std::mem::take(&mut book.records).into_values();
    newest.extend(rest.map(|record| (record, Held::InNats)));
    Ok(newest)
}

fn publication(outgoing: &Outgoing) -> (String, PublishMessage) {
    let message = PublishMessage::build()
        .headers(trace::headers(outgoing.traceparent.as_deref()))
        .message_id(&outgoing.id)
        .payload(outgoing.payload.clone().into());
    (outgoing.subject.clone(), message)
}
