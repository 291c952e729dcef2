//! The Flink client against real clusters of each supported generation.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use weir_core::graph::{Ship, Vertex};
use weir_core::id::FlinkJobId;
use weir_core::observation::{Counters, JobObservation, Reading, Retention, RunState};
use weir_core::time::{Time, millis};
use weir_flink::{Client, Error, JobWatcher, Submission, Submitted};
use weir_integration_tests::example::{ENRICH, ExampleJob, SINK, SOURCE};
use weir_integration_tests::flink::{FLINK_1_18, FLINK_1_20, FLINK_2, Flink, new_run_id};
use weir_integration_tests::tools;
use weir_integration_tests::wait::eventually;

const FIRST_SAVEPOINT: &str = "execution.state-recovery.path";
const RETENTION: &str = "execution.checkpointing.externalized-checkpoint-retention";

struct Watch {
    client: Client,
    run: FlinkJobId,
    watcher: JobWatcher,
}

impl Watch {
    fn new(flink: &Flink, run: &FlinkJobId) -> Self {
        Self {
            client: flink.client(),
            run: run.clone(),
            watcher: JobWatcher::new("test".into(), run.clone()),
        }
    }

    /// Polls until `find` finds something in an observation.
    async fn until<T>(&mut self, what: &str, find: impl Fn(&JobObservation) -> Option<T>) -> T {
        eventually(what, async || {
            self.client.refresh_metrics(&self.run).await;
            let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
            let now = Time::from_millis(millis(since_epoch));
            let seen = self.watcher.observe(&self.client, now).await;
            seen.as_ref().ok().and_then(&find).ok_or(seen)
        })
        .await
    }

    async fn until_state(&mut self, state: RunState) -> JobObservation {
        let find = |seen: &JobObservation| (seen.state == state).then(|| seen.clone());
        self.until(&format!("the job is {state}"), find).await
    }
}

fn vertex<'a>(seen: &'a JobObservation, name: &str) -> Option<&'a Vertex> {
    seen.graph.vertices().iter().find(|v| v.name == name)
}

fn counters(seen: &JobObservation, name: &str) -> Option<Counters> {
    let readings = &seen.sample.as_ref()?.vertices;
    match readings.get(&vertex(seen, name)?.id)? {
        Reading::Counters(counters) => Some(counters.clone()),
        _ => None,
    }
}

fn restore_path(seen: &JobObservation) -> Option<String> {
    seen.checkpoints.clone()?.latest?.path
}

fn is_on_disk(path: &str) -> bool {
    let folder = PathBuf::from(path.trim_start_matches("file:"));
    folder.join("_metadata").exists()
}

async fn submit(
    flink: &Flink,
    run: &FlinkJobId,
    job: &ExampleJob,
    configuration: &[(&str, &str)],
    restore_from: Option<&str>,
) -> Result<Submitted, Error> {
    let configuration: BTreeMap<_, _> = configuration
        .iter()
        .map(|&(key, value)| (key.to_owned(), value.to_owned()))
        .collect();
    let submission = Submission {
        run: run.clone(),
        jar: &tools::example_jar(),
        entry_class: Some("example.Orders"),
        args: job.args(),
        parallelism: None,
        configuration: &configuration,
        restore_from,
    };
    flink.client().submit(&submission).await
}

#[tokio::test]
async fn flink_2_is_read_and_steered() {
    is_read_and_steered(FLINK_2).await;
}

#[tokio::test]
async fn flink_1_20_is_read_and_steered() {
    is_read_and_steered(FLINK_1_20).await;
}

#[tokio::test]
async fn flink_1_18_is_read_and_steered() {
    is_read_and_steered(FLINK_1_18).await;
}

async fn is_read_and_steered(version: &'static str) {
    let flink = Flink::builder().version(version).slots(6).start().await;
    let cluster = flink.client().cluster().await.expect("Flink answers");
    assert_eq!(cluster.flink_version, version);
    assert_eq!((cluster.taskmanagers, cluster.slots_total), (1, 6));

    an_overloaded_job_is_measured_and_rescaled(&flink).await;
    a_failed_job_comes_back_from_its_checkpoint(&flink).await;
    a_refused_submission_says_why_and_leaves_its_id_free(&flink).await;
    a_missing_checkpoint_fails_the_run(&flink).await;
    let jars = flink.get("jars").await;
    assert_eq!(jars["files"], serde_json::json!([]), "uploads are removed");
}

