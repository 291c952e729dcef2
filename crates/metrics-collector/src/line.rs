//! Asks one cluster, and publishes its answers.

use tokio::sync::Semaphore;
use tokio::time::Instant;
use url::Url;
use weir_chassis::bus::Bus;
use weir_chassis::clock;
use weir_chassis::metrics::{self, Board, Gauge};
use weir_core::config::Access;
use weir_core::id::{ClusterId, FlinkJobId};
use weir_core::observation::{ClusterObservation, ClusterView, Observation};
use weir_core::secrets::Secrets;
use weir_core::time::Time;
use weir_flink::{Client, Error, JobWatcher};

/// Jobs of one cluster that are polled at the same time. A JobManager has four REST threads.
const POLLS_AT_ONCE: usize = 8;

pub(crate) struct Line {
    pub(crate) cluster: ClusterId,
    pub(crate) permits: Semaphore,
    /// An error, such as a certificate that this host lacks, is the answer to each poll.
    client: Result<Client, Error>,
    bus: Bus,
    gauges: Board,
}

pub(crate) struct Listing {
    pub(crate) cluster: ClusterId,
    pub(crate) at: Time,
    /// The same moment, by the clock that timers go by.
    pub(crate) began: Instant,
    pub(crate) view: Result<ClusterView, String>,
    pub(crate) with_jobs: bool,
}

impl Line {
    pub(crate) fn new(cluster: &ClusterId, (url, access): &(Url, Access), bus: &Bus) -> Self {
        Self {
            cluster: cluster.clone(),
            permits: Semaphore::new(POLLS_AT_ONCE),
            client: Client::with_access(url, access),
            bus: bus.clone(),
            gauges: Board::default(),
        }
    }

    /// `with_jobs` also has Flink refresh their metrics, for the polls that follow.
    pub(crate) async fn list(&self, with_jobs: bool) -> Listing {
        let (cluster, at, began) = (self.cluster.clone(), clock::now(), Instant::now());
        let view = async { self.client.clone()?.cluster().await };
        let view = view.await.map_err(|error| error.to_string());
        self.gauges.show(levels(&cluster, view.as_ref().ok()));
        let seen = ClusterObservation {
            cluster: cluster.clone(),
            at,
            answer: view.clone(),
        };
        self.publish(Observation::Cluster(seen)).await;
        let mut jobs = view.iter().flat_map(|view| &view.jobs);
        let live = jobs.find(|job| with_jobs && job.state.is_live());
        if let (Ok(client), Some(live)) = (&self.client, live) {
            client.refresh_metrics(&live.id).await;
        }
        Listing {
            cluster,
            at,
            began,
            view,
            with_jobs,
        }
    }

    pub(crate) async fn observe(
        &self,
        run: &FlinkJobId,
        watcher: &mut JobWatcher,
        secrets: &Secrets,
    ) {
        let (cluster, start) = (self.cluster.as_str(), std::time::Instant::now());
        let seen = async { watcher.observe(&self.client.clone()?, clock::now()).await }.await;
        let labels = [("cluster", cluster), ("outcome", metrics::outcome(&seen))];
        metrics::POLLS.since(start, &labels);
        match seen {
            Ok(mut seen) => {
                seen.hide(secrets);
                self.publish(Observation::Job(Box::new(seen))).await
            }
            Err(error) => tracing::debug!(cluster, run = run.as_str(), %error, "cannot poll a job"),
        }
    }

    async fn publish(&self, observation: Observation) {
        if let Err(error) = self.bus.publish_observation(observation).await {
            tracing::warn!(%error, "cannot publish an observation");
        }
    }
}

fn levels(cluster: &ClusterId, view: Option<&ClusterView>) -> Vec<metrics::Level> {
    let labels = [("cluster", cluster.as_str())];
    let slots = view.into_iter().flat_map(|view| {
        [
            Gauge::ClusterSlots.at(view.slots_total, &labels),
            Gauge::ClusterSlotsFree.at(view.slots_free, &labels),
        ]
    });
    slots
        .chain([Gauge::ClusterUp.at(view.is_some(), &labels)])
        .collect()
}
