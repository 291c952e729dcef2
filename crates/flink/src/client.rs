//! Reading and steering one cluster.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use url::Url;
use weir_core::config::Access;
use weir_core::graph::Parallelism;
use weir_core::id::{FlinkJobId, VertexId};
use weir_core::observation::{ClusterView, ListedJob, RunState};
use weir_core::time::Time;
use weir_core::vitals::Roster;

use crate::details::Status;
use crate::error::Error;
use crate::error::optional;
use crate::http::{Body, Http, Request};
use crate::{metrics, roster};

/// New values reach the metric cache about 100 ms after the request that asks for them.
const METRIC_REFRESH: Duration = Duration::from_millis(200);

/// One cluster's REST API. Clones share their connections.
#[derive(Clone, Debug)]
pub struct Client {
    pub(crate) http: Arc<Http>,
    setup: Arc<Mutex<Option<(Witness, Setup)>>>,
}

/// The id and start of a live run. While it is listed, the JobManager is the same one.
type Witness = (FlinkJobId, Time);

/// What is fixed for the life of a JobManager. A part that could not be read is absent.
#[derive(Clone, Debug)]
struct Setup {
    refuses_jars: Option<bool>,
    roster: Option<Roster>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Overview {
    flink_version: String,
    taskmanagers: u32,
    slots_total: u32,
    slots_available: u32,
}

#[derive(Deserialize)]
struct JobList {
    jobs: Vec<JobEntry>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct JobEntry {
    jid: FlinkJobId,
    name: String,
    state: Status,
    start_time: Time,
    duration: Option<i64>,
}

impl JobEntry {
    /// The time by Flink's clock, which only a live job gives away.
    fn now(&self) -> Option<Time> {
        let live = RunState::from(self.state).is_live();
        let age = Duration::from_millis(self.duration?.try_into().ok()?);
        live.then_some(self.start_time + age)
    }
}

/// A name is stored several times in its job's record, which has to fit into one NATS message.
fn bounded(mut name: String) -> String {
    const LONGEST_BYTES: usize = 2048;
    name.truncate(name.floor_char_boundary(LONGEST_BYTES));
    name
}

impl JobList {
    fn listed(self) -> Vec<ListedJob> {
        let listed = |job: JobEntry| ListedJob {
            id: job.jid,
            name: bounded(job.name),
            state: job.state.into(),
            started: job.start_time,
        };
        self.jobs.into_iter().map(listed).collect()
    }
}

impl Client {
    /// The address may have a path prefix, and a user and password for basic authentication.
    /// Proxy variables in the environment are ignored.
    pub fn new(address: &Url) -> Result<Self, Error> {
        Self::with_access(address, &Access::default())
    }

    /// For a cluster that wants a token, or certificates other than the system's.
    pub fn with_access(address: &Url, access: &Access) -> Result<Self, Error> {
        let http = Arc::new(Http::new(address, access)?);
        let setup = Arc::default();
        Ok(Self { http, setup })
    }

    pub async fn cluster(&self) -> Result<ClusterView, Error> {
        let overview: Overview = self.http.get(&["overview"]).await?;
        let list: JobList = self.http.get(&["jobs", "overview"]).await?;
        let now = list.jobs.iter().filter_map(JobEntry::now).max();
        let jobs = list.listed();
        let taskmanagers = optional(roster::taskmanagers(&self.http, now).await);
        let Setup {
            refuses_jars,
            roster,
        } = self.setup(&jobs).await;
        Ok(ClusterView {
            flink_version: overview.flink_version,
            taskmanagers: overview.taskmanagers,
            slots_total: overview.slots_total,
            slots_free: overview.slots_available,
            refuses_jars: refuses_jars.unwrap_or(false),
            jobs,
            roster: (roster.zip(taskmanagers)).map(|(roster, taskmanagers)| Roster {
                taskmanagers,
                ..roster
            }),
        })
    }

