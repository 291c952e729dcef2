//! The command line.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};

use crate::output::Format;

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
    /// The gateway's address, in place of the one in the data folder
    #[arg(long, global = true, env = "WEIR_SERVER", value_name = "ADDR")]
    pub(crate) server: Option<String>,
    /// The API token, in place of the one in the data folder
    #[arg(long, global = true, env = "WEIR_TOKEN", hide_env_values = true)]
    pub(crate) token: Option<String>,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Print the version
    Version,
    /// Run tasks as child processes
    Worker(crate::worker::Args),
    #[command(name = weir_worker::HELPER_COMMAND, subcommand, hide = true)]
    Supervise(weir_worker::Helper),
    /// Run the autoscaler on observations from standard input, one JSON object a line
    Plan(crate::offline::plan::Args),
}
