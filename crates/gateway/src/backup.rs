//! `BackupService`.

use std::io;
use std::path::PathBuf;

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use prost::bytes::Bytes;
use tokio::io::AsyncSeekExt;
use tokio_util::io::{ReaderStream, StreamReader};
use tonic::{Request, Response, Status, Streaming};
use weir_chassis::backup::BadBackup;
use weir_chassis::bus::Bus;
use weir_proto::v1;
use weir_proto::v1::backup_service_server::BackupService;

const CHUNK_BYTES: usize = 512 << 10;

pub(crate) struct Backups {
    pub(crate) bus: Bus,
    pub(crate) spool: PathBuf,
}

fn status(error: anyhow::Error) -> Status {
    if error.is::<BadBackup>() {
        Status::invalid_argument(format!("{error:#}"))
    } else {
        Status::unavailable(format!("{error:#}"))
    }
}

#[tonic::async_trait]
impl BackupService for Backups {
    type BackupStream = BoxStream<'static, Result<v1::BackupResponse, Status>>;

    async fn backup(
        &self,
        _: Request<v1::BackupRequest>,
    ) -> Result<Response<Self::BackupStream>, Status> {
        // Written out first, so that NATS does not wait on a slow client.
        let mut file = tokio::fs::File::from_std(tempfile::tempfile_in(&self.spool)?);
        let written = self.bus.back_up(&mut file, &self.spool).await;
        written.map_err(status)?;
        file.rewind().await?;
        let chunks = ReaderStream::with_capacity(file, CHUNK_BYTES).err_into();
        let responses = chunks.map_ok(|chunk| v1::BackupResponse {
            chunk: chunk.into(),
        });
        Ok(Response::new(responses.boxed()))
    }

    async fn restore(
        &self,
        request: Request<Streaming<v1::RestoreRequest>>,
    ) -> Result<Response<v1::RestoreResponse>, Status> {
        let mut requests = request.into_inner();
        let first = requests.message().await?.unwrap_or_default();
        let replace = first.replace;
        let chunks = stream::iter([Ok(first)]).chain(requests);
        let chunks = chunks.map_ok(|request| Bytes::from(request.chunk));
        let file = StreamReader::new(chunks.map_err(io::Error::other));
        let restored = self.bus.restore(file, replace, &self.spool).await;
        restored.map(Response::new).map_err(status)
    }
}
