//! The command line.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};

use crate::client::watch::{Plain, Watched};
use crate::client::{self, JobArg, adopt, operations, steer};
use crate::output::Format;
use crate::{offline, server};

/// Keeps stream-processing jobs alive and the right size.
#[derive(Parser)]
#[command(name = "weir", version)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
    #[command(flatten)]
    pub(crate) global: Global,
}

#[derive(Args)]
#[command(next_help_heading = "Global options")]
pub(crate) struct Global {
    /// How to print results
    #[arg(long, short, global = true, value_enum, default_value_t)]
    pub(crate) output: Format,
    /// Where Weir keeps its state, address and token [default: ~/.local/share/weir]
    #[arg(long, global = true, env = "WEIR_DATA_DIR", value_name = "DIR")]
    pub(crate) data_dir: Option<PathBuf>,
    /// The gateway's address, or several with commas, in place of the one in the data folder
    #[arg(long, global = true, env = "WEIR_SERVER", value_name = "ADDR")]
    pub(crate) server: Option<String>,
    /// The API token, in place of the one in the data folder
    #[arg(long, global = true, env = "WEIR_TOKEN", hide_env_values = true)]
    pub(crate) token: Option<String>,
    #[command(flatten)]
    pub(crate) tls: crate::tls_args::TlsArgs,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Run all of Weir in this process, with a private NATS server unless --nats names one
    Up(server::UpArgs),
    /// Run one service as a process of its own
    Serve(server::ServeArgs),
    /// Run tasks as child processes
    Worker(crate::worker::Args),
    #[command(name = weir_worker::HELPER_COMMAND, subcommand, hide = true)]
    Supervise(weir_worker::Helper),
    /// Start a job from its file, or upgrade it if the file has changed
    Submit(client::submit::Args),
    /// Give Weir the jar and arguments of a running job, so that it can recover and upgrade it
    Adopt(adopt::AdoptArgs),
    /// List the jobs
    Jobs(Watched<Plain>),
    /// List the workers
    Workers(Watched<Plain>),
    /// Show how a job stands, what Weir would do about it, and why
    Explain(Watched<JobArg>),
    /// Show what Weir did about a job
    History(Watched<JobArg>),
    /// Show the decisions of all services
    Events(client::events::Args),
    /// Print a link that signs one browser in to the dashboard, within 10 minutes
    Dashboard,
    /// List what went wrong, what Weir did about it, and how long the recovery took
    Incidents(Watched<client::incidents::Args>),
    /// Stop all automatic action, for a job, a cluster or everything
    Pause(client::pauses::PauseArgs),
    /// Lift a pause
    Unpause(client::pauses::ScopeArgs),
    /// Show what Weir would do about a job, and then let it act
    Manage(adopt::ManageArgs),
    /// Have Weir only say what it would do about a job
    Advise(JobArg),
    /// Change a job's parallelism now
    Rescale(steer::RescaleArgs),
    /// Restart a job from its newest checkpoint, with a fresh restart budget
    Restart(steer::RestartArgs),
    /// Take a savepoint of a running job, and print its path
    Savepoint(operations::SavepointArgs),
    /// Stop a job with a savepoint, until `weir resume`
    Suspend(operations::SuspendArgs),
    /// Start a suspended job from where it stopped
    Resume(operations::ResumeArgs),
    /// Stop a job, and keep its checkpoint
    Cancel(steer::CancelArgs),
    /// Write every job's state and jar to a file, while Weir runs
    Backup(client::backup::BackupArgs),
    /// Put back from a backup what Weir has lost
    Restore(client::backup::RestoreArgs),
    /// Make, list and revoke tokens with roles
    #[command(subcommand)]
    Token(crate::tokens::Command),
    /// List, add or remove Flink clusters
    Clusters(client::clusters::Args),
    /// Show or change settings
    #[command(subcommand)]
    Config(ConfigCommand),
    /// Try out a failure, with no server
    #[command(subcommand)]
    WhatIf(WhatIfCommand),
    /// Show what each policy would have done with a CSV of traffic, or with a job's last week
    Backtest(crate::backtest::Args),
    /// Run the autoscaler on observations from standard input, one JSON object a line
    Plan(crate::config_args::ConfigArgs),
    /// Check NATS and each Flink cluster, and say how to fix what is wrong
    Doctor(server::doctor::Args),
    /// Print a shell's completions
    Completions(crate::manual::CompletionsArgs),
    /// Print the manual page
    Man(crate::manual::ManArgs),
}

#[derive(Subcommand)]
pub(crate) enum ConfigCommand {
    /// Show each effective setting of a file or a job, and where it came from
    Show(offline::config_show::Args),
    /// Change a job's own settings
    Set(client::config::SetArgs),
    /// Have Weir read its --config file again; a bad one changes nothing
    Reload(client::config::ReloadArgs),
}

#[derive(Subcommand)]
pub(crate) enum WhatIfCommand {
    /// Show what a restart strategy does with a series of failures
    Restart(offline::what_if_restart::Args),
    /// Show a job's regions, and what the failure of a task restarts
    Failover(offline::what_if_failover::Args),
}
