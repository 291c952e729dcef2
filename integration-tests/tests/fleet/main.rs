//! Taking over running jobs, upgrading them and changing clusters, against real Flink and Kafka.

mod adoption;
mod clusters;
mod exactly_once;
mod kills;
mod polling;
mod workers;

use serde_json::Value;
use weir_integration_tests::flink::Flink;

/// The ids of the jobs that Flink itself lists as not ended.
async fn live_runs(flink: &Flink) -> Vec<String> {
    let listing = flink.get("jobs/overview").await;
    let ended = ["FINISHED", "CANCELED", "FAILED"];
    let jobs = listing["jobs"].as_array().expect("Flink lists its jobs");
    jobs.iter()
        .filter(|job| !ended.iter().any(|state| job["state"] == *state))
        .filter_map(|job| Some(job["jid"].as_str()?.to_owned()))
        .collect()
}

fn last_operation(job: &Value) -> &Value {
    let operations = job["operations"].as_array();
    operations
        .and_then(|all| all.last())
        .unwrap_or(&Value::Null)
}
