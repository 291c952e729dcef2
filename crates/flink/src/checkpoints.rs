//! A run's checkpoint settings and its newest restore point.

use std::time::Duration;

use reqwest::StatusCode;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use weir_core::id::FlinkJobId;
use weir_core::observation::{Checkpoints, RestorePoint, Retention, RunState};
use weir_core::time::Time;
use weir_core::vitals::Pace;

use crate::error::Error;
use crate::http::Http;
use crate::metrics;
use crate::trace::innermost_cause;

/// The interval that Flink reports for a job that does not checkpoint.
const NEVER_MS: u64 = i64::MAX as u64;
const IN_MEMORY: &str = "<checkpoint-not-externally-addressable>";

#[derive(Clone, Copy, Debug, Default, Deserialize)]
pub(crate) struct Settings {
    interval: Option<u64>,
    #[serde(default)]
    min_pause: u64,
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
    #[serde(default)]
    summary: Summary,
    /// The last few, whatever became of them.
    #[serde(default)]
    history: Vec<Attempt>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Summary {
    end_to_end_duration: Spread,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Spread {
    max: i64,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Attempt {
    id: i64,
    status: String,
    trigger_timestamp: Time,
    end_to_end_duration: i64,
    failure_message: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
struct Latest {
    completed: Option<Snapshot>,
    savepoint: Option<Snapshot>,
    restored: Option<Snapshot>,
    failed: Option<Attempt>,
}

#[derive(Debug, Deserialize)]
struct Snapshot {
    id: i64,
    /// Also true for a restored checkpoint that the run did not claim, and so never deletes.
    is_savepoint: bool,
    external_path: Option<String>,
    #[serde(default)]
    discarded: bool,
    latest_ack_timestamp: Option<Time>,
    restore_timestamp: Option<Time>,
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
    /// Absent for a job that does not checkpoint. `now` is by Flink's clock.
    pub(crate) fn pace(&self, settings: Settings, now: Time) -> Option<Pace> {
        let duration = |millis: i64| Duration::from_millis(millis.try_into().unwrap_or(0));
        let with = |status| self.history.iter().filter(move |it| it.status == status);
        let own = [&self.latest.completed, &self.latest.savepoint];
        let newest = own.into_iter().flatten().max_by_key(|snapshot| snapshot.id);
        let failed = self.latest.failed.as_ref();
        let failed = failed.filter(|failed| newest.is_none_or(|newest| failed.id > newest.id));
        let pending = with("IN_PROGRESS").map(|attempt| now.since(attempt.trigger_timestamp));
        let took = with("COMPLETED").map(|attempt| attempt.end_to_end_duration);
        Some(Pace {
            interval: Duration::from_millis(settings.min_pause).max(settings.interval()?),
            completed: newest.and_then(|newest| Some(now.since(newest.latest_ack_timestamp?))),
            pending: pending.max(),
            slowest_recent: duration(took.max().unwrap_or(0)),
            slowest_ever: duration(self.summary.end_to_end_duration.max),
            failure: failed
                .map(|failed| innermost_cause(failed.failure_message.as_deref().unwrap_or(""))),
        })
    }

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
            ..
        } = self.latest;
        // A failover goes back to the last checkpoint, past a savepoint that stopped nothing, and
        // aborts the output that the savepoint counts as written.
        let savepoint = savepoint.filter(|savepoint| {
            !restored.as_ref().is_some_and(|restored| {
                let times = restored
                    .restore_timestamp
                    .zip(savepoint.latest_ack_timestamp);
                restored.id < savepoint.id
                    && times.is_some_and(|(failover, saved)| failover > saved)
            })
        });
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_savepoint_that_a_failover_went_back_past_is_no_restore_point() {
        for (restored_at, newest) in [(100, "savepoint"), (300, "chk-5")] {
            let latest = json!({
                "completed": { "id": 5, "is_savepoint": false, "external_path": "chk-5" },
                "savepoint": { "id": 6, "is_savepoint": true, "external_path": "savepoint", "latest_ack_timestamp": 200 },
                "restored": { "id": 5, "is_savepoint": false, "restore_timestamp": restored_at },
            });
            let statistics: Statistics =
                serde_json::from_value(json!({ "latest": latest })).unwrap();
            let summary = statistics.summarise(Settings::default(), RunState::Running);
            assert_eq!(summary.latest.unwrap().path.as_deref(), Some(newest));
        }
    }
}
