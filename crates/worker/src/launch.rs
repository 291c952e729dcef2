//! The last step before a task's program, in the process that becomes it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{self, Command};

use anyhow::{Context, ensure};
use rustix::process::{Pid, getppid};
use serde::{Deserialize, Serialize};

use crate::os;

/// A file, because as arguments the command would make a keeper look like its task in `ps`.
pub(crate) const FILE: &str = "launch.json";

/// What shells exit with when they cannot run a command.
const CANNOT_RUN: i32 = 127;

#[derive(Serialize, Deserialize)]
pub(crate) struct Launch {
    pub(crate) command: Vec<String>,
    pub(crate) environment: BTreeMap<String, OsString>,
    /// Empty for the worker's own.
    pub(crate) directory: String,
}

pub(crate) fn exec(folder: &Path, keeper: i32) -> anyhow::Result<()> {
    // The last defence, for when every process of the worker is killed at once.
    os::die_with_parent()?;
    ensure!(getppid() == Pid::from_raw(keeper), "the keeper has gone");

    let launch: Launch = serde_json::from_slice(&fs::read(folder.join(FILE))?)?;
    let (program, arguments) = launch.command.split_first().context("no command")?;
    if !launch.directory.is_empty() {
        std::env::set_current_dir(&launch.directory)
            .with_context(|| format!("cannot enter {:?} on the worker", launch.directory))?;
    }
    let error = Command::new(program)
        .args(arguments)
        .envs(launch.environment)
        .exec();
    eprintln!("cannot run {program:?}: {error}");
    process::exit(CANNOT_RUN)
}
