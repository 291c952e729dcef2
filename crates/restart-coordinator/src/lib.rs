//! The one service that acts on jobs. The rules are in [`weir_core::coordination`].
//!
//! One loop takes each input to the fleet and commits what changed. Calls to Flink run as tasks of
//! their own and come back as inputs, so a slow cluster delays no other.

mod api;
pub mod checkpoint_folder;
mod coordinator;
mod courier;
mod executor;
mod on_call;
mod operations;
mod settings;
mod shelf;
mod worker_api;
mod workers;

use std::sync::Arc;

use weir_chassis::{Chassis, Service};
use weir_core::config::WeirConfig;

use crate::coordinator::Coordinator;
use crate::executor::Executor;
pub use crate::settings::Reread;
use crate::settings::Source;
use crate::shelf::Shelf;

const SERVICE: Service = Service::RestartCoordinator;

pub async fn run(
    chassis: Chassis,
    config: Arc<WeirConfig>,
    reread: Option<Reread>,
) -> anyhow::Result<()> {
    let store = chassis.open_store(SERVICE)?;
    let executor = Executor::new(
        &config,
        Shelf::new(&chassis.bus, chassis.folder(SERVICE).join("jars")),
    )?;
    let source = Source::new(config, reread);
    let coordinate = || async {
        Coordinator::open(&chassis.bus, &store, &source, &executor)
            .await?
            .serve(&chassis.health)
            .await
    };
    chassis.own(SERVICE, coordinate).await;
    Ok(())
}
