use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use opentelemetry_proto::tonic::collector::trace::v1::trace_service_server::{
    TraceService, TraceServiceServer,
};
use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTraceServiceRequest, ExportTraceServiceResponse,
};
use opentelemetry_proto::tonic::common::v1::KeyValue;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tonic::{Request, Response, Status};
use weir_integration_tests::example::ExampleJob;
use weir_integration_tests::flink::Flink;
use weir_integration_tests::wait::eventually;
use weir_integration_tests::weir::Weir;

use crate::{fixed_delay, no_flink_restarts};

#[derive(Debug)]
struct Seen {
    trace: String,
    service: String,
    name: String,
    reason: Option<String>,
}

/// An OTLP collector that keeps what it is sent.
#[derive(Clone, Default)]
struct Collector(Arc<Mutex<Vec<Seen>>>);

fn attribute(attributes: &[KeyValue], key: &str) -> Option<String> {
    match &attributes
        .iter()
        .find(|attribute| attribute.key == key)?
        .value
        .as_ref()?
        .value
    {
        Some(Value::StringValue(text)) => Some(text.clone()),
        _ => None,
    }
}

#[tonic::async_trait]
impl TraceService for Collector {
    async fn export(
        &self,
        request: Request<ExportTraceServiceRequest>,
    ) -> Result<Response<ExportTraceServiceResponse>, Status> {
        for batch in request.into_inner().resource_spans {
            let service = attribute(
                &batch.resource.unwrap_or_default().attributes,
                "service.name",
            )
            .unwrap_or_default();
            let spans = batch
                .scope_spans
                .into_iter()
                .flat_map(|scope| scope.spans)
                .map(|span| Seen {
                    trace: span
                        .trace_id
                        .iter()
                        .map(|byte| format!("{byte:02x}"))
                        .collect(),
                    service: service.clone(),
                    reason: attribute(&span.attributes, "weir.reason"),
                    name: span.name,
                });
            self.0.lock().expect("no holder panics").extend(spans);
        }
        Ok(Response::new(ExportTraceServiceResponse::default()))
    }
}

#[tokio::test]
async fn one_trace_follows_a_decision_through_the_services() {
    let (collector, incoming) = (
        Collector::default(),
        TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap(),
    );
    let endpoint = format!("http://{}", incoming.local_addr().unwrap());
    tokio::spawn(
        Server::builder()
            .add_service(TraceServiceServer::new(collector.clone()))
            .serve_with_incoming(incoming),
    );
    let flink = Flink::start().await;
    let weir = Weir::builder().flink("main", &flink).quick();
    let weir = weir
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", &endpoint)
        .env("OTEL_BSP_SCHEDULE_DELAY", "200")
        .serve()
        .await;
    let job = ExampleJob::new("orders").with("cost", 20);
    weir.run(&[
        "submit",
        &weir.job_file(&job, fixed_delay(3, "1 s"), no_flink_restarts()),
    ])
    .await;
    weir.wait_for("orders", "is rescaled", |job| {
        job["reason"]["code"] == "rescaled"
    })
    .await;
    job.crash();
    eventually("it has recovered", async || {
        weir.history("orders")
            .await
            .contains(&"recovered".to_owned())
    })
    .await;

    let history = weir.json(&["history", "orders"]).await;
    for (outcome, judge, call) in [
        ("rescaled", "autoscaler-planner", "flink_rescale"),
        ("recovered", "failure-detector", "flink_submit"),
    ] {
        let event = history["events"]
            .as_array()
            .unwrap()
            .iter()
            .find(|event| event["reason"]["code"] == outcome)
            .unwrap();
        eventually(
            &format!("the trace of `{outcome}` is complete"),
            async || {
                let spans = collector.0.lock().unwrap();
                let trace: Vec<_> = spans
                    .iter()
                    .filter(|span| event["trace_id"] == *span.trace)
                    .collect();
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
                complete.then_some(()).ok_or_else(|| format!("{trace:?}"))
            },
        )
        .await;
    }
}
