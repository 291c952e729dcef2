//! A service's records on its own disk. All use of sled is in this file.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context as _, anyhow};
use bytes::Bytes;
use prost::Message;
use weir_core::id::JobId;
use weir_core::series::Chunks;
use weir_proto::v1::Record;

/// Records are read once, at the start, so sled's default of 1 GiB would only be wasted.
const CACHE_BYTES: u64 = 4 << 20;

/// How far the commit of a record has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    /// On disk, but NATS may not have it.
    Tentative,
    Accepted,
    /// Its outbox has gone out.
    Sent,
}

#[derive(Clone)]
pub struct Store {
    db: sled::Db,
    records: sled::Tree,
    /// For each job, a version and the stage that it reached after `Tentative`.
    stages: sled::Tree,
    file: Arc<File>,
}

fn mark(version: u64, stage: Stage) -> Vec<u8> {
    [&version.to_be_bytes()[..], &[stage as u8]].concat()
}

impl Store {
    pub fn open(folder: &Path) -> anyhow::Result<Self> {
        let db = sled::Config::new()
            .path(folder)
            .cache_capacity(CACHE_BYTES)
            .open()
            .map_err(|error| {
                if error.to_string().contains("could not acquire lock") {
                    anyhow!(
                        "another Weir is using {}; stop it, or give this one its own --data-dir",
                        folder.display()
                    )
                } else {
                    anyhow!(error).context(format!("cannot open the store in {}", folder.display()))
                }
            })?;
        let file = Arc::new(File::open(folder.join("db"))?);
        Ok(Self {
            records: db.open_tree("records")?,
            stages: db.open_tree("stages")?,
            db,
            file,
        })
    }

    pub(crate) fn load(&self) -> anyhow::Result<Vec<(Record, Stage)>> {
        let mut loaded = Vec::new();
        for entry in &self.records {
            let (job, bytes) = entry?;
            let record = Record::decode(&*bytes).with_context(|| {
                format!("the record of {} is damaged", String::from_utf8_lossy(&job))
            })?;
            let marked = self.stages.get(&job)?;
            let reached = |stage: &Stage| marked.as_deref() == Some(&mark(record.version, *stage));
            let stage = [Stage::Accepted, Stage::Sent]
                .into_iter()
                .find(reached)
                .unwrap_or(Stage::Tentative);
            loaded.push((record, stage));
        }
        Ok(loaded)
    }

    /// Writes encoded records, all or none, and returns once they are on disk.
    pub(crate) async fn save(
        &self,
        records: impl IntoIterator<Item = (&JobId, &Bytes)>,
    ) -> anyhow::Result<()> {
        let mut batch = sled::Batch::default();
        for (job, record) in records {
            batch.insert(job.as_str(), &record[..]);
        }
        self.records.apply_batch(batch)?;
        self.sync().await
    }

    /// Notes how far commits have come. It reaches the disk with the next sync.
    pub(crate) fn reached(&self, stage: Stage, versions: &[(JobId, u64)]) -> anyhow::Result<()> {
        for (job, version) in versions {
            self.stages.insert(job.as_str(), mark(*version, stage))?;
        }
        Ok(())
    }

    pub(crate) fn remove(&self, job: &JobId) -> anyhow::Result<()> {
        self.records.remove(job.as_str())?;
        self.stages.remove(job.as_str())?;
        Ok(())
    }

    pub(crate) async fn sync(&self) -> anyhow::Result<()> {
        let store = self.clone();
        let sync = move || -> anyhow::Result<()> {
            store.db.flush()?;
            // On Linux sled's flush leaves the data in the drive's cache.
            Ok(store.file.sync_data()?)
        };
        tokio::task::spawn_blocking(sync)
            .await?
            .context("cannot write to the store")
    }
}

/// Each job's [series](weir_core::series). Nothing is decided on it, so it is never synced.
#[derive(Clone)]
pub struct SeriesStore(sled::Db);

/// The length comes first, so that no job's prefix begins another's.
fn series_prefix(job: &JobId) -> Vec<u8> {
    let id = job.as_str().as_bytes();
    [&(id.len() as u32).to_be_bytes(), id].concat()
}

fn series_key(job: &JobId, place: u8) -> Vec<u8> {
    [series_prefix(job), vec![place]].concat()
}

impl SeriesStore {
    pub fn open(folder: &Path) -> anyhow::Result<Self> {
        let config = sled::Config::new().path(folder).cache_capacity(CACHE_BYTES);
        Ok(Self(config.open()?))
    }

    pub fn load_all(&self, job: &JobId) -> anyhow::Result<Chunks> {
        let mut chunks = Chunks::new();
        for entry in self.0.scan_prefix(series_prefix(job)) {
            let (key, chunk) = entry?;
            chunks.extend(key.last().map(|&place| (place, chunk.to_vec())));
        }
        Ok(chunks)
    }

    /// Loads the chunks at `places`, and stores what `change` makes of them.
    pub fn update(
        &self,
        job: &JobId,
        places: Vec<u8>,
        change: impl FnOnce(&mut Chunks),
    ) -> anyhow::Result<()> {
        let mut chunks = Chunks::new();
        for place in places {
            let chunk = self.0.get(series_key(job, place))?;
            chunks.extend(chunk.map(|chunk| (place, chunk.to_vec())));
        }
        change(&mut chunks);
        for (place, chunk) in chunks {
            self.0.insert(series_key(job, place), chunk)?;
        }
        Ok(())
    }

    pub fn jobs(&self) -> anyhow::Result<Vec<JobId>> {
        let (mut jobs, mut after) = (Vec::new(), Vec::new());
        while let Some((key, _)) = self.0.get_gt(&after)? {
            let prefix = &key[..key.len().saturating_sub(1)];
            let id = prefix.get(size_of::<u32>()..).unwrap_or_default();
            jobs.push(JobId::from(&*String::from_utf8_lossy(id)));
            after = [prefix, &[u8::MAX]].concat();
        }
        Ok(jobs)
    }

    pub fn remove(&self, job: &JobId) -> anyhow::Result<()> {
        for key in self.0.scan_prefix(series_prefix(job)).keys() {
            self.0.remove(key?)?;
        }
        Ok(())
    }
}
