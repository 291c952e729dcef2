//! Carries a trace from one service to the next, as a W3C `traceparent`.

use std::collections::HashMap;

use async_nats::HeaderMap;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;
use weir_core::id::JobId;
use weir_core::reason::Reason;

use crate::{Service, metrics};

pub const HEADER: &str = "traceparent";

/// A message, with the span that sent it.
pub struct Traced<T> {
    pub value: T,
    pub parent: Option<String>,
}

impl<T> Traced<T> {
    pub(crate) fn from_message(value: T, message: &async_nats::Message) -> Self {
        let parent = message
            .headers
            .as_ref()
            .and_then(|headers| headers.get(HEADER));
        Self {
            value,
            parent: parent.map(ToString::to_string),
        }
    }
}

/// A span of `service`, under `parent` or at the root of a new trace.
pub fn span(service: Service, name: &str, parent: Option<&str>) -> Span {
    let span =
        tracing::info_span!(parent: None, "weir", otel.name = name, weir.service = service.name());
    if let Some(parent) = parent {
        let carrier = HashMap::from([(HEADER.to_owned(), parent.to_owned())]);
        // This fails only where traces are not exported.
        let _ = span.set_parent(TraceContextPropagator::new().extract(&carrier));
    }
    span
}

/// Names the job that a span is about.
pub fn about(span: &Span, job: &JobId) {
    span.set_attribute("weir.job", job.to_string());
}

/// Puts a decision into the trace, with its reason and numbers, and returns its `traceparent`.
pub fn decision(
    service: Service,
    job: &JobId,
    reason: &Reason,
    parent: Option<&str>,
) -> Option<String> {
    let span = span(service, &reason.code, parent);
    if span.is_disabled() {
        return None;
    }
    about(&span, job);
    span.set_attribute("weir.reason", reason.text.clone());
    for (name, value) in reason.facts.to_map() {
        span.set_attribute(
            format!("weir.reason.{name}"),
            value
                .as_str()
                .map_or_else(|| value.to_string(), str::to_owned),
        );
    }
    parent_in(&span)
}

/// Logs and counts a decision that has been committed.
pub fn made(service: Service, job: &JobId, reason: &Reason, traceparent: Option<&str>) {
    let (service, code) = (service.name(), reason.code.as_str());
    metrics::DECISIONS.add(1, &[("service", service), ("code", code)]);
    tracing::info!(
        service,
        job = job.as_str(),
        code,
        reason = reason.text,
        trace_id = traceparent.and_then(id_of)
    );
}

/// The `traceparent` that makes another span a child of this one. Absent unless traces are exported.
pub fn parent_in(span: &Span) -> Option<String> {
    let mut carrier = HashMap::new();
    TraceContextPropagator::new().inject_context(&span.context(), &mut carrier);
    carrier.remove(HEADER)
}

pub(crate) fn current() -> Option<String> {
    parent_in(&Span::current())
}

pub(crate) fn id_of(traceparent: &str) -> Option<&str> {
    traceparent.split('-').nth(1)
}

pub(crate) fn headers(traceparent: Option<&str>) -> HeaderMap {
    let mut headers = HeaderMap::new();
    if let Some(traceparent) = traceparent {
        headers.insert(HEADER, traceparent);
    }
    headers
}