    async fn setup(&self, jobs: &[ListedJob]) -> Setup {
        let live = jobs.iter().filter(|job| job.state.is_live());
        let mut runs = live.map(|job| (job.id.clone(), job.started));
        let known = || self.setup.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((witness, setup)) = known().clone()
            && runs.clone().any(|run| run == witness)
        {
            return setup;
        }
        let dashboard = optional(self.http.get::<Value>(&["config"]).await);
        let setup = Setup {
            refuses_jars: dashboard.map(|it| it["features"]["web-submit"] == false),
            roster: optional(roster::without_taskmanagers(&self.http).await),
        };
        let is_whole = setup.refuses_jars.is_some() && setup.roster.is_some();
        *known() = (runs.next().filter(|_| is_whole)).map(|witness| (witness, setup.clone()));
        setup
    }

    /// Every job that the cluster lists, ended ones included.
    pub async fn jobs(&self) -> Result<Vec<ListedJob>, Error> {
        let list: JobList = self.http.get(&["jobs", "overview"]).await?;
        Ok(list.listed())
    }

    /// Makes Flink refresh its metric cache for all jobs, and waits for the new values. Name any
    /// live job. A failure is no error: old metrics show as an unchanged sample clock.
    pub async fn refresh_metrics(&self, any: &FlinkJobId) {
        if metrics::of_job(&self.http, any, "uptime").await.is_ok() {
            tokio::time::sleep(METRIC_REFRESH).await;
        }
    }

    /// The run's state right now, which Flink does not cache.
    pub async fn state(&self, run: &FlinkJobId) -> Result<RunState, Error> {
        #[derive(Deserialize)]
        struct Answer {
            status: Status,
        }
        let answer: Answer = self.http.get(&["jobs", run.as_str(), "status"]).await?;
        Ok(answer.status.into())
    }

    /// Asks for a size, which must name every vertex. Flink applies it later, as far as its slots
    /// go. A run that has ended gives [`Error::JobNotFound`].
    pub async fn rescale(&self, run: &FlinkJobId, size: &Parallelism) -> Result<(), Error> {
        // A higher lower bound would make the job fail at its next restart if slots are short.
        let bounds = |subtasks| json!({"parallelism": {"lowerBound": 1, "upperBound": subtasks}});
        let requirements = size
            .iter()
            .map(|(vertex, subtasks)| (vertex.as_str(), bounds(subtasks)))
            .collect();
        let path = ["jobs", run.as_str(), "resource-requirements"];
        let url = self.http.url(&path, &[]);
        let request = Request::new(Method::PUT, url, Body::Json(requirements));
        self.http.send::<IgnoredAny>(request).await??;
        Ok(())
    }

    /// As [`Self::rescale`], for those vertices of `size` that the run has. The rest stay as they are.
    pub async fn rescale_matching(
        &self,
        run: &FlinkJobId,
        size: &Parallelism,
    ) -> Result<(), Error> {
        let mut requested = self.requested(run).await?;
        for (vertex, subtasks) in &mut requested {
            *subtasks = *size.get(vertex).unwrap_or(subtasks);
        }
        self.rescale(run, &requested).await
    }

    /// The size last asked for, by anyone, or else the one that the run was submitted with.
    pub async fn requested(&self, run: &FlinkJobId) -> Result<Parallelism, Error> {
        #[derive(Deserialize)]
        struct Requirement {
            parallelism: Bounds,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Bounds {
            upper_bound: u32,
        }
        let path = ["jobs", run.as_str(), "resource-requirements"];
        let requirements: BTreeMap<VertexId, Requirement> = self.http.get(&path).await?;
        let upper =
            |(vertex, required): (_, Requirement)| (vertex, required.parallelism.upper_bound);
        Ok(requirements.into_iter().map(upper).collect())
    }

    /// Starts to cancel the run, unless it has ended.
    pub async fn cancel(&self, run: &FlinkJobId) -> Result<(), Error> {
        let path = ["jobs", run.as_str()];
        let url = self.http.url(&path, &[("mode", "cancel")]);
        let request = Request::new(Method::PATCH, url, Body::Empty);
        match self.http.send::<IgnoredAny>(request).await? {
            Err(refusal) if refusal.status != StatusCode::CONFLICT => Err(refusal.into()),
            _ => Ok(()),
        }
    }
}
