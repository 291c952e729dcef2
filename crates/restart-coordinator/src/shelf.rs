//! The jars of submitted jobs. Each is kept on disk and in NATS, so either can refill the other.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use weir_chassis::bus::Bus;
use weir_chassis::clock;

/// A jar that no job needs may have just been uploaded for one.
const KEEP_UNUSED: Duration = Duration::from_hours(1);

#[derive(Clone)]
pub(crate) struct Shelf {
    bus: Bus,
    folder: PathBuf,
}

impl Shelf {
    pub(crate) fn new(bus: &Bus, folder: PathBuf) -> Self {
        Self {
            bus: bus.clone(),
            folder,
        }
    }

    /// The jar's file, copied from NATS if the disk lacks it.
    pub(crate) async fn fetch(&self, sha256: &str) -> anyhow::Result<PathBuf> {
        let path = self.folder.join(sha256).with_extension("jar");
        if !tokio::fs::try_exists(&path).await? {
            self.bus
                .jars()
                .await?
                .get(sha256, &self.folder)
                .await?
                .persist(&path)?;
            tokio::fs::File::open(&self.folder)
                .await?
                .sync_all()
                .await?;
        }
        Ok(path)
    }

    /// Puts each needed jar in both places, and deletes the others.
    pub(crate) async fn tidy(&self, needed: &BTreeSet<String>) {
        for sha256 in needed {
            let copy = async {
                self.bus
                    .jars()
                    .await?
                    .put(sha256, &self.fetch(sha256).await?)
                    .await
            };
            if let Err(error) = copy.await {
                tracing::warn!(
                    jar = sha256,
                    error = format!("{error:#}"),
                    "cannot copy a job's jar"
                );
            }
        }
        if let Err(error) = self.prune(needed).await {
            tracing::warn!(error = format!("{error:#}"), "cannot delete unused jars");
        }
    }

    async fn prune(&self, needed: &BTreeSet<String>) -> anyhow::Result<()> {
        self.bus
            .jars()
            .await?
            .prune(needed, clock::now() - KEEP_UNUSED)
            .await?;
        tokio::fs::create_dir_all(&self.folder).await?;
        let mut files = tokio::fs::read_dir(&self.folder).await?;
        while let Some(file) = files.next_entry().await? {
            let path = file.path();
            let is_needed = path
                .file_stem()
                .and_then(|stem| stem.to_str())
                .is_some_and(|stem| needed.contains(stem));
            if !is_needed
                && file
                    .metadata()
                    .await?
                    .modified()?
                    .elapsed()
                    .is_ok_and(|age| age > KEEP_UNUSED)
            {
                tokio::fs::remove_file(path).await?;
            }
        }
        Ok(())
    }
}
