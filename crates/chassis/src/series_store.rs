//! The planner's record of each job's load, in a sled database of its own.

use std::path::Path;

use weir_core::id::JobId;
use weir_core::series::Chunks;

use crate::store::CACHE_BYTES;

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

    pub fn flush(&self) -> anyhow::Result<()> {
        Ok(self.0.flush().map(drop)?)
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
