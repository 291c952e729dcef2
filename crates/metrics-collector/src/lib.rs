//! Polls Flink clusters, listens to workers, and publishes what it sees. It judges nothing and stores nothing.

mod cluster;
mod line;
mod workers;

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::task::JoinSet;
use tokio::time::{Interval, timeout};
use weir_chassis::bus::Bus;
use weir_chassis::mirror::Mirror;
use weir_chassis::watchlist::Watchlist;
use weir_chassis::{Chassis, Service, clock};
use weir_core::config::WeirConfig;
use weir_core::glance;
use weir_core::id::ClusterId;
use weir_core::workers::CLUSTER;

use crate::cluster::ClusterPoller;

const SERVICE: Service = Service::MetricsCollector;

pub async fn run(chassis: Chassis, config: Arc<WeirConfig>) -> anyhow::Result<()> {
    let collect = || async {
        let mut mirror = Mirror::open(&chassis.bus).await?;
        let mut workers = workers::WorkerReports::open(&chassis.bus).await?;
        // This process's own flags count only until the coordinator has spoken.
        let (announced, mut watchlists) = chassis.bus.watchlists().await?;
        let watchlist = announced.unwrap_or_else(|| Watchlist::from(&*config));
        let mut pollers = BTreeMap::new();
        let mut cycle = watch(&mut pollers, watchlist, &chassis.bus);
        // Every request runs as a task of its own, so a slow cluster or job delays no other.
        let (mut listings, mut polls) = (JoinSet::new(), JoinSet::new());
        let mut glancing = clock::every(glance::SOONEST);
        let mut exporting = std::pin::pin!(chassis.bus.export_polls_that_matter());
        chassis.health.serving(SERVICE);
        // A poll that the other services miss would not be made again for a whole cycle.
        let _ = timeout(cycle.period(), chassis.health.all_started()).await;
        cycle.reset_immediately();
        loop {
            tokio::select! {
                followed = mirror.follow() => followed?,
                watchlist = watchlists.next() => cycle = watch(&mut pollers, watchlist?, &chassis.bus),
                exported = &mut exporting => return exported,
                followed = workers.follow() => followed?,
                _ = cycle.tick() => {
                    pollers.values_mut().for_each(|poller| poller.list(&mut listings));
                    let jobs = mirror.jobs_on(&CLUSTER.into()).collect();
                    workers.publish(jobs).await?;
                }
                _ = glancing.tick() => pollers.values_mut().for_each(|poller| poller.glance(&mut listings)),
                Some(listing) = listings.join_next() => {
                    let listing = listing?;
                    if let Some(poller) = pollers.get_mut(&listing.cluster) {
                        poller.poll_jobs(listing, cycle.period(), &mirror, &mut polls);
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

/// Gives each cluster of the list a poller, which stays as it is unless the way in has changed.
fn watch(pollers: &mut BTreeMap<ClusterId, ClusterPoller>, list: Watchlist, bus: &Bus) -> Interval {
    pollers.retain(|id, poller| list.clusters.get(id) == Some(&poller.target));
    for (id, target) in list.clusters {
        pollers
            .entry(id)
            .or_insert_with_key(|id| ClusterPoller::new(id, target, bus));
    }
    let mut cycle = clock::every(list.poll_interval);
    cycle.reset_immediately();
    cycle
}
