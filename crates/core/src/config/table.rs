//! Every key that Weir knows. Parsing, warnings and the reference all follow from this table.
//!
//! A new scaling key is a row here and a line in `scaling.rs`.

use super::health;
use super::kind::Kind;
use crate::restart::key as restart;

pub(super) const CHECKPOINT_INTERVAL: &str = "execution.checkpointing.interval";
pub(super) const FLINK_VERSION: &str = "weir.flink-version";
pub(super) const STATELESS: &str = "weir.stateless";
pub(super) const SAVEPOINT_DIR: &str = "weir.savepoint-dir";
pub(super) const UPGRADE_TIMEOUT: &str = "weir.upgrade.timeout";
pub(super) const POLL_INTERVAL: &str = "weir.poll-interval";
pub(super) const NAMESPACE: &str = "weir.namespace";
pub(super) const MANAGE: &str = "weir.manage";
pub(super) const ELASTIC: &str = "weir.elastic";
pub(super) const DASHBOARD_URL: &str = "weir.dashboard.url";
pub(super) const TRACE_URL: &str = "weir.dashboard.trace-url";
pub(super) const CLUSTER_URL: &str = "weir.clusters.NAME.url";
pub(super) const CLUSTER_ELASTIC: &str = "weir.clusters.NAME.elastic";
pub(super) const RULE_CLUSTER: &str = "weir.rules.NAME.cluster";
pub(super) const RULE_JOB: &str = "weir.rules.NAME.job";
pub(super) const POLICY: &str = "weir.autoscaler.policy";
pub(super) const LAG_OBJECTIVE: &str = "weir.autoscaler.lag-objective";
pub(super) const SHRINK_FACTOR: &str = "job.autoscaler.scale-down.max-factor";
pub(super) const RESTART_TIME: &str = "job.autoscaler.restart.time";
pub(super) const BACKLOG_THRESHOLD: &str = "job.autoscaler.backlog-processing.lag-threshold";
pub(super) const WINDOW: &str = "job.autoscaler.metrics.window";
pub(super) const AGGREGATOR: &str = "job.autoscaler.metrics.busy-time.aggregator";
pub(super) const TARGET: &str = "job.autoscaler.utilization.target";
pub(super) const BOUNDARY: &str = "job.autoscaler.target.utilization.boundary";
pub(super) const UTILIZATION_MIN: &str = "job.autoscaler.utilization.min";
pub(super) const UTILIZATION_MAX: &str = "job.autoscaler.utilization.max";
pub(super) const MIN_PARALLELISM: &str = "job.autoscaler.vertex.min-parallelism";
pub(super) const MAX_PARALLELISM: &str = "job.autoscaler.vertex.max-parallelism";

/// Flink's Kubernetes operator also reads each `job.autoscaler.` key with this in front.
pub(super) const OPERATOR_PREFIX: &str = "kubernetes.operator.";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Group {
    /// Of the whole process. A job or a rule cannot set it.
    Process,
    /// Of one cluster or rule, whose name stands in the key.
    Named,
    Job,
    /// Of one restart strategy. It is read only when that strategy is chosen.
    RestartParameter,
    Scaling,
    /// Of a job whose tasks run on workers.
    WorkerJob,
}

#[derive(Debug)]
pub(super) struct Key {
    pub name: &'static str,
    /// An older name, which loses to the current one.
    pub alias: Option<&'static str>,
    pub kind: Kind,
    /// Empty if there is none, or if it depends on other keys.
    pub default: &'static str,
    pub doc: &'static str,
}

pub(super) const fn key(
    name: &'static str,
    kind: Kind,
    default: &'static str,
    doc: &'static str,
) -> Key {
    Key {
        name,
        alias: None,
        kind,
        default,
        doc,
    }
}

impl Key {
    const fn formerly(mut self, alias: &'static str) -> Self {
        self.alias = Some(alias);
        self
    }
}

/// Each group with its heading in the reference.
pub(super) const GROUPS: [(Group, &str, &[Key]); 8] = [
    (Group::Process, "The process", PROCESS),
    (Group::Named, "Clusters and rules", NAMED),
    (Group::Job, "A job", JOB),
    (Group::RestartParameter, "Restart strategies", RESTART),
    (Group::Scaling, "Scaling", SCALING),
    (Group::WorkerJob, "A worker job", super::workers::KEYS),
    (Group::Job, "A job's health", health::JOB),
    (Group::Process, "Brakes and alerts", health::PROCESS),
];

pub(super) fn all() -> impl Iterator<Item = (Group, &'static Key)> {
    GROUPS
        .into_iter()
        .flat_map(|(group, _, keys)| keys.iter().map(move |key| (group, key)))
}