async fn an_overloaded_job_is_measured_and_rescaled(flink: &Flink) {
    let job = ExampleJob::new("overloaded").with("partitions", 5);
    let job = job.with("rate", 400).with("cost", 5);
    let run = flink.run(&job, 1, &[]).await;
    let mut watch = Watch::new(flink, &run);
    let seen = watch
        .until("a backlog builds behind a busy operator", |seen| {
            let (source, enrich) = (counters(seen, SOURCE)?, counters(seen, ENRICH)?.times?);
            let measured = source.pending_records? > 200
                && source.times?.backpressured_ms > 0.0
                && enrich.busy_ms > enrich.idle_ms
                && vertex(seen, SOURCE)?.partitions == Some(5);
            restore_path(seen)
                .filter(|_| measured)
                .map(|_| seen.clone())
        })
        .await;
    let [source, enrich, sink] = seen.graph.vertices() else {
        panic!("three vertices, not {:?}", seen.graph);
    };
    let names = [&source.name, &enrich.name, &sink.name];
    assert_eq!(names, [SOURCE, ENRICH, SINK]);
    assert_eq!(enrich.inputs[0].ship, Ship::Hash);
    assert_eq!(seen.adaptive, Some(true));
    assert!(counters(&seen, SOURCE).is_some_and(|source| source.records_in > 0));
    if flink.get("overview").await["flink-version"] != FLINK_1_18 {
        let gc_share = |seen: &JobObservation| seen.sample.as_ref()?.gc_share;
        watch.until("garbage collection is read", gc_share).await;
    }

    let size =
        |n| BTreeMap::from([(source, 2), (enrich, n), (sink, 1)].map(|(v, n)| (v.id.clone(), n)));
    let refused = watch.client.rescale(&run, &size(999)).await;
    assert!(matches!(&refused, Err(Error::Rejected(why)) if why.contains("maximum parallelism")));
    assert_eq!(watch.client.rescale(&run, &size(4)).await, Ok(()));
    let after = watch
        .until("the new size has drained the backlog", |seen| {
            let drained = counters(seen, SOURCE)?.pending_records? < 100;
            counters(seen, ENRICH)?.skew?;
            (drained && seen.parallelism == size(4)).then(|| seen.clone())
        })
        .await;
    assert_eq!(after.graph.slots(&after.parallelism), 4);
    let started = |seen: &JobObservation| seen.sample.as_ref().map(|s| s.running_since);
    assert!(started(&after) > started(&seen));

    assert_eq!(watch.client.cancel(&run).await, Ok(()));
    let ended = watch.until_state(RunState::Cancelled).await;
    let checkpoints = ended.checkpoints.expect("an ended run has them");
    assert_eq!(checkpoints.retention, Retention::Never);
    assert_eq!((checkpoints.any, checkpoints.latest), (true, None));
    assert_eq!(watch.client.cancel(&run).await, Ok(()));
}

async fn a_failed_job_comes_back_from_its_checkpoint(flink: &Flink) {
    let job = ExampleJob::new("fragile");
    let folder = format!("file:{}/own", flink.dir().display());
    let configuration = [
        ("execution.checkpointing.interval", "500ms"),
        ("execution.checkpointing.dir", folder.as_str()),
        (RETENTION, "RETAIN_ON_CANCELLATION"),
        ("restart-strategy.type", "fixed-delay"),
        ("restart-strategy.fixed-delay.attempts", "2"),
        ("restart-strategy.fixed-delay.delay", "100ms"),
    ];
    let first = new_run_id();
    let submit_first = async || submit(flink, &first, &job, &configuration, None).await;
    assert_eq!(submit_first().await, Ok(Submitted::New));
    assert_eq!(submit_first().await, Ok(Submitted::Duplicate));
    flink.wait_for_checkpoint(&first).await;
    job.keep_crashing();
    let failed = Watch::new(flink, &first)
        .until_state(RunState::Failed)
        .await;
    let failure = failed.failure.clone().expect("it says why");
    let cause = "java.lang.IllegalStateException: the example job crashed on purpose";
    assert_eq!(failure.cause, cause);
    assert_eq!(failure.gave_up_under.as_deref(), Some("fixed-delay"));
    assert!(matches!(failure.earlier[..], [older, newer] if older > newer));
    assert_eq!(submit_first().await, Ok(Submitted::Duplicate));
    assert_eq!(flink.client().cancel(&first).await, Ok(()));
    let path = restore_path(&failed).expect("the checkpoint is retained");
    assert!(path.starts_with(&folder), "{path}");

    job.stop_crashing();
    let second = new_run_id();
    let mut configuration = configuration.to_vec();
    configuration.push((FIRST_SAVEPOINT, "file:/superseded"));
    let submitted = submit(flink, &second, &job, &configuration, Some(&path)).await;
    assert_eq!(submitted, Ok(Submitted::New));
    flink.wait_for_checkpoint(&second).await;
    flink.wait_for_checkpoint(&second).await;
    assert!(matches!(job.starts()[..], [0, _, _, restored] if restored > 0));
    assert!(is_on_disk(&path), "the old checkpoint is not claimed");
    assert_eq!(flink.client().cancel(&second).await, Ok(()));
    let mut watch = Watch::new(flink, &second);
    let newest = restore_path(&watch.until_state(RunState::Cancelled).await);
    assert!(newest.is_some_and(|newest| newest != path && is_on_disk(&newest)));
}

