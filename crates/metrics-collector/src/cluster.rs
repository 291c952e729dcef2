//! When one cluster is polled: its listing, and then each job in it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};
use tracing::Instrument;
use url::Url;
use weir_chassis::announced::Announced;
use weir_chassis::bus::Bus;
use weir_chassis::mirror::Mirror;
use weir_chassis::{clock, trace};
use weir_core::config::Access;
use weir_core::glance::Glances;
use weir_core::id::{ClusterId, FlinkJobId};
use weir_core::observation::{ClusterView, ListedJob, RunState};
use weir_core::secrets::Secrets;
use weir_core::time::Time;
use weir_flink::JobWatcher;

use crate::SERVICE;
use crate::line::{Line, Listing};

/// The share of the cycle over which a cluster's polls are spread. The rest lets the last one end.
const SPREAD_OVER: f64 = 0.9;
/// Fewer jobs are polled at the pace of this many, so that they get their metrics fresh.
const FEWEST_SPREAD: usize = 100;
/// Jobs beyond this many share their turns, since waking up costs more than a poll.
const MOST_TURNS: usize = 40;

pub(crate) struct ClusterPoller {
    id: ClusterId,
    pub(crate) target: (Url, Access),
    line: Arc<Line>,
    listing: bool,
    /// Whether the jobs are to be polled after the next listing that starts.
    jobs_due: bool,
    glances: Glances,
    /// So that an outage takes one line in the log, and not one a poll.
    down: bool,
    /// By run and start time, since Flink's application mode uses an id again. A watcher is
    /// absent while its poll is under way.
    watchers: HashMap<(FlinkJobId, Time), Option<Box<JobWatcher>>>,
}

pub(crate) struct Polled {
    pub(crate) cluster: ClusterId,
    key: (FlinkJobId, Time),
    watcher: Box<JobWatcher>,
}

impl ClusterPoller {
    pub(crate) fn new(id: &ClusterId, target: (Url, Access), bus: &Bus) -> Self {
        Self {
            id: id.clone(),
            line: Arc::new(Line::new(id, &target, bus)),
            target,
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
        let line = self.line.clone();
        let list = async move { line.list(with_jobs).await };
        listings.spawn(list.instrument(trace::span(SERVICE, "poll_cluster", None)));
    }

    /// Starts a poll of each live run, and of each ended one whose end is still news. Those at rest
    /// are spread over the `cycle`, and the others go first.
    pub(crate) fn poll_jobs(
        &mut self,
        listing: Listing,
        cycle: Duration,
        mirror: &Mirror,
        polls: &mut JoinSet<Polled>,
    ) {
        self.listing = false;
        self.log_outage(listing.view.as_ref().err());
        self.glances.take_in(listing.view.as_ref().ok(), listing.at);
        let (Ok(ClusterView { mut jobs, .. }), true) = (listing.view, listing.with_jobs) else {
            return;
        };
        let announced = |job: &ListedJob| Some(mirror.job_of_run(&self.id, &job.id)?.1);
        jobs.retain(|job| job.state.is_live() || announced(job).is_some_and(Announced::has_run));
        // So that a job keeps its place in the cycle.
        jobs.sort_by(|a, b| a.id.cmp(&b.id));
        let gap = cycle.mul_f64(SPREAD_OVER / jobs.len().max(FEWEST_SPREAD) as f64);
        let together = jobs.len().div_ceil(MOST_TURNS) as u32;
        let mut known = std::mem::take(&mut self.watchers);
        for (job, place) in jobs.iter().zip(0..) {
            let key = (job.id.clone(), job.started);
            let idle = known.remove(&key).unwrap_or_else(|| {
                Some(Box::new(JobWatcher::new(self.id.clone(), job.id.clone())))
            });
            if let Some(watcher) = idle {
                let announced = announced(job);
                let is_at_rest = job.state == RunState::Running
                    && announced.is_none_or(|it| it.circumstances.at_rest);
                let first_of_turn = place - place % together;
                let turn = listing.began + gap * if is_at_rest { first_of_turn } else { 0 };
                let secrets = announced.map(|it| it.secrets.clone()).unwrap_or_default();
                polls.spawn(self.poll(key.clone(), watcher, secrets, turn));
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
        mut watcher: Box<JobWatcher>,
        secrets: Secrets,
        turn: Instant,
    ) -> impl Future<Output = Polled> + use<> {
        let line = self.line.clone();
        async move {
            sleep_until(turn).await;
            let _permit = line.permits.acquire().await;
            // Boxed, so that the thousands of polls that wait for their turn stay small.
            Box::pin(line.observe(&key.0, &mut watcher, &secrets))
                .instrument(trace::span(SERVICE, "poll_job", None))
                .await;
            Polled {
                cluster: line.cluster.clone(),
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
