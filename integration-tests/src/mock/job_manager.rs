//! A JobManager whose jobs do at once what they are told, and which counts what it is asked.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{Method, StatusCode, Uri};
use axum::serve::ListenerExt;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::task::JoinHandle;
use weir_chassis::clock;
use weir_core::id::FlinkJobId;
use weir_core::observation::RunState;

use super::answers::{METRIC_NAMES, aggregate, list};
use super::job::{CHECKPOINT_EVERY, MockJob};

const FREE_SLOTS: u32 = 100_000;
const NOT_FOUND: &str =
    include_str!("../../../crates/flink/tests/fixtures/2.3.0/error-job-not-found.json");
const FAILURE: &str =
    include_str!("../../../crates/flink/tests/fixtures/2.3.0/execution-result-failed.json");

/// What has been asked since the last [`JobManager::take_tally`].
#[derive(Default)]
pub struct Tally {
    pub connections: usize,
    pub requests: Vec<Instant>,
    /// When each job was asked for, which starts a poll of it.
    pub polls: HashMap<FlinkJobId, Vec<Instant>>,
}

impl Tally {
    pub fn poll_count(&self) -> usize {
        self.polls.values().map(Vec::len).sum()
    }

    /// The times between two polls of one job.
    pub fn periods(&self) -> impl Iterator<Item = Duration> {
        let pairs = self.polls.values().flat_map(|polls| polls.windows(2));
        pairs.map(|pair| pair[1] - pair[0])
    }

    /// The most requests that came within any `span`.
    pub fn most_within(&self, span: Duration) -> usize {
        let all = &self.requests;
        let following = |(first, &at)| all.partition_point(|&it| it < at + span) - first;
        all.iter().enumerate().map(following).max().unwrap_or(0)
    }
}

#[derive(Default)]
struct Cluster {
    jobs: BTreeMap<FlinkJobId, MockJob>,
    savepoints: HashSet<String>,
    hangs: bool,
    tally: Tally,
}

#[derive(Clone, Default)]
struct Shared(Arc<Mutex<Cluster>>);

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Cluster> {
        self.0.lock().expect("no holder panics")
    }
}

pub struct JobManager {
    pub port: u16,
    cluster: Shared,
    server: JoinHandle<()>,
}

