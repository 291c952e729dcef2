//! A service's records on its own disk.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::panic::catch_unwind;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context as _, bail};
use bytes::Bytes;
use prost::Message;
use weir_core::time::Time;
use weir_proto::v1::Record;

use crate::clock;
use crate::record::{self, FORMAT, Stage};
pub use crate::series_store::SeriesStore;

/// Records are read once, at the start, so sled's default of 1 GiB would only be wasted.
pub(crate) const CACHE_BYTES: u64 = 4 << 20;
/// A disk that takes longer counts as failed, so that a standby gets its turn.
const SYNC_WITHIN: Duration = Duration::from_secs(30);
/// A file, so that it can be read whatever a later Weir stores beside it. It is also a key, whose
/// absence shows that sled has silently dropped what it could not read.
const FORMAT_MARK: &str = "format";
/// What a disk that has failed must take before it is trusted again.
const TRIAL_BYTES: usize = 1 << 20;

#[derive(Clone)]
pub struct Store(Arc<Shared>);

struct Shared {
    /// The token under which NATS holds the same records.
    book: String,
    folder: PathBuf,
    /// Absent after an error, from which sled recovers only in a new process.
    opened: Mutex<Option<Opened>>,
}

#[derive(Clone)]
struct Opened {
    db: sled::Db,
    records: sled::Tree,
    /// For each job, a commit and the stage that it reached after `Tentative`.
    stages: sled::Tree,
    file: Arc<File>,
}

fn mark(record: &Record, stage: Stage) -> Vec<u8> {
    let (version, epoch) = (record.version.to_be_bytes(), record.epoch.to_be_bytes());
    [&version[..], &epoch[..], &[stage as u8]].concat()
}

impl Store {
    pub(crate) fn open(folder: &Path, book: String) -> anyhow::Result<Self> {
        Ok(Self(Arc::new(Shared {
            book,
            folder: folder.to_owned(),
            opened: Mutex::new(Some(Opened::sound(folder)?)),
        })))
    }

    pub(crate) fn book(&self) -> &str {
        &self.0.book
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.opened().is_none()
    }

    /// Whether the disk takes writes.
    pub(crate) async fn try_disk(&self) -> anyhow::Result<()> {
        let folder = self.0.folder.clone();
        let write = move || {
            let mut trial = tempfile::tempfile_in(folder)?;
            std::io::Write::write_all(&mut trial, &vec![1; TRIAL_BYTES])?;
            trial.sync_data()
        };
        let written = tokio::task::spawn_blocking(write).await?;
        written.with_context(|| self.failure())
    }

    /// Every record, without its state. That is seldom needed, since NATS has it too.
    pub(crate) fn outlines(&self) -> anyhow::Result<Vec<(Record, Stage)>> {
        self.with(Opened::outlines)
    }

    pub(crate) fn fill_in(&self, outline: Record) -> anyhow::Result<Record> {
        self.with(|opened| {
            let bytes = opened.records.get(&outline.job)?.unwrap_or_default();
            let state = decode(bytes)?.state;
            Ok(Record { state, ..outline })
        })
    }

    /// Writes records, all or none. They reach the disk with the next sync, as do the next two.
    pub(crate) fn save(&self, records: &[Record]) -> anyhow::Result<()> {
        let mut batch = sled::Batch::default();
        for record in records {
            batch.insert(record.job.as_str(), record.encode_to_vec());
        }
        self.with(|opened| opened.records.apply_batch(batch))
    }

    /// Notes how far commits have come.
    pub(crate) fn reached(&self, stage: Stage, records: &[Record]) -> anyhow::Result<()> {
        self.with(|opened| {
            records.iter().try_for_each(|record| {
                let stages = &opened.stages;
                stages.insert(&record.job, mark(record, stage)).map(drop)
            })
        })
    }

    pub(crate) fn remove(&self, job: &str) -> anyhow::Result<()> {
        self.with(|opened| opened.records.remove(job).and(opened.stages.remove(job)))?;
        Ok(())
    }

    pub(crate) async fn sync(&self) -> anyhow::Result<()> {
        let opened = self.with(|opened| Ok(opened.clone()))?;
        let synced = tokio::task::spawn_blocking(move || opened.sync());
        let outcome = match tokio::time::timeout(SYNC_WITHIN, synced).await {
            Ok(joined) => joined?,
            Err(late) => Err(sled::Error::Io(late.into())),
        };
        self.with(|_| outcome)
    }

