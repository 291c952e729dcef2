//! Text from files.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, bail, ensure};
use weir_core::config::ConfigFile;

const MAX_FILE_MIB: u64 = 1;
/// For a file of one record a line, and for one line of standard input.
pub(crate) const MAX_RECORDS_MIB: u64 = 64;

/// Reads a configuration or job file: UTF-8, or UTF-16 with a byte order mark.
pub(crate) fn read(path: &Path) -> anyhow::Result<String> {
    read_up_to(path, MAX_FILE_MIB)
}

/// Reads a file of one record a line.
pub(crate) fn read_records(path: &Path) -> anyhow::Result<String> {
    read_up_to(path, MAX_RECORDS_MIB)
}

fn read_up_to(path: &Path, max_mib: u64) -> anyhow::Result<String> {
    let name = path.to_string_lossy();
    let limit = max_mib << 20;
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(limit + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {name}"))?;
    ensure!(
        bytes.len() as u64 <= limit,
        "{name} is larger than {max_mib} MiB"
    );

    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    // Flink puts up with stray bytes in a flink-conf.yaml, so teams have them in comments.
    let malformed = malformed && !ConfigFile::is_legacy(&name);
    let is_bad = |c: char| c == '\0' || (malformed && c == char::REPLACEMENT_CHARACTER);
    if let Some(index) = text.lines().position(|line| line.contains(is_bad)) {
        bail!(
            "{name} line {}: not UTF-8 text; save the file as UTF-8",
            index + 1
        );
    }
    Ok(text.into_owned())
}
