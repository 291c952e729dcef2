//! The keys of workers and of the jobs that run on them.

use std::time::Duration;

use super::kind::Kind;
use super::layer::Layer;
use super::table::{CHECKPOINT_INTERVAL, Group, Key, key};
use super::{ConfigError, JobConfig, format_duration};
use crate::id::ClusterId;
use crate::regions::FailoverStrategy;
use crate::workers::{CLUSTER, JobSettings, LeaseSettings};

pub(super) const LEASE: &str = "weir.workers.lease";
pub(super) const HEARTBEAT_INTERVAL: &str = "weir.workers.heartbeat-interval";
const FAILOVER: &str = "jobmanager.execution.failover-strategy";
const RUNTIME_MODE: &str = "execution.runtime-mode";
const CHECKPOINT_TIMEOUT: &str = "execution.checkpointing.timeout";
const CANCEL_GRACE: &str = "task.cancellation.timeout";
const IDEMPOTENT: &str = "weir.tasks.idempotent";

const LONGEST_LEASE: Duration = Duration::from_hours(24);
/// A worker that has had no lease for 2 s takes its connection to be broken.
const LONGEST_INTERVAL: Duration = Duration::from_secs(1);

#[rustfmt::skip]
pub(super) const KEYS: &[Key] = &[
    key(FAILOVER, Kind::Choice(&["region", "full"]), "region",
        "Whether a failure restarts the regions that it touched, or every task."),
    key(RUNTIME_MODE, Kind::Choice(&["STREAMING", "BATCH", "AUTOMATIC"]), "STREAMING",
        "An edge that names no exchange is blocking in a batch job, and otherwise pipelined."),
    key(CHECKPOINT_TIMEOUT, Kind::Duration(1), "10 min",
        "How long a region has to complete a checkpoint."),
    key(CANCEL_GRACE, Kind::Duration(0), "5 s",
        "The time between asking a task to stop and killing it."),
    key(IDEMPOTENT, Kind::Flag, "false",
        "Tasks keep running when their worker's lease runs out, so two attempts may overlap."),
];

pub(super) fn leases(layer: &Layer) -> Result<LeaseSettings, ConfigError> {
    let mut settings = LeaseSettings::default();
    layer.fill(LEASE, &mut settings.lease)?;
    layer.fill(HEARTBEAT_INTERVAL, &mut settings.heartbeat_interval)?;
    let limits = [
        (LEASE, settings.lease, LONGEST_LEASE),
        (
            HEARTBEAT_INTERVAL,
            settings.heartbeat_interval,
            LONGEST_INTERVAL.min(settings.lease / 4),
        ),
    ];
    match limits.into_iter().find(|(_, value, most)| value > most) {
        Some((key, _, most)) => Err(layer.conflict(
            &[key],
            format!("it can be at most {}", format_duration(most)),
        )),
        None => Ok(settings),
    }
}

impl JobConfig {
    /// What the keys mean for a job whose tasks run on workers.
    pub fn worker_settings(&self) -> Result<JobSettings, ConfigError> {
        let keys = &self.merged;
        let interval: Option<Duration> = keys.get(CHECKPOINT_INTERVAL)?;
        Ok(JobSettings {
            restart: self.restart.clone(),
            failover: match keys.get(FAILOVER)? {
                Some("full") => FailoverStrategy::Full,
                _ => FailoverStrategy::Region,
            },
            batch: keys.get(RUNTIME_MODE)? == Some("BATCH"),
            checkpoint_interval: interval.filter(|interval| !interval.is_zero()),
            checkpoint_timeout: keys
                .get(CHECKPOINT_TIMEOUT)?
                .unwrap_or(Duration::from_mins(10)),
            cancel_grace: keys.get(CANCEL_GRACE)?.unwrap_or(Duration::from_secs(5)),
            idempotent: keys.get(IDEMPOTENT)?.unwrap_or(false),
        })
    }

    /// Checks these keys for a worker job, and warns of them for a Flink job.
    pub(super) fn place_on(&mut self, cluster: &ClusterId) -> Result<(), ConfigError> {
        self.on_flink = cluster.as_str() != CLUSTER;
        if !self.on_flink {
            return self.worker_settings().map(drop);
        }
        let why =
            "Weir reads it only for worker jobs; Flink's own keys go under `flink.configuration`";
        let idle = self.merged.group(Group::WorkerJob);
        self.warnings
            .extend(idle.map(|setting| setting.no_effect(why.to_owned())));
        Ok(())
    }
}
