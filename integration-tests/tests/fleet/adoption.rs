//! A team's first week: from advice on a job of their own to upgrades through Weir, and back.

use std::path::Path;

use serde_json::json;
use weir_core::observation::RunState;
use weir_integration_tests::example::{ENRICH, ExampleJob};
use weir_integration_tests::flink::Flink;
use weir_integration_tests::weir::{Weir, parallelism, run_of};

use crate::live_runs;

const PIPELINE: [(&str, &str); 2] = [
    ("restart-strategy.type", "none"),
    (
        "execution.checkpointing.externalized-checkpoint-retention",
        "RETAIN_ON_CANCELLATION",
    ),
];

#[tokio::test]
async fn a_running_job_is_taken_over_upgraded_and_given_up() {
    let flink = Flink::start().await;
    let job = ExampleJob::new("orders");
    let theirs = flink.run(&job, 2, &PIPELINE).await;
    let weir = Weir::builder().flink("main", &flink).quick();
    let weir = weir.set("job.autoscaler.enabled", "false").up().await;
    flink.wait_for_checkpoint(&theirs).await;
    weir.wait_for("orders", "is inspected", |job| {
        job["cannot_rescale"]["code"] == "only_advised"
    })
    .await;
    let listing = weir.run(&["jobs"]).await.stdout;
    assert!(
        listing.contains("no: no jar") && listing.contains("weir adopt"),
        "{listing}"
    );

    // Adoption, the preview and the unchanged file all leave the run alone.
    let file = |job, config, version| {
        let configuration =
            json!({ "pipeline.global-job-parameters": format!("version:{version}") });
        weir.job_file(job, config, json!({ "configuration": configuration }))
    };
    let first = file(&job, json!({}), 1);
    assert!(
        weir.refuse(&["submit", &first])
            .await
            .contains("weir adopt")
    );
    weir.run(&["adopt", "orders", &first]).await;
    let preview = weir.run(&["manage", "orders", "--dry-run"]).await.stdout;
    assert!(preview.contains("Weir would recover it"), "{preview}");
    assert_eq!(
        weir.wait_for_state("orders", "running").await["mode"],
        "MODE_ADVISED"
    );
    weir.run(&["manage", "orders"]).await;
    weir.run(&["submit", "--wait", &first]).await;
    let tuned = json!({ "job.autoscaler.utilization.target": 0.6 });
    weir.run(&["submit", "--wait", &file(&job, tuned, 1)]).await;
    let savepoint = weir.run(&["savepoint", "orders"]).await.stdout;
    let folder = Path::new(savepoint.trim().trim_start_matches("file:"));
    assert!(
        folder.starts_with(flink.dir().join("checkpoints/savepoints")),
        "{savepoint}"
    );
    assert!(folder.join("_metadata").is_file());
    let refusal = weir
        .refuse(&["savepoint", "orders", "--to", "nowhere://at/all"])
        .await;
    assert!(refusal.contains("the savepoint failed"), "{refusal}");
    assert_eq!(
        (live_runs(&flink).await, job.starts().len()),
        (vec![theirs.to_string()], 1)
    );

    job.crash();
    let recovered = weir.wait_for("orders", "is recovered", |job| {
        run_of(job) != theirs && job["state"] == "JOB_STATE_RUNNING"
    });
    assert_eq!(parallelism(&recovered.await, ENRICH), 2);

    // A savepoint that is not there fails a version as it starts.
    let second = file(&job, json!({}), 2);
    let refusal = weir
        .refuse(&[
            "submit",
            "--wait",
            &second,
            "--from",
            "file:/no/such/savepoint",
        ])
        .await;
    assert!(refusal.contains("rolled back"), "{refusal}");
    weir.wait_for_state("orders", "running").await;
    weir.run(&["submit", "--wait", &second]).await;
    let upgraded = weir.wait_for_state("orders", "running").await;
    assert_eq!(
        (parallelism(&upgraded, ENRICH), &upgraded["mode"]),
        (2, &json!("MODE_MANAGED"))
    );
    assert!(
        job.starts()[1..].iter().all(|&offset| offset > 0),
        "{:?}",
        job.starts()
    );
    assert!(folder.join("_metadata").is_file());

    let (client, run) = (flink.client(), run_of(&upgraded));
    let mut size = client.requested(&run).await.unwrap();
    size.values_mut().for_each(|subtasks| *subtasks = 1);
    client.rescale(&run, &size).await.unwrap();
    let yielded = weir
        .wait_for("orders", "is advised", |job| job["mode"] == "MODE_ADVISED")
        .await;
    assert_eq!(yielded["cannot_recover"]["code"], "other_hands");

    client.cancel(&run).await.unwrap();
    flink.wait_for_state(&run, RunState::Cancelled).await;
    let newcomer = flink.run(&job, 1, &PIPELINE).await;
    weir.wait_for("main/orders", "has no jar", |job| {
        run_of(job) == newcomer && job["cannot_recover"]["code"] == "no_jar"
    })
    .await;
}
