//! Lets a program that runs under `weir worker` report metrics, checkpoints and partitions.
//!
//! ```no_run
//! # fn main() -> std::io::Result<()> {
//! use weir_task::{Report, Task};
//!
//! let task = Task::from_env()?;
//! let requests = task.checkpoint_requests()?;
//! let mut offset: u64 = task.restore.tokens.first().map_or(0, |old| old.token.parse().unwrap());
//! for records in 1.. {
//!     offset += 1; // Process a record here.
//!     task.report(&Report { records_in: Some(records), ..Report::default() })?;
//!     for request in requests.try_iter() {
//!         task.checkpoint(request.checkpoint, offset.to_string())?;
//!     }
//! }
//! # Ok(())
//! # }
//! ```

mod wire;

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, BufReader, Write};
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::mpsc;
use std::{env, thread};

pub use crate::wire::{CheckpointRequest, Input, Output, Partition, Report, Restore, Token};

/// The attempt that this process is.
#[derive(Debug)]
pub struct Task {
    pub job: String,
    pub vertex: String,
    /// From 0.
    pub subtask: u32,
    pub parallelism: u32,
    /// The number of key groups of the vertex.
    pub max_parallelism: u32,
    /// Higher at each start.
    pub attempt: u64,
    pub key_groups: RangeInclusive<u32>,
    pub restore: Restore,
    pub inputs: Vec<Input>,
    reports: File,
}

impl Task {
    /// Fails outside `weir worker`.
    pub fn from_env() -> io::Result<Self> {
        let path = variable::<PathBuf>;
        Ok(Self {
            job: variable("WEIR_JOB")?,
            vertex: variable("WEIR_VERTEX")?,
            subtask: variable("WEIR_SUBTASK")?,
            parallelism: variable("WEIR_PARALLELISM")?,
            max_parallelism: variable("WEIR_MAX_PARALLELISM")?,
            attempt: variable("WEIR_ATTEMPT")?,
            key_groups: variable("WEIR_FIRST_KEY_GROUP")?..=variable("WEIR_LAST_KEY_GROUP")?,
            restore: serde_json::from_slice(&fs::read(path("WEIR_RESTORE")?)?)?,
            inputs: serde_json::from_slice(&fs::read(path("WEIR_INPUTS")?)?)?,
            reports: File::options().append(true).open(path("WEIR_REPORTS")?)?,
        })
    }

    /// Once a second is often enough for metrics.
    pub fn report(&self, report: &Report) -> io::Result<()> {
        // One write, so that the lines of several threads do not mix.
        let mut line = serde_json::to_vec(report)?;
        line.push(b'\n');
        (&self.reports).write_all(&line)
    }

    /// Call it once. Fails unless the job file marks the vertex as `stateful`.
    pub fn checkpoint_requests(&self) -> io::Result<mpsc::Receiver<CheckpointRequest>> {
        let path = env::var_os("WEIR_REQUESTS")
            .ok_or_else(|| io::Error::other("the vertex needs `stateful: true` in its job file"))?;
        let requests = BufReader::new(File::open(path)?);
        let (sender, receiver) = mpsc::channel();
        thread::Builder::new().spawn(move || {
            serde_json::Deserializer::from_reader(requests)
                .into_iter()
                .map_while(Result::ok)
                .try_for_each(|request| sender.send(request))
        })?;
        Ok(receiver)
    }

    /// Answers a checkpoint with a token of at most 1,024 bytes. What it refers to must be durable.
    pub fn checkpoint(&self, checkpoint: u64, token: impl Into<String>) -> io::Result<()> {
        self.report(&Report {
            checkpoint: Some(checkpoint),
            token: Some(token.into()),
            ..Report::default()
        })
    }
}

fn variable<T: FromStr<Err: Display>>(name: &str) -> io::Result<T> {
    let unusable = |error: &dyn Display| {
        io::Error::other(format!("{name}, which `weir worker` sets: {error}"))
    };
    let text = env::var(name).map_err(|error| unusable(&error))?;
    text.parse().map_err(|error| unusable(&error))
}
