//! Polling one run of a job, in few requests.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::Deserialize;
use serde::de::IgnoredAny;
use weir_core::graph::{Graph, Parallelism, Ship, Vertex};
use weir_core::id::{ClusterId, FlinkJobId, VertexId};
use weir_core::observation::{Checkpoints, JobObservation, Reading, RunState, Sample, Skew};
use weir_core::time::Time;
use weir_core::vitals::Pace;

use crate::checkpoints::{self, Settings};
use crate::client::Client;
use crate::details::{JobDetails, VertexDetails};
use crate::error::{Error, optional};
use crate::failure;
use crate::http::Http;
use crate::memory;
use crate::metrics::{self, BUSY};
use crate::source::Source;
use crate::vitals::Examiner;

/// Bounds the wait for Flink's caches to expire after a run's end. By default they last 3 s.
const LONGEST_CACHE: Duration = Duration::from_secs(30);

/// A request that Flink cannot meet restarts nothing, so only reading it again shows it.
const REQUESTED_EVERY_POLLS: usize = 30;

/// The graph is part of the job's record, which has to fit into one NATS message.
const MOST_VERTICES: usize = 1000;

/// Observes one run, and remembers what need not be asked at every poll.
#[derive(Debug)]
pub struct JobWatcher {
    cluster: ClusterId,
    run: FlinkJobId,
    polls: usize,
    adaptive: Option<bool>,
    running_since: Time,
    /// The resource requirements, and since when the tasks had run when they were read.
    requested: Option<(Time, Parallelism)>,
    sources: BTreeMap<VertexId, Source>,
    /// Producer and consumer. Flink 2.x stops calling an edge forward once their sizes differ.
    forward_edges: BTreeSet<(VertexId, VertexId)>,
    skew_turn: usize,
    checkpoint_settings: Option<Settings>,
    /// Whether the run has shown a restore point, or that it takes no checkpoints.
    checkpoints_known: bool,
    examiner: Examiner,
    last_word: Option<JobObservation>,
}

/// The optional requests of one poll.
#[derive(Clone, Copy)]
struct Extras {
    checkpoints: bool,
    skew: bool,
    gc: bool,
}

impl Extras {
    /// A poll takes one request, and one more for each source. Up to three sources, this keeps the
    /// average under five.
    fn due(sources: usize, poll: usize) -> Self {
        let (checkpoints_every, skew_every) = match sources {
            0 | 1 => (1, 1),
            2 => (1, 2),
            _ => (2, 4),
        };
        Self {
            checkpoints: poll.is_multiple_of(checkpoints_every),
            skew: (poll + 1).is_multiple_of(skew_every),
            // Three sources leave no room for its two requests.
            gc: sources < 3 && poll % 12 == 2,
        }
    }
}

impl JobWatcher {
    pub fn new(cluster: ClusterId, run: FlinkJobId) -> Self {
        Self {
            cluster,
            run,
            polls: 0,
            adaptive: None,
            running_since: Time::default(),
            requested: None,
            sources: BTreeMap::new(),
            forward_edges: BTreeSet::new(),
            skew_turn: 0,
            checkpoint_settings: None,
            checkpoints_known: false,
            examiner: Examiner::default(),
            last_word: None,
        }
    }

