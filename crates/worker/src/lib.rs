//! `weir worker`: runs Weir's tasks as child processes.
//!
//! ```text
//! agent               speaks the worker protocol, and reads what tasks report
//! └─ watchdog         holds the lease; ends the tasks when it runs out or the agent dies
//!    └─ keeper        one a task; its whole process tree stays below it
//!       └─ the task
//! ```
//!
//! Each of the three adopts the orphans below it and kills them when its child dies, and the two
//! lower ones kill everything when their parent dies. So no task survives the loss of any two.

mod agent;
mod channel;
mod incarnation;
mod keeper;
mod launch;
mod link;
mod os;
mod progress;
mod tasks;
mod watchdog;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::ensure;

pub use crate::link::Gateway;

/// The most that the protocol allows.
pub const MAX_SLOTS: u32 = 256;
const MAX_NAME_BYTES: usize = 128;

/// The subcommand under which the running binary must offer [`Helper`].
pub const HELPER_COMMAND: &str = "supervise";

pub struct Options {
    pub gateway: Gateway,
    /// The host's name if absent.
    pub name: Option<String>,
    pub slots: u32,
    /// How long tasks have between TERM and KILL when the worker shuts down.
    pub grace: Duration,
}

/// Runs tasks until TERM or INT. Call it within [`supervise`].
pub async fn run(options: Options) -> anyhow::Result<()> {
    let name = options.name.clone().unwrap_or_else(os::host_name);
    ensure!(
        (1..=MAX_NAME_BYTES).contains(&name.len()),
        "a worker's name must have 1 to {MAX_NAME_BYTES} bytes"
    );
    ensure!(
        (1..=MAX_SLOTS).contains(&options.slots),
        "a worker must have 1 to {MAX_SLOTS} slots"
    );
    agent::run(name, options).await
}

/// The processes that a worker starts from its own binary.
#[derive(Clone, Debug, clap::Subcommand)]
pub enum Helper {
    Watchdog,
    Keeper { folder: PathBuf },
    Launch { folder: PathBuf, keeper: i32 },
}

impl Helper {
    pub fn run(self) -> anyhow::Result<()> {
        if !matches!(self, Self::Launch { .. }) {
            // Ctrl-C, Ctrl-Z and signals to a process group then reach one level alone.
            rustix::process::setsid()?;
        }
        match self {
            Self::Watchdog => supervise(watchdog::run()),
            Self::Keeper { folder } => supervise(keeper::run(&folder)),
            Self::Launch { folder, keeper } => launch::exec(&folder, keeper),
        }
    }
}

/// Runs `work` in charge of every process below this one.
pub fn supervise(work: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    os::adopt_orphans()?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let result = runtime.block_on(work);
    // A thread may be stuck in a name lookup, or on a standard error that nobody reads.
    runtime.shutdown_background();
    result
}
