//! The one binary: arguments, wiring and output.
#![allow(dead_code, reason = "the commands that use these follow")]

mod args;
mod offline;
mod output;
mod worker;

use std::process::ExitCode;

use clap::Parser;

use crate::args::{Cli, Command};

fn main() -> ExitCode {
    match run(Cli::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => output::fail(&error),
    }
}

fn run(cli: Cli) -> anyhow::Result<()> {
    match cli.command {
        Command::Version => output::json(&env!("CARGO_PKG_VERSION")),
        Command::Worker(args) => worker::run(args, &cli.global),
        Command::Supervise(helper) => helper.run(),
        Command::Plan(args) => offline::plan::run(&args),
    }
}
