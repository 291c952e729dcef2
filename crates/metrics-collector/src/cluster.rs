//! The polls of one cluster: its listing, and then each job in it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tracing::Instrument;
use url::Url;
use weir_chassis::bus::Bus;
use weir_chassis::metrics::{self, Board, Gauge};
use weir_chassis::mirror::Mirror;
use weir_chassis::{clock, trace};
use weir_core::config::Access;
use weir_core::id::{ClusterId, FlinkJobId};
use weir_core::observation::{ClusterObservation, ClusterView, Observation};
use weir_core::secrets::Secrets;
use weir_core::time::Time;
use weir_flink::{Client, Error, JobWatcher};

use crate::SERVICE;
use crate::glance::Glances;

/// Jobs of one cluster that are polled at the same time. A JobManager has four REST threads.
const POLLS_AT_ONCE: usize = 8;

pub(crate) struct ClusterPoller {
    id: ClusterId,
    pub(crate) target: (Url, Access),
    /// An error, such as a certificate that this host lacks, is the answer to each poll.
    client: Result<Client, Error>,
    bus: Bus,
    permits: Arc<Semaphore>,
    gauges: Arc<Board>,
    listing: bool,
    /// Whether the jobs are to be polled after the next listing that starts.
    jobs_due: bool,
    glances: Glances,
    /// So that an outage takes one line in the log, and not one a poll.
    down: bool,
    /// By run and start time, since Flink's application mode uses an id again. A watcher is
    /// absent while its poll is under way.
    watchers: HashMap<(FlinkJobId, Time), Option<JobWatcher>>,
}

pub(crate) struct Listing {
    pub(crate) cluster: ClusterId,
    at: Time,
    view: Result<ClusterView, String>,
    with_jobs: bool,
}

pub(crate) struct Polled {
    pub(crate) cluster: ClusterId,
    key: (FlinkJobId, Time),
    watcher: JobWatcher,
}

impl ClusterPoller {
    pub(crate) fn new(id: &ClusterId, target: (Url, Access), bus: &Bus) -> Self {
        Self {
            id: id.clone(),
            client: Client::with_access(&target.0, &target.1),
            target,
            bus: bus.clone(),
            permits: Arc::new(Semaphore::new(POLLS_AT_ONCE)),
            gauges: Arc::default(),
            listing: false,
            jobs_due: false,
            glances: Glances::default(),
            down: false,
            watchers: HashMap::new(),
        }
    }

    /// Starts a poll of the cluster and its jobs.
    pub(crate) fn list(&mut self, listings: &mut JoinSet<Listing>) {
        self.jobs_due = true;
        self.glance(listings);
    }

    /// Starts to list the cluster if that is due, unless the last listing is still under way.
    pub(crate) fn glance(&mut self, listings: &mut JoinSet<Listing>) {
        let due = self.jobs_due || self.glances.is_due(clock::now());
        if !due || std::mem::replace(&mut self.listing, true) {
            return;
        }
        let with_jobs = std::mem::take(&mut self.jobs_due);
        let (cluster, client, bus) = (self.id.clone(), self.client.clone(), self.bus.clone());
        let gauges = self.gauges.clone();
        let list = async move {
            let at = clock::now();
            let answer = async { client.clone()?.cluster().await };
            let answer = answer.await.map_err(|error| error.to_string());
            gauges.show(levels(&cluster, answer.as_ref().ok()));
            let view = answer.clone();
            publish(
                &bus,
                Observation::Cluster(ClusterObservation {
                    cluster: cluster.clone(),
                    at,
                    answer,
                }),
            )
            .await;
            let mut jobs = view.iter().flat_map(|view| &view.jobs);
            let live = jobs.find(|job| with_jobs && job.state.is_live());
            if let (Ok(client), Some(live)) = (&client, live) {
                client.refresh_metrics(&live.id).await;
            }
            Listing {
                cluster,
                at,
                view,
                with_jobs,
            }
        };
        listings.spawn(list.instrument(trace::span(SERVICE, "poll_cluster", None)));
    }

    /// Starts a poll of each live run, and of each ended one whose end is still news.
    pub(crate) fn poll_jobs(
        &mut self,
        listing: Listing,
        mirror: &Mirror,
        polls: &mut JoinSet<Polled>,
    ) {
        self.listing = false;
        self.log_outage(listing.view.as_ref().err());
        self.glances.take_in(listing.view.as_ref().ok(), listing.at);
        let (Ok(ClusterView { jobs, .. }), true) = (listing.view, listing.with_jobs) else {
            return;
        };
        let awaited = |run| {
            mirror
                .job_of_run(&self.id, run)
                .is_some_and(|(_, job)| job.has_run())
        };
        let mut known = std::mem::take(&mut self.watchers);
        for job in jobs
            .iter()
            .filter(|job| job.state.is_live() || awaited(&job.id))
        {
            let key = (job.id.clone(), job.started);
            let idle = known
                .remove(&key)
                .unwrap_or_else(|| Some(JobWatcher::new(self.id.clone(), job.id.clone())));
            if let Some(watcher) = idle {
                let secrets = mirror.secrets_of_run(&self.id, &job.id);
                polls.spawn(self.poll(key.clone(), watcher, secrets));
            }
            self.watchers.insert(key, None);
        }
    }

    pub(crate) fn take_back(&mut self, polled: Polled) {
        if let Some(slot) = self.watchers.get_mut(&polled.key) {
            *slot = Some(polled.watcher);
        }
    }

    fn poll(
        &self,
        key: (FlinkJobId, Time),
        mut watcher: JobWatcher,
        secrets: Secrets,
    ) -> impl Future<Output = Polled> + use<> {
        let (cluster, client, bus, permits) = (
            self.id.clone(),
            self.client.clone(),
            self.bus.clone(),
            self.permits.clone(),
        );
        async move {
            let _permit = permits.acquire().await;
            let observe = async {
                let start = Instant::now();
                let seen = async { watcher.observe(&client?, clock::now()).await }.await;
                metrics::POLLS.since(
                    start,
                    &[
                        ("cluster", cluster.as_str()),
                        ("outcome", metrics::outcome(&seen)),
                    ],
                );
                match seen {
                    Ok(mut seen) => {
                        let causes = seen.vitals.exceptions.iter_mut().map(|it| &mut it.cause);
                        let last = seen.failure.as_mut().map(|it| &mut it.cause);
                        let checkpoint =
                            seen.vitals.pace.as_mut().and_then(|it| it.failure.as_mut());
                        causes
                            .chain(last)
                            .chain(checkpoint)
                            .for_each(|cause| secrets.hide(cause));
                        publish(&bus, Observation::Job(Box::new(seen))).await
                    }
                    Err(error) => {
                        tracing::debug!(cluster = cluster.as_str(), run = key.0.as_str(), %error, "cannot poll a job")
                    }
                }
            };
            observe
                .instrument(trace::span(SERVICE, "poll_job", None))
                .await;
            Polled {
                cluster,
                key,
                watcher,
            }
        }
    }

    fn log_outage(&mut self, error: Option<&String>) {
        match (error, self.down) {
            (Some(error), false) => tracing::warn!(
                cluster = self.id.as_str(),
                error,
                "a cluster does not answer"
            ),
            (None, true) => tracing::info!(cluster = self.id.as_str(), "a cluster answers again"),
            _ => {}
        }
        self.down = error.is_some();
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

async fn publish(bus: &Bus, observation: Observation) {
    if let Err(error) = bus.publish_observation(observation).await {
        tracing::warn!(%error, "cannot publish an observation");
    }
}