    /// One poll. Call [`Client::refresh_metrics`] first, once for the whole cluster.
    ///
    /// The poll that finds the run just ended takes up to Flink's `web.refresh-interval` (3 s)
    /// longer. Later ones send no request.
    pub async fn observe(&mut self, client: &Client, now: Time) -> Result<JobObservation, Error> {
        if let Some(ended) = &self.last_word {
            return Ok(JobObservation {
                at: now,
                ..ended.clone()
            });
        }
        let http = &*client.http;
        let job: JobDetails = http.get(&["jobs", self.run.as_str()]).await?;
        let state = RunState::from(job.state);
        let vertices = job.graph_vertices();
        let sources = vertices.iter().filter(|vertex| vertex.is_source());
        for source in sources {
            self.sources.entry(source.id.clone()).or_default();
        }
        let extras = Extras::due(self.sources.len(), self.polls);
        self.polls += 1;

        let mut sample = None;
        if job.all_tasks_run() && !vertices.is_empty() {
            let skew = extras.skew && !self.examiner.is_looking_closely();
            sample = Some(
                self.sample(http, &job, Extras { skew, ..extras }, now)
                    .await,
            );
        }
        let (mut checkpoints, mut failure) = (None, None);
        if !state.is_live() {
            outwait_caches(http, &job).await?;
            checkpoints = self.checkpoints(http, &job).await?;
        } else if extras.checkpoints || sample.is_none() || !self.checkpoints_known {
            checkpoints = optional(self.checkpoints(http, &job).await).flatten();
        }
        let (checkpoints, pace) = checkpoints.unzip();
        let vitals = self
            .examiner
            .examine(http, &self.run, &job, pace.flatten())
            .await;
        if state == RunState::Failed {
            failure = Some(failure::read(http, &self.run, job.ended).await?);
        }
        let sized = job.vertices.iter().filter(|_| !vertices.is_empty());
        let observation = JobObservation {
            cluster: self.cluster.clone(),
            run: self.run.clone(),
            at: now,
            state,
            adaptive: self.adaptive(http, &job).await,
            parallelism: sized.map(|v| (v.id.clone(), v.parallelism())).collect(),
            requested: self.requested(client, &job).await,
            graph: self.graph(vertices)?,
            sample,
            checkpoints,
            failure,
            vitals,
        };
        if !state.is_live() {
            self.last_word = Some(observation.clone());
        }
        Ok(observation)
    }

    fn graph(&mut self, mut vertices: Vec<Vertex>) -> Result<Graph, Error> {
        // Without its graph a job is still followed and recovered, only not rescaled.
        if vertices.len() > MOST_VERTICES {
            return Ok(Graph::default());
        }
        for vertex in &mut vertices {
            vertex.partitions = self.sources.get(&vertex.id).and_then(Source::partitions);
            for input in &mut vertex.inputs {
                let edge = (input.from.clone(), vertex.id.clone());
                if input.ship == Ship::Forward {
                    self.forward_edges.insert(edge);
                } else if input.ship == Ship::Rebalance && self.forward_edges.contains(&edge) {
                    input.ship = Ship::Forward;
                }
            }
        }
        Graph::new(vertices).map_err(|error| Error::Unreadable(error.to_string()))
    }

    async fn adaptive(&mut self, http: &Http, job: &JobDetails) -> Option<bool> {
        if let Some(scheduler) = &job.scheduler {
            self.adaptive = Some(scheduler == "Adaptive");
        } else if self.adaptive.is_none() && RunState::from(job.state).is_live() {
            let path = ["jobs", self.run.as_str(), "resource-requirements"];
            self.adaptive = match http.get::<IgnoredAny>(&path).await {
                Err(Error::NotAdaptive) => Some(false),
                answer => optional(answer).map(|_| true),
            };
        }
        self.adaptive
    }

    /// Every change of size restarts the tasks, so the requirements are read after each restart.
    async fn requested(&mut self, client: &Client, job: &JobDetails) -> Option<Parallelism> {
        if self.adaptive != Some(true) || RunState::from(job.state) != RunState::Running {
            return None;
        }
        let since = job.timestamps.running;
        let is_current = self
            .requested
            .as_ref()
            .is_some_and(|(read, _)| *read == since);
        if !is_current || self.polls.is_multiple_of(REQUESTED_EVERY_POLLS) {
            self.requested = optional(client.requested(&self.run).await).map(|size| (since, size));
        }
        self.requested.as_ref().map(|(_, size)| size.clone())
    }

