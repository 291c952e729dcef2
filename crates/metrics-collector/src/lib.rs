//! Polls Flink clusters, listens to workers, and publishes what it sees. It judges nothing and stores nothing.

mod cluster;
mod workers;

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::task::JoinSet;
use weir_chassis::mirror::Mirror;
use weir_chassis::{Chassis, Service, clock};
use weir_core::config::WeirConfig;
use weir_core::workers::CLUSTER;
use weir_flink::Client;

use crate::cluster::ClusterPoller;

const SERVICE: Service = Service::MetricsCollector;

pub async fn run(chassis: Chassis, config: Arc<WeirConfig>) -> anyhow::Result<()> {
    let clients = config.clusters.iter().map(|(id, cluster)| {
        Ok((
            id.clone(),
            Client::with_access(&cluster.url, &cluster.access)?,
        ))
    });
    let clients: BTreeMap<_, _> = clients.collect::<anyhow::Result<_>>()?;
    let collect = || async {
        let mut mirror = Mirror::open(&chassis.bus).await?;
        let mut workers = workers::WorkerReports::open(&chassis.bus).await?;
        let poller = |(id, client): (&_, &Client)| {
            (
                Clone::clone(id),
                ClusterPoller::new(id, client, &chassis.bus),
            )
        };
        let mut pollers: BTreeMap<_, _> = clients.iter().map(poller).collect();
        // Every request runs as a task of its own, so a slow cluster or job delays no other.
        let (mut listings, mut polls) = (JoinSet::new(), JoinSet::new());
        let mut cycle = clock::every(config.poll_interval);
        cycle.reset_immediately();
        let mut exporting = std::pin::pin!(chassis.bus.export_polls_that_matter());
        chassis.health.serving(SERVICE);
        loop {
            tokio::select! {
                followed = mirror.follow() => followed?,
                exported = &mut exporting => return exported,
                followed = workers.follow() => followed?,
                _ = cycle.tick() => {
                    pollers.values_mut().for_each(|poller| poller.list(&mut listings));
                    let jobs = mirror.jobs_on(&CLUSTER.into()).collect();
                    workers.publish(jobs).await?;
                }
                Some(listing) = listings.join_next() => {
                    let listing = listing?;
                    if let Some(poller) = pollers.get_mut(&listing.cluster) {
                        poller.poll_jobs(listing, &mirror, &mut polls);
                    }
                }
                Some(polled) = polls.join_next() => {
                    let polled = polled?;
                    if let Some(poller) = pollers.get_mut(&polled.cluster) {
                        poller.take_back(polled);
                    }
                }
            }
        }
    };
    chassis.own(SERVICE, collect).await;
    Ok(())
}
