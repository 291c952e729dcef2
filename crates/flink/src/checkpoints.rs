//! A run's checkpoint settings and its newest restore point.

use std::time::Duration;

use reqwest::StatusCode;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use weir_core::id::FlinkJobId;
use weir_core::observation::{Checkpoints, RestorePoint, Retention, RunState};

use crate::error::Error;
use crate::http::Http;
use crate::metrics;

/// The interval that Flink reports for a job that does not checkpoint.
const NEVER_MS: u64 = i64::MAX as u64;
const IN_MEMORY: &str = "<checkpoint-not-externally-addressable>";

#[derive(Clone, Copy, Debug, Default, Deserialize)]
pub(crate) struct Settings {
    interval: Option<u64>,
    externalization: Externalization,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
struct Externalization {
    enabled: bool,
    delete_on_cancellation: bool,
}

#[derive(Debug, Default, Deserialize)]
pub(crate) struct Statistics {
    latest: Latest,
}

#[derive(Debug, Default, Deserialize)]
struct Latest {
    completed: Option<Snapshot>,
    savepoint: Option<Snapshot>,
    restored: Option<Snapshot>,
}

#[derive(Debug, Deserialize)]
struct Snapshot {
    id: i64,
    /// Also true for a restored checkpoint that the run did not claim, and so never deletes.
    is_savepoint: bool,
    external_path: Option<String>,
    #[serde(default)]
    discarded: bool,
}

/// Absent for a run without a checkpoint coordinator: a batch job, or one not yet set up.
pub(crate) async fn settings(http: &Http, run: &FlinkJobId) -> Result<Option<Settings>, Error> {
    if_enabled(http, &["jobs", run.as_str(), "checkpoints", "config"]).await
}

pub(crate) async fn statistics(http: &Http, run: &FlinkJobId) -> Result<Statistics, Error> {
    let statistics = if_enabled(http, &["jobs", run.as_str(), "checkpoints"]).await?;
    Ok(statistics.unwrap_or_default())
}

async fn if_enabled<T: DeserializeOwned>(http: &Http, path: &[&str]) -> Result<Option<T>, Error> {
    match http.ask(path, &[]).await? {
        Ok(answer) => Ok(Some(answer)),
        Err(no) if no.status == StatusCode::NOT_FOUND && no.says("Checkpointing ") => Ok(None),
        Err(refusal) => Err(refusal.into()),
    }
}

/// While a run waits for slots its statistics are empty, but a metric may still have the path.
pub(crate) async fn from_metric(
    http: &Http,
    run: &FlinkJobId,
) -> Result<Option<RestorePoint>, Error> {
    let path = metrics::of_job(http, run, "lastCheckpointExternalPath").await?;
    Ok(path.filter(|p| p != "n/a").map(|p| restore_point(Some(p))))
}

fn restore_point(path: Option<String>) -> RestorePoint {
    let path = path.filter(|path| path != IN_MEMORY);
    RestorePoint { path }
}

impl Settings {
    pub(crate) fn interval(&self) -> Option<Duration> {
        let millis = self.interval.filter(|&millis| millis != NEVER_MS);
        millis.map(Duration::from_millis)
    }

    fn retention(&self) -> Retention {
        match self.externalization {
            Externalization { enabled: false, .. } => Retention::Never,
            kept if kept.delete_on_cancellation => Retention::AfterFailure,
            _ => Retention::Always,
        }
    }
}

impl Statistics {
    pub(crate) fn summarise(self, settings: Settings, state: RunState) -> Checkpoints {
        let retention = settings.retention();
        // Flink marks a checkpoint as discarded only some time after the end, and a restored one
        // never.
        let outlives_run = match state {
            RunState::Finished => false,
            RunState::Cancelled => retention == Retention::Always,
            RunState::Failed => retention != Retention::Never,
            _ => true,
        };
        let Latest {
            completed,
            savepoint,
            restored,
        } = self.latest;
        let own = [savepoint, completed].into_iter().flatten();
        let newest = own.max_by_key(|snapshot| snapshot.id).or(restored);
        Checkpoints {
            interval: settings.interval(),
            retention,
            any: newest.is_some(),
            latest: newest
                .filter(|newest| !newest.discarded && (newest.is_savepoint || outlives_run))
                .map(|newest| restore_point(newest.external_path)),
        }
    }
}
