//! An exactly-once job from topic to topic loses and repeats nothing, whatever Weir does to it.

use std::fs;

use serde_json::{Value, json};
use weir_integration_tests::flink::{FLINK_1_20, Flink};
use weir_integration_tests::kafka::{KEYS, Kafka, SOURCE};
use weir_integration_tests::wait::eventually;
use weir_integration_tests::weir::{Weir, parallelism, run_of};

use crate::live_runs;

/// Waits until the job has committed more output, so that the next step meets work under way.
async fn works(weir: &Weir, kafka: &Kafka) -> Value {
    weir.wait_for_state("relay", "running").await;
    let fed = kafka.feed("in", 50, 0).await as usize;
    eventually("new output is committed", async || {
        kafka.committed("out").await.len() > fed
    })
    .await;
    weir.wait_for_state("relay", "running").await
}

#[tokio::test]
async fn every_record_comes_out_once_through_a_jobs_whole_life() {
    let flink = Flink::builder()
        .version(FLINK_1_20)
        .set("taskmanager.memory.managed.size", "128m");
    let (kafka, flink) = tokio::join!(Kafka::start(), flink.start());
    kafka.create_topic("in", 4).await;
    kafka.create_topic("out", 2).await;
    kafka.feed("in", 50, 3 * KEYS).await;
    let weir = Weir::builder().flink("main", &flink).quick();
    let weir = weir.set("job.autoscaler.enabled", "false").up().await;
    let crash = weir.dir().join("crash");
    let file = |cost: &str, interval: &str, timeout: &str| {
        let crash = crash.to_str().expect("the path is UTF-8");
        let args = [
            "--from",
            "in",
            "--to",
            "out",
            "--cost",
            cost,
            "--crash-file",
            crash,
        ];
        let config = json!({
            "restart-strategy.type": "fixed-delay",
            "restart-strategy.fixed-delay.attempts": 10,
            "weir.upgrade.timeout": timeout,
        });
        let configuration = json!({
            "state.backend.type": "rocksdb",
            "execution.checkpointing.incremental": true,
            "execution.checkpointing.interval": interval,
            "execution.checkpointing.min-pause": interval,
            "restart-strategy.type": "none",
        });
        kafka.job_file(
            "relay",
            &args,
            config,
            json!({ "configuration": configuration }),
        )
    };

    weir.run(&["submit", "--wait", &file("0.1", "1 s", "10 min")])
        .await;
    works(&weir, &kafka).await;

    weir.run(&["rescale", "relay", "2"]).await;
    let rescaled = works(&weir, &kafka).await;
    assert_eq!(parallelism(&rescaled, SOURCE), 2);

    fs::write(&crash, "").unwrap();
    weir.wait_for("relay", "is resubmitted", |job| {
        run_of(job) != run_of(&rescaled)
    })
    .await;
    let recovered = works(&weir, &kafka).await;

    weir.run(&["submit", "--wait", &file("0.2", "1 s", "10 min")])
        .await;
    let upgraded = works(&weir, &kafka).await;
    assert_ne!(run_of(&upgraded), run_of(&recovered));

    // This version writes into open transactions, and never comes to commit them.
    let refusal = weir
        .refuse(&["submit", "--wait", &file("0.3", "1 h", "10 s")])
        .await;
    assert!(refusal.contains("rolled back"), "{refusal}");
    works(&weir, &kafka).await;

    weir.run(&["suspend", "relay"]).await;
    assert_eq!(live_runs(&flink).await, [""; 0]);
    weir.run(&["resume", "--wait", "relay"]).await;
    let resumed = works(&weir, &kafka).await;
    assert_eq!(
        (parallelism(&resumed, SOURCE), &resumed["mode"]),
        (2, &json!("MODE_MANAGED"))
    );

    let total = kafka.feed("in", 0, 0).await;
    let last = |line: &String| line.starts_with(&format!("{} ", total - 1));
    eventually("the last record is out", async || {
        let lines = kafka.committed("out").await;
        lines.len() as u64 >= total && lines.iter().any(last)
    })
    .await;
    // Commits whatever else there is.
    weir.run(&["suspend", "relay"]).await;
    let mut output = kafka.committed("out").await;
    let mut expected: Vec<_> = (0..total)
        .map(|n| format!("{n} {}", n / KEYS + 1))
        .collect();
    output.sort();
    expected.sort();
    assert_eq!(output.len(), expected.len());
    assert_eq!(
        output
            .iter()
            .zip(&expected)
            .find(|(got, wanted)| got != wanted),
        None
    );
}
