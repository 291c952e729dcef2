//! Every metric that Weir exports.
//!
//! Label values come from Weir's own words and from the names of clusters, never from a job, so
//! the number of series does not grow with the fleet.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use opentelemetry::metrics::{self as otel, Meter};
use opentelemetry::{KeyValue, global};
use prometheus::{Registry, TextEncoder};

/// From a commit on a fast disk to a request that runs into its timeout.
const BUCKET_SECONDS: [f64; 10] = [0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 30.0];

pub static DECISIONS: Counter = Counter::new(|meter| {
    counter(
        meter,
        "weir_decisions",
        "Decisions, by service and reason code",
    )
});
pub static FLINK_CALLS: Counter = Counter::new(|meter| {
    counter(
        meter,
        "weir_flink_calls",
        "Calls that change a Flink job, by cluster and outcome",
    )
});
pub static INTERRUPTIONS: Counter = Counter::new(|meter| {
    counter(
        meter,
        "weir_interruptions",
        "Times that a service started again from what it had committed",
    )
});
pub static UNDECODABLE: Counter = Counter::new(|meter| {
    counter(
        meter,
        "weir_undecodable_messages",
        "Messages on NATS that could not be read, and were passed over",
    )
});
pub static POLLS: Timer = Timer::new(|meter| {
    timer(
        meter,
        "weir_poll_duration",
        "Polls of jobs, by cluster and outcome",
    )
});
pub static COMMITS: Timer = Timer::new(|meter| {
    timer(
        meter,
        "weir_commit_duration",
        "The coordinator's commits to disk and NATS",
    )
});
pub static API_CALLS: Timer = Timer::new(|meter| {
    timer(
        meter,
        "weir_api_call_duration",
        "Calls relayed by the gateway, by method and gRPC status",
    )
});

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Gauge {
    ServiceActive,
    ClusterUp,
    ClusterSlots,
    ClusterSlotsFree,
    Jobs,
    JobSlots,
    JobsLate,
    JobsShortOfSlots,
    WorstLag,
}

const GAUGES: [(Gauge, &str, &str); 9] = [
    (
        Gauge::ServiceActive,
        "weir_service_active",
        "1 where this instance of the service is the one at work",
    ),
    (
        Gauge::ClusterUp,
        "weir_cluster_up",
        "1 if the cluster answered its last poll",
    ),
    (
        Gauge::ClusterSlots,
        "weir_cluster_slots",
        "The slots that the cluster has",
    ),
    (
        Gauge::ClusterSlotsFree,
        "weir_cluster_slots_free",
        "The slots that no job holds",
    ),
    (Gauge::Jobs, "weir_jobs", "Jobs, by cluster and state"),
    (
        Gauge::JobSlots,
        "weir_job_slots",
        "The slots that jobs hold, by cluster and mode",
    ),
    (
        Gauge::JobsLate,
        "weir_jobs_late",
        "Jobs whose lag is above their objective",
    ),
    (
        Gauge::JobsShortOfSlots,
        "weir_jobs_short_of_slots",
        "Jobs that need more slots than are free",
    ),
    (
        Gauge::WorstLag,
        "weir_worst_lag_seconds",
        "The largest lag of any job on the cluster",
    ),
];

pub type Labels<'a> = &'a [(&'static str, &'a str)];

fn attributes(labels: Labels) -> Vec<KeyValue> {
    labels
        .iter()
        .map(|&(name, value)| KeyValue::new(name, value.to_owned()))
        .collect()
}

/// The label value for how something went.
pub fn outcome<T, E>(result: &Result<T, E>) -> &'static str {
    if result.is_ok() { "ok" } else { "error" }
}

fn meter() -> Meter {
    global::meter("weir")
}

fn counter(meter: Meter, name: &'static str, help: &'static str) -> otel::Counter<u64> {
    meter.u64_counter(name).with_description(help).build()
}

fn timer(meter: Meter, name: &'static str, help: &'static str) -> otel::Histogram<f64> {
    meter
        .f64_histogram(name)
        .with_description(help)
        .with_unit("s")
        .with_boundaries(BUCKET_SECONDS.into())
        .build()
}

/// Made at first use, when the process has set up its exporters.
pub struct Instrument<T> {
    make: fn(Meter) -> T,
    made: std::sync::OnceLock<T>,
}

pub type Counter = Instrument<otel::Counter<u64>>;
pub type Timer = Instrument<otel::Histogram<f64>>;

impl<T> Instrument<T> {
    const fn new(make: fn(Meter) -> T) -> Self {
        Self {
            make,
            made: std::sync::OnceLock::new(),
        }
    }

    fn get(&self) -> &T {
        self.made.get_or_init(|| (self.make)(meter()))
    }
}

impl Counter {
    /// Adding 0 makes the series exist, so that Prometheus sees its first rise.
    pub fn add(&self, count: u64, labels: Labels) {
        self.get().add(count, &attributes(labels));
    }
}

impl Timer {
    pub fn since(&self, start: Instant, labels: Labels) {
        self.get()
            .record(start.elapsed().as_secs_f64(), &attributes(labels));
    }
}

/// One value of a gauge.
pub struct Level(Gauge, Vec<KeyValue>, f64);

impl Gauge {
    pub fn at(self, value: impl Into<f64>, labels: Labels) -> Level {
        Level(self, attributes(labels), value.into())
    }
}

static BOARDS: Mutex<BTreeMap<u64, Vec<Level>>> = Mutex::new(BTreeMap::new());

fn boards() -> MutexGuard<'static, BTreeMap<u64, Vec<Level>>> {
    BOARDS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Levels that are exported until they are replaced or this is dropped. So an instance that has
/// lost its lease stops reporting what it no longer knows.
pub struct Board(u64);

impl Default for Board {
    fn default() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

impl Board {
    pub fn show(&self, levels: impl IntoIterator<Item = Level>) {
        let levels = levels.into_iter().collect();
        boards().insert(self.0, levels);
    }
}

impl Drop for Board {
    fn drop(&mut self) {
        boards().remove(&self.0);
    }
}

pub(crate) static REGISTRY: LazyLock<Registry> = LazyLock::new(Registry::new);

pub(crate) fn register_gauges() {
    for (gauge, name, help) in GAUGES {
        let report = move |observer: &dyn otel::AsyncInstrument<f64>| {
            for Level(_, labels, value) in
                boards().values().flatten().filter(|level| level.0 == gauge)
            {
                observer.observe(*value, labels);
            }
        };
        meter()
            .f64_observable_gauge(name)
            .with_description(help)
            .with_callback(report)
            .build();
    }
}

/// Everything, in Prometheus' text format.
pub fn exposition() -> String {
    TextEncoder::new()
        .encode_to_string(&REGISTRY.gather())
        .unwrap_or_default()
}
