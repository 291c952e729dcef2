//! Text from files and from standard input.

use std::fs::File;
use std::io::{self, BufRead, Read};
use std::path::Path;

use anyhow::{Context, bail, ensure};
use weir_core::config::ConfigFile;

const MAX_FILE_MIB: u64 = 1;
/// For a file of one record a line, and for one line of standard input.
const MAX_RECORDS_MIB: u64 = 64;

/// Reads a configuration or job file: UTF-8, or UTF-16 with a byte order mark.
pub(crate) fn read(path: &Path) -> anyhow::Result<String> {
    read_up_to(path, MAX_FILE_MIB)
}

/// Reads a file of one record a line.
pub(crate) fn read_records(path: &Path) -> anyhow::Result<String> {
    read_up_to(path, MAX_RECORDS_MIB)
}

/// Calls `handle` with each line that is not blank, and its number. With no path, or `-`, the lines
/// come from standard input, each as soon as it is complete.
pub(crate) fn for_each_line(
    path: Option<&Path>,
    mut handle: impl FnMut(usize, &str) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let mut unless_blank = |number, line: &str| match line.trim() {
        "" => Ok(()),
        line => handle(number, line),
    };
    if let Some(path) = path.filter(|path| *path != Path::new("-")) {
        let text = read_records(path)?;
        return (1..)
            .zip(text.lines())
            .try_for_each(|(number, line)| unless_blank(number, line));
    }
    let limit = MAX_RECORDS_MIB << 20;
    for number in 1.. {
        let mut bytes = Vec::new();
        if io::stdin()
            .lock()
            .take(limit + 1)
            .read_until(b'\n', &mut bytes)?
            == 0
        {
            break;
        }
        ensure!(
            bytes.len() as u64 <= limit,
            "line {number} is longer than {MAX_RECORDS_MIB} MiB"
        );
        unless_blank(number, &encoding_rs::UTF_8.decode(&bytes).0)?;
    }
    Ok(())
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
