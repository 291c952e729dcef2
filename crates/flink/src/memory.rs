//! The time that a job's TaskManagers spend collecting garbage.

use serde::Deserialize;
use weir_core::id::{FlinkJobId, VertexId};

use crate::error::Error;
use crate::http::Http;
use crate::metrics::Aggregate;

/// A mean over the last minute. Flink 1.18 does not have it.
const GC_MS_A_SECOND: &str = "Status.JVM.GarbageCollector.All.TimeMsPerSecond";
/// Their ids go into one URL, whose length Flink limits to 4 KB.
const MOST_TASKMANAGERS: usize = 32;

#[derive(Deserialize)]
struct Hosts {
    taskmanagers: Vec<Host>,
}

#[derive(Deserialize)]
struct Host {
    #[serde(rename = "taskmanager-id")]
    id: String,
}

/// The largest share of its time, among the TaskManagers that run `vertex`. It takes two requests.
pub(crate) async fn gc_share(
    http: &Http,
    run: &FlinkJobId,
    vertex: &VertexId,
) -> Result<Option<f64>, Error> {
    let path = [
        "jobs",
        run.as_str(),
        "vertices",
        vertex.as_str(),
        "taskmanagers",
    ];
    let hosts: Hosts = http.get(&path).await?;
    let ids: Vec<_> = (hosts.taskmanagers.into_iter().take(MOST_TASKMANAGERS))
        .map(|host| host.id)
        .collect();
    // With no ids Flink would answer for the whole cluster.
    if ids.is_empty() {
        return Ok(None);
    }
    let query = [("get", GC_MS_A_SECOND), ("taskmanagers", &ids.join(","))];
    let mut found: Vec<Aggregate> = http.ask(&["taskmanagers", "metrics"], &query).await??;
    Ok(found
        .pop()
        .and_then(|gc| Some((gc.max? / 1000.0).clamp(0.0, 1.0))))
}
