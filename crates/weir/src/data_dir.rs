//! The folder in which a server leaves its address and token for the other commands.

use std::env;
use std::fs::{self, DirBuilder};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use tempfile::NamedTempFile;

use crate::args::Global;

const ADDRESS: &str = "address";
const TOKEN: &str = "token";
/// A token that a person put there has to be hard to guess too.
const SHORTEST_TOKEN: usize = 16;

pub(crate) struct DataDir(PathBuf);

/// 256 random bits.
pub(crate) fn new_secret() -> String {
    hex::encode(rand::random::<[u8; 32]>())
}

/// Creates a folder, and those above it, for this user alone.
pub(crate) fn create_private(folder: &Path) -> anyhow::Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)
        .with_context(|| format!("cannot create {}", folder.display()))
}

/// Replaces a file all at once, with one that only this user can read.
pub(crate) fn write_private(path: &Path, text: &str) -> anyhow::Result<()> {
    let write = || {
        let mut file = NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        writeln!(file, "{text}")?;
        file.as_file().sync_all()?;
        anyhow::Ok(file.persist(path)?)
    };
    write()
        .map(drop)
        .with_context(|| format!("cannot write {}", path.display()))
}

impl DataDir {
    pub(crate) fn locate(global: &Global) -> anyhow::Result<Self> {
        let standard = || {
            let configured = env::var_os("XDG_DATA_HOME")
                .filter(|path| !path.is_empty())
                .map(PathBuf::from);
            Some(
                configured
                    .or_else(|| Some(env::home_dir()?.join(".local/share")))?
                    .join("weir"),
            )
        };
        let path = global
            .data_dir
            .clone()
            .or_else(standard)
            .context("there is no home folder; pass --data-dir")?;
        Ok(Self(std::path::absolute(path)?))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0
    }

    pub(crate) fn address(&self) -> anyhow::Result<Option<String>> {
        self.read(ADDRESS)
    }

    pub(crate) fn token(&self) -> anyhow::Result<Option<String>> {
        self.read(TOKEN)
    }

    pub(crate) fn leave_address(&self, address: &str) -> anyhow::Result<()> {
        write_private(&self.0.join(ADDRESS), address)
    }

    pub(crate) fn remove_address(&self) {
        let _ = fs::remove_file(self.0.join(ADDRESS));
    }

    /// The token that the gateway wants: `given`, else the lasting one, which is made if need be.
    pub(crate) fn settle_token(&self, given: Option<&str>) -> anyhow::Result<String> {
        let lasting = self.token()?;
        let token = given
            .map(str::to_owned)
            .or_else(|| lasting.clone())
            .unwrap_or_else(new_secret);
        ensure!(
            token.len() >= SHORTEST_TOKEN && token.bytes().all(|byte| byte.is_ascii_graphic()),
            "the API token must have at least {SHORTEST_TOKEN} ASCII characters, and no spaces"
        );
        if lasting.as_ref() != Some(&token) {
            write_private(&self.0.join(TOKEN), &token)?;
        }
        Ok(token)
    }

    fn read(&self, name: &str) -> anyhow::Result<Option<String>> {
        let path = self.0.join(name);
        match fs::read_to_string(&path) {
            Ok(text) => Ok(Some(text.trim().to_owned())),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error).with_context(|| format!("cannot read {}", path.display())),
        }
    }
}
