//! What a process and its children have used, from Linux's `/proc`.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};

/// The unit of the times in `/proc/PID/stat`.
const TICK: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, Default)]
pub(crate) struct Usage {
    pub(crate) cpu: Duration,
    pub(crate) memory: u64,
    /// The sum of each process's own peak, which is no less than the peak of them together.
    pub(crate) peak_memory: u64,
}

impl Usage {
    pub(crate) fn of(pid: u32) -> Result<Self> {
        let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
        let (_, fields) = stat.rsplit_once(')').context("a process's name")?;
        let user_and_system = fields.split_whitespace().skip(11).take(2);
        let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
        let bytes = |key: &str| {
            let line = status.lines().find_map(|line| line.strip_prefix(key));
            let kib = line.and_then(|it| it.trim_end_matches("kB").trim().parse::<u64>().ok());
            kib.unwrap_or(0) << 10
        };
        let mut all = Self {
            cpu: TICK
                * user_and_system
                    .map(str::parse::<u32>)
                    .sum::<Result<_, _>>()?,
            memory: bytes("VmRSS:"),
            peak_memory: bytes("VmHWM:"),
        };
        for thread in fs::read_dir(format!("/proc/{pid}/task"))? {
            // A thread may have ended since it was listed.
            let children = fs::read_to_string(thread?.path().join("children")).unwrap_or_default();
            for child in children.split_whitespace() {
                let child = Self::of(child.parse()?)?;
                all.cpu += child.cpu;
                all.memory += child.memory;
                all.peak_memory += child.peak_memory;
            }
        }
        Ok(all)
    }
}

/// The bytes that a folder takes on disk.
pub(crate) fn disk(folder: &Path) -> Result<u64> {
    let output = Command::new("du")
        .args(["-s", "-B1"])
        .arg(folder)
        .output()?;
    let printed = String::from_utf8(output.stdout)?;
    Ok(printed.split('\t').next().unwrap_or_default().parse()?)
}
