//! What Weir costs at scale, and how fast each interface is. `docs/benchmarks.md` has the method.
//!
//! usage: bench PART

mod calls;
mod commands;
mod company;
mod fleet;
mod interfaces;
mod month;
mod offline;
mod polling;
mod report;
mod shelves;
mod usage;
mod veterans;
mod workers;

use anyhow::{Result, bail};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    match std::env::args().nth(1).unwrap_or_default().as_str() {
        "polling" => polling::run().await,
        "fleet" => fleet::run().await,
        "workers" => workers::run().await,
        "interfaces" => interfaces::run().await,
        "offline" => offline::run().await,
        "month" => month::run().await,
        _ => bail!("name a part: polling, fleet, workers, interfaces, offline or month"),
    }
}
