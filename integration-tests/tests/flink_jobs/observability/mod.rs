mod backends;

use std::collections::BTreeSet;
use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::process::Command;

use opentelemetry_proto::tonic::collector::metrics::v1::metrics_service_server::{
    MetricsService, MetricsServiceServer,
};
use opentelemetry_proto::tonic::collector::metrics::v1::{
    ExportMetricsServiceRequest, ExportMetricsServiceResponse,
};
use serde_json::Value;
use tokio::sync::watch;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tonic::{Request, Response, Status};
use weir_integration_tests::example::ExampleJob;
use weir_integration_tests::flink::Flink;
use weir_integration_tests::process::Signal;
use weir_integration_tests::tools;
use weir_integration_tests::wait::eventually;
use weir_integration_tests::weir::{SERVICES, Weir};

use self::backends::{Jaeger, Prometheus};
use crate::{fixed_delay, no_flink_restarts};

const RULES: &str = "deploy/prometheus/rules.yml";
const DASHBOARD: &str = "deploy/grafana/weir.json";

fn read(file: &str) -> String {
    fs::read_to_string(tools::root().join(file)).expect("the file is in the repository")
}

/// Waits until Jaeger has the trace of the event, from the poll through `judge` to `call`.
async fn expect_trace(jaeger: &Jaeger, event: &Value, judge: &str, call: &str) {
    eventually(
        &format!("the trace through {judge} is complete"),
        async || {
            let trace = jaeger
                .trace(event["trace_id"].as_str().unwrap_or_default())
                .await;
            let services: BTreeSet<_> = trace.iter().map(|span| span.service.clone()).collect();
            let complete = services
                == ["metrics-collector", judge, "restart-coordinator"]
                    .map(|name| format!("weir-{name}"))
                    .into()
                && trace.iter().any(|span| span.name == call)
                && trace
                    .iter()
                    .any(|span| span.service.ends_with(judge) && span.reason.is_some())
                && trace
                    .iter()
                    .any(|span| span.reason.as_deref() == event["reason"]["text"].as_str());
            complete.then_some(()).ok_or(trace)
        },
    )
    .await;
}

/// Checks that each metric which the rules and the dashboard name exists, and each panel's query runs.
async fn expect_metrics(prometheus: &Prometheus) {
    eventually("every service is scraped", async || {
        let up = prometheus.query("up == 1").await?;
        (up.len() == SERVICES.len())
            .then_some(())
            .ok_or(Value::from(up))
    })
    .await;
    let both = read(RULES) + &read(DASHBOARD);
    let words = both.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    for metric in words
        .filter(|word| word.starts_with("weir_"))
        .collect::<BTreeSet<_>>()
    {
        eventually(&format!("{metric} exists"), async || {
            prometheus
                .query(metric)
                .await
                .is_ok_and(|series| !series.is_empty())
        })
        .await;
    }
    let dashboard: Value = serde_json::from_str(&read(DASHBOARD)).expect("it is JSON");
    for panel in dashboard["panels"].as_array().into_iter().flatten() {
        for query in panel["targets"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|target| target["expr"].as_str())
        {
            let query = query
                .replace("$cluster", ".*")
                .replace("$__rate_interval", "1m");
            assert!(prometheus.query(&query).await.is_ok(), "{query}");
        }
    }
    let all = prometheus
        .query(r#"{__name__=~"weir_.*"}"#)
        .await
        .expect("it is a query");
    assert!(
        !Value::from(all).to_string().contains("orders"),
        "no label names a job"
    );
}

#[tokio::test]
async fn jaeger_and_prometheus_follow_a_rescale_and_a_recovery_across_the_services() {
    let (flink, jaeger) = tokio::join!(Flink::start(), Jaeger::start());
    let weir = Weir::builder()
        .flink("main", &flink)
        .quick()
        .env("OTEL_BSP_SCHEDULE_DELAY", "200");
    let mut weir = weir
        .env("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", &jaeger.grpc)
        .serve()
        .await;
    let prometheus = Prometheus::start(
        &SERVICES.map(|name| weir.http_address(name)),
        &tools::root().join(RULES),
    );
    let job = ExampleJob::new("orders").with("cost", 20);
    weir.run(&[
        "submit",
        &weir.job_file(&job, fixed_delay(3, "1 s"), no_flink_restarts()),
    ])
    .await;
    let has = async |code: &str| {
        weir.history("orders")
            .await
            .iter()
            .any(|found| found == code)
    };
    eventually("it is rescaled", async || has("rescaled").await).await;
    job.crash();
    eventually("it has recovered", async || has("recovered").await).await;

    let history = weir.json(&["history", "orders"]).await;
    let event = |code: &str| {
        history["events"]
            .as_array()
            .unwrap()
            .iter()
            .find(|event| event["reason"]["code"] == code)
            .unwrap()
    };
    expect_trace(
        &jaeger,
        event("rescaled"),
        "autoscaler-planner",
        "flink_rescale",
    )
    .await;
    expect_trace(
        &jaeger,
        event("recovered"),
        "failure-detector",
        "flink_submit",
    )
    .await;
    let events = weir
        .run(&["events", "--last", "1000"])
        .await
        .stdout
        .lines()
        .count();
    assert!(
        jaeger.traces_of("weir-metrics-collector").await.len() <= events,
        "only polls that led to an event are traced"
    );

    let log = weir.process("restart-coordinator").log();
    let mut lines = log
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok());
    assert!(
        lines.any(|line| line["code"] == "recovered"
            && line["trace_id"] == event("recovered")["trace_id"]),
        "{log}"
    );
    expect_metrics(&prometheus).await;
}

