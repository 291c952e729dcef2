use std::time::Instant;

use serde_json::json;
use weir_integration_tests::example::ExampleJob;
use weir_integration_tests::process::Signal;
use weir_integration_tests::wait::eventually;
use weir_integration_tests::weir::{Weir, run_of};

use crate::{check_time, incident, unhurried_flink};

#[tokio::test]
async fn a_frozen_taskmanager_is_reported_and_its_frozen_metrics_move_no_job() {
    let mut flink = unhurried_flink().start().await;
    let weir = Weir::builder().flink("c", &flink).up().await;
    // Always busy, and with a planner that would shrink it at once if it seemed idle.
    let job = ExampleJob::new("orders").with("rate", 28).with("cost", 50);
    let eager = json!({
        "job.autoscaler.stabilization.interval": "1 s",
        "job.autoscaler.metrics.window": "10 s",
        "job.autoscaler.scale-down.interval": "1 s",
        "job.autoscaler.scaling.enabled": "false",
    });
    weir.run(&[
        "submit",
        &weir.job_file(&job, eager, json!({"parallelism": 2})),
    ])
    .await;
    let run = run_of(&weir.wait_for_state("orders", "running").await);
    let bystander = flink.add_taskmanager().await;
    flink.wait_for_checkpoint(&run).await;

    eventually("each TaskManager has sent a heartbeat", async || {
        let list = flink.get("taskmanagers").await;
        let beats = |index: usize| list["taskmanagers"][index]["timeSinceLastHeartbeat"].as_i64();
        beats(0).min(beats(1)) > Some(0)
    })
    .await;
    let before = weir.json(&["incidents"]).await["incidents"].take();

    flink.taskmanager(bystander).signal(Signal::STOP);
    let frozen = Instant::now();
    // On a starved machine a heartbeat may really have been late before.
    let silent = eventually("a new incident names the TaskManager", async || {
        let newest = weir.json(&["incidents", "--open"]).await["incidents"][0].clone();
        let named = newest["affected"] == json!(["taskmanager-1"]);
        (named && (newest["id"] != before[0]["id"] || frozen.elapsed().as_secs() >= 13))
            .then_some(newest)
    })
    .await;
    check_time("a frozen TaskManager was reported", frozen.elapsed(), 20.0);
    assert_eq!(silent["kind"], "INCIDENT_KIND_SILENT_TASKMANAGER");
    weir.run(&[
        "config",
        "set",
        "orders",
        "job.autoscaler.scaling.enabled=true",
    ])
    .await;
    // Longer than it takes to call a job hung.
    eventually("the TaskManager has been silent for 50 s", async || {
        let silent = incident(&weir, None, "SILENT_TASKMANAGER", false).await;
        silent["what"]["facts"]["silent_s"].as_f64() > Some(40.0)
            && frozen.elapsed().as_secs() >= 50
    })
    .await;
    assert_eq!(job.starts().len(), 1);
    assert_eq!(
        weir.json(&["incidents", "orders"]).await["incidents"],
        json!([])
    );

    flink.taskmanager(bystander).signal(Signal::CONT);
    incident(&weir, None, "SILENT_TASKMANAGER", true).await;
}
