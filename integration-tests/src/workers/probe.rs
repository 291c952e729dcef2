//! What the `probe` task records, which is evidence that owes nothing to Weir's own account.

use std::fs;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rustix::process::{Pid, Signal, kill_process};
use serde::{Deserialize, Serialize};
use weir_task::Restore;

/// In the folder in which the tasks run.
pub const JOURNAL: &str = "journal";
/// Beside it: how many tasks the input of `probe load` would keep busy.
pub const LOAD: &str = "load";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Step {
    Started,
    /// Another process still held one of its key groups.
    Overlapped,
    Asked,
    Stopping,
    Failing,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub step: Step,
    /// Since the Unix epoch.
    pub at: Duration,
    /// Such as `read[0]`.
    pub task: String,
    pub attempt: u64,
    pub pid: i32,
    /// The `WORKER` variable of the worker that runs it.
    pub worker: String,
    pub parallelism: u32,
    pub key_groups: (u32, u32),
    pub restore: Restore,
    /// For `Asked`, the newest checkpoint that the region has completed.
    pub completed: u64,
}

impl Entry {
    /// Has it exit with status 3.
    pub fn fail(&self) {
        let pid = Pid::from_raw(self.pid).expect("a process id");
        kill_process(pid, Signal::USR1).expect("the task runs");
    }

    pub fn is_alive(&self) -> bool {
        // A zombie has no command line.
        fs::read(format!("/proc/{}/cmdline", self.pid)).is_ok_and(|line| !line.is_empty())
    }
}

pub fn now() -> Duration {
    let now = SystemTime::now().duration_since(UNIX_EPOCH);
    now.expect("the clock is set")
}

pub fn journal(folder: &Path) -> Vec<Entry> {
    let text = fs::read_to_string(folder.join(JOURNAL)).unwrap_or_default();
    let whole = text.split_inclusive('\n').filter(|it| it.ends_with('\n'));
    whole
        .map(|line| serde_json::from_str(line).expect("an entry"))
        .collect()
}
