//! A copy of every record and jar, taken from NATS and put back there.
//!
//! A file is [`SIGNATURE`], the length of its manifest, the manifest, the manifest's SHA-256, and
//! then the jars that it lists, one after another.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use anyhow::{Context as _, ensure};
use async_nats::jetstream::consumer::DeliverPolicy;
use futures::TryStreamExt;
use prost::Message;
use sha2::{Digest, Sha256};
use tokio::fs::File;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio_util::io::ReaderStream;
use weir_core::job_file::MAX_JAR_BYTES;
use weir_proto::v1::manifest::{Entry, Jar};
use weir_proto::v1::{Manifest, Record, RestoreResponse};

use crate::Service;
use crate::bus::{Bus, Stream};
use crate::jars::Spooled;
use crate::record::{self, Book, FORMAT};

const SIGNATURE: &[u8; 12] = b"weir-backup\n";
const MAX_MANIFEST_BYTES: u64 = 1 << 30;
const READ_BYTES: usize = 256 << 10;

/// The fault lies with the file, and nothing has been restored from it.
#[derive(Debug)]
pub struct BadBackup;

impl fmt::Display for BadBackup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("nothing was restored")
    }
}

impl Bus {
    /// Each record is as it was last committed. Jars pass through `spool`.
    pub async fn back_up(
        &self,
        out: &mut (impl AsyncWrite + Unpin),
        spool: &Path,
    ) -> anyhow::Result<()> {
        let stream = self.stream(Stream::Records).await?;
        let filter = self.subjects.record("*", None);
        let mut reader = Bus::read(&stream, filter, DeliverPolicy::All).await?;
        let mut entries = BTreeMap::new();
        while let Some(stored) = reader.next_stored().await? {
            let Some(mut record) = self.record_in(&stored).await? else {
                continue;
            };
            // Both belong to this NATS's stream of events.
            (record.outbox, record.position) = (Vec::new(), None);
            let subject = stored.message.subject;
            let entry = Entry {
                book: subject.split('.').nth(2).unwrap_or_default().to_owned(),
                record: Some(record),
            };
            entries.insert(subject, entry);
        }
        // Listed after the records, since a jar is stored before the job that needs it.
        let jars = self.jars().await?;
        let listed = jars.list().await?;
        let sized = listed.iter().cloned();
        let manifest = Manifest {
            format: FORMAT,
            entries: entries.into_values().collect(),
            jars: sized.map(|(sha256, bytes)| Jar { sha256, bytes }).collect(),
        };
        let manifest = manifest.encode_to_vec();
        ensure!(
            manifest.len() as u64 <= MAX_MANIFEST_BYTES,
            "the records are too large for one backup"
        );
        out.write_all(SIGNATURE).await?;
        out.write_u64(manifest.len() as u64).await?;
        out.write_all(&manifest).await?;
        out.write_all(&Sha256::digest(&manifest)).await?;
        for (sha256, _) in listed {
            let jar = jars.get(&sha256, spool).await?;
            tokio::io::copy(&mut File::open(jar.path()).await?, out).await?;
        }
        Ok(out.flush().await?)
    }

    /// Puts back what is newer than what NATS holds. A job that Weir has come to know afresh since
    /// the backup is kept, unless `replace`.
    pub async fn restore(
        &self,
        mut file: impl AsyncRead + Unpin,
        replace: bool,
        spool: &Path,
    ) -> anyhow::Result<RestoreResponse> {
        let manifest = read_manifest(&mut file).await.context(BadBackup)?;
        let jars = self.jars().await?;
        for jar in &manifest.jars {
            let part = (&mut file).take(jar.bytes.min(MAX_JAR_BYTES));
            let chunks = ReaderStream::with_capacity(part, READ_BYTES).err_into();
            let spooled = Spooled::write(spool, chunks).await?;
            if spooled.sha256 != jar.sha256 {
                let damage = anyhow::anyhow!("the backup is damaged or cut short");
                return Err(damage.context(BadBackup));
            }
            jars.put(&jar.sha256, spooled.file.path()).await?;
        }
        let mut books: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for entry in manifest.entries {
            books.entry(entry.book).or_default().extend(entry.record);
        }
        let mut outcome = RestoreResponse::default();
        for (name, records) in books {
            let Some(service) = Service::keeping(&name) else {
                continue;
            };
            let part = self.restore_book(service, &name, records, replace).await?;
            if service == Service::RestartCoordinator {
                // Keys that begin with `/` are of no job.
                let jobs = |keys: Vec<String>| keys.into_iter().filter(|it| !it.starts_with('/'));
                outcome.restored.extend(jobs(part.restored));
                outcome.up_to_date.extend(jobs(part.up_to_date));
                outcome.conflicting.extend(part.conflicting);
            }
        }
        // By then no owner answers from what it knew before.
        tokio::time::sleep(crate::lease::TERM).await;
        Ok(outcome)
    }

    async fn restore_book(
        &self,
        service: Service,
        name: &str,
        records: Vec<Record>,
        replace: bool,
    ) -> anyhow::Result<RestoreResponse> {
        // First, so that no commit comes between the reading and the writing.
        self.unseat(service).await?;
        let (book, _) = Book::read(self, name).await?;
        let (mut outcome, mut writes) = (RestoreResponse::default(), Vec::new());
        for mut record in records.into_iter().filter(|it| !it.state.is_empty()) {
            let job = record.job.clone();
            let held = book.records.get(&job);
            // A job that has been forgotten leaves only its version behind.
            match held.filter(|held| !held.state.is_empty()) {
                Some(held) if held.born != record.born && !replace => outcome.conflicting.push(job),
                Some(held) if held.born == record.born && held.version >= record.version => {
                    outcome.up_to_date.push(job)
                }
                _ => {
                    let above_held = held.map_or(0, |held| held.version + 1);
                    record.version = record.version.max(above_held);
                    outcome.restored.push(job);
                    writes.push(record);
                }
            }
        }
        let written = book.replace(&writes).await;
        self.unseat(service).await?;
        written.context("a job changed during the restore, or NATS failed; restore again")?;
        Ok(outcome)
    }
}

async fn read_manifest(file: &mut (impl AsyncRead + Unpin)) -> anyhow::Result<Manifest> {
    let mut signature = [0; SIGNATURE.len()];
    let read = file.read_exact(&mut signature).await;
    ensure!(
        read.is_ok() && signature == *SIGNATURE,
        "the file is not a backup of Weir"
    );
    let checked = async {
        let (length, mut bytes) = (file.read_u64().await.ok()?, Vec::new());
        let mut part = file.take(length.min(MAX_MANIFEST_BYTES));
        part.read_to_end(&mut bytes).await.ok()?;
        let mut digest = [0; 32];
        file.read_exact(&mut digest).await.ok()?;
        Manifest::decode(&bytes[..])
            .ok()
            .filter(|_| Sha256::digest(&bytes)[..] == digest)
    };
    let manifest = checked.await;
    let manifest = manifest.context("the backup is damaged or cut short")?;
    record::check_format(manifest.format, &"the backup")?;
    Ok(manifest)
}
