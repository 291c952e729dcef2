//! The services' real stores, on a real NATS, without the services.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use serde::Serialize;
use serde::de::IgnoredAny;
use tokio_util::sync::CancellationToken;
use weir_chassis::bus::Bus;
use weir_chassis::health::Health;
use weir_chassis::ledger::{Acting, Ledger};
use weir_chassis::store::SeriesStore;
use weir_chassis::{Chassis, Service};
use weir_integration_tests::nats::Nats;

pub(crate) struct Shelves {
    pub(crate) bus: Bus,
    pub(crate) coordinator: Ledger,
    pub(crate) planner: Ledger,
    pub(crate) detector: Ledger,
    pub(crate) series: SeriesStore,
}

impl Shelves {
    pub(crate) async fn open(nats: &Nats, data_dir: &Path) -> Result<Self> {
        let bus = Bus::connect(&nats.url().parse::<url::Url>()?.into(), "weir").await?;
        let (health, shutdown) = (Health::new(&[]), CancellationToken::new());
        let chassis = Chassis::new(bus.clone(), data_dir.to_owned(), health, shutdown).await?;
        let ledger = async |service| {
            let store = chassis.open_store(service)?;
            anyhow::Ok(
                Ledger::adopt::<IgnoredAny>(&bus, &store, service, Acting::OnCommits)
                    .await?
                    .0,
            )
        };
        Ok(Self {
            coordinator: ledger(Service::RestartCoordinator).await?,
            planner: ledger(Service::AutoscalerPlanner).await?,
            detector: ledger(Service::FailureDetector).await?,
            series: SeriesStore::open(&chassis.folder(Service::AutoscalerPlanner))?,
            bus,
        })
    }
}

/// A record as the coordinator stores it, under its kind.
pub(crate) fn tagged(kind: &'static str, record: impl Serialize) -> impl Serialize {
    BTreeMap::from([(kind, record)])
}
