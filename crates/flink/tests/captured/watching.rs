//! What a watcher makes of Flink's answers.

use std::time::Duration;

use serde_json::{Value, json};
use weir_core::graph::Ship;
use weir_core::observation::{Counters, JobObservation, Reading, Retention, RunState};
use weir_core::time::Time;
use weir_flink::{Client, JobWatcher};

use crate::server::{Server, captured};

const SOURCE: &str = "e5a72f353fc1e6bbf3bd96a41384998c";
const WORK: &str = "674df9b0384c0348e0b9d1034a44c46c";
const BUSY: &str = "accumulateBusyTimeMs";
const IDLE: &str = "accumulateIdleTimeMs";
const BACKLOG: &str = "Source__clock.pendingRecords";

/// A captured job of three vertices with two subtasks each, which a test may edit.
struct Scene {
    server: Server,
    client: Client,
    watcher: JobWatcher,
    job: Value,
    now: Time,
}

impl Scene {
    async fn new(version: &str) -> Self {
        let server = Server::start().await;
        server.answer("/checkpoints/config", captured("2.3.0/checkpoints-config"));
        server.answer("/checkpoints", captured("2.3.0/checkpoints-running"));
        server.answer("/resource-requirements", "{}");
        server.answer("/config", json!({"refresh-interval": 0}));
        let scene = Self {
            client: server.client(),
            server,
            watcher: JobWatcher::new("cluster".into(), "run".into()),
            job: captured(&format!("{version}/job-running")),
            now: Time::default(),
        };
        let names = captured(&format!("{version}/metric-names-source"));
        for name in names.as_array().unwrap() {
            scene.set(name["id"].as_str().unwrap(), &[0.0, 0.0]);
        }
        let idle = scene.job["vertices"][0]["metrics"]["accumulated-idle-time"].as_f64();
        scene.set(IDLE, &[idle.unwrap() / 2.0; 2]);
        scene.set(BUSY, &[400.0, 600.0]);
        scene.set("numRecordsOut", &[30.0, 40.0]);
        scene.set("Source__clock.numRecordsIn", &[100.0, 200.0]);
        scene.set(BACKLOG, &[5.0, 6.0]);
        scene
    }

    fn set(&self, name: &str, subtasks: &[f64]) {
        let metrics = &mut self.server.state().metrics;
        metrics.insert(name.to_owned(), subtasks.to_vec());
    }

    fn remove(&self, part_of_name: &str) {
        let metrics = &mut self.server.state().metrics;
        metrics.retain(|name, _| !name.contains(part_of_name));
    }

    fn requests(&self) -> usize {
        self.server.state().received.len()
    }

    async fn poll(&mut self) -> JobObservation {
        self.server.answer("/jobs/run", &self.job);
        self.now = self.now + Duration::from_secs(10);
        self.watcher.observe(&self.client, self.now).await.unwrap()
    }

    /// A poll after a refresh of the metric cache, which moves each task's clock a little.
    async fn fresh_poll(&mut self) -> JobObservation {
        for vertex in self.job["vertices"].as_array_mut().unwrap() {
            let idle = &mut vertex["metrics"]["accumulated-idle-time"];
            *idle = json!(idle.as_u64().unwrap() + 1);
        }
        self.poll().await
    }

    async fn reading(&mut self, vertex: &str) -> Reading {
        self.fresh_poll().await.sample.unwrap().vertices[vertex].clone()
    }

    async fn counters(&mut self, vertex: &str) -> Counters {
        match self.reading(vertex).await {
            Reading::Counters(counters) => counters,
            other => panic!("no counters, but {other:?}"),
        }
    }

    async fn partitions_after(&mut self, polls: usize) -> Option<u32> {
        for _ in 1..polls {
            self.fresh_poll().await;
        }
        self.fresh_poll().await.graph.vertices()[0].partitions
    }
}

fn path(seen: &JobObservation) -> Option<String> {
    seen.checkpoints.clone()?.latest?.path
}

