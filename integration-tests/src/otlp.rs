//! Receives the traces that Weir exports.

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

use crate::weir::WeirBuilder;

#[derive(Debug)]
pub struct Seen {
    pub trace: String,
    pub service: String,
    pub name: String,
    pub reason: Option<String>,
}

/// An OTLP collector that keeps what it is sent.
#[derive(Clone, Default)]
pub struct Collector(pub Arc<Mutex<Vec<Seen>>>);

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

impl Collector {
    /// Starts one, and has the Weir export to it.
    pub fn attach(weir: WeirBuilder) -> (Self, WeirBuilder) {
        let collector = Self::default();
        let incoming = TcpIncoming::bind(([127, 0, 0, 1], 0).into()).expect("a free port");
        let endpoint = format!("http://{}", incoming.local_addr().expect("an address"));
        let server = Server::builder().add_service(TraceServiceServer::new(collector.clone()));
        tokio::spawn(server.serve_with_incoming(incoming));
        let weir = weir.env("OTEL_EXPORTER_OTLP_ENDPOINT", &endpoint);
        (collector, weir.env("OTEL_BSP_SCHEDULE_DELAY", "200"))
    }
}
