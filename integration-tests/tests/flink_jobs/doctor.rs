use serde_json::Value;
use weir_integration_tests::example::ExampleJob;
use weir_integration_tests::flink::Flink;
use weir_integration_tests::process::free_port;
use weir_integration_tests::wait::eventually;
use weir_integration_tests::weir::Weir;

/// `about check grade` of each finding.
fn findings(json: &str) -> Vec<String> {
    let report: Value = serde_json::from_str(json).unwrap_or_default();
    let line = |finding: &Value| {
        ["about", "check", "grade"]
            .map(|field| finding[field].as_str().unwrap_or_default())
            .join(" ")
    };
    report["findings"]
        .as_array()
        .into_iter()
        .flatten()
        .map(line)
        .collect()
}

#[tokio::test]
async fn the_doctor_names_each_flaw_with_its_fix() {
    let flink = Flink::builder().default_scheduler().start().await;
    let mut weir = Weir::builder().flink("main", &flink).serve().await;
    let retained = (
        "execution.checkpointing.externalized-checkpoint-retention",
        "RETAIN_ON_CANCELLATION",
    );
    flink.run(&ExampleJob::new("sound"), 1, &[retained]).await;
    flink.run(&ExampleJob::new("forgetful"), 1, &[]).await;
    flink
        .run_exactly(&ExampleJob::new("plain"), 1, &[].into())
        .await;

    let nats = weir.nats().url();
    let args = ["doctor", "--nats", &nats];
    let expected = [
        "NATS nats ok",
        "Weir weir ok",
        "main jobs ok",
        "main scheduler warning",
        "main version ok",
        "main/forgetful retention warning",
        "main/plain checkpointing warning",
    ];
    eventually("the findings are complete", async || {
        let printed = weir
            .try_run(&[&args[..], &["-o", "json"]].concat())
            .await
            .unwrap_or_else(|printed| printed);
        let mut found = findings(&printed.stdout);
        found.sort();
        (found == expected).then_some(()).ok_or(found)
    })
    .await;
    let table = weir
        .try_run(&args)
        .await
        .unwrap_or_else(|printed| printed)
        .stdout;
    for advice in [
        "jobmanager.scheduler: adaptive",
        "region failover",
        "RETAIN_ON_CANCELLATION",
    ] {
        assert!(table.contains(advice), "{table}");
    }

    let nobody = format!("127.0.0.1:{}", free_port());
    let broken = [
        "doctor",
        "--flink",
        &format!("gone=http://{nobody}"),
        "--nats",
        &nobody,
        "-o",
        "json",
    ];
    let found = findings(&weir.try_run(&broken).await.unwrap_err().stdout);
    assert!(
        found.ends_with(&["NATS nats problem", "gone reachable problem"].map(String::from)),
        "{found:?}"
    );
}
