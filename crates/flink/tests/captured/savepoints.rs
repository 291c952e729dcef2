//! Stops that go wrong.

use serde_json::json;
use weir_core::coordination::{Answer, Trigger};

use crate::server::Server;

/// The wording of Flink's `StopWithSavepointStoppingException`.
const STOP_FAILED: &str = "java.util.concurrent.CompletionException: StopWithSavepointStoppingException: A savepoint has been created at: s3://state/savepoint-1, but the corresponding job run failed during stopping. The savepoint is consistent, but might have uncommitted transactions.";

async fn stop(trace: &str, state: &str) -> Answer {
    let server = Server::start().await;
    let operation = json!({"failure-cause": {"stack-trace": trace}});
    server.answer("/savepoints/trigger", json!({ "operation": operation }));
    server.answer("/status", json!({ "status": state }));
    let trigger = Trigger {
        id: "trigger".to_owned(),
        stop: true,
        folder: None,
        beside_checkpoints: None,
    };
    let answer = server.client().savepoint(&"run".into(), &trigger).await;
    assert!(
        server
            .state()
            .received
            .iter()
            .all(|request| request.head.starts_with("GET"))
    );
    answer.unwrap()
}

#[tokio::test]
async fn a_savepoint_is_reported_although_its_stop_failed() {
    for (state, goes_on) in [("FAILED", false), ("RUNNING", true)] {
        let Answer::Saved { path, stop_error } = stop(STOP_FAILED, state).await else {
            panic!("no savepoint for a {state} job");
        };
        assert_eq!(
            (&*path, stop_error.is_some()),
            ("s3://state/savepoint-1", goes_on)
        );
    }
}

#[tokio::test]
async fn a_failure_is_a_refusal_only_while_the_run_is_live() {
    assert_eq!(
        stop("no room", "RUNNING").await,
        Answer::Refused("no room".to_owned())
    );
    assert_eq!(stop("no such job", "FINISHED").await, Answer::RunOver);
}