#[tokio::test]
async fn a_running_job_is_read_in_full() {
    // Services poll in tasks of their own, so the future must be `Send`.
    let poll = tokio::spawn(async { Scene::new("2.3.0").await.poll().await });
    let seen = poll.await.unwrap();
    assert_eq!((seen.state, seen.adaptive), (RunState::Running, Some(true)));
    let edges = seen.graph.vertices().iter().flat_map(|v| &v.inputs);
    assert!(edges.map(|e| e.ship).eq([Ship::Hash, Ship::Forward]));
    assert!(path(&seen).unwrap().ends_with("/chk-20"));
    let checkpoints = seen.checkpoints.unwrap();
    assert_eq!(checkpoints.interval, Some(Duration::from_secs(5)));
    assert_eq!(checkpoints.retention, Retention::Always);
    let sample = seen.sample.unwrap();
    assert_eq!(sample.uptime, Duration::from_millis(35_829));
    let Reading::Counters(work) = &sample.vertices[WORK] else {
        panic!("no counters in {sample:?}");
    };
    assert_eq!((work.records_in, work.records_out), (11_762, 11_759));
    assert_eq!(work.times.unwrap().busy_ms, 13_272.0);
}

#[tokio::test]
async fn a_source_is_read_from_its_own_operator() {
    for version in ["1.20.5", "2.3.0"] {
        let mut scene = Scene::new(version).await;
        scene.set("parse.numRecordsIn", &[1.0, 1.0]);
        let source = scene.counters(SOURCE).await;
        assert_eq!((source.records_in, source.records_out), (300, 70));
        assert_eq!(source.pending_records, Some(11));
        assert_eq!(source.times.unwrap().busy_ms, 500.0);
        assert_eq!(source.skew.unwrap().busiest_ms, 600.0);
    }
}

#[tokio::test]
async fn metrics_that_are_stale_or_partial_are_unknown() {
    type Fault = fn(&mut Scene);
    let faults: [(&str, Fault); 6] = [
        ("not yet refreshed", |scene| {
            scene.job["vertices"][0]["metrics"]["read-records-complete"] = json!(false);
        }),
        ("older than the attempt", |s| s.set(IDLE, &[90_000.0; 2])),
        ("of a newer attempt", |s| s.set(IDLE, &[100.0; 2])),
        ("with a removed subtask", |s| s.set(IDLE, &[19_000.0; 3])),
        ("taken while initialising", |s| {
            s.set(BUSY, &[f64::NAN, 1.0])
        }),
        ("with a name gone", |s| s.remove(BACKLOG)),
    ];
    for (what, fault) in faults {
        let mut scene = Scene::new("2.3.0").await;
        scene.partitions_after(2).await;
        fault(&mut scene);
        assert_eq!(scene.reading(SOURCE).await, Reading::Unknown, "{what}");
    }
}

#[tokio::test]
async fn a_job_whose_tasks_do_not_all_run_has_no_sample() {
    for name in ["initializing", "restarting", "waiting-for-resources"] {
        let mut scene = Scene::new("2.3.0").await;
        scene.job = captured(&format!("2.3.0/job-{name}"));
        assert_eq!(scene.poll().await.sample, None, "{name}");
    }
}

#[tokio::test]
async fn a_legacy_source_has_records_but_no_times() {
    let mut scene = Scene::new("2.3.0").await;
    scene.job = captured("2.3.0/job-legacy-source");
    scene.remove("Source__");
    scene.set(BUSY, &[f64::NAN]);
    scene.set(IDLE, &[0.0]);
    scene.set("numRecordsOut", &[365.0]);
    scene.set("Source__legacy.numRecordsIn", &[0.0]);
    scene.set("Source__legacy.numRecordsOut", &[365.0]);
    let id = scene.job["vertices"][0]["id"].as_str().unwrap().to_owned();
    let expected = Counters {
        records_in: 365,
        records_out: 365,
        ..Counters::default()
    };
    assert_eq!(scene.counters(&id).await, expected);
}

#[tokio::test]
async fn a_finished_subtask_does_not_slow_the_clock() {
    let mut scene = Scene::new("2.3.0").await;
    scene.job["vertices"][0]["tasks"] = json!({"FINISHED": 2});
    scene.job["vertices"][1]["tasks"] = json!({"RUNNING": 1, "FINISHED": 1});
    assert_eq!(scene.reading(SOURCE).await, Reading::Finished);
    assert_eq!(scene.counters(WORK).await.times.unwrap().busy_ms, 26_544.0);
}

#[tokio::test]
async fn many_backlog_gauges_with_odd_names_are_summed() {
    let mut scene = Scene::new("1.20.5").await;
    scene.remove(BACKLOG);
    for part in 0..200 {
        let name = format!("Source__clock.cluster.größe+&%[{part}].pendingRecords");
        scene.set(&name, &[1.0, 2.0]);
    }
    assert_eq!(scene.counters(SOURCE).await.pending_records, Some(600));
}

