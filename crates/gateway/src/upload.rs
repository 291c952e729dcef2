//! Takes a jar from a client and leaves it in NATS for the coordinator.

use std::path::Path;

use futures::StreamExt;
use tokio::io::AsyncReadExt;
use tonic::{Status, Streaming};
use weir_chassis::bus::Bus;
use weir_chassis::jars::Spooled;
use weir_core::job_file::MAX_JAR_BYTES;
use weir_proto::v1;

const ZIP_SIGNATURE: &[u8; 2] = b"PK";

/// Returns the jar's SHA-256.
pub(crate) async fn upload(
    bus: &Bus,
    spool: &Path,
    chunks: Streaming<v1::UploadJarRequest>,
) -> Result<String, Status> {
    let mut bytes = 0;
    let chunks = chunks.map(|request| {
        let chunk = request?.chunk;
        bytes += chunk.len() as u64;
        if bytes > MAX_JAR_BYTES {
            return Err(Status::invalid_argument(format!(
                "a jar may have at most {} MiB",
                MAX_JAR_BYTES >> 20
            ))
            .into());
        }
        Ok(chunk)
    });
    let store = async {
        let jar = Spooled::write(spool, chunks).await?;
        let mut start = [0; 2];
        let read = tokio::fs::File::open(jar.file.path())
            .await?
            .read_exact(&mut start)
            .await;
        if read.is_err() || start != *ZIP_SIGNATURE {
            return Err(Status::invalid_argument("the file is not a jar").into());
        }
        bus.jars().await?.put(&jar.sha256, jar.file.path()).await?;
        anyhow::Ok(jar.sha256)
    };
    store.await.map_err(|error| {
        error
            .downcast()
            .unwrap_or_else(|error| Status::unavailable(format!("{error:#}")))
    })
}
