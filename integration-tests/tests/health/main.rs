//! Faults that Flink handles late or never, on real clusters and with Weir's default timings.
//! The tests mostly wait, so each puts several faults to one cluster.

mod access;
mod hang;
mod jobmanager;
mod object_store;
mod receivers;
mod taskmanager;
mod workers;

use std::time::Duration;

use serde_json::Value;
use weir_integration_tests::flink::{Flink, FlinkBuilder};
use weir_integration_tests::wait::eventually;
use weir_integration_tests::weir::Weir;

/// A cluster with the caches and the cooldown that Flink has by default.
fn unhurried_flink() -> FlinkBuilder {
    Flink::builder()
        .set("metrics.fetcher.update-interval", "10000")
        .set("web.refresh-interval", "3000")
        .set("jobmanager.adaptive-scheduler.scaling-interval.min", "30s")
        .set("heartbeat.interval", "10000")
}

/// `kind` is as in `INCIDENT_KIND_...`. With no job, it is sought among those that stand alone.
async fn incident(weir: &Weir, job: Option<&str>, kind: &str, closed: bool) -> Value {
    let args: Vec<_> = ["incidents"].into_iter().chain(job).collect();
    eventually(
        &format!("{job:?} has an incident {kind}; closed: {closed}"),
        async || {
            let listed = weir.json(&args).await;
            let mut all = listed["incidents"].as_array().into_iter().flatten();
            let is_meant = |it: &&Value| {
                it["kind"] == format!("INCIDENT_KIND_{kind}")
                    && (!closed || it["end_time"].is_string())
            };
            all.find(is_meant).cloned().ok_or(listed.to_string())
        },
    )
    .await
}

/// Prints a time, and holds it to its bound. That stretches with the load on a machine that has
/// more work than cores, where Flink and Weir both wait for their turn.
fn check_time(what: &str, took: Duration, bound_s: f64) {
    let load = std::fs::read_to_string("/proc/loadavg").unwrap_or_default();
    let load: f64 = load
        .split(' ')
        .next()
        .and_then(|it| it.parse().ok())
        .unwrap_or(0.0);
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let took_s = took.as_secs_f64();
    println!("{what} after {took_s:.1} s, at a load of {load} on {cores} cores");
    assert!(
        took_s <= bound_s * (1.0 + load / cores as f64),
        "{what} too late"
    );
}
