//! Jars in NATS, named by their SHA-256. The gateway puts them there for the coordinator.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context as _, ensure};
use async_nats::jetstream::object_store::{self, InfoErrorKind, ObjectStore};
use futures::{Stream, StreamExt, TryStreamExt};
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;
use tokio::fs::File;
use tokio::io::AsyncWriteExt;
use tokio_util::io::ReaderStream;
use weir_core::time::Time;

use crate::bus::Bus;

const READ_BYTES: usize = 256 << 10;

/// A jar in a temporary file.
pub struct Spooled {
    pub file: NamedTempFile,
    pub sha256: String,
}

impl Spooled {
    /// Writes `chunks` to a new file in `folder`.
    pub async fn write<Chunk: AsRef<[u8]>>(
        folder: &Path,
        chunks: impl Stream<Item = anyhow::Result<Chunk>>,
    ) -> anyhow::Result<Self> {
        tokio::fs::create_dir_all(folder).await?;
        let file = NamedTempFile::new_in(folder)?;
        let mut writer = File::from_std(file.reopen()?);
        let mut digest = Sha256::new();
        let mut chunks = std::pin::pin!(chunks);
        while let Some(chunk) = chunks.try_next().await? {
            digest.update(chunk.as_ref());
            writer.write_all(chunk.as_ref()).await?;
        }
        writer.flush().await?;
        writer.sync_all().await?;
        Ok(Self {
            file,
            sha256: hex::encode(digest.finalize()),
        })
    }
}

#[derive(Clone)]
pub struct Jars(ObjectStore);

impl Bus {
    pub async fn jars(&self) -> anyhow::Result<Jars> {
        let bucket = self.subjects.stream("jars");
        let store = match self.jetstream.get_object_store(&bucket).await {
            Ok(store) => {
                let stream = self.jetstream.get_stream(format!("OBJ_{bucket}")).await?;
                self.replicate(&stream).await?;
                store
            }
            Err(_) => {
                self.jetstream
                    .create_object_store(object_store::Config {
                        bucket,
                        num_replicas: self.replicas,
                        ..Default::default()
                    })
                    .await?
            }
        };
        Ok(Jars(store))
    }
}

impl Jars {
    pub async fn has(&self, sha256: &str) -> anyhow::Result<bool> {
        match self.0.info(sha256).await {
            Ok(info) => Ok(!info.deleted),
            Err(error) if error.kind() == InfoErrorKind::NotFound => Ok(false),
            Err(error) => Err(error.into()),
        }
    }

    /// Stores the file, unless it is there already.
    pub async fn put(&self, sha256: &str, file: &Path) -> anyhow::Result<()> {
        if !self.has(sha256).await? {
            self.0
                .put(sha256, &mut File::open(file).await?)
                .await
                .context("cannot store the jar in NATS")?;
        }
        Ok(())
    }

    /// Copies a jar to a temporary file in `folder`.
    pub async fn get(&self, sha256: &str, folder: &Path) -> anyhow::Result<NamedTempFile> {
        let object = self
            .0
            .get(sha256)
            .await
            .context("cannot read the jar from NATS")?;
        let chunks = tokio_stream::StreamExt::timeout(
            ReaderStream::with_capacity(object, READ_BYTES),
            crate::bus::READ_TIMEOUT,
        );
        let spooled = Spooled::write(folder, chunks.map(|chunk| Ok(chunk??))).await?;
        ensure!(
            spooled.sha256 == sha256,
            "the jar {sha256} is damaged in NATS"
        );
        Ok(spooled.file)
    }

    /// Each jar's SHA-256 and size.
    pub(crate) async fn list(&self) -> anyhow::Result<Vec<(String, u64)>> {
        let jars = self.0.list().await?;
        Ok(jars
            .map_ok(|jar| (jar.name, jar.size as u64))
            .try_collect()
            .await?)
    }

    /// Deletes the jars stored before `before` that are not in `keep`.
    pub async fn prune(&self, keep: &BTreeSet<String>, before: Time) -> anyhow::Result<()> {
        let stored: Vec<_> = self.0.list().await?.try_collect().await?;
        for jar in stored {
            let old = jar
                .modified
                .is_some_and(|at| Time::from_secs(at.unix_timestamp()) < before);
            if old && !keep.contains(&jar.name) {
                self.0.delete(&jar.name).await?;
            }
        }
        Ok(())
    }
}
