use std::process::Command;

use serde_json::{Value, json};
use weir_integration_tests::example::ExampleJob;
use weir_integration_tests::flink::Flink;
use weir_integration_tests::process::Process;
use weir_integration_tests::tools;
use weir_integration_tests::wait::eventually;
use weir_integration_tests::weir::Weir;

/// What grpcurl printed, on standard error if it failed.
async fn grpcurl(
    weir: &Weir,
    token: Option<&str>,
    request: Option<Value>,
    method: &str,
) -> Result<String, String> {
    let mut command = tokio::process::Command::new(tools::grpcurl());
    command.arg("-plaintext");
    if let Some(token) = token {
        command.args(["-H", &format!("authorization: Bearer {token}")]);
    }
    if let Some(request) = request {
        command.args(["-d", &request.to_string()]);
    }
    let output = command
        .args([&weir.address(), method])
        .output()
        .await
        .expect("grpcurl starts");
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    if output.status.success() {
        Ok(text(&output.stdout))
    } else {
        Err(text(&output.stderr))
    }
}

#[tokio::test]
async fn grpcurl_lists_the_api_and_calls_it_only_with_the_token() {
    let weir = Weir::builder().up().await;
    let services = grpcurl(&weir, None, None, "list").await.unwrap();
    assert!(services.contains("weir.v1.ControlService"), "{services}");
    assert!(
        grpcurl(&weir, None, None, "grpc.health.v1.Health/Check")
            .await
            .unwrap()
            .contains("SERVING")
    );
    let list = "weir.v1.ControlService/ListJobs";
    for token in [None, Some("not-the-token")] {
        assert!(
            grpcurl(&weir, token, None, list)
                .await
                .unwrap_err()
                .contains("Unauthenticated")
        );
    }
    eventually("the call is answered", async || {
        grpcurl(&weir, Some(&weir.token()), None, list).await
    })
    .await;
}

#[tokio::test]
async fn a_job_takes_its_settings_from_rules_and_from_typed_messages() {
    const NAME: &str = "주문 a.b >* \u{1b}[31m";
    let flink = Flink::start().await;
    let weir = Weir::builder()
        .flink("main", &flink)
        .set("weir.poll-interval", "500 ms");
    let weir = weir.set("weir.rules.korean.job", "주문*").set(
        "weir.rules.korean.config.job.autoscaler.vertex.max-parallelism",
        "6",
    );
    let weir = weir.up().await;
    flink.run(&ExampleJob::new(NAME), 1, &[]).await;
    weir.wait_for_state(NAME, "running").await;
    for command in ["jobs", "events"] {
        let printed = weir.run(&[command]).await.stdout;
        assert!(
            printed.contains("주문 a.b >*") && !printed.contains('\u{1b}'),
            "{printed}"
        );
    }

    let mut example = Command::new(tools::python());
    example
        .arg(tools::root().join("examples/api/jobs.py"))
        .env("PYTHONPATH", tools::root().join("proto"));
    example
        .env("WEIR_SERVER", weir.address())
        .env("WEIR_TOKEN", weir.token());
    eventually(
        "the Python example lists the job and its events",
        async || {
            let mut python = Process::spawn(&mut example, &weir.dir().join("python.log"));
            let printed = |python: &Process| python.log().contains(&format!("{NAME} discovered"));
            eventually("it prints or ends", async || {
                printed(&python) || python.exit_status().is_some()
            })
            .await;
            (printed(&python) && python.log().contains(&format!("{NAME}: running")))
                .then_some(())
                .ok_or(python.log())
        },
    )
    .await;

    let request = json!({ "job": NAME, "restart_strategy": { "failure_rate": { "max_failures_per_interval": 4, "interval": "90s" } } });
    eventually("the strategy is set", async || {
        grpcurl(
            &weir,
            Some(&weir.token()),
            Some(request.clone()),
            "weir.v1.ControlService/SetConfig",
        )
        .await
    })
    .await;
    let warned = weir
        .run(&[
            "config",
            "set",
            NAME,
            "job.autoscaler.utilisation.target=0.5",
        ])
        .await
        .stderr;
    assert!(
        warned.contains("job.autoscaler.utilization.target"),
        "{warned}"
    );
    assert!(
        weir.refuse(&["config", "set", NAME, "job.autoscaler.metrics.window=soon"])
            .await
            .contains("soon")
    );

    let shown = weir.json(&["config", "show", NAME]).await;
    let setting = |key: &str| {
        let found = shown["settings"]
            .as_array()
            .unwrap()
            .iter()
            .find(|setting| setting["key"] == key)
            .unwrap();
        format!(
            "{} from {}",
            found["value"].as_str().unwrap(),
            found["source"].as_str().unwrap()
        )
    };
    assert_eq!(
        setting("restart-strategy.failure-rate.failure-rate-interval"),
        "90 s from job"
    );
    assert_eq!(
        setting("restart-strategy.failure-rate.delay"),
        "1 s from default"
    );
    assert!(
        setting("job.autoscaler.vertex.max-parallelism").starts_with("6 from rule korean"),
        "{shown}"
    );
}