#[rustfmt::skip]
const PROCESS: &[Key] = &[
    key(POLL_INTERVAL, Kind::Duration(10), "10 s",
        "How often each job is observed."),
    key(NAMESPACE, Kind::Token, "weir",
        "Keeps this Weir apart from others on the same NATS."),
    key(MANAGE, Kind::Flag, "false",
        "Whether discovered jobs are managed, and not only advised. `--manage` sets it."),
    key(ELASTIC, Kind::Flag, "false",
        "Whether clusters start TaskManagers on demand, so that a job may grow past the free slots."),
    key(DASHBOARD_URL, Kind::Link(""), "",
        "Where browsers reach the dashboard, if not at `--http` itself. Sign-in links begin with it."),
    key(TRACE_URL, Kind::Link("{trace_id}"), "",
        "The dashboard's link to a trace, such as `http://jaeger:16686/trace/{trace_id}`."),
    key(super::workers::LEASE, Kind::Duration(2000), "10 s",
        "How long a worker's tasks run without word from Weir, and so how long a silent worker's tasks wait to be replaced."),
    key(super::workers::HEARTBEAT_INTERVAL, Kind::Duration(50), "500 ms",
        "How often a worker reports. At most 1 s, and a quarter of the lease."),
];

#[rustfmt::skip]
const NAMED: &[Key] = &[
    key(CLUSTER_URL, Kind::Url, "",
        "The REST address of a Flink cluster. `--flink NAME=URL` sets it."),
    key(CLUSTER_ELASTIC, Kind::Flag, "",
        "Overrides `weir.elastic` for this cluster."),
    key("weir.clusters.NAME.token", Kind::Secret, "",
        "A bearer token for the cluster. For basic authentication, put the user and password in its URL."),
    key("weir.clusters.NAME.token-file", Kind::File, "",
        "A file that holds the token. It is read for each request, so it may be replaced."),
    key("weir.clusters.NAME.ca-file", Kind::File, "",
        "The certificates to trust for this cluster in place of the system's, as PEM."),
    key("weir.clusters.NAME.identity-file", Kind::File, "",
        "A client certificate and its key, as PEM, for a cluster that asks for one."),
    key(RULE_CLUSTER, Kind::Pattern, "*",
        "The clusters that the rule applies to."),
    key(RULE_JOB, Kind::Pattern, "*",
        "The job names that the rule applies to."),
];

#[rustfmt::skip]
const JOB: &[Key] = &[
    key(restart::TYPE, Kind::RestartType, "",
        "The restart strategy. `fallback` is the same as no type.").formerly("restart-strategy"),
    key(FLINK_VERSION, Kind::Version, "1.18",
        "Whose restart defaults apply. What a job's cluster reports wins over the cluster default."),
    key(CHECKPOINT_INTERVAL, Kind::Duration(0), "",
        "Above 0, the job counts as checkpointed, unless Flink says otherwise."),
    key(STATELESS, Kind::Flag, "false",
        "The job has no state to lose, so it may be rescaled and restarted without a checkpoint."),
    key(SAVEPOINT_DIR, Kind::Folder, "",
        "Where savepoints go, unless `flink.configuration` says. By default, the cluster's savepoint folder, else beside the checkpoints."),
    key(UPGRADE_TIMEOUT, Kind::Duration(1000), "",
        "How long a new version has for its first checkpoint before the old one comes back. By default, 10 min and three checkpoint intervals."),
];

#[rustfmt::skip]
const RESTART: &[Key] = &[
    key(restart::FIXED_ATTEMPTS, Kind::Count(0), "1",
        "Restarts in the job's life."),
    key(restart::FIXED_DELAY, Kind::Duration(0), "1 s",
        "Wait before each restart."),
    key(restart::RATE_FAILURES, Kind::Count(1), "1",
        "Failures that one interval may hold."),
    key(restart::RATE_INTERVAL, Kind::Duration(1), "1 min",
        "The sliding interval in which failures are counted."),
    key(restart::RATE_DELAY, Kind::Duration(0), "1 s",
        "Wait before each restart."),
    key(restart::INITIAL_BACKOFF, Kind::Duration(1), "1 s",
        "The first and shortest wait."),
    key(restart::MAX_BACKOFF, Kind::Duration(1), "5 min",
        "The longest wait. From Flink 1.19 the default is 1 min."),
    key(restart::MULTIPLIER, Kind::Multiplier, "2.0",
        "Growth of the wait at each attempt. From Flink 1.19 the default is 1.5."),
    key(restart::RESET_THRESHOLD, Kind::Duration(1), "1 h",
        "How long the job must run for the wait and the attempts to start over."),
    key(restart::JITTER_FACTOR, Kind::Share, "0.1",
        "The largest share of a wait that is added or taken off at random."),
    key(restart::BACKOFF_ATTEMPTS, Kind::Count(1), "2147483647",
        "Restarts allowed between two resets."),
];