impl JobManager {
    pub async fn start(jobs: impl IntoIterator<Item = MockJob>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a free port");
        let port = listener.local_addr().expect("it listens").port();
        let cluster = Shared::default();
        cluster.lock().jobs = jobs.into_iter().map(|job| (job.run.clone(), job)).collect();
        let counted = cluster.clone();
        let listener = listener.tap_io(move |_| counted.lock().tally.connections += 1);
        let routes = Router::new()
            .fallback(serve)
            .layer(DefaultBodyLimit::disable());
        let serving = axum::serve(listener, routes.with_state(cluster.clone()));
        let server = tokio::spawn(async { serving.await.expect("it serves") });
        Self {
            port,
            cluster,
            server,
        }
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// From here on it takes requests and answers none.
    pub fn hang(&self) {
        self.cluster.lock().hangs = true;
    }

    /// Fails its last running job for good, and returns that job's name.
    pub fn fail_one(&self) -> String {
        let mut cluster = self.cluster.lock();
        let job = cluster.jobs.values_mut().rfind(|job| job.state.is_live());
        let job = job.expect("a job runs");
        job.state = RunState::Failed;
        job.name.clone()
    }

    pub fn take_tally(&self) -> Tally {
        std::mem::take(&mut self.cluster.lock().tally)
    }
}

impl Drop for JobManager {
    fn drop(&mut self) {
        self.server.abort();
    }
}

async fn serve(
    State(cluster): State<Shared>,
    method: Method,
    uri: Uri,
    body: Bytes,
) -> (StatusCode, [(&'static str, &'static str); 1], String) {
    if cluster.lock().hangs {
        std::future::pending::<()>().await;
    }
    let path: Vec<_> = uri
        .path()
        .trim_start_matches("/v1")
        .split('/')
        .skip(1)
        .collect();
    let mut query = url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
    let names = query.find(|(key, _)| key == "get").map(|(_, names)| names);
    let body = serde_json::from_slice(&body).unwrap_or_default();
    let answer = cluster
        .lock()
        .answer(method.as_str(), &path, names.as_deref(), &body);
    let kind = [("content-type", "application/json; charset=UTF-8")];
    match answer {
        Some(answer) => (StatusCode::OK, kind, answer),
        None => (StatusCode::NOT_FOUND, kind, NOT_FOUND.to_owned()),
    }
}

impl Cluster {
    fn answer(
        &mut self,
        method: &str,
        path: &[&str],
        names: Option<&str>,
        body: &Value,
    ) -> Option<String> {
        self.tally.requests.push(Instant::now());
        let now = clock::now();
        let asked = || names.unwrap_or_default().split(',');
        let live = || self.jobs.values().filter(|job| job.state.is_live());
        let slots = || FREE_SLOTS + live().map(MockJob::slots).sum::<u32>();
        let answer = match path {
            ["config"] => {
                json!({"refresh-interval": 0, "timezone-name": "UTC", "timezone-offset": 0,
                "flink-version": "1.20.5", "flink-revision": "",
                "features": {"web-submit": true, "web-cancel": true, "web-rescale": true, "web-history": false}})
            }
            ["overview"] => json!({"flink-version": "1.20.5", "taskmanagers": live().count(),
                "slots-total": slots(), "slots-available": FREE_SLOTS}),
            ["jobmanager", "config"] | ["jobs", _, "jobmanager", "config"] => {
                json!([{"key": "jobmanager.scheduler", "value": "adaptive"}])
            }
            ["jobmanager", "metrics"] => asked()
                .map(|name| json!({"id": name, "value": FREE_SLOTS.to_string()}))
                .collect(),
            ["taskmanagers", "metrics"] => {
                return Some(list(asked().map(|name| aggregate(name, 5.0, 1))));
            }
            ["taskmanagers"] => {
                let all = live()
                    .enumerate()
                    .map(|(place, job)| job.taskmanager(place, now));
                return Some(format!(r#"{{"taskmanagers":{}}}"#, list(all)));
            }
            ["jobs", "overview"] => {
                self.jobs.values_mut().for_each(|job| job.run_until(now));
                let all = self.jobs.values().map(MockJob::summary);
                return Some(format!(r#"{{"jobs":{}}}"#, list(all)));
            }
            ["jars", "upload"] => json!({"filename": "/uploads/job.jar"}),
            ["jars", _] => json!({}),
            ["jars", _, "run"] => {
                let mut job = MockJob::new(0, now);
                job.run = body["jobId"].as_str()?.into();
                job.name = body["flinkConfiguration"]["pipeline.name"]
                    .as_str()?
                    .to_owned();
                self.jobs.insert(job.run.clone(), job);
                json!({"jobid": body["jobId"]})
            }
            ["jobs", run, rest @ ..] => return self.answer_for_job(run, method, rest, names, body),
            _ => return None,
        };
        Some(answer.to_string())
    }

    fn answer_for_job(
        &mut self,
        run: &str,
        method: &str,
        path: &[&str],
        names: Option<&str>,
        body: &Value,
    ) -> Option<String> {
        let (job, now) = (self.jobs.get_mut(run)?, clock::now());
        job.run_until(now);
        let answer = match (method, path) {
            ("GET", []) => {
                let polls = self.tally.polls.entry(job.run.clone()).or_default();
                polls.push(Instant::now());
                return Some(job.details(now));
            }
            ("GET", ["vertices", vertex, "subtasks", "metrics"]) => {
                return names
                    .map_or_else(|| Some(METRIC_NAMES.clone()), |it| job.metrics(vertex, it));
            }
            ("GET", ["checkpoints"]) => return Some(job.checkpoints()),
            ("GET", ["execution-result"]) => return Some(FAILURE.to_owned()),
            ("GET", ["checkpoints", "config"]) => json!({"interval": CHECKPOINT_EVERY.as_millis(),
                "externalization": {"enabled": true, "delete_on_cancellation": false}}),
            ("GET", ["vertices", _, "taskmanagers"]) => {
                json!({"taskmanagers": [{"taskmanager-id": run}]})
            }
            ("GET", ["exceptions"]) => json!({"exceptionHistory": {"entries": []}}),
            ("GET", ["metrics"]) => json!([]),
            ("GET", ["status"]) => json!({"status": job.status()}),
            ("GET", ["resource-requirements"]) => (job.parallelism.iter())
                .map(|(id, size)| {
                    (
                        id.as_str(),
                        json!({"parallelism": {"lowerBound": 1, "upperBound": size}}),
                    )
                })
                .collect(),
            ("PUT", ["resource-requirements"]) => {
                let size = |(id, asked): (&String, &Value)| {
                    let subtasks = asked["parallelism"]["upperBound"].as_u64()?;
                    Some((id.as_str().into(), subtasks.try_into().ok()?))
                };
                job.rescale(body.as_object()?.iter().map(size).collect::<Option<_>>()?);
                json!({})
            }
            ("PATCH", []) => {
                job.state = RunState::Cancelled;
                json!({})
            }
            ("POST", [kind @ ("savepoints" | "stop")]) => {
                self.savepoints
                    .insert(body["triggerId"].as_str()?.to_owned());
                if *kind == "stop" {
                    job.state = RunState::Finished;
                }
                json!({"request-id": body["triggerId"]})
            }
            ("GET", ["savepoints", trigger]) if self.savepoints.contains(*trigger) => {
                json!({"operation": {"location": format!("file:/savepoints/savepoint-{trigger}")}})
            }
            _ => return None,
        };
        Some(answer.to_string())
    }
}
