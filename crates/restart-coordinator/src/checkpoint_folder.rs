//! Looks for a run's newest checkpoint where Flink no longer says which that is.

use anyhow::{Context as _, anyhow};
use url::Url;
use weir_core::coordination::checkpoint_number;

/// Flink writes this file last, so a checkpoint without it is incomplete.
const METADATA: &str = "_metadata";

/// The newest complete checkpoint in a `file:` folder that this host shares with Flink.
pub(crate) async fn newest(folder: &str) -> anyhow::Result<Option<String>> {
    let local = Url::parse(folder)?
        .to_file_path()
        .ok()
        .filter(|_| folder.starts_with("file:"));
    let local = local.ok_or_else(|| anyhow!("{folder} is not a local folder"))?;
    let mut entries = tokio::fs::read_dir(local)
        .await
        .with_context(|| format!("cannot read {folder}"))?;
    let mut newest = None;
    while let Some(entry) = entries.next_entry().await? {
        let number = entry.file_name().to_str().and_then(checkpoint_number);
        if number > newest && tokio::fs::try_exists(entry.path().join(METADATA)).await? {
            newest = number;
        }
    }
    Ok(newest.map(|number| format!("{folder}/chk-{number}")))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[tokio::test]
    async fn the_highest_complete_checkpoint_is_the_newest() {
        let run = tempfile::tempdir().unwrap();
        for name in ["shared", "chk-9", "chk-10", "chk-11"] {
            fs::create_dir(run.path().join(name)).unwrap();
        }
        for complete in ["chk-9", "chk-10"] {
            fs::write(run.path().join(complete).join(METADATA), "").unwrap();
        }
        let folder = format!("file:{}", run.path().display());
        assert_eq!(
            newest(&folder).await.unwrap(),
            Some(format!("{folder}/chk-10"))
        );
    }

    #[tokio::test]
    async fn a_folder_that_cannot_be_read_is_not_an_empty_one() {
        assert!(newest("file:/no/such/folder").await.is_err());
        assert!(newest("s3:/tmp").await.is_err());
    }
}
