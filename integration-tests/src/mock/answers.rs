//! A job in the words of Flink 1.20. Each answer is as long as Flink's, since reading it is much of
//! what a poll costs. They are formatted as text, which keeps the load generator light.

use std::sync::LazyLock;

use serde_json::Value;
use weir_core::graph::Vertex;
use weir_core::observation::{RunState, Times};
use weir_core::time::Time;

use super::job::{CHECKPOINT_EVERY, GRAPH, MockJob, PARTITIONS};

/// As many as Flink remembers.
const CHECKPOINTS_LISTED: u32 = 10;

pub(super) static METRIC_NAMES: LazyLock<String> = LazyLock::new(|| {
    let captured =
        include_str!("../../../crates/flink/tests/fixtures/1.20.5/metric-names-source.json");
    let names: Vec<Value> = serde_json::from_str(captured).expect("a list");
    let offset = |partition| {
        format!(
            r#"{{"id":"Source__clock.KafkaSourceReader.topic.events.partition.{partition}.currentOffset"}}"#
        )
    };
    list((names.iter().map(Value::to_string)).chain((0..PARTITIONS).map(offset)))
});

pub(super) fn list(items: impl IntoIterator<Item = String>) -> String {
    format!("[{}]", items.into_iter().collect::<Vec<_>>().join(","))
}

/// A metric that each of `count` subtasks or TaskManagers has at `each`.
pub(super) fn aggregate(name: &str, each: f64, count: u32) -> String {
    let sum = each * f64::from(count);
    format!(
        r#"{{"id":"{name}","min":{each:.1},"max":{each:.1},"avg":{each:.1},"sum":{sum:.1},"skew":0.0}}"#
    )
}

fn task_counts(running: u32) -> String {
    format!(
        r#"{{"DEPLOYING":0,"RUNNING":{running},"FAILED":0,"SCHEDULED":0,"CANCELING":0,"RECONCILING":0,"CREATED":0,"CANCELED":0,"FINISHED":0,"INITIALIZING":0}}"#
    )
}

