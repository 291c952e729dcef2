//! Weir's services and CLI against real NATS and real Flink.

mod api;
mod doctor;
mod observability;
mod recovery;
mod scaling;
mod up;

use serde_json::{Value, json};
use weir_integration_tests::flink::Flink;

/// A job's `config` for a number of resubmissions.
fn fixed_delay(attempts: u32, delay: &str) -> Value {
    json!({
        "restart-strategy.type": "fixed-delay",
        "restart-strategy.fixed-delay.attempts": attempts,
        "restart-strategy.fixed-delay.delay": delay,
    })
}

/// A job's `flink` section under which Flink gives up at once, so that each failure is Weir's.
fn no_flink_restarts() -> Value {
    json!({ "configuration": { "restart-strategy.type": "none" } })
}

/// The state of each run of that name, oldest first, as Flink itself lists them.
async fn runs_of(flink: &Flink, name: &str) -> Vec<String> {
    let overview = flink.get("jobs/overview").await;
    let mut runs: Vec<_> = overview["jobs"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(|run| run["name"] == name)
        .collect();
    runs.sort_by_key(|run| run["start-time"].as_i64());
    runs.iter()
        .filter_map(|run| Some(run["state"].as_str()?.to_owned()))
        .collect()
}
