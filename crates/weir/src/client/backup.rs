//! `weir backup` and `weir restore`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use futures::StreamExt;
use tempfile::NamedTempFile;
use weir_proto::v1;
use weir_proto::v1::backup_service_client::BackupServiceClient;

use super::{Api, chunks, json};
use crate::output::{self, Format};
use crate::progress;

#[derive(clap::Args)]
pub(crate) struct BackupArgs {
    /// Where to write it. It holds the jobs' secrets, so only you can read it
    file: PathBuf,
}

#[derive(clap::Args)]
pub(crate) struct RestoreArgs {
    /// A file from `weir backup`
    file: PathBuf,
    /// Also replace jobs that were discovered or submitted afresh since the loss
    #[arg(long)]
    replace: bool,
}

pub(crate) async fn backup(api: &mut Api, args: BackupArgs) -> anyhow::Result<()> {
    let path = std::path::absolute(&args.file)?;
    let unwritable = || format!("cannot write {}", args.file.display());
    // The rename would put a file in the place of a device or a pipe.
    ensure!(
        path.is_file() || !path.exists(),
        "{} is not a file",
        args.file.display()
    );
    // An earlier backup under the same name stays until this one is whole.
    let folder = path.parent().unwrap_or(&path);
    let mut file = NamedTempFile::new_in(folder).with_context(unwritable)?;
    let spinner = progress::spinner("backing up");
    let mut backups = BackupServiceClient::new(api.channel.clone());
    let mut chunks = backups.backup(v1::BackupRequest {}).await?.into_inner();
    let mut bytes = 0;
    while let Some(v1::BackupResponse { chunk }) = chunks.message().await? {
        file.write_all(&chunk).with_context(unwritable)?;
        bytes += chunk.len();
    }
    file.as_file().sync_all().with_context(unwritable)?;
    file.persist(&path).with_context(unwritable)?;
    drop(spinner);
    match api.format {
        Format::Json => output::json(&serde_json::json!({ "file": path, "bytes": bytes })),
        Format::Table => output::line(format!("wrote {bytes} bytes to {}", args.file.display())),
    }
}

pub(crate) async fn restore(api: &mut Api, args: RestoreArgs) -> anyhow::Result<()> {
    let RestoreArgs { file, replace } = args;
    let unreadable = || format!("cannot read {}", file.display());
    let opened = tokio::fs::File::open(&file)
        .await
        .with_context(unreadable)?;
    let spinner = progress::spinner("restoring");
    let mut backups = BackupServiceClient::new(api.channel.clone());
    // If a read fails, the gateway refuses the backup as cut short.
    let sent = chunks::send(opened, async |chunks| {
        let requests = chunks.map(move |chunk| v1::RestoreRequest { chunk, replace });
        backups.restore(requests).await
    });
    let outcome = sent.await.with_context(unreadable)??.into_inner();
    drop(spinner);
    output::warn(outcome.conflicting.iter().map(|key| {
        let what = match key.strip_prefix('/') {
            Some(record) => format!("its own record of {record}"),
            None => key.clone(),
        };
        format!("kept {what}, which Weir has come to know afresh; --replace takes the backup's")
    }));
    match api.format {
        Format::Json => json::print(&outcome),
        Format::Table => output::line(format!(
            "jobs restored: {}; up to date already: {}",
            outcome.restored.len(),
            outcome.up_to_date.len()
        )),
    }
}
