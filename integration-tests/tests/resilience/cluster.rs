//! Three NATS nodes, and the link to NATS.

use std::fs;
use std::process::Command;

use weir_integration_tests::certificates::Certificates;
use weir_integration_tests::chaos::{self, Options};
use weir_integration_tests::process::{Process, free_port};
use weir_integration_tests::tools;
use weir_integration_tests::wait::eventually;
use weir_integration_tests::weir::binary;

use crate::standbys::{has_restarted, with_job};

#[tokio::test]
async fn a_short_run_of_faults_breaks_no_promise() {
    let options = Options {
        seed: 1,
        faults: 40,
        fenced: true,
    };
    let report = chaos::run(&options).await;
    assert!(report.violations.is_empty(), "{report:#?}");
    assert!(report.task_failures > 0, "{report:#?}");
}

#[tokio::test]
async fn the_loss_of_a_node_is_ridden_out_and_that_of_all_is_waited_out() {
    let (mut weir, job) = with_job(3).await;
    weir.node("nats-0").wipe();
    job[0].fail().await;
    job[0].runs().await;
    for name in ["nats-1", "nats-2"] {
        weir.node(name).kill();
    }
    job[0].fail().await;
    has_restarted(&mut weir, &job, 2).await;
}

#[tokio::test]
async fn nats_is_reached_with_tls_a_certificate_and_a_password() {
    let (folder, files) = (
        tempfile::tempdir().expect("a folder"),
        Certificates::issue(),
    );
    let [ca, cert, key] = ["ca.pem", "cert.pem", "key.pem"].map(|name| files.path(name));
    let port = free_port();
    let settings = format!(
        "listen: \"127.0.0.1:{port}\"\njetstream {{ store_dir: \".\" }}\nauthorization {{ user: weir, password: hunter2 }}\ntls {{ cert_file: {cert:?}, key_file: {key:?}, ca_file: {ca:?}, verify: true, timeout: 60 }}"
    );
    fs::write(folder.path().join("nats.conf"), settings).expect("the folder is writable");
    let mut server = Command::new(tools::nats_server());
    server.args(["-c", "nats.conf"]).current_dir(&folder);
    let server = Process::spawn(&mut server, &folder.path().join("nats.log"));
    eventually("NATS is ready", async || server.log().contains("is ready")).await;

    let up = async |password: &str, more: &[&str]| {
        let data = tempfile::tempdir_in(&folder).expect("a folder");
        let mut up = Command::new(binary());
        up.args([
            "up",
            "--grpc=127.0.0.1:0",
            "--http=127.0.0.1:0",
            "--nats-ca",
            &ca,
        ]);
        up.env("WEIR_NATS", format!("weir:{password}@127.0.0.1:{port}"));
        up.env("WEIR_DATA_DIR", data.path()).args(more);
        let mut up = Process::spawn(&mut up, &data.path().join("log"));
        let is_over = async || up.exit_status().is_some() || up.log().contains(" is up");
        eventually("it is up or has ended", is_over).await;
        assert!(!up.log().contains(password));
        up.log()
    };
    let identity = ["--nats-cert", &cert, "--nats-key", &key];
    let is_up = async || up("hunter2", &identity).await.contains(" is up");
    eventually("it comes up", is_up).await;
    assert!(up("hunter2", &[]).await.contains("cannot connect to NATS"));
    assert!(up("hunter3", &identity).await.contains("cannot connect"));

    // Debian's server is refused for its version, and a current one since it is alone.
    let replicated = [&identity[..], &["--nats-replicas=3"]].concat();
    let is_old = server.log().contains("2.9.10");
    let refusal = if is_old { "two owners" } else { "3 nodes" };
    let is_refused = async || up("hunter2", &replicated).await.contains(refusal);
    eventually("replicas are refused", is_refused).await;
}
