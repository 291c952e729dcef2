//! A cluster's JobManager and TaskManagers.

use std::time::Duration;

use serde::Deserialize;
use weir_core::config::parse_duration;
use weir_core::time::Time;
use weir_core::vitals::{Roster, TaskManager};

use crate::error::Error;
use crate::http::Http;

/// Flink's defaults, which its configuration leaves out.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(10);
const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(50);
const HIGH_AVAILABILITY: [&str; 3] = [
    "high-availability.type",
    "high-availability",
    "recovery.mode",
];

#[derive(Deserialize)]
struct Setting {
    key: String,
    value: String,
}

#[derive(Deserialize)]
struct List {
    taskmanagers: Vec<Entry>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    id: String,
    /// A point in time, whatever its name says. Not above 0 until the first heartbeat.
    time_since_last_heartbeat: Time,
    slots_number: u32,
    free_slots: u32,
}

async fn settings(http: &Http) -> Result<Vec<Setting>, Error> {
    http.get(&["jobmanager", "config"]).await
}

impl crate::Client {
    /// Whether the cluster's configuration puts streaming jobs under the adaptive scheduler.
    pub async fn uses_adaptive_scheduler(&self) -> Result<bool, Error> {
        let chooses_it = |setting: &Setting| {
            setting.key == "jobmanager.scheduler" && setting.value.eq_ignore_ascii_case("adaptive")
        };
        Ok(settings(&self.http).await?.iter().any(chooses_it))
    }
}

/// `now` is by Flink's clock, which may be far from Weir's.
pub(crate) async fn taskmanagers(
    http: &Http,
    now: Option<Time>,
) -> Result<Vec<TaskManager>, Error> {
    let list: List = http.get(&["taskmanagers"]).await?;
    let taskmanager = |entry: Entry| TaskManager {
        id: entry.id,
        slots_used: entry.slots_number.saturating_sub(entry.free_slots),
        heartbeat_age: now
            .filter(|_| entry.time_since_last_heartbeat > Time::default())
            .map(|now| now.since(entry.time_since_last_heartbeat)),
    };
    Ok(list.taskmanagers.into_iter().map(taskmanager).collect())
}

pub(crate) async fn without_taskmanagers(http: &Http) -> Result<Roster, Error> {
    let settings = settings(http).await?;
    let value = |key: &str| {
        let setting = settings.iter().find(|setting| setting.key == key);
        setting.map(|setting| setting.value.trim())
    };
    let duration = |key| parse_duration(value(key)?).ok();
    // At each start the JobManager gives this folder a new random name.
    let folder = value("web.tmpdir").and_then(|path| path.rsplit_once("flink-web-"));
    let mode = HIGH_AVAILABILITY.into_iter().find_map(value);
    Ok(Roster {
        jobmanager: folder.map(|(_, random)| random.chars().take(64).collect()),
        high_availability: mode.is_some_and(|mode| !mode.eq_ignore_ascii_case("none")),
        heartbeat_interval: duration("heartbeat.interval").unwrap_or(HEARTBEAT_INTERVAL),
        heartbeat_timeout: duration("heartbeat.timeout").unwrap_or(HEARTBEAT_TIMEOUT),
        taskmanagers: Vec::new(),
    })
}
