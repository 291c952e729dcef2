//! The one binary: arguments, wiring and output.

mod args;
mod backtest;
mod client;
mod config_args;
mod data_dir;
mod manual;
mod offline;
mod output;
mod progress;
mod server;
mod text_file;
mod tls_args;
mod tokens;
mod worker;

use std::process::ExitCode;

use clap::Parser;

use crate::args::{Cli, Command, ConfigCommand, WhatIfCommand};
use crate::client::{adopt, config, events, explain, jobs, operations, steer, submit, with_api};

/// With a large fleet, the system's allocator takes a third of the processor time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    match run(Cli::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => output::fail(&error),
    }
}

fn run(Cli { command, global }: Cli) -> anyhow::Result<()> {
    let global = &global;
    match command {
        Command::Up(args) => server::up(args, global),
        Command::Serve(args) => server::serve(args, global),
        Command::Worker(args) => worker::run(args, global),
        Command::Backup(args) => {
            with_api(global, async |api| client::backup::backup(api, args).await)
        }
        Command::Restore(args) => {
            with_api(global, async |api| client::backup::restore(api, args).await)
        }
        Command::Token(command) => tokens::run(command, global),
        Command::Supervise(helper) => helper.run(),
        Command::Submit(args) => submit::run(args, global),
        Command::Jobs(args) => args.run(global, async |api, _| jobs::run(api).await),
        Command::Workers(args) => args.run(global, async |api, _| client::workers::list(api).await),
        Command::Explain(args) => args.run(global, explain::run),
        Command::History(args) => args.run(global, events::history),
        Command::Events(args) => with_api(global, async |api| events::events(api, args).await),
        Command::Dashboard => with_api(global, client::dashboard::run),
        Command::Incidents(args) => args.run(global, client::incidents::run),
        Command::Pause(args) => {
            with_api(global, async |api| client::pauses::pause(api, args).await)
        }
        Command::Unpause(args) => {
            with_api(global, async |api| client::pauses::unpause(api, args).await)
        }
        Command::Adopt(args) => adopt::adopt(args, global),
        Command::Manage(args) => with_api(global, async |api| adopt::manage(api, args).await),
        Command::Advise(args) => with_api(global, async |api| steer::advise(api, args).await),
        Command::Savepoint(args) => {
            with_api(global, async |api| operations::savepoint(api, args).await)
        }
        Command::Suspend(args) => {
            with_api(global, async |api| operations::suspend(api, args).await)
        }
        Command::Resume(args) => with_api(global, async |api| operations::resume(api, args).await),
        Command::Rescale(args) => with_api(global, async |api| steer::rescale(api, args).await),
        Command::Restart(args) => with_api(global, async |api| steer::restart(api, args).await),
        Command::Cancel(args) => with_api(global, async |api| steer::cancel(api, args).await),
        Command::Doctor(args) => server::doctor::run(args, global),
        Command::Completions(args) => manual::completions(&args),
        Command::Man(args) => manual::man(&args),
        Command::Backtest(args) => backtest::run(&args, global),
        Command::Plan(args) => offline::plan::run(&args),
        Command::WhatIf(WhatIfCommand::Failover(args)) => {
            offline::what_if_failover::run(args, global)
        }
        Command::WhatIf(WhatIfCommand::Restart(args)) => {
            offline::what_if_restart::run(args, global.output)
        }
        Command::Config(ConfigCommand::Show(args)) if args.is_about_a_file() => {
            offline::config_show::run(args, global.output)
        }
        Command::Config(ConfigCommand::Show(args)) => {
            with_api(global, async |api| config::show(api, args.target).await)
        }
        Command::Clusters(args) => {
            with_api(global, async |api| client::clusters::run(api, args).await)
        }
        Command::Config(ConfigCommand::Reload(args)) => {
            with_api(global, async |api| config::reload(api, args).await)
        }
        Command::Config(ConfigCommand::Set(args)) => {
            with_api(global, async |api| config::set(api, args).await)
        }
    }
}
