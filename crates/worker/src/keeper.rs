//! The parent of one task. Daemons and orphans of the task stay below it, so when it has no
//! children left, nothing of the task runs.
//!
//! TERM is passed on to the whole tree. The watchdog times the grace, and then kills the keeper.

use std::collections::VecDeque;
use std::io::{self, PipeReader, Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{self, Stdio};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::Context;
use rustix::process::{Pid, Signal, getpgid, kill_process_group};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::signal::unix::{SignalKind, signal};

use crate::os::{self, Moment};

const STDERR_TAIL_BYTES: usize = 2048;

/// With CONT, because a stopped process would sit out its grace.
const TERMINATE: [Signal; 2] = [Signal::TERM, Signal::CONT];

/// The grace of processes that a task leaves behind. Its end is reported only after them.
const LEFTOVER_GRACE: Duration = Duration::from_secs(1);

/// Finding processes that left the task's group means reading all of `/proc`. Most tasks have
/// gone by this time, so stopping many of them does not read it once for each.
const STRAYS_AFTER: Duration = Duration::from_millis(200);

/// How long to wait for the last of standard error, should the worker's own be blocked.
const STDERR_PATIENCE: Duration = Duration::from_secs(1);

/// What a keeper tells the watchdog as it exits.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Exit {
    /// As `wait` gives it.
    pub(crate) status: i32,
    pub(crate) stderr_tail: String,
    /// The task was told to stop, so even a status of 0 does not mean that it finished.
    pub(crate) terminated: bool,
}

pub(crate) async fn run(folder: &Path) -> anyhow::Result<()> {
    let mut watchdog = os::parent_socket()?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut child_exited = signal(SignalKind::child())?;
    let (stderr, task_stderr) = io::pipe()?;
    let task = os::helper("launch")
        .arg(folder)
        .arg(process::id().to_string())
        .process_group(0)
        .stdin(Stdio::null())
        .stderr(task_stderr)
        .spawn()
        .map(|child| Pid::from_child(&child))
        .context("cannot start a process")?;
    let tail = Arc::new(Mutex::new(VecDeque::new()));
    let copying = tokio::task::spawn_blocking({
        let tail = Arc::clone(&tail);
        move || copy_stderr(stderr, &tail)
    });

    let mut status = None;
    let mut terminated = false;
    let (mut strays_at, mut kill_at) = (None, None);
    while os::reap(|pid, exit| status = status.or((pid == task).then_some(exit))) {
        if status.is_some() && !terminated && kill_at.is_none() {
            terminate_descendants(None)?;
            kill_at = Some(Moment::now() + LEFTOVER_GRACE);
        }
        tokio::select! {
            biased;
            _ = watchdog.read_u8() => {
                os::kill_descendants().await;
                return Ok(());
            }
            _ = terminate.recv(), if !terminated && status.is_none() => {
                terminated = true;
                for signal in TERMINATE {
                    let _ = kill_process_group(task, signal);
                }
                strays_at = Some(Moment::now() + STRAYS_AFTER);
            }
            _ = child_exited.recv() => {}
            () = os::reach(strays_at) => {
                strays_at = None;
                terminate_descendants(Some(task))?;
            }
            () = os::reach(kill_at) => os::kill_descendants().await,
        }
    }

    let _ = tokio::time::timeout(STDERR_PATIENCE, copying).await;
    let exit = Exit {
        status: status.context("the task left no exit status")?.into_raw(),
        stderr_tail: as_text(&tail),
        terminated,
    };
    Ok(watchdog.write_all(&serde_json::to_vec(&exit)?).await?)
}

/// Leaves out a group that has been told already: many programs take a second TERM as "quit now".
fn terminate_descendants(told: Option<Pid>) -> io::Result<()> {
    for pid in os::descendants(|_| false)? {
        if getpgid(Some(pid)).ok() != told {
            TERMINATE.into_iter().for_each(|it| os::signal(pid, it));
        }
    }
    Ok(())
}

fn copy_stderr(mut from: PipeReader, tail: &Mutex<VecDeque<u8>>) {
    let mut buffer = [0; 16 * 1024];
    loop {
        let chunk = match from.read(&mut buffer) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            Ok(0) | Err(_) => return,
            Ok(length) => &buffer[..length],
        };
        let mut tail = tail.lock().unwrap_or_else(PoisonError::into_inner);
        tail.extend(chunk);
        let excess = tail.len().saturating_sub(STDERR_TAIL_BYTES);
        tail.drain(..excess);
        drop(tail);
        // A closed log is no reason to fail a task.
        let _ = io::stderr().write_all(chunk);
    }
}

fn as_text(tail: &Mutex<VecDeque<u8>>) -> String {
    let mut tail = tail.lock().unwrap_or_else(PoisonError::into_inner);
    let text = String::from_utf8_lossy(tail.make_contiguous());
    // Each invalid byte has become three.
    let excess = text.len().saturating_sub(STDERR_TAIL_BYTES);
    text[text.ceil_char_boundary(excess)..].to_owned()
}