#[rustfmt::skip]
const SCALING: &[Key] = &[
    key("job.autoscaler.enabled", Kind::Flag, "true",
        "When off, the job's size is not assessed."),
    key("job.autoscaler.scaling.enabled", Kind::Flag, "true",
        "When off, decisions are advice only."),
    key(POLICY, Kind::Choice(&["lag", "utilization"]), "",
        "How the size is chosen: `lag`, or `utilization` if a utilization, boundary or metrics-window key is set."),
    key(LAG_OBJECTIVE, Kind::Duration(1_000), "",
        "How old an unread record may get under `lag`. By default 2 min, or more if the job's restarts need it."),
    key("weir.autoscaler.slot-quota", Kind::Count(1), "",
        "The most slots that the job may take."),
    key("job.autoscaler.stabilization.interval", Kind::Duration(0), "5 min",
        "Wait after a start before samples count. Under `lag`, the longest warm-up."),
    key(WINDOW, Kind::Duration(1), "15 min",
        "The span of samples behind a decision. It cannot be shorter than the poll interval."),
    key(AGGREGATOR, Kind::Choice(&["MAX", "AVG", "MIN"]), "MAX",
        "Which subtask's busy time stands for its vertex. `MIN` is read as `MAX`, with a warning."),
    key(TARGET, Kind::PositiveShare, "0.7",
        "The busy share to size for.").formerly("job.autoscaler.target.utilization"),
    key(BOUNDARY, Kind::Factor, "0.3",
        "Half the width of the band around the target in which nothing is rescaled."),
    key(UTILIZATION_MIN, Kind::Share, "",
        "The band's lower edge. By default, the target less the boundary."),
    key(UTILIZATION_MAX, Kind::PositiveShare, "",
        "The band's upper edge. By default, the target plus the boundary."),
    key("job.autoscaler.scale-down.interval", Kind::Duration(0), "1 h",
        "How long a vertex must be oversized before it shrinks. Under `lag`, the time scale of the plan and of a restart's price.").formerly("job.autoscaler.scale-up.grace-period"),
    key(SHRINK_FACTOR, Kind::Share, "",
        "The largest share of a vertex's subtasks removed in one step. By default 1 under `lag` and 0.6 under `utilization`."),
    key("job.autoscaler.scale-up.max-factor", Kind::Factor, "100000",
        "The largest share added in one step: 2 allows tripling."),
    key(MIN_PARALLELISM, Kind::Count(1), "1",
        "No vertex shrinks below this."),
    key(MAX_PARALLELISM, Kind::Count(1), "200",
        "No vertex grows above this."),
    key("job.autoscaler.vertex.exclude.ids", Kind::Vertices, "",
        "Vertices to leave alone."),
    key("job.autoscaler.excluded.periods", Kind::Periods, "",
        "Times with no rescale: a Quartz cron expression, `9:00:00-17:00:00`, or both joined by `&&`."),
    key("weir.autoscaler.time-zone", Kind::TimeZone, "UTC",
        "The zone of the excluded periods."),
    key("job.autoscaler.catch-up.duration", Kind::Duration(0), "30 min",
        "Time allowed to drain a backlog. With 0, backlog adds no capacity. `lag` uses it only for a backlog of hours."),
    key(RESTART_TIME, Kind::Duration(0), "",
        "The expected downtime of a rescale: by default 5 min under `utilization`. `lag` uses it until it has measured one."),
    key("job.autoscaler.memory.gc-pressure.threshold", Kind::Share, "0.3",
        "No rescale while a TaskManager spends more than this share of its time collecting garbage."),
    key(BACKLOG_THRESHOLD, Kind::Duration(0), "5 min",
        "Backlog, in time of input, above which a job that is draining is left alone."),
    key("weir.autoscaler.source-partitions", Kind::Count(1), "",
        "The partition count of sources whose metrics do not reveal it."),
];

/// Settings of Flink's autoscaler that Weir lacks, after `job.autoscaler.`.
pub(super) const UNSUPPORTED: &[&str] = &[
    "flink.rest-client.timeout",
    "history.max.age",
    "history.max.count",
    "memory.heap-usage.threshold",
    "memory.tuning.enabled",
    "memory.tuning.maximize-managed-memory",
    "memory.tuning.overhead",
    "memory.tuning.scale-down-compensation.enabled",
    "metrics.custom-evaluators",
    "observed-scalability.coefficient-min",
    "observed-scalability.enabled",
    "observed-scalability.min-observations",
    "observed-true-processing-rate.lag-threshold",
    "observed-true-processing-rate.min-observations",
    "observed-true-processing-rate.switch-threshold",
    "quota.cpu",
    "quota.memory",
    "restart.time-tracking.enabled",
    "restart.time-tracking.limit",
    "scaling.custom-executors",
    "scaling.effectiveness.detection.enabled",
    "scaling.effectiveness.threshold",
    "scaling.event.interval",
    "scaling.key-group.partitions.adjust.mode",
    "scaling.parallelism-alignment.mode",
];

/// Where the plugins of Flink's autoscaler keep their free parameters, after `job.autoscaler.`.
pub(super) const PLUGIN_PREFIXES: &[&str] = &[
    "metrics.custom-evaluator.",
    "scaling.custom-executor.",
    "scaling.parallelism-alignment.mode.",
];
