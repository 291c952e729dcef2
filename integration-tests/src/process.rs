//! Child processes that never outlive their test, and ports for them.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::ops::Range;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Mutex;

pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process};

const LOG_LINES_SHOWN: usize = 60;
/// Below the range that the system hands out by itself.
const PORTS: Range<u16> = 20_000..30_000;

/// Runs a shell command once it is dropped or the test process is gone, even by `kill -9`: the
/// shell waits for the end of a pipe that only this process holds.
pub(crate) struct Watchdog(Child);

impl Watchdog {
    /// The command finds `argument` in `$1`, and leads a process group of its own.
    pub(crate) fn new(command: &str, argument: &Path) -> Self {
        let shell = Command::new("sh")
            .args(["-c", &format!("read _; {command}"), "watchdog"])
            .arg(argument)
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
        Self(shell.expect("sh starts"))
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        // Waiting closes the pipe.
        let _ = self.0.wait();
    }
}

/// A running program. Dropping it kills it and its descendants, and shows its log if the test
/// is failing.
pub struct Process {
    child: Child,
    log: PathBuf,
    _group: Watchdog,
}

impl Process {
    /// Standard output and error are appended to `log`.
    pub fn spawn(command: &mut Command, log: &Path) -> Self {
        let group = Watchdog::new("kill -9 0", Path::new(""));
        let open = || File::options().create(true).append(true).open(log);
        let child = command
            .process_group(Pid::from_child(&group.0).as_raw_nonzero().get())
            .stdin(Stdio::null())
            .stdout(open().expect("the log opens"))
            .stderr(open().expect("the log opens"))
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
        Self {
            child,
            log: log.to_owned(),
            _group: group,
        }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Everything that it has written so far.
    pub fn log(&self) -> String {
        read_log(&self.log)
    }

    /// How it ended, if it has.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("the child can be awaited")
    }

    /// Signals this process alone, unless it has ended.
    pub fn signal(&mut self, signal: Signal) {
        if self.exit_status().is_none() {
            kill_process(Pid::from_child(&self.child), signal).expect("the child takes signals");
        }
    }

    /// `kill -9` for this process alone. Its descendants are left until the drop.
    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        show_log_if_failing(&self.log);
    }
}

fn read_log(log: &Path) -> String {
    String::from_utf8_lossy(&fs::read(log).unwrap_or_default()).into_owned()
}

fn show_log_if_failing(log: &Path) {
    if std::thread::panicking() {
        let text = read_log(log);
        let lines: Vec<_> = text.lines().collect();
        let tail = &lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..];
        eprintln!("--- the end of {}\n{}", log.display(), tail.join("\n"));
    }
}

/// A loopback port that stays reserved for this test process, so a server can stop and start on it.
pub fn free_port() -> u16 {
    static RESERVED: Mutex<Vec<File>> = Mutex::new(Vec::new());
    let locks = crate::tools::root().join(".tools/ports");
    fs::create_dir_all(&locks).expect("the folder of port locks can be made");
    // Other checkouts have locks of their own, so each process starts somewhere else.
    let first = std::process::id() as usize * 101 % PORTS.len();
    for port in PORTS.cycle().skip(first).take(PORTS.len()) {
        let lock = File::create(locks.join(port.to_string())).expect("a port lock opens");
        if lock.try_lock().is_ok() && TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok() {
            RESERVED.lock().expect("no holder panics").push(lock);
            return port;
        }
    }
    panic!("no free port in {PORTS:?}")
}