#[tokio::test]
async fn partitions_count_once_two_looks_agree_and_new_ones_are_found() {
    let patterns = [
        "KafkaSourceReader.topic.a.partition.#.currentOffset",
        "kafkaCluster.east.KafkaSourceReader.topic.a.partition.#.currentOffset",
        "KafkaConsumer.topic.a.partition.#.currentOffsets",
        "PulsarConsumer.persistent_//t/n/a-partition-#.c1.numMsgsReceived",
    ];
    for pattern in patterns {
        let mut scene = Scene::new("1.20.5").await;
        let add = |scene: &Scene, partition: &str| {
            let name = format!("Source__clock.{}", pattern.replace('#', partition));
            scene.set(&name, &[1.0]);
            scene.set(&name.replace("current", "committed"), &[1.0]);
        };
        add(&scene, "0");
        assert_eq!(scene.partitions_after(1).await, None, "{pattern}");
        add(&scene, "1");
        assert_eq!(scene.partitions_after(2).await, Some(2), "{pattern}");
        add(&scene, "2");
        assert_eq!(scene.partitions_after(5).await, Some(3), "{pattern}");
    }
}

#[tokio::test]
async fn splits_are_partitions_only_where_there_is_a_backlog() {
    assert_eq!(Scene::new("2.3.0").await.partitions_after(2).await, Some(8));
    let mut files = Scene::new("2.3.0").await;
    files.remove(BACKLOG);
    assert_eq!(files.partitions_after(2).await, None);
}

#[tokio::test]
async fn a_forward_edge_stays_forward_when_flink_renames_it() {
    let mut scene = Scene::new("2.3.0").await;
    let before = scene.poll().await.graph;
    scene.job["plan"]["nodes"][2]["inputs"][0]["ship_strategy"] = json!("REBALANCE");
    assert_eq!(scene.poll().await.graph, before);
}

#[tokio::test]
async fn garbage_collection_is_read_now_and_then_from_the_jobs_own_taskmanagers() {
    let mut scene = Scene::new("2.3.0").await;
    let hosts = json!({"taskmanagers": [{"taskmanager-id": "a"}, {"taskmanager-id": "b"}]});
    scene.server.answer("/taskmanagers", hosts);
    scene
        .server
        .answer("/taskmanagers/metrics", json!([{"id": "gc", "max": 420.0}]));
    let mut shares = Vec::new();
    for _ in 0..24 {
        shares.extend(scene.fresh_poll().await.sample.unwrap().gc_share);
    }
    assert_eq!(shares, [0.42; 2]);
    let received = &scene.server.state().received;
    assert!(
        received
            .iter()
            .any(|it| it.head.contains("&taskmanagers=a%2Cb "))
    );
}

#[tokio::test]
async fn five_vertices_take_under_five_requests_a_poll() {
    for sources in 1..=3 {
        let mut scene = Scene::new("2.3.0").await;
        let hosts = json!({"taskmanagers": [{"taskmanager-id": "a"}]});
        scene.server.answer("/taskmanagers", hosts);
        for extra in 1..=2 {
            let model = usize::from(extra >= sources);
            for list in ["/vertices", "/plan/nodes"] {
                let list = scene.job.pointer_mut(list).unwrap();
                let mut copy = list[model].clone();
                copy["id"] = json!(extra.to_string());
                list.as_array_mut().unwrap().push(copy);
            }
        }
        for vertex in scene.job["vertices"].as_array_mut().unwrap() {
            vertex["duration"] = json!(3_600_000);
        }
        let (mut checkpoints, mut skews) = (0, 0);
        for _ in 0..100 {
            let seen = scene.fresh_poll().await;
            checkpoints += usize::from(seen.checkpoints.is_some());
            let work = &seen.sample.unwrap().vertices[WORK];
            skews += usize::from(matches!(work, Reading::Counters(c) if c.skew.is_some()));
        }
        assert!(scene.requests() <= 500, "{sources}: {}", scene.requests());
        assert!(checkpoints >= 50 && skews >= 10, "{checkpoints} {skews}");
    }
}

