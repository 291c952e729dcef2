//! Logs on standard error, and traces over OTLP where the standard variables name a collector.

use std::env;
use std::io::{self, IsTerminal};

use anyhow::Context as _;
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::Level;
use tracing_subscriber::filter::{EnvFilter, FilterExt, Targets, filter_fn};
use tracing_subscriber::prelude::*;

const DEFAULT_LOG: &str = "warn,weir=info";
const ENDPOINT_VARIABLES: [&str; 2] = [
    "OTEL_EXPORTER_OTLP_ENDPOINT",
    "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT",
];

pub struct Telemetry(Option<SdkTracerProvider>);

impl Telemetry {
    /// Call once, inside the runtime. `OTEL_SERVICE_NAME` overrides `name`.
    pub fn start(name: &str) -> anyhow::Result<Self> {
        let levels = EnvFilter::try_new(env::var("WEIR_LOG").as_deref().unwrap_or(DEFAULT_LOG))
            .context("invalid WEIR_LOG")?;
        let log = tracing_subscriber::fmt::layer()
            .with_writer(io::stderr)
            .with_ansi(io::stderr().is_terminal())
            .with_target(false)
            .with_filter(filter_fn(|metadata| metadata.is_event()).and(levels));
        let wanted = ENDPOINT_VARIABLES
            .iter()
            .any(|variable| env::var_os(variable).is_some_and(|value| !value.is_empty()));
        let provider = wanted.then(|| provider(name)).transpose()?;
        let traces = provider.as_ref().map(|provider| {
            tracing_opentelemetry::layer()
                .with_tracer(provider.tracer("weir"))
                .with_location(false)
                .with_threads(false)
                .with_tracked_inactivity(false)
                .with_filter(Targets::new().with_target("weir", Level::INFO))
        });
        tracing_subscriber::registry()
            .with(log)
            .with(traces)
            .try_init()?;
        Ok(Self(provider))
    }

    /// Sends the spans that are still buffered.
    pub async fn stop(self) {
        if let Some(provider) = self.0 {
            let _ = tokio::task::spawn_blocking(move || provider.shutdown()).await;
        }
    }
}

fn provider(name: &str) -> anyhow::Result<SdkTracerProvider> {
    let exporter = opentelemetry_otlp::SpanExporter::builder()
        .with_tonic()
        .build()
        .context("invalid OTLP settings")?;
    let name = env::var("OTEL_SERVICE_NAME").unwrap_or_else(|_| name.to_owned());
    let resource = Resource::builder().with_service_name(name).build();
    Ok(SdkTracerProvider::builder()
        .with_batch_exporter(exporter)
        .with_resource(resource)
        .build())
}