    async fn sample(&mut self, http: &Http, job: &JobDetails, extras: Extras, now: Time) -> Sample {
        if self.running_since != job.timestamps.running {
            self.running_since = job.timestamps.running;
            self.sources.values_mut().for_each(Source::look_again);
        }
        let mut vertices = BTreeMap::new();
        for vertex in &job.vertices {
            let reading = match self.sources.get_mut(&vertex.id) {
                Some(source) if vertex.has_current_metrics() => {
                    let reading = source.read(http, &self.run, vertex, now).await;
                    optional(reading).unwrap_or(Reading::Unknown)
                }
                _ => vertex.reading(),
            };
            vertices.insert(vertex.id.clone(), reading);
        }
        if extras.skew
            && let Some(vertex) = self.next_for_skew(job)
            && let Some(Reading::Counters(counters)) = vertices.get_mut(&vertex.id)
        {
            counters.skew = self.skew(http, vertex).await;
        }
        let mut gc_share = None;
        if extras.gc
            && let Some(vertex) = busiest(&vertices)
        {
            gc_share = optional(memory::gc_share(http, &self.run, vertex).await).flatten();
        }
        Sample {
            gc_share,
            running_since: self.running_since,
            uptime: job.now.since(self.running_since),
            vertices,
        }
    }

    /// A source's skew comes with its counters, and a single subtask has none.
    fn next_for_skew<'a>(&mut self, job: &'a JobDetails) -> Option<&'a VertexDetails> {
        let may_be_skewed =
            |v: &&VertexDetails| v.parallelism() > 1 && !self.sources.contains_key(&v.id);
        let mut candidates: Vec<_> = job.vertices.iter().filter(may_be_skewed).collect();
        candidates.sort_by_key(|vertex| &vertex.id);
        self.skew_turn += 1;
        Some(candidates[self.skew_turn.checked_rem(candidates.len())?])
    }

    async fn skew(&self, http: &Http, vertex: &VertexDetails) -> Option<Skew> {
        let answer = metrics::of_vertex(http, &self.run, &vertex.id, &[BUSY]).await;
        let busy = optional(answer)?.pop()?;
        busy.skew().filter(|_| busy.covers(vertex.parallelism()))
    }

    async fn checkpoints(
        &mut self,
        http: &Http,
        job: &JobDetails,
    ) -> Result<Option<(Checkpoints, Option<Pace>)>, Error> {
        let state = RunState::from(job.state);
        if self.checkpoint_settings.is_none() {
            self.checkpoint_settings = checkpoints::settings(http, &self.run).await?;
        }
        if self.checkpoint_settings.is_none() && state == RunState::Starting {
            return Ok(None);
        }
        let settings = *self.checkpoint_settings.get_or_insert_default();
        let statistics = checkpoints::statistics(http, &self.run).await?;
        let pace = statistics.pace(settings, job.now);
        let mut summary = statistics.summarise(settings, state);
        if !summary.any && state == RunState::Starting {
            summary.latest = checkpoints::from_metric(http, &self.run).await?;
            summary.any = summary.latest.is_some();
        }
        self.checkpoints_known |= summary.any || summary.interval.is_none();
        Ok(Some((summary, pace)))
    }
}

/// The vertex in which garbage collection would pass for load.
fn busiest(readings: &BTreeMap<VertexId, Reading>) -> Option<&VertexId> {
    let timed = readings.iter().filter_map(|(id, reading)| match reading {
        Reading::Counters(counters) => Some((id, counters.times?.busy_ms)),
        Reading::Finished | Reading::Unknown => None,
    });
    timed.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(id, _)| id)
}

/// Checkpoints are cached apart from the job's state. Read too soon after the end, they may name
/// one that a newer checkpoint has since replaced.
async fn outwait_caches(http: &Http, job: &JobDetails) -> Result<(), Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "kebab-case")]
    struct Dashboard {
        refresh_interval: u64,
    }
    let since_end = job.now.since(job.ended);
    if since_end < LONGEST_CACHE {
        let dashboard: Dashboard = http.get(&["config"]).await?;
        let cache = Duration::from_millis(dashboard.refresh_interval).min(LONGEST_CACHE);
        tokio::time::sleep(cache.saturating_sub(since_end)).await;
    }
    Ok(())
}
