//! Keeps routine polls out of the tracing backend.
//!
//! A poll cannot know that it will lead to a decision. So its span is held back for a while, and
//! exported only if a verdict in its trace goes by on the bus.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use futures::StreamExt;
use opentelemetry::{Context, TraceId};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{BatchSpanProcessor, Span, SpanData, SpanProcessor};

use crate::bus::Bus;
use crate::trace::{self, Traced};

/// The spans of these names are routine.
const PREFIX: &str = "poll_";
/// A verdict follows its poll within milliseconds; this is seconds' worth at 10,000 jobs.
const MOST_HELD: usize = 4096;
/// A verdict may even come before its poll has ended.
const MOST_AWAITED: usize = 256;

static HOLDING: OnceLock<Arc<Holding>> = OnceLock::new();

#[derive(Debug)]
struct Holding {
    export: BatchSpanProcessor,
    queues: Mutex<Queues>,
}

#[derive(Debug, Default)]
struct Queues {
    held: VecDeque<SpanData>,
    awaited: VecDeque<TraceId>,
}

fn push_bounded<T>(queue: &mut VecDeque<T>, item: T, most: usize) {
    if queue.len() == most {
        queue.pop_front();
    }
    queue.push_back(item);
}

impl Holding {
    fn queues(&self) -> MutexGuard<'_, Queues> {
        self.queues.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn release(&self, trace: TraceId) {
        let mut queues = self.queues();
        let position = queues
            .held
            .iter()
            .rposition(|span| span.span_context.trace_id() == trace);
        match position.and_then(|position| queues.held.remove(position)) {
            Some(span) => self.export.on_end(span),
            None => push_bounded(&mut queues.awaited, trace, MOST_AWAITED),
        }
    }
}

#[derive(Debug)]
pub(crate) struct HoldRoutine(Arc<Holding>);

impl HoldRoutine {
    pub(crate) fn new(mut export: BatchSpanProcessor, resource: &Resource) -> Self {
        export.set_resource(resource);
        Self(
            HOLDING
                .get_or_init(|| {
                    Arc::new(Holding {
                        export,
                        queues: Mutex::default(),
                    })
                })
                .clone(),
        )
    }
}

impl SpanProcessor for HoldRoutine {
    fn on_start(&self, _: &mut Span, _: &Context) {}

    fn on_end(&self, span: SpanData) {
        if span.name.starts_with(PREFIX) {
            let mut queues = self.0.queues();
            if !queues.awaited.contains(&span.span_context.trace_id()) {
                return push_bounded(&mut queues.held, span, MOST_HELD);
            }
        }
        self.0.export.on_end(span);
    }

    fn force_flush(&self) -> OTelSdkResult {
        self.0.export.force_flush()
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.0.export.shutdown_with_timeout(timeout)
    }
}

impl Bus {
    /// Exports the span of each poll that leads to a verdict. Ends only with an error.
    pub async fn export_polls_that_matter(&self) -> anyhow::Result<()> {
        let Some(holding) = HOLDING.get() else {
            return std::future::pending().await;
        };
        let mut verdicts = self
            .client
            .subscribe(self.subjects.event(None, "verdict"))
            .await?;
        while let Some(verdict) = verdicts.next().await {
            let parent = Traced::from_message((), &verdict).parent;
            if let Some(Ok(trace)) = parent
                .as_deref()
                .and_then(trace::id_of)
                .map(TraceId::from_hex)
            {
                holding.release(trace);
            }
        }
        anyhow::bail!("NATS closed the subscription")
    }
}