impl MockJob {
    pub(super) fn status(&self) -> &'static str {
        match self.state {
            RunState::Failed => "FAILED",
            RunState::Cancelled => "CANCELED",
            RunState::Finished => "FINISHED",
            _ => "RUNNING",
        }
    }

    fn lifetime(&self, start: Time) -> String {
        let end = if self.state.is_live() {
            -1
        } else {
            self.clock.as_millis()
        };
        let (start, duration) = (start.as_millis(), self.clock.since(start).as_millis());
        format!(r#""start-time":{start},"end-time":{end},"duration":{duration}"#)
    }

    fn heading(&self) -> String {
        let (run, name, state) = (&self.run, Value::from(&*self.name), self.status());
        let lifetime = self.lifetime(self.started);
        format!(r#""jid":"{run}","name":{name},"state":"{state}",{lifetime}"#)
    }

    pub(super) fn summary(&self) -> String {
        let (heading, changed) = (self.heading(), self.running_since.as_millis());
        let tasks: u32 = self.parallelism.values().sum();
        format!(
            r#"{{{heading},"last-modification":{changed},"tasks":{{"running":{tasks},"canceling":0,"canceled":0,"total":{tasks},"created":0,"scheduled":0,"deploying":0,"reconciling":0,"finished":0,"initializing":0,"failed":0}}}}"#
        )
    }

    pub(super) fn details(&self, now: Time) -> String {
        let (started, running) = (self.started.as_millis(), self.running_since.as_millis());
        let vertices = GRAPH.vertices().iter().zip(&self.times);
        let vertices = list(vertices.map(|(vertex, times)| self.vertex(vertex, times)));
        let nodes = list(GRAPH.vertices().iter().map(|vertex| self.node(vertex)));
        let (heading, run, counts, now) =
            (self.heading(), &self.run, task_counts(5), now.as_millis());
        format!(
            r#"{{{heading},"isStoppable":false,"job-type":"STREAMING","maxParallelism":-1,"now":{now},"timestamps":{{"RESTARTING":0,"RECONCILING":0,"FAILING":0,"CANCELLING":0,"CREATED":{started},"RUNNING":{running},"CANCELED":0,"SUSPENDED":0,"FINISHED":0,"INITIALIZING":{started},"FAILED":0}},"vertices":{vertices},"status-counts":{counts},"plan":{{"jid":"{run}","name":"job","type":"STREAMING","nodes":{nodes}}}}}"#
        )
    }

    fn vertex(&self, vertex: &Vertex, times: &Times) -> String {
        let Vertex {
            id,
            name,
            max_parallelism,
            ..
        } = vertex;
        let (size, group) = (
            self.parallelism[id],
            vertex.slot_group.as_deref().unwrap_or_default(),
        );
        let (lifetime, tasks) = (self.lifetime(self.running_since), task_counts(size));
        let (records, bytes) = (self.records as u64, self.records as u64 * 100);
        let [busy, backpressured, idle] = [times.busy_ms, times.backpressured_ms, times.idle_ms]
            .map(|each| (each * f64::from(size)) as u64);
        format!(
            r#"{{"id":"{id}","slotSharingGroupId":"{group}","name":"{name}","maxParallelism":{max_parallelism},"parallelism":{size},"status":"RUNNING",{lifetime},"tasks":{tasks},"metrics":{{"read-bytes":{bytes},"read-bytes-complete":true,"write-bytes":{bytes},"write-bytes-complete":true,"read-records":{records},"read-records-complete":true,"write-records":{records},"write-records-complete":true,"accumulated-backpressured-time":{backpressured},"accumulated-idle-time":{idle},"accumulated-busy-time":{busy}.0}}}}"#
        )
    }

    fn node(&self, vertex: &Vertex) -> String {
        let (id, name, size) = (&vertex.id, &vertex.name, self.parallelism[&vertex.id]);
        let inputs = vertex.inputs.first().map(|input| {
            let from = &input.from;
            format!(r#""inputs":[{{"num":0,"id":"{from}","ship_strategy":"HASH","exchange":"pipelined_bounded"}}],"#)
        });
        let inputs = inputs.unwrap_or_default();
        format!(
            r#"{{"id":"{id}","parallelism":{size},"operator":"","operator_strategy":"","description":"{name}<br/>",{inputs}"optimizer_properties":{{}}}}"#
        )
    }

    pub(super) fn metrics(&self, vertex: &str, names: &str) -> Option<String> {
        let position = (GRAPH.vertices().iter()).position(|it| it.id.as_str() == vertex)?;
        let (times, size) = (self.times[position], self.parallelism[vertex]);
        let each = |name: &str| match name.trim_start_matches("Source__clock.") {
            "accumulateBusyTimeMs" => times.busy_ms,
            "accumulateIdleTimeMs" => times.idle_ms,
            "accumulateBackPressuredTimeMs" => times.backpressured_ms,
            "busyTimeMsPerSecond" => 1000.0 * times.busy_ms / times.clock_ms().max(1.0),
            "numRecordsIn" | "numRecordsOut" => self.records / f64::from(size),
            "numRecordsInPerSecond" | "numRecordsOutPerSecond" => self.rate() / f64::from(size),
            "pendingRecords" => self.backlog / f64::from(size),
            _ => 0.0,
        };
        Some(list(
            names
                .split(',')
                .map(|name| aggregate(name, each(name), size)),
        ))
    }

    pub(super) fn checkpoints(&self) -> String {
        let last = self.last_checkpoint();
        let checkpoint = |number: u32| {
            let at = (self.started + CHECKPOINT_EVERY * (number - 1)).as_millis();
            let (path, discarded) = (self.checkpoint_path(number), number < last);
            format!(
                r#"{{"className":"completed","id":{number},"status":"COMPLETED","is_savepoint":false,"savepointFormat":null,"trigger_timestamp":{at},"latest_ack_timestamp":{at},"checkpointed_size":20170,"state_size":20170,"end_to_end_duration":70,"alignment_buffered":0,"processed_data":0,"persisted_data":0,"num_subtasks":60,"num_acknowledged_subtasks":60,"checkpoint_type":"CHECKPOINT","tasks":{{}},"external_path":"{path}","discarded":{discarded}}}"#
            )
        };
        let history = (1..=last).rev().take(CHECKPOINTS_LISTED as usize);
        let (latest, history) = (checkpoint(last), list(history.map(checkpoint)));
        let spread = r#"{"min":61,"max":449,"avg":134,"p50":74.5,"p90":449.0,"p95":449.0,"p99":449.0,"p999":449.0}"#;
        format!(
            r#"{{"counts":{{"restored":0,"total":{last},"in_progress":0,"completed":{last},"failed":0}},"summary":{{"checkpointed_size":{spread},"state_size":{spread},"end_to_end_duration":{spread},"alignment_buffered":{spread},"processed_data":{spread},"persisted_data":{spread}}},"latest":{{"completed":{latest},"savepoint":null,"failed":null,"restored":null}},"history":{history}}}"#
        )
    }

    /// Each job has one to itself. Their heartbeats come every 10 s, out of step.
    pub(super) fn taskmanager(&self, place: usize, now: Time) -> String {
        let heartbeat = now.as_millis() - (now.as_millis() + place as i64 * 3709) % 10_000;
        let (run, slots) = (&self.run, self.slots());
        let resources = r#"{"cpuCores":4.0,"taskHeapMemory":69,"taskOffHeapMemory":0,"managedMemory":260,"networkMemory":65,"extendedResources":{}}"#;
        format!(
            r#"{{"id":"{run}","path":"pekko.tcp://flink@127.0.0.1:37541/user/rpc/taskmanager_0","dataPort":45333,"jmxPort":-1,"timeSinceLastHeartbeat":{heartbeat},"slotsNumber":{slots},"freeSlots":0,"totalResource":{resources},"freeResource":{resources},"hardware":{{"cpuCores":2,"physicalMemory":25273536512,"freeMemory":207618048,"managedMemory":273468624}},"memoryConfiguration":{{"frameworkHeap":134217728,"taskHeap":73400316,"frameworkOffHeap":134217728,"taskOffHeap":0,"networkMemory":68367156,"managedMemory":273468624,"jvmMetaspace":268435456,"jvmOverhead":201326592,"totalFlinkMemory":683671552,"totalProcessMemory":1153433600}}}}"#
        )
    }
}