#[tokio::test]
async fn a_job_that_waits_for_slots_has_no_size_and_its_checkpoint_from_a_metric() {
    let mut scene = Scene::new("2.3.0").await;
    scene.job = captured("2.3.0/job-waiting-for-resources");
    let empty = captured("2.3.0/checkpoints-failed-waiting-for-resources");
    scene.server.answer("/checkpoints", empty);
    let metric = &captured("2.3.0/job-metrics")[2];
    scene.server.answer("/run/metrics", json!([metric]));
    let seen = scene.poll().await;
    assert_eq!(seen.state, RunState::Starting);
    assert!(seen.parallelism.is_empty() && seen.graph.vertices().is_empty());
    assert_eq!(path(&seen).as_deref(), metric["value"].as_str());
}

fn snapshot(id: u32, path: &str, discarded: bool) -> Value {
    json!({"id": id, "is_savepoint": false, "external_path": path, "discarded": discarded})
}

#[tokio::test]
async fn the_restore_point_is_the_newest_and_never_an_older_one_in_its_place() {
    let mut scene = Scene::new("2.3.0").await;
    let mut statistics = captured("2.3.0/checkpoints-restored-none-completed");
    let mut latest_after = async |kind: &str, snapshot: Value| {
        statistics["latest"][kind] = snapshot;
        scene.server.answer("/checkpoints", &statistics);
        let latest = scene.poll().await.checkpoints.unwrap().latest;
        latest.map(|point| point.path.unwrap_or_else(|| "in memory".to_owned()))
    };
    let restored = latest_after("completed", Value::Null).await;
    assert!(restored.unwrap().ends_with("/chk-6"));
    let savepoint = latest_after("savepoint", snapshot(7, "saved", false)).await;
    assert_eq!(savepoint.as_deref(), Some("saved"));
    assert_eq!(
        latest_after("completed", snapshot(8, "x", true)).await,
        None
    );
    let unaddressable = snapshot(9, "<checkpoint-not-externally-addressable>", false);
    let in_memory = latest_after("completed", unaddressable).await;
    assert_eq!(in_memory.as_deref(), Some("in memory"));
}

async fn failed_scene(job: &str) -> Scene {
    let mut scene = Scene::new("2.3.0").await;
    scene.job = captured(job);
    let server = &scene.server;
    server.answer(
        "/execution-result",
        captured("2.3.0/execution-result-failed"),
    );
    server.answer("/exceptions", captured("2.3.0/exceptions-no-resources"));
    scene
}

#[tokio::test]
async fn a_failure_for_want_of_slots_is_explained_and_read_once() {
    let mut scene = failed_scene("2.3.0/job-failed-waiting-for-resources").await;
    let first = scene.poll().await;
    let failure = first.failure.clone().unwrap();
    assert!(failure.cause.contains("NoResourceAvailableException"));
    assert_eq!(failure.gave_up_under, None);
    assert_eq!(failure.earlier, [Duration::from_millis(15_123)]);

    let requests = scene.requests();
    let again = scene.poll().await;
    assert_eq!(scene.requests(), requests);
    let at = scene.now;
    assert_eq!(again, JobObservation { at, ..first });
}

#[tokio::test]
async fn the_last_checkpoints_are_read_only_once_flinks_cache_has_expired() {
    let mut scene = failed_scene("2.3.0/job-failed").await;
    scene.job["now"] = scene.job["end-time"].clone();
    let cache = json!({"refresh-interval": 300});
    scene.server.answer("/config", cache);
    let start = std::time::Instant::now();
    assert!(path(&scene.poll().await).is_some());
    assert!(start.elapsed() >= Duration::from_millis(300));
}

#[tokio::test]
async fn heartbeats_are_aged_by_flinks_clock_from_the_first_one_on() {
    let server = Server::start().await;
    let live = json!({"jid": "run", "name": "a", "state": "RUNNING", "start-time": 1000, "duration": 60_000});
    let taskmanager = |beat| json!({"id": "tm", "timeSinceLastHeartbeat": beat, "slotsNumber": 1, "freeSlots": 1});
    server.answer("/overview", captured("2.3.0/overview"));
    server.answer("/jobs/overview", json!({"jobs": [live]}));
    server.answer(
        "/taskmanagers",
        json!({"taskmanagers": ([41_000, 0, -1].map(taskmanager))}),
    );
    server.answer(
        "/jobmanager/config",
        json!([{"key": "high-availability.type", "value": "zookeeper"}]),
    );
    let roster = server.client().cluster().await.unwrap().roster.unwrap();
    let ages = roster.taskmanagers.iter().map(|it| it.heartbeat_age);
    assert!(ages.eq([Some(Duration::from_secs(20)), None, None]));
    assert!(roster.high_availability);
}