#[test]
fn promtool_accepts_the_rules_and_their_tests() {
    for args in [
        ["check", "rules", RULES],
        ["test", "rules", "deploy/prometheus/rules.test.yml"],
    ] {
        let output = Command::new(tools::get(&["promtool"]))
            .args(args)
            .current_dir(tools::root())
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "{}{}",
            String::from_utf8_lossy(&output.stdout),
            String::from_utf8_lossy(&output.stderr)
        );
    }
}

/// Keeps the names of the metrics that it is sent.
struct MetricsCollector(watch::Sender<BTreeSet<String>>);

#[tonic::async_trait]
impl MetricsService for MetricsCollector {
    async fn export(
        &self,
        request: Request<ExportMetricsServiceRequest>,
    ) -> Result<Response<ExportMetricsServiceResponse>, Status> {
        let scopes = request
            .into_inner()
            .resource_metrics
            .into_iter()
            .flat_map(|resource| resource.scope_metrics);
        self.0.send_modify(|names| {
            names.extend(
                scopes
                    .flat_map(|scope| scope.metrics)
                    .map(|metric| metric.name),
            )
        });
        Ok(Response::new(ExportMetricsServiceResponse::default()))
    }
}

#[tokio::test]
async fn each_signal_goes_where_its_variables_say() {
    let (names, seen) = watch::channel(BTreeSet::new());
    let incoming = TcpIncoming::bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
    let endpoint = format!("http://{}", incoming.local_addr().unwrap());
    tokio::spawn(
        Server::builder()
            .add_service(MetricsServiceServer::new(MetricsCollector(names)))
            .serve_with_incoming(incoming),
    );
    let jaeger = Jaeger::start().await;
    let weir = Weir::builder()
        .env("OTEL_SERVICE_NAME", "ours")
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", &jaeger.http)
        .env("OTEL_EXPORTER_OTLP_PROTOCOL", "http/protobuf")
        .env("OTEL_EXPORTER_OTLP_METRICS_ENDPOINT", &endpoint)
        .env("OTEL_EXPORTER_OTLP_METRICS_PROTOCOL", "grpc")
        .env("OTEL_METRIC_EXPORT_INTERVAL", "500");
    let weir = weir.up().await;
    weir.refuse(&["manage", "nobody"]).await;
    eventually("the call is traced", async || {
        jaeger
            .traces_of("ours")
            .await
            .iter()
            .flatten()
            .any(|span| span.name == "SetMode")
    })
    .await;
    eventually("metrics arrive", async || {
        seen.borrow().contains("weir_service_active")
    })
    .await;
}

#[tokio::test]
async fn a_collector_that_never_answers_holds_up_nothing() {
    let silent = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let weir = Weir::builder().env(
        "OTEL_EXPORTER_OTLP_ENDPOINT",
        &format!("http://{}", silent.local_addr().unwrap()),
    );
    let weir = weir
        .env("OTEL_EXPORTER_OTLP_TIMEOUT", "3600000")
        .env("OTEL_BSP_SCHEDULE_DELAY", "1")
        .env("OTEL_BSP_MAX_QUEUE_SIZE", "2");
    let mut weir = weir.up().await;
    for _ in 0..10 {
        assert!(weir.refuse(&["manage", "nobody"]).await.contains("no job"));
    }
    weir.process("up").signal(Signal::TERM);
    assert!(
        eventually("Weir has stopped", async || weir
            .process("up")
            .exit_status())
        .await
        .success()
    );
}
