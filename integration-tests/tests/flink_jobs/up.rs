use std::fs;
use std::io::{BufRead, BufReader};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;

use weir_integration_tests::process::{Signal, free_port};
use weir_integration_tests::wait::eventually;
use weir_integration_tests::weir::Weir;

/// Where the private server says that it listens.
fn nats_address(weir: &Weir) -> String {
    let log = fs::read_to_string(weir.data_dir().join("nats/log")).expect("the server has a log");
    let (_, rest) = log
        .split_once("Listening for client connections on ")
        .expect("the server listens");
    rest.lines().next().unwrap_or_default().to_owned()
}

#[tokio::test]
async fn the_private_nats_wants_a_password_and_dies_with_weir() {
    let mut weir = Weir::builder().up().await;
    let (address, token) = (nats_address(&weir), weir.token());
    assert!(address.starts_with("127.0.0.1:"), "{address}");
    let greeting = BufReader::new(TcpStream::connect(&address).unwrap())
        .lines()
        .next()
        .unwrap()
        .unwrap();
    assert!(greeting.contains(r#""auth_required":true"#), "{greeting}");
    for secret in ["token", "nats/server.conf"] {
        assert_eq!(
            fs::metadata(weir.data_dir().join(secret))
                .unwrap()
                .permissions()
                .mode()
                & 0o777,
            0o600
        );
    }
    assert!(weir.refuse(&["up"]).await.contains("another `weir up`"));

    weir.kill();
    eventually("the server has ended", async || {
        TcpStream::connect(&address).is_err()
    })
    .await;
    weir.start().await;
    assert_eq!(weir.token(), token);
    weir.run(&["jobs"]).await;

    weir.process("up").signal(Signal::TERM);
    assert!(
        eventually("Weir has stopped", async || weir
            .process("up")
            .exit_status())
        .await
        .success()
    );
    assert!(weir.refuse(&["jobs"]).await.contains("weir up"));
}

#[tokio::test]
async fn without_nats_server_up_says_how_to_install_it() {
    let weir = Weir::builder().up().await;
    let output = weir
        .command()
        .arg("up")
        .env("PATH", weir.dir())
        .output()
        .unwrap();
    assert!(!output.status.success());
    assert!(String::from_utf8_lossy(&output.stderr).contains("go install"));
}

#[tokio::test]
async fn a_cluster_or_a_service_that_does_not_answer_is_named() {
    let nobody = format!("quiet=http://127.0.0.1:{}", free_port());
    let mut weir = Weir::builder().arg("--flink").arg(nobody).serve().await;
    eventually("`jobs` warns of the cluster", async || {
        weir.run(&["jobs"])
            .await
            .stderr
            .contains("cluster quiet does not answer")
    })
    .await;
    weir.process("restart-coordinator").kill();
    eventually("`jobs` names the service", async || {
        weir.try_run(&["jobs"]).await.is_err_and(|printed| {
            printed
                .stderr
                .contains("the restart-coordinator is not running")
        })
    })
    .await;
}
