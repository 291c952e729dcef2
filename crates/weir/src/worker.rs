//! `weir worker`.

use std::time::Duration;

use weir_chassis::telemetry::Telemetry;
use weir_worker::{Gateway, MAX_SLOTS, Options};

use crate::args::Global;
use crate::client::gateways;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// How many tasks to run at once
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_SLOTS)))]
    slots: u32,
    /// What to call this worker [default: the host's name]
    #[arg(long)]
    name: Option<String>,
    /// How many seconds tasks have between TERM and KILL when the worker shuts down
    #[arg(long, value_name = "SECONDS", default_value_t = 10)]
    grace: u64,
}

pub(crate) fn run(args: Args, global: &Global) -> anyhow::Result<()> {
    let options = Options {
        gateway: Gateway(gateways(global)?),
        name: args.name,
        slots: args.slots,
        grace: Duration::from_secs(args.grace),
    };
    weir_worker::supervise(async {
        let _logs = Telemetry::start("weir-worker")?;
        weir_worker::run(options).await
    })
}
