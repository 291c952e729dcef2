//! A backup that is taken amid commits.

use std::cell::Cell;

use prost::Message;
use serde::de::IgnoredAny;
use tokio_util::sync::CancellationToken;
use weir_chassis::bus::Bus;
use weir_chassis::health::Health;
use weir_chassis::ledger::{Acting, Commit, Ledger};
use weir_chassis::{Chassis, Service};
use weir_integration_tests::nats::Nats;
use weir_proto::v1::Manifest;

/// Several times what a reader fetches at once.
const JOBS: usize = 5000;
const SERVICE: Service = Service::RestartCoordinator;

#[tokio::test]
async fn a_record_that_is_replaced_before_it_is_read_is_not_left_out() -> anyhow::Result<()> {
    let (nats, folder) = (Nats::start().await, tempfile::tempdir()?);
    let bus = Bus::connect(&nats.url().parse::<url::Url>()?.into(), "weir").await?;
    let (health, shutdown) = (Health::new(&[]), CancellationToken::new());
    let chassis = Chassis::new(bus.clone(), folder.path().into(), health, shutdown).await?;
    let store = chassis.open_store(SERVICE)?;
    let (mut ledger, _) =
        Ledger::adopt::<IgnoredAny>(&bus, &store, SERVICE, Acting::OnRecords).await?;
    let record = |number| Commit::new(&format!("c/{number}").into(), &number, Vec::new());
    let all = (0..JOBS).map(record).collect::<anyhow::Result<_>>()?;
    ledger.commit(all).await?;

    let (mut file, is_done) = (Vec::new(), Cell::new(false));
    let backing_up = async {
        let outcome = bus.back_up(&mut file, folder.path()).await;
        is_done.set(true);
        outcome
    };
    let committing = async {
        for number in (0..JOBS).rev().take_while(|_| !is_done.get()) {
            ledger.commit(vec![record(number)?]).await?;
        }
        anyhow::Ok(())
    };
    tokio::try_join!(backing_up, committing)?;

    // The signature and the length come before the manifest, and its digest after.
    let manifest = Manifest::decode(&file[12 + 8..file.len() - 32])?;
    assert_eq!(manifest.entries.len(), JOBS);
    Ok(())
}