async fn a_refused_submission_says_why_and_leaves_its_id_free(flink: &Flink) {
    let run = new_run_id();
    let throws = ExampleJob::new("throws").with("throw", "no such topic");
    let cause = "java.lang.IllegalStateException: no such topic".to_owned();
    let refused = submit(flink, &run, &throws, &[], None).await;
    assert_eq!(refused, Err(Error::Rejected(cause)));
    assert_eq!(flink.client().state(&run).await, Err(Error::JobNotFound));

    let job = ExampleJob::new("short").with("records", 40);
    let key = "execution.checkpointing.interval";
    let refused = submit(flink, &run, &job, &[(key, "soon")], None).await;
    assert!(matches!(&refused, Err(Error::Rejected(why)) if why.contains(key)));

    assert_eq!(
        submit(flink, &run, &job, &[], None).await,
        Ok(Submitted::New)
    );
    let ended = Watch::new(flink, &run)
        .until_state(RunState::Finished)
        .await;
    let checkpoints = ended.checkpoints.expect("an ended run has them");
    assert_eq!((checkpoints.interval, checkpoints.any), (None, false));
}

async fn a_missing_checkpoint_fails_the_run(flink: &Flink) {
    let (run, job) = (new_run_id(), ExampleJob::new("orphan"));
    let gone = format!("file:{}/gone/chk-1", flink.dir().display());
    let submitted = submit(flink, &run, &job, &[(FIRST_SAVEPOINT, &gone)], None).await;
    assert_eq!(submitted, Ok(Submitted::New));
    let failed = Watch::new(flink, &run).until_state(RunState::Failed).await;
    let failure = failed.failure.expect("it says why");
    assert!(
        failure.cause.contains("Cannot find checkpoint"),
        "{failure:?}"
    );
    assert_eq!((failure.gave_up_under, failure.earlier), (None, vec![]));
}

#[tokio::test]
async fn the_default_scheduler_is_recognised_without_its_name() {
    let flink = Flink::builder().version(FLINK_1_20).default_scheduler();
    let flink = flink.start().await;
    let job = ExampleJob::new("fixed");
    let run = flink.run(&job, 2, &[]).await;
    let mut watch = Watch::new(&flink, &run);
    let seen = watch
        .until("the job is measured", |seen| {
            counters(seen, SOURCE)
                .and(seen.adaptive)
                .map(|_| seen.clone())
        })
        .await;
    assert_eq!(seen.adaptive, Some(false));
    let refused = watch.client.rescale(&run, &seen.parallelism).await;
    assert_eq!(refused, Err(Error::NotAdaptive));
}

#[tokio::test]
async fn a_job_that_waits_for_slots_keeps_its_restore_point() {
    let mut flink = Flink::start().await;
    let job = ExampleJob::new("homeless").with("kafka-metrics", false);
    let run = flink.run(&job, 2, &[]).await;
    let mut watch = Watch::new(&flink, &run);
    let splits = |seen: &JobObservation| vertex(seen, SOURCE)?.partitions.filter(|&n| n == 8);
    watch.until("its splits are counted", splits).await;
    flink.wait_for_checkpoint(&run).await;

    flink.taskmanager(0).kill();
    let waiting = watch
        .until("it waits with a restore point", |seen| {
            let on_disk = is_on_disk(&restore_path(seen)?);
            (on_disk && seen.state == RunState::Starting).then(|| seen.clone())
        })
        .await;
    assert!(waiting.sample.is_none() && waiting.parallelism.is_empty());
    let interval = waiting.checkpoints.and_then(|c| c.interval);
    assert_eq!(interval, Some(Duration::from_secs(1)));

    // The new TaskManager needs the job's code, whose upload is gone by now.
    flink.add_taskmanager().await;
    let reads = |seen: &JobObservation| counters(seen, SOURCE).filter(|c| c.records_in > 0);
    watch.until("it reads again", reads).await;
    assert!(job.starts().last() > Some(&0));

    flink.jobmanager().kill();
    let answer = watch.client.cluster().await;
    assert!(matches!(answer, Err(Error::Unreachable(_))), "{answer:?}");
    flink.restart_jobmanager().await;
    assert_eq!(watch.client.state(&run).await, Err(Error::JobNotFound));
}
