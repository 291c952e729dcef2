//! Logs on standard error, and traces and metrics as the standard `OTEL_*` variables say.

use std::env;
use std::io::{self, IsTerminal};
use std::time::Duration;

use anyhow::{Context as _, bail};
use opentelemetry::global;
use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::tonic_types::transport::ClientTlsConfig;
use opentelemetry_otlp::{MetricExporter, SpanExporter, WithTonicConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::metrics::SdkMeterProvider;
use opentelemetry_sdk::trace::{BatchSpanProcessor, SdkTracerProvider};
use tracing::{Level, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::filter::{EnvFilter, FilterExt, Targets, filter_fn};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

use crate::metrics;
use crate::routine::HoldRoutine;

const DEFAULT_LOG: &str = "warn,weir=info";
/// The longest that a collector which does not answer can delay the end of the process.
const FLUSH_WITHIN: Duration = Duration::from_secs(1);

pub struct Telemetry {
    traces: Option<SdkTracerProvider>,
    metrics: SdkMeterProvider,
}

/// How one signal goes to the collector.
enum Otlp {
    Grpc(Option<ClientTlsConfig>),
    Http,
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

impl Otlp {
    /// `signal` is `TRACES` or `METRICS`. Nothing is sent unless an endpoint is named.
    fn of(signal: &str) -> anyhow::Result<Option<Self>> {
        let setting = |name| {
            variable(&format!("OTEL_EXPORTER_OTLP_{signal}_{name}"))
                .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
        };
        let disabled =
            variable("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true"));
        let unwanted = variable(&format!("OTEL_{signal}_EXPORTER"))
            .is_some_and(|exporters| !exporters.contains("otlp"));
        let Some(endpoint) = setting("ENDPOINT").filter(|_| !disabled && !unwanted) else {
            return Ok(None);
        };
        Ok(Some(match setting("PROTOCOL").as_deref() {
            None | Some("grpc") => Self::Grpc(
                endpoint
                    .starts_with("https:")
                    .then(|| ClientTlsConfig::new().with_native_roots()),
            ),
            Some("http/protobuf") => Self::Http,
            Some(other) => {
                bail!("the OTLP protocol is `{other}`, and Weir speaks `grpc` and `http/protobuf`")
            }
        }))
    }
}

fn secured<Builder: WithTonicConfig>(builder: Builder, tls: Option<ClientTlsConfig>) -> Builder {
    match tls {
        Some(tls) => builder.with_tls_config(tls),
        None => builder,
    }
}

impl Telemetry {
    /// Call once, inside the runtime. `OTEL_SERVICE_NAME` overrides `name`.
    pub fn start(name: &str) -> anyhow::Result<Self> {
        let resource = Resource::builder()
            .with_service_name(variable("OTEL_SERVICE_NAME").unwrap_or_else(|| name.to_owned()))
            .build();
        let traces = Otlp::of("TRACES")?
            .map(|otlp| tracer_provider(otlp, &resource))
            .transpose()?;
        let spans = traces.as_ref().map(|provider| {
            tracing_opentelemetry::layer()
                .with_tracer(provider.tracer("weir"))
                .with_location(false)
                .with_threads(false)
                .with_tracked_inactivity(false)
                .with_filter(Targets::new().with_target("weir", Level::INFO))
        });
        tracing_subscriber::registry()
            .with(log()?)
            .with(spans)
            .try_init()?;
        let metrics = meter_provider(Otlp::of("METRICS")?, resource)?;
        global::set_meter_provider(metrics.clone());
        metrics::register_gauges();
        Ok(Self { traces, metrics })
    }

    /// Sends what is still buffered.
    pub async fn stop(self) {
        let (flushed, wait) = tokio::sync::oneshot::channel();
        // Not a task of the runtime's, which would wait for it.
        std::thread::spawn(move || {
            let _ = self.traces.map(|traces| traces.shutdown());
            let _ = self.metrics.shutdown();
            flushed.send(())
        });
        let _ = tokio::time::timeout(FLUSH_WITHIN, wait).await;
    }
}

/// JSON for a log collector, text for a person at a terminal.
fn log<S: Subscriber + for<'a> LookupSpan<'a>>() -> anyhow::Result<impl Layer<S>> {
    let levels = EnvFilter::try_new(variable("WEIR_LOG").as_deref().unwrap_or(DEFAULT_LOG))
        .context("invalid WEIR_LOG")?;
    let terminal = io::stderr().is_terminal();
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(io::stderr)
        .with_ansi(terminal)
        .with_target(false);
    let lines = match (variable("WEIR_LOG_FORMAT").as_deref(), terminal) {
        (Some("text"), _) | (None, true) => lines.boxed(),
        (Some("json"), _) | (None, false) => lines
            .json()
            .flatten_event(true)
            .with_current_span(false)
            .with_span_list(false)
            .boxed(),
        (Some(other), _) => bail!("WEIR_LOG_FORMAT is `{other}`, and must be `json` or `text`"),
    };
    Ok(lines.with_filter(filter_fn(|metadata| metadata.is_event()).and(levels)))
}

fn tracer_provider(otlp: Otlp, resource: &Resource) -> anyhow::Result<SdkTracerProvider> {
    let exporter = match otlp {
        Otlp::Grpc(tls) => secured(SpanExporter::builder().with_tonic(), tls).build(),
        Otlp::Http => SpanExporter::builder().with_http().build(),
    };
    // It has a thread and a bounded queue of its own, so a dead collector costs only spans.
    let batches = BatchSpanProcessor::builder(exporter.context("invalid OTLP settings")?).build();
    Ok(SdkTracerProvider::builder()
        .with_span_processor(HoldRoutine::new(batches, resource))
        .with_resource(resource.clone())
        .build())
}

fn meter_provider(otlp: Option<Otlp>, resource: Resource) -> anyhow::Result<SdkMeterProvider> {
    let prometheus = opentelemetry_prometheus::exporter()
        .with_registry(metrics::REGISTRY.clone())
        .scope_info_enabled(false)
        .build()?;
    let provider = SdkMeterProvider::builder()
        .with_resource(resource)
        .with_reader(prometheus);
    let exporter = match otlp {
        None => return Ok(provider.build()),
        Some(Otlp::Grpc(tls)) => secured(MetricExporter::builder().with_tonic(), tls).build(),
        Some(Otlp::Http) => MetricExporter::builder().with_http().build(),
    };
    Ok(provider
        .with_periodic_exporter(exporter.context("invalid OTLP settings")?)
        .build())
}
