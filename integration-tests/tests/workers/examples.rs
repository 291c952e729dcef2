//! The examples, run as their readers would run them.

use std::process::Command;

use weir_integration_tests::process::Process;
use weir_integration_tests::tools::{self, root};
use weir_integration_tests::wait::eventually;
use weir_integration_tests::workers::{ENDLESS_LEASE, Site};

#[tokio::test]
async fn the_clicks_pipeline_counts_every_record_through_a_failure_and_rescales() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = Command::new(tools::python());
    command.arg(root().join("examples/clicks/demo.py"));
    command
        .args([weir_integration_tests::weir::binary(), tools::nats_server()])
        .env("TMPDIR", folder.path());
    let mut demo = Process::spawn(&mut command, &folder.path().join("log"));
    for stage in ["Restarted", "Grew", "Shrank", "accounted for"] {
        eventually(stage, async || {
            demo.log().contains(stage) || demo.exit_status().is_some()
        })
        .await;
    }
    let status = eventually("it ends", async || demo.exit_status()).await;
    let log = demo.log();
    assert!(status.success());
    assert!(log.contains("Restarted: count[0], read[0]\n"));
    assert!(log.contains("Every record is accounted for"));
    let mut rescales = log
        .lines()
        .filter(|it| it.starts_with("== Grew") || it.starts_with("== Shrank"));
    assert!(rescales.all(|line| !line.ends_with("checkpoint 0")));
}

#[tokio::test]
async fn a_worker_written_in_python_from_the_proto_file_runs_jobs() {
    let site = Site::start(ENDLESS_LEASE).await;
    let generated = Command::new(tools::python())
        .args([
            "-m",
            "grpc_tools.protoc",
            "-Iproto",
            "weir/v1/worker.proto",
            "--python_out",
        ])
        .arg(site.path(""))
        .current_dir(root())
        .status();
    assert!(generated.unwrap().success());
    let mut command = Command::new(tools::python());
    command
        .arg(root().join("examples/python-worker/worker.py"))
        .arg(site.weir.address());
    command
        .env("PYTHONPATH", site.path(""))
        .env("WEIR_TOKEN", site.weir.token());
    let worker = Process::spawn(&mut command, &site.path("python.log"));
    let job = |limit| {
        format!(
            "
config: {{restart-strategy.type: fixed-delay, execution.checkpointing.interval: 1 h}}
vertices: [{{id: count, stateful: true, command: ['{limit}']}}]"
        )
    };

    site.submit(&job("100000")).await;
    site.settles_with_attempts(0).await;
    site.weir.run(&["rescale", "job", "2"]).await;
    eventually("it is rescaled", async || worker.log().contains("count[1]")).await;
    site.weir.run(&["cancel", "job"]).await;
    site.reaches("cancelled").await;

    site.submit(&job("many")).await;
    let failed = site.reaches("failed").await;
    assert!(
        failed["reason"]["text"]
            .as_str()
            .unwrap()
            .contains("invalid literal")
    );

    site.submit(&job("5")).await;
    site.reaches("finished").await;
}