    fn with<T>(&self, action: impl FnOnce(&Opened) -> sled::Result<T>) -> anyhow::Result<T> {
        let opened = self.opened().clone().with_context(|| self.failure())?;
        // Dropping sled after a failed write would wait for that write for ever.
        let outcome = action(&opened).inspect_err(|_| std::mem::forget(self.opened().take()));
        outcome.with_context(|| self.failure())
    }

    fn opened(&self) -> MutexGuard<'_, Option<Opened>> {
        let opened = self.0.opened.lock();
        opened.unwrap_or_else(PoisonError::into_inner)
    }

    fn failure(&self) -> String {
        format!(
            "no decisions are made until the disk of {} works again",
            self.0.folder.display()
        )
    }
}

impl Opened {
    /// Opens the store. One that is damaged is moved aside for an empty one, which NATS refills.
    fn sound(folder: &Path) -> anyhow::Result<Self> {
        let shown = folder.display();
        let format = fs::read_to_string(folder.join(FORMAT_MARK)).ok();
        let format = format.and_then(|text| text.trim().parse().ok());
        record::check_format(format.unwrap_or(FORMAT), &shown)?;
        let damage = match catch_unwind(|| Self::open(folder, format)) {
            Ok(Ok(opened)) => return Ok(opened),
            Ok(Err(error)) if error.to_string().contains("could not acquire lock") => {
                bail!("another Weir is using {shown}; stop it, or give this one its own --data-dir")
            }
            Ok(Err(sled::Error::Io(error)))
                if ![ErrorKind::InvalidData, ErrorKind::UnexpectedEof].contains(&error.kind()) =>
            {
                return Err(error).context(format!("cannot open the store in {shown}"));
            }
            Ok(Err(error)) => error.to_string(),
            Err(_) => "sled cannot read it".to_owned(),
        };
        let millis = clock::now().since(Time::default()).as_millis();
        let aside = folder.with_extension(format!("damaged-{millis}"));
        fs::rename(folder, &aside).with_context(|| format!("cannot move {shown} aside"))?;
        tracing::error!(kept_in = %aside.display(), damage, "the store is damaged, and is rebuilt from NATS");
        Self::open(folder, None).with_context(|| format!("cannot create a store in {shown}"))
    }

    fn open(folder: &Path, format: Option<u32>) -> sled::Result<Self> {
        let config = sled::Config::new().path(folder);
        let db = config.cache_capacity(CACHE_BYTES).open()?;
        if format.is_some() && !db.contains_key(FORMAT_MARK)? {
            return Err(damaged("its contents are gone"));
        }
        let opened = Self {
            records: db.open_tree("records")?,
            stages: db.open_tree("stages")?,
            file: Arc::new(File::open(folder.join("db"))?),
            db,
        };
        opened.outlines()?;
        if format != Some(FORMAT) {
            opened.db.insert(FORMAT_MARK, &FORMAT.to_be_bytes())?;
            opened.sync()?;
            fs::write(folder.join(FORMAT_MARK), format!("{FORMAT}\n"))?;
            File::open(folder)?.sync_all()?;
        }
        Ok(opened)
    }

    fn outlines(&self) -> sled::Result<Vec<(Record, Stage)>> {
        let mut loaded = Vec::new();
        for entry in &self.records {
            let (job, bytes) = entry?;
            let mut record = decode(bytes)?;
            record.state = Bytes::new();
            let marked = self.stages.get(&job)?;
            let reached = |stage: &Stage| marked.as_deref() == Some(&mark(&record, *stage));
            let stage = [Stage::Accepted, Stage::Sent].into_iter().find(reached);
            loaded.push((record, stage.unwrap_or(Stage::Tentative)));
        }
        Ok(loaded)
    }

    fn sync(&self) -> sled::Result<()> {
        self.db.flush()?;
        // On Linux sled's flush leaves the data in the drive's cache.
        Ok(self.file.sync_data()?)
    }
}

fn decode(stored: sled::IVec) -> sled::Result<Record> {
    Record::decode(Bytes::from_owner(stored)).map_err(damaged)
}

fn damaged(how: impl ToString) -> sled::Error {
    std::io::Error::new(ErrorKind::InvalidData, how.to_string()).into()
}
