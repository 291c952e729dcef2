//! Addresses, errors and submissions.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};
use weir_core::observation::RunState;
use weir_flink::{Client, Error, Submission, Submitted};

use crate::server::{Server, captured};

const SERVER_ERROR: &str = "500 Internal Server Error";
const BAD_REQUEST: &str = "400 Bad Request";

async fn ready_for_a_jar() -> Server {
    let server = Server::start().await;
    let unknown = captured("2.3.0/error-job-not-found");
    server.answer_with(SERVER_ERROR, "/status", unknown);
    server.answer("/jars/upload", json!({"filename": "/tmp/1_weir.jar"}));
    server.answer("/jars/1_weir.jar/run", "{}");
    server.answer("/jars/1_weir.jar", "{}");
    server
}

async fn submit(client: &Client, configuration: &[(&str, &str)]) -> Result<Submitted, Error> {
    let configuration: BTreeMap<_, _> = configuration
        .iter()
        .map(|&(key, value)| (key.to_owned(), value.to_owned()))
        .collect();
    let submission = Submission {
        run: "run".into(),
        jar: &Path::new(env!("CARGO_MANIFEST_DIR")).join("Cargo.toml"),
        entry_class: None,
        args: &[],
        parallelism: None,
        configuration: &configuration,
        restore_from: None,
    };
    client.submit(&submission).await
}

async fn submission_answered(status: &str, body: Value) -> Result<Submitted, Error> {
    let server = ready_for_a_jar().await;
    server.answer_with(status, "/jars/1_weir.jar/run", body);
    let client = server.client();
    let submitted = tokio::spawn(async move { submit(&client, &[]).await });
    submitted.await.unwrap()
}

fn trace(lines: &[&str]) -> Value {
    json!({"errors": [lines.join("\nCaused by: ")]})
}

#[tokio::test]
async fn a_cluster_is_read_behind_a_prefix_with_credentials_on_one_connection() {
    let server = Server::start().await;
    server.answer("/flink/overview", captured("2.3.0/overview"));
    server.answer("/flink/jobs/overview", captured("2.3.0/jobs-overview"));
    let mut url = server.url.join("flink/").unwrap();
    url.set_username("ann").unwrap();
    url.set_password(Some("hunter2")).unwrap();
    let client = Client::new(&url).unwrap();

    let cluster = client.cluster().await.unwrap();
    assert_eq!((cluster.slots_total, cluster.slots_free), (4, 2));
    assert_eq!(cluster.jobs[1].state, RunState::Failed);
    assert_eq!(server.state().connections, 1);
    let head = server.state().received[0].head.clone();
    assert!(head.contains("authorization: Basic YW5uOmh1bnRlcjI="));

    server.answer_with("200 OK\r\nbroken header", "/flink/overview", "");
    let error = client.cluster().await.unwrap_err();
    assert!(matches!(error, Error::Unreachable(_)));
    let shown = format!("{error} {error:?} {client:?}");
    assert!(!shown.contains("hunter2") && !shown.contains("YW5u"));
}

#[tokio::test]
async fn a_standby_sends_an_upload_on_to_the_leader_without_the_credentials() {
    let (standby, leader) = (Server::start().await, ready_for_a_jar().await);
    for path in ["jobs/run/status", "jars/upload", "jars/1_weir.jar/run"] {
        let status = format!("307 Temporary Redirect\r\nlocation: {}{path}", leader.url);
        standby.answer_with(&status, path, "");
    }
    let mut url = standby.url.clone();
    url.set_username("ann").unwrap();
    let submitted = submit(&Client::new(&url).unwrap(), &[]).await;
    assert_eq!(submitted, Ok(Submitted::New));
    let upload = leader.state().received[1].clone();
    assert!(upload.body.contains("weir-flink") && !upload.head.contains("authorization"));
}

#[tokio::test]
async fn only_flinks_own_word_means_that_a_job_is_gone() {
    let server = Server::start().await;
    let (client, run) = (server.client(), "run".into());
    let by_a_proxy = Error::Unreachable("HTTP 404 Not Found".to_owned());
    assert_eq!(client.state(&run).await, Err(by_a_proxy));
    let ended = captured("2.3.0/error-rescale-terminal-job");
    server.answer_with(SERVER_ERROR, "/resource-requirements", ended);
    let rescaled = client.rescale(&run, &BTreeMap::new()).await;
    assert_eq!(rescaled, Err(Error::JobNotFound));
}

#[tokio::test]
async fn a_login_page_or_an_endless_answer_is_unreadable() {
    let server = Server::start().await;
    for body in [
        "<html>".to_owned(),
        format!("{}{{\"jobs\":[]}}", " ".repeat(33 << 20)),
    ] {
        server.answer("/jobs/overview", body);
        let answer = server.client().jobs().await;
        assert!(matches!(answer, Err(Error::Unreadable(_))), "{answer:?}");
    }
}

#[test]
fn an_address_without_a_scheme_is_refused() {
    let client = Client::new(&"localhost:8081".parse().unwrap());
    assert!(matches!(client, Err(Error::Address(_))));
}

#[tokio::test]
async fn a_duplicate_is_told_from_a_main_that_throws() {
    for version in ["1.20.5", "2.3.0"] {
        let duplicate = captured(&format!("{version}/error-run-duplicate-job-id"));
        let answer = submission_answered(BAD_REQUEST, duplicate).await;
        assert_eq!(answer, Ok(Submitted::Duplicate));
    }
    let answer = submission_answered(BAD_REQUEST, captured("2.3.0/error-run-main-throws")).await;
    let cause = r#"java.lang.NumberFormatException: For input string: "x""#;
    assert_eq!(answer, Err(Error::Rejected(cause.to_owned())));
}

#[tokio::test]
async fn a_submission_that_flink_lost_track_of_is_not_called_refused() {
    let (main, timeout) = (
        "The main method caused an error",
        "java.util.concurrent.TimeoutException",
    );
    let lost = trace(&[main, "Failed to execute job 'orders'.", timeout]);
    let answer = submission_answered(BAD_REQUEST, lost).await;
    assert_eq!(answer, Err(Error::Unreachable(timeout.to_owned())));
    let answer = submission_answered(SERVER_ERROR, captured("2.3.0/error-run-unknown-jar")).await;
    assert!(matches!(answer, Err(Error::Unreachable(_))));
    let answer = submission_answered(BAD_REQUEST, trace(&[main, timeout])).await;
    assert_eq!(answer, Err(Error::Rejected(timeout.to_owned())));
}

#[tokio::test]
async fn a_cause_is_one_short_printable_line() {
    let cause = format!("Boom: \u{1b}[2J{}\nmore", "é".repeat(5000));
    let answer = submission_answered(BAD_REQUEST, trace(&["Outer", &cause])).await;
    let expected = format!("Boom:  [2J{}…", "é".repeat(290));
    assert_eq!(answer, Err(Error::Rejected(expected)));
}

#[tokio::test]
async fn a_checkpoint_is_claimed_only_if_the_configuration_says_so() {
    let claims = [("execution.state-recovery.claim-mode", "claim")];
    for (configuration, mode) in [(&[][..], "NO_CLAIM"), (&claims[..], "CLAIM")] {
        let server = ready_for_a_jar().await;
        submit(&server.client(), configuration).await.unwrap();
        let body: Value = serde_json::from_str(&server.state().received[2].body).unwrap();
        assert_eq!(body["restoreMode"], mode);
    }
}
