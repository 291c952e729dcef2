//! The dashboard in headless Chromium. Each test starts a Weir, and runs one of the scripts in
//! `integration-tests/dashboard` against it.

use std::process::Command;
use std::time::Duration;

use serde_json::json;
use weir_integration_tests::example::ExampleJob;
use weir_integration_tests::flink::Flink;
use weir_integration_tests::process::{Process, free_port};
use weir_integration_tests::tools;
use weir_integration_tests::weir::{Weir, binary};

const NAME: &str = r#"<img src=x onerror=alert(1)> "50%" & </svg>#?/.."#;
const EXCEPTION: &str = r#"</title><script>alert(2)</script><a href="javascript:alert(3)">&amp;"#;

/// Fails at the script's first failure, since its later steps build on the earlier ones.
async fn drive(weir: &Weir, script: &str, env: &[(&str, &str)]) {
    let mut node = Command::new("node");
    node.arg("--test-reporter=tap")
        .arg(
            tools::root()
                .join("integration-tests/dashboard")
                .join(script),
        )
        .env("NODE_PATH", tools::get(&["web-tools"]))
        .env("CHROMIUM", tools::get(&["chromium"]))
        .env("WEIR", binary())
        .env("WEIR_DATA_DIR", weir.data_dir())
        .env("UP_LOG", weir.dir().join("up.log"))
        .envs([("MARKUP_NAME", NAME), ("MARKUP_EXCEPTION", EXCEPTION)])
        .envs(env.iter().copied())
        .env_remove("WEIR_SERVER")
        .env_remove("WEIR_TOKEN");
    let mut node = Process::spawn(&mut node, &weir.dir().join("browser.log"));
    // Each wait within the script has a deadline.
    while node.exit_status().is_none() && !node.log().contains("\nnot ok") {
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
    let passed = node.exit_status().is_some_and(|status| status.success());
    assert!(
        passed && node.log().contains("\n# fail 0"),
        "{script} has failed"
    );
}

#[tokio::test]
async fn only_a_link_or_a_token_signs_in() {
    drive(&Weir::builder().up().await, "sign-in.test.mjs", &[]).await;
}

#[tokio::test]
async fn the_fleet_shows_its_trouble_first() {
    let port = free_port().to_string();
    let weir = Weir::builder()
        .quick()
        .set("weir.poll-interval", "2 s")
        .set("weir.autoscaler.policy", "utilization")
        .arg(format!("--flink=main=http://127.0.0.1:{port}"))
        .up()
        .await;
    drive(&weir, "fleet.test.mjs", &[("JOB_MANAGER_PORT", &port)]).await;
}

#[tokio::test]
async fn a_flink_job_full_of_markup_is_shown_and_steered() {
    let flink = Flink::start().await;
    // Decisions have trace ids once traces are exported, whether or not a collector takes them.
    let collector = format!("http://127.0.0.1:{}", free_port());
    let weir = Weir::builder()
        .flink("main", &flink)
        .set("weir.poll-interval", "500 ms")
        .set("job.autoscaler.enabled", "false")
        .set(
            "weir.dashboard.trace-url",
            "https://traces.example/{trace_id}",
        )
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", &collector)
        .up()
        .await;
    let job = ExampleJob::new(NAME).with("crash-message", EXCEPTION);
    let file = weir.job_file(&job, json!({ "restart-strategy.type": "none" }), json!({}));
    weir.run(&["submit", &file]).await;
    let crash = job.file("crash").display().to_string();
    drive(&weir, "flink-job.test.mjs", &[("CRASH_FILE", &crash)]).await;
}

#[tokio::test]
async fn a_worker_job_shows_its_regions() {
    drive(&Weir::builder().up().await, "worker-job.test.mjs", &[]).await;
}
