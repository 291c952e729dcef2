use std::time::Instant;

use serde_json::json;
use weir_integration_tests::example::{ENRICH, ExampleJob};
use weir_integration_tests::flink::Flink;
use weir_integration_tests::wait::eventually;
use weir_integration_tests::weir::{Weir, run_of};

use crate::{check_time, incident};

#[tokio::test]
async fn a_rescale_that_crashes_is_undone_and_a_forgotten_job_comes_back_with_its_state() {
    let mut flink = Flink::builder()
        .set("heartbeat.timeout", "30000")
        .start()
        .await;
    let weir = Weir::builder().flink("c", &flink).up().await;
    let job = ExampleJob::new("orders")
        .with("rate", 20)
        .with("crash-above", 2);
    weir.run(&["submit", &weir.job_file(&job, json!({}), json!({}))])
        .await;
    let stranger = ExampleJob::new("stranger").with("rate", 20);
    let strangers_run = flink.run(&stranger, 1, &[]).await;
    let run = run_of(&weir.wait_for_state("orders", "running").await);
    flink.wait_for_checkpoint(&run).await;
    flink.wait_for_checkpoint(&strangers_run).await;
    weir.wait_for("orders", "can be rescaled", |it| {
        it["cannot_rescale"].is_null()
    })
    .await;
    weir.wait_for("stranger", "has a checkpoint", |it| {
        it["restore_point"].is_string()
    })
    .await;

    weir.run(&["restart", "stranger", "--force"]).await;
    weir.run(&["rescale", "orders", "enrich=3"]).await;
    let rescaled = Instant::now();
    incident(&weir, Some("orders"), "RESCALE_FAILED", false).await;
    eventually("the job is back at its size", async || {
        flink.running_sizes(&run).await.get(ENRICH) == Some(&1)
    })
    .await;
    check_time(
        "a rescale that crashed was undone",
        rescaled.elapsed(),
        120.0,
    );
    let undone = incident(&weir, Some("orders"), "RESCALE_FAILED", true).await;
    assert!(
        undone["cause"].to_string().contains("too many subtasks"),
        "{undone}"
    );
    assert!(undone["flink_restarts"].as_u64() >= Some(2));
    weir.wait_for("stranger", "has restarted and has its size", |it| {
        it["reason"]["code"] == "returned"
    })
    .await;
    assert!(stranger.starts()[1] > 0);

    let starts = job.starts().len();
    flink.restart_jobmanager().await;
    eventually("the TaskManager has registered again", async || {
        let registered = flink.get("overview").await["taskmanagers"] == 1;
        registered || job.starts().len() > starts
    })
    .await;
    let safe = Instant::now();
    eventually("the job runs again", async || job.starts().len() > starts).await;
    check_time("a forgotten job was back", safe.elapsed(), 10.0);
    // The job checks for itself that its keyed state matches these offsets.
    assert!(job.starts()[starts] > job.starts()[starts - 1]);
    incident(&weir, Some("orders"), "LOST", true).await;
    weir.wait_for_state("stranger", "lost").await;
    let lost = incident(&weir, None, "JOBMANAGER_LOST", false).await;
    assert_eq!(lost["jobs"], json!(["c/orders", "c/stranger"]));
}
