//! A task's private folder: what it is told at its start, and the two pipes that it may use.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::task::{self, Poll};

use anyhow::{Context, ensure};
use rustix::fs::{CWD, Mode, mkfifoat};
use tempfile::TempDir;
use tokio::net::unix::pipe;
use weir_proto::v1::TaskDeploy;
use weir_task::{CheckpointRequest, Input, Restore, Token};

use crate::launch::{self, Launch};
use crate::tasks::Key;

/// A longer line is cut here, and so refused.
const MAX_LINE_BYTES: usize = 16 * 1024;

/// What a pipe holds, so one read empties it.
const PIPE_BYTES: usize = 64 * 1024;

pub(crate) struct Channel {
    folder: TempDir,
    reports: pipe::Receiver,
    requests: pipe::Sender,
    unfinished_line: Vec<u8>,
}

impl Channel {
    pub(crate) fn create(key: &Key, deploy: TaskDeploy) -> anyhow::Result<Self> {
        ensure!(!deploy.command.is_empty(), "the task has no command");
        let folder = tempfile::Builder::new()
            .prefix("weir-task-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir()?;
        let path = |name| folder.path().join(name);
        fs::write(path("restore"), serde_json::to_vec(&restore(&deploy)?)?)?;
        fs::write(path("inputs"), serde_json::to_vec(&inputs(&deploy))?)?;
        let launch = Launch {
            environment: environment(key, &deploy, folder.path()),
            command: deploy.command,
            directory: deploy.directory,
        };
        fs::write(path(launch::FILE), serde_json::to_vec(&launch)?)?;
        Ok(Self {
            reports: pipe::Receiver::from_file(fifo(&path("reports"))?)?,
            requests: pipe::Sender::from_file(fifo(&path("requests"))?)?,
            unfinished_line: Vec::new(),
            folder,
        })
    }

    pub(crate) fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Fails if the task has let its requests pile up.
    pub(crate) fn request(&self, request: CheckpointRequest) -> io::Result<()> {
        let mut line = serde_json::to_vec(&request)?;
        line.push(b'\n');
        rustix::io::write(&self.requests, &line)?;
        Ok(())
    }

    /// The lines that have arrived.
    pub(crate) fn poll_lines(&mut self, context: &mut task::Context) -> Poll<Vec<Vec<u8>>> {
        let _ = task::ready!(self.reports.poll_read_ready(context));
        self.unfinished_line.reserve(PIPE_BYTES);
        let _ = self.reports.try_read_buf(&mut self.unfinished_line);
        Poll::Ready(self.take_lines())
    }

    /// What a task wrote just before it ended.
    pub(crate) fn last_lines(mut self) -> Vec<Vec<u8>> {
        let mut buffer = vec![0; PIPE_BYTES];
        let length = rustix::io::read(&self.reports, &mut buffer).unwrap_or(0);
        self.unfinished_line.extend(&buffer[..length]);
        self.unfinished_line.push(b'\n');
        self.take_lines()
    }

    fn take_lines(&mut self) -> Vec<Vec<u8>> {
        let pieces = self.unfinished_line.split(|&byte| byte == b'\n');
        let mut lines: Vec<_> = pieces.map(<[u8]>::to_vec).collect();
        self.unfinished_line = lines
            .pop_if(|last| last.len() <= MAX_LINE_BYTES)
            .unwrap_or_default();
        lines.retain(|line| !line.trim_ascii().is_empty());
        lines
    }
}

/// Open for both reading and writing, so that the task can open and close its end at will.
fn fifo(path: &Path) -> io::Result<File> {
    mkfifoat(CWD, path, Mode::RUSR | Mode::WUSR)?;
    File::options().read(true).write(true).open(path)
}

fn environment(key: &Key, deploy: &TaskDeploy, folder: &Path) -> BTreeMap<String, OsString> {
    let key_groups = deploy.key_groups.unwrap_or_default();
    let number = |number: u32| OsString::from(number.to_string());
    let ours = [
        ("WEIR_JOB", deploy.job_name.clone().into()),
        ("WEIR_VERTEX", key.vertex.clone().into()),
        ("WEIR_SUBTASK", number(key.subtask)),
        ("WEIR_PARALLELISM", number(deploy.parallelism)),
        ("WEIR_MAX_PARALLELISM", number(deploy.max_parallelism)),
        ("WEIR_ATTEMPT", key.attempt.to_string().into()),
        ("WEIR_FIRST_KEY_GROUP", number(key_groups.first)),
        ("WEIR_LAST_KEY_GROUP", number(key_groups.last)),
        ("WEIR_RESTORE", folder.join("restore").into()),
        ("WEIR_INPUTS", folder.join("inputs").into()),
        ("WEIR_REPORTS", folder.join("reports").into()),
    ];
    let requests = deploy
        .stateful
        .then(|| ("WEIR_REQUESTS", folder.join("requests").into()));
    let ours = ours.into_iter().chain(requests);
    let theirs = deploy.environment.iter();
    theirs
        .map(|(name, value)| (name.clone(), value.into()))
        .chain(ours.map(|(name, value)| (name.to_owned(), value)))
        .collect()
}

fn restore(deploy: &TaskDeploy) -> anyhow::Result<Restore> {
    let restore = deploy.restore.clone().unwrap_or_default();
    let mut tokens = Vec::new();
    for old in restore.tokens {
        let key_groups = old.key_groups.unwrap_or_default();
        tokens.push(Token {
            first_key_group: key_groups.first,
            last_key_group: key_groups.last,
            token: String::from_utf8(old.token).context("a token to restore is not text")?,
        });
    }
    // An empty token stands for no state, and a task should not have to parse one.
    tokens.retain(|old| !old.token.is_empty());
    Ok(Restore {
        checkpoint: restore.checkpoint,
        tokens,
    })
}

fn inputs(deploy: &TaskDeploy) -> Vec<Input> {
    let inputs = deploy.inputs.iter().cloned();
    inputs
        .map(|input| Input {
            vertex: input.vertex,
            first_subtask: input.first_subtask,
            last_subtask: input.last_subtask,
            locations: input.locations,
        })
        .collect()
}
