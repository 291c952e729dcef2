//! A file as the messages of a streamed request.

use std::future::ready;
use std::io;

use futures::StreamExt;
use futures::stream::BoxStream;
use tokio::fs::File;
use tokio_util::io::ReaderStream;

const CHUNK_BYTES: usize = 512 << 10;

/// Makes `call` with the file's chunks. A request stream cannot fail, so an error in reading ends
/// it early, and is returned in place of what the call made of that.
pub(super) async fn send<Reply>(
    file: File,
    call: impl AsyncFnOnce(BoxStream<'static, Vec<u8>>) -> Reply,
) -> io::Result<Reply> {
    let (failed, failure) = std::sync::mpsc::channel();
    let chunks = ReaderStream::with_capacity(file, CHUNK_BYTES)
        .filter_map(move |chunk| ready(chunk.map(Vec::from).map_err(|it| failed.send(it)).ok()));
    let reply = call(chunks.boxed()).await;
    failure.try_recv().map_or(Ok(reply), Err)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_read_that_fails_is_the_outcome() {
        let folder = tempfile::tempdir().unwrap();
        let opened = File::open(folder.path()).await.unwrap();
        let sent = send(opened, async |chunks| chunks.count().await).await;
        assert_eq!(sent.unwrap_err().kind(), io::ErrorKind::IsADirectory);
    }
}
