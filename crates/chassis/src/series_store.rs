//! The planner's record of each job's load: a file for each job, with a place for each chunk.
//!
//! Nothing is decided on it, so it is never synced. It is ten times the size of the records, and
//! sled would read all of it at each start and keep much of it in memory.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::Context as _;
use weir_core::id::JobId;
use weir_core::series::{CHUNK_BYTES, Chunks};

use crate::store::CACHE_BYTES;
use crate::subject;

/// Each job's [series](weir_core::series).
#[derive(Clone)]
pub struct SeriesStore(PathBuf);

fn offset(place: u8) -> u64 {
    u64::from(place) * CHUNK_BYTES as u64
}

impl SeriesStore {
    /// Opens it in the planner's folder.
    pub fn open(planner: &Path) -> anyhow::Result<Self> {
        let store = Self(planner.join("traffic"));
        fs::create_dir_all(&store.0)?;
        let (first_format, imported) = (planner.join("series"), planner.join("series.imported"));
        if first_format.exists() {
            let advice = || format!("delete {} to start afresh", first_format.display());
            store.import(&first_format).with_context(advice)?;
            // In one step, since sled cannot open a folder that is half deleted.
            fs::rename(first_format, &imported)?;
            File::open(planner)?.sync_all()?;
        }
        if imported.exists() {
            fs::remove_dir_all(imported)?;
        }
        Ok(store)
    }

    /// The first format kept the chunks in sled, by the length of the job's id, the id and the place.
    fn import(&self, folder: &Path) -> anyhow::Result<()> {
        let config = sled::Config::new().path(folder).cache_capacity(CACHE_BYTES);
        for entry in config.open()?.iter() {
            let (key, chunk) = entry?;
            if let [_, _, _, _, id @ .., place] = &*key {
                let file = self.file(&str::from_utf8(id)?.into())?;
                file.write_all_at(&chunk, offset(*place))?;
            }
        }
        for file in fs::read_dir(&self.0)? {
            File::open(file?.path())?.sync_data()?;
        }
        Ok(File::open(&self.0)?.sync_all()?)
    }

    fn path(&self, job: &JobId) -> PathBuf {
        self.0.join(subject::token(job.as_str()))
    }

    fn file(&self, job: &JobId) -> io::Result<File> {
        let mut options = File::options();
        options.read(true).write(true).create(true).truncate(false);
        options.open(self.path(job))
    }

    /// A place that was never written is absent, or all zeros.
    pub fn load_all(&self, job: &JobId) -> io::Result<Chunks> {
        let bytes = match fs::read(self.path(job)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            bytes => bytes?,
        };
        let chunks = bytes.as_chunks::<CHUNK_BYTES>().0.iter().map(Vec::from);
        Ok((0..=u8::MAX).zip(chunks).collect())
    }

    /// Loads the chunks at `places`, and stores what `change` makes of them.
    pub fn update(
        &self,
        job: &JobId,
        places: Vec<u8>,
        change: impl FnOnce(&mut Chunks),
    ) -> io::Result<()> {
        let (file, mut chunks) = (self.file(job)?, Chunks::new());
        for place in places {
            let mut chunk = vec![0; CHUNK_BYTES];
            if file.read_at(&mut chunk, offset(place))? == CHUNK_BYTES {
                chunks.insert(place, chunk);
            }
        }
        change(&mut chunks);
        (chunks.iter()).try_for_each(|(&place, chunk)| file.write_all_at(chunk, offset(place)))
    }

    /// Drops the series of all other jobs.
    pub fn keep_only<'a>(&self, jobs: impl IntoIterator<Item = &'a JobId>) -> io::Result<()> {
        let kept: HashSet<_> = jobs.into_iter().map(|job| self.path(job)).collect();
        for file in fs::read_dir(&self.0)? {
            let path = file?.path();
            if !kept.contains(&path) {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }
}
