//! What people see of a worker job, and how they steer it.

use std::collections::BTreeSet;
use std::fs;
use std::time::Duration;

use serde_json::{Value, json};
use tokio_stream::StreamExt;
use tonic::{Code, Request};
use weir_integration_tests::otlp::Collector;
use weir_integration_tests::wait::eventually;
use weir_integration_tests::weir::{Weir, parallelism};
use weir_integration_tests::workers::{ENDLESS_LEASE, Site, pairs};
use weir_proto::v1;
use weir_proto::v1::worker_service_client::WorkerServiceClient;

fn attempts(job: &Value) -> Value {
    let tasks = job["worker_job"]["tasks"].as_array().into_iter().flatten();
    tasks.map(|task| task["attempt"].clone()).collect()
}

#[tokio::test]
async fn a_job_waits_for_slots_and_is_then_steered_by_name() {
    let site = Site::start(ENDLESS_LEASE).await;
    let weir = &site.weir;
    site.submit(&pairs(&[])).await;
    assert_eq!(
        site.reaches("waiting").await["reason"]["facts"]["tasks"],
        4.0
    );
    let _worker = site.worker("one", 5);
    site.reaches("running").await;
    assert_eq!(weir.json(&["jobs"]).await["jobs"][0]["slots"], 4);
    assert_eq!(weir.json(&["workers"]).await["workers"][0]["tasks"], 4);
    assert!(
        weir.refuse(&["explain", "jobb"])
            .await
            .contains("did you mean `job`")
    );
    assert!(
        weir.refuse(&["rescale", "job", "3"])
            .await
            .contains("needs 2 more slots")
    );

    let restarted = async || {
        weir.json(&["what-if", "failover", "job", "--task", "read:1"])
            .await["failures"][0]["restart"]
            .take()
    };
    assert_eq!(restarted().await, json!(["read:1", "write:1"]));
    weir.run(&[
        "config",
        "set",
        "job",
        "jobmanager.execution.failover-strategy=full",
    ])
    .await;
    assert_eq!(
        restarted().await,
        json!(["read:0", "read:1", "write:0", "write:1"])
    );
    let refusal = weir
        .refuse(&["config", "set", "job", "execution.runtime-mode=batch"])
        .await;
    assert!(refusal.contains("a new submission"), "{refusal}");

    weir.run(&["advise", "job"]).await;
    assert!(
        weir.refuse(&["restart", "job"])
            .await
            .contains("only advised")
    );
    site.completed_checkpoint("write[0]").await;
    weir.run(&["restart", "job", "--force"]).await;
    assert!(site.starts(8).await["write[0]"].restore.checkpoint > 0);
    assert_eq!(site.event("restart_requested").await["asked_by"], "owner");
    weir.run(&["manage", "job"]).await;

    site.submit(&pairs(&[])).await;
    assert_eq!(
        attempts(&site.reaches("running").await),
        json!([2, 2, 2, 2])
    );
    weir.run(&["cancel", "job"]).await;
    site.reaches("cancelled").await;
    site.submit(&pairs(&[])).await;
    assert!(site.starts(12).await["write[0]"].restore.checkpoint > 0);
    weir.run(&["restart", "job", "--without-state"]).await;
    assert_eq!(site.starts(16).await["write[0]"].restore.checkpoint, 0);
}

/// It is busy all the time, at a hundred records a second, and its backlog grows.
const OVERLOADED: &str = r#"
while sleep 0.2; do
  n=$((n + 1))
  echo "{\"records_in\": $((n * 20)), \"busy_ms\": $((n * 200)), \"idle_ms\": 0, \"backlog\": $((n * 20))}" > "$WEIR_REPORTS"
done"#;

#[tokio::test]
async fn an_advised_job_gets_advice_and_grows_once_it_is_managed() {
    let weir = Weir::builder()
        .quick()
        .set("weir.workers.lease", ENDLESS_LEASE);
    let site = Site {
        weir: weir.up().await,
    };
    fs::write(site.path("load.sh"), OVERLOADED).unwrap();
    site.submit("vertices: [{id: read, command: [sh, load.sh]}]")
        .await;
    site.weir.run(&["advise", "job"]).await;
    let _worker = site.worker("one", 2);
    let advice = site.event("advice").await;
    assert_eq!(advice["reason"]["facts"]["held_by"]["code"], "only_advised");
    assert_eq!(attempts(&site.reaches("running").await), json!([1]));

    site.weir.run(&["manage", "job"]).await;
    site.event("rescaled").await;
    assert_eq!(parallelism(&site.reaches("running").await, "read"), 2);
}

