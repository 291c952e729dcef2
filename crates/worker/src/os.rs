//! Processes and the clock, as Linux has them.

use std::collections::BTreeMap;
use std::ops::Add;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::time::Duration;
use std::{fs, io};

use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, wait};
use serde::{Deserialize, Serialize};

use crate::HELPER_COMMAND;

/// How often to look again at processes that have been killed.
pub(crate) const SWEEP_INTERVAL: Duration = Duration::from_millis(10);

#[cfg(target_os = "linux")]
mod system {
    use rustix::process::{Signal, getpid, set_child_subreaper, set_parent_process_death_signal};
    use rustix::time::ClockId;

    /// Unlike the monotonic clock, it counts a suspend against the lease.
    pub(super) const CLOCK: ClockId = ClockId::Boottime;

    /// Keeps every descendant below this process, even one whose parent has gone.
    pub(crate) fn adopt_orphans() -> anyhow::Result<()> {
        Ok(set_child_subreaper(Some(getpid()))?)
    }

    pub(crate) fn die_with_parent() -> anyhow::Result<()> {
        Ok(set_parent_process_death_signal(Some(Signal::KILL))?)
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    pub(super) const CLOCK: rustix::time::ClockId = rustix::time::ClockId::Monotonic;

    pub(crate) fn adopt_orphans() -> anyhow::Result<()> {
        anyhow::bail!("`weir worker` needs Linux to keep track of its tasks' processes")
    }

    pub(crate) use adopt_orphans as die_with_parent;
}

pub(crate) use system::{adopt_orphans, die_with_parent};

/// A point in time that means the same in every process of the host, unlike an `Instant`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Moment(Duration);

impl Moment {
    pub(crate) fn now() -> Self {
        Self(Duration::try_from(rustix::time::clock_gettime(system::CLOCK)).unwrap_or_default())
    }

    pub(crate) fn since(self, earlier: Self) -> Duration {
        self.0.saturating_sub(earlier.0)
    }
}

impl Add<Duration> for Moment {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(duration))
    }
}

/// Completes at that moment, or never.
pub(crate) async fn reach(moment: Option<Moment>) {
    let Some(moment) = moment else {
        return std::future::pending().await;
    };
    while Moment::now() < moment {
        // In steps, because timers stand still during a suspend.
        tokio::time::sleep(moment.since(Moment::now()).min(Duration::from_millis(250))).await;
    }
}

pub(crate) fn host_name() -> String {
    let system = rustix::system::uname();
    system.nodename().to_string_lossy().into_owned()
}

/// Runs this same binary, even if its file has since been replaced.
pub(crate) fn helper(role: &str) -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.arg0("weir").args([HELPER_COMMAND, role]);
    command
}

/// Starts a helper with a socket as its standard input, whose closing tells each of the other's end.
pub(crate) fn spawn_connected(mut command: Command) -> io::Result<(Pid, UnixStream)> {
    let (ours, theirs) = UnixStream::pair()?;
    ours.set_nonblocking(true)?;
    let child = command.stdin(OwnedFd::from(theirs)).spawn()?;
    Ok((Pid::from_child(&child), ours))
}

/// The helper's end of that socket.
pub(crate) fn parent_socket() -> io::Result<tokio::net::UnixStream> {
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    socket.set_nonblocking(true)?;
    tokio::net::UnixStream::from_std(socket)
}

/// Collects the children that have exited, and says whether any are left.
pub(crate) fn reap(mut exited: impl FnMut(Pid, ExitStatus)) -> bool {
    loop {
        match wait(WaitOptions::NOHANG) {
            Ok(Some((pid, status))) => exited(pid, ExitStatus::from_raw(status.as_raw())),
            Ok(None) => return true,
            Err(error) => return error != rustix::io::Errno::CHILD,
        }
    }
}

/// Sends a signal to a process that may have gone already.
pub(crate) fn signal(pid: Pid, signal: Signal) {
    let _ = kill_process(pid, signal);
}

/// Every process below this one, but for the spared and those below them.
pub(crate) fn descendants(spared: impl Fn(Pid) -> bool) -> io::Result<Vec<Pid>> {
    let mut children: BTreeMap<i32, Vec<Pid>> = BTreeMap::new();
    for entry in fs::read_dir("/proc")? {
        let name = entry?.file_name();
        let pid = name.to_str().and_then(|name| name.parse().ok());
        if let Some(pid) = pid.and_then(Pid::from_raw)
            && !spared(pid)
            && let Some(parent) = parent_of(pid)
        {
            children.entry(parent).or_default().push(pid);
        }
    }
    let mut found = Vec::new();
    let mut parents = vec![getpid()];
    while let Some(parent) = parents.pop() {
        let below = children.remove(&parent.as_raw_pid()).unwrap_or_default();
        found.extend(&below);
        parents.extend(below);
    }
    Ok(found)
}

fn parent_of(pid: Pid) -> Option<i32> {
    // `pid (name) state parent ...`, where the name may hold any bytes.
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let after_name = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
    after_name.split_whitespace().nth(1)?.parse().ok()
}

/// Kills those descendants, and says whether it is certain that there were none.
pub(crate) fn sweep(spared: impl Fn(Pid) -> bool) -> bool {
    descendants(spared).is_ok_and(|found| {
        found.iter().for_each(|&pid| signal(pid, Signal::KILL));
        found.is_empty()
    })
}

/// Kills and collects every process below this one.
pub(crate) async fn kill_descendants() {
    while reap(|_, _| ()) {
        sweep(|_| false);
        tokio::time::sleep(SWEEP_INTERVAL).await;
    }
}