#[tokio::test]
async fn one_trace_runs_from_a_failure_to_the_redeploy() {
    let (collector, weir) =
        Collector::attach(Weir::builder().set("weir.workers.lease", ENDLESS_LEASE));
    let site = Site {
        weir: weir.serve().await,
    };
    let mut worker = site.worker("one", 4);
    site.submit(&pairs(&[])).await;
    let is_traced = async |services: &[&str]| {
        site.reaches("running").await;
        let trace_id = site.event("restarting").await["trace_id"].take();
        let expected: BTreeSet<_> = services.iter().map(|name| format!("weir-{name}")).collect();
        eventually("the trace is complete", async || {
            let spans = collector.0.lock().unwrap();
            let trace: Vec<_> = spans
                .iter()
                .filter(|span| trace_id == *span.trace)
                .collect();
            let steps = [
                "receive_failure",
                "restarting",
                "deployed",
                "send_commands",
                "running",
            ];
            let complete = steps
                .iter()
                .all(|step| trace.iter().any(|span| span.name == *step))
                && trace
                    .iter()
                    .map(|span| span.service.clone())
                    .collect::<BTreeSet<_>>()
                    == expected;
            complete.then_some(()).ok_or_else(|| format!("{trace:?}"))
        })
        .await;
    };
    site.starts(4).await["write[1]"].fail();
    site.starts(6).await;
    is_traced(&["gateway", "restart-coordinator"]).await;

    let _spare = site.worker("two", 4);
    worker.kill();
    site.starts(10).await;
    is_traced(&["gateway", "failure-detector", "restart-coordinator"]).await;
}

#[tokio::test]
async fn a_job_is_unreachable_while_the_detector_is_away() {
    let weir = Weir::builder().set("weir.workers.lease", ENDLESS_LEASE);
    let mut site = Site {
        weir: weir.serve().await,
    };
    let _worker = site.worker("one", 4);
    site.submit(&pairs(&[])).await;
    site.reaches("running").await;
    site.weir.process("failure-detector").kill();
    assert_eq!(
        site.reaches("unreachable").await["reason"]["code"],
        "detector_silent"
    );
    assert!(
        site.weir
            .run(&["workers"])
            .await
            .stderr
            .contains("failure-detector")
    );
}

#[tokio::test]
async fn a_worker_needs_the_token_and_must_keep_to_the_limits() {
    let weir = Weir::builder().up().await;
    let attach = async |token: &str, name: &str, slots| {
        let mut client = WorkerServiceClient::connect(format!("http://{}", weir.address()))
            .await
            .unwrap();
        let worker = Some(v1::WorkerId {
            name: name.to_owned(),
            incarnation: 1,
        });
        let heartbeats = tokio_stream::iter(1..).map(move |sequence| {
            let heartbeat = v1::WorkerHeartbeat {
                sequence,
                slots,
                ..Default::default()
            };
            v1::AttachRequest {
                worker: worker.clone(),
                body: Some(v1::attach_request::Body::Heartbeat(heartbeat)),
            }
        });
        let mut request = Request::new(heartbeats.throttle(Duration::from_millis(500)));
        request
            .metadata_mut()
            .insert("authorization", format!("Bearer {token}").parse().unwrap());
        let first = async { client.attach(request).await?.into_inner().message().await };
        first
            .await
            .map(|response| response.unwrap().body)
            .map_err(|status| status.code())
    };
    let token = weir.token();
    assert_eq!(attach("wrong", "w", 1).await, Err(Code::Unauthenticated));
    assert_eq!(attach(&token, "w", 257).await, Err(Code::InvalidArgument));
    assert_eq!(attach(&token, "w\n", 1).await, Err(Code::InvalidArgument));
    assert_eq!(
        attach(&token, &"w".repeat(1 << 20), 1).await,
        Err(Code::OutOfRange)
    );
    // A name is text, whatever it would mean in a subject.
    let leased = attach(&token, "a.b >* 일꾼", 256).await;
    assert!(
        matches!(leased, Ok(Some(v1::attach_response::Body::Lease(_)))),
        "{leased:?}"
    );
}
