//! The settings of health checks, brakes and alerts.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use url::Url;

use super::ConfigError;
use super::kind::Kind;
use super::layer::Layer;
use super::table::{Key, key};

const RESTART_HUNG: &str = "weir.health.restart-hung";
const LONGEST_PAUSE: &str = "weir.health.longest-pause";
const TRIAL: &str = "weir.health.rescale-trial";
const RETRY_AFTER: &str = "weir.health.rescale-retry-after";
const MAX_AGE: &str = "weir.brakes.restore-point-max-age";
const LABELS: &str = "weir.alerts.labels";
const TOGETHER: &str = "weir.brakes.failing-together";
const ACTIONS: &str = "weir.brakes.actions-per-cluster";
const ALERTMANAGER: &str = "weir.alerts.alertmanager-url";
const WEBHOOK: &str = "weir.alerts.webhook-url";
const INSTANCE_CREDENTIALS: &str = "weir.object-store.instance-credentials";

const MOST_LABELS: usize = 32;
const MOST_LABEL_BYTES: usize = 256;

#[rustfmt::skip]
pub(super) const JOB: &[Key] = &[
    key(RESTART_HUNG, Kind::Flag, "true",
        "When off, a hung job gets its incident and no restart."),
    key(LONGEST_PAUSE, Kind::Duration(1000), "20 s",
        "An operator may take no record and hold up a checkpoint for this long. Weir allows more where it has seen longer pauses."),
    key(TRIAL, Kind::Duration(1000), "3 min",
        "How long a new size is watched for being slower than the old, or for crashing."),
    key(RETRY_AFTER, Kind::Duration(0), "1 h",
        "How long a rescale that failed is not tried again."),
    key(MAX_AGE, Kind::Duration(1000), "1 h",
        "Weir restarts no job by itself from a restore point older than this, plus the checkpoint interval."),
    key(LABELS, Kind::Labels, "",
        "Labels for the job's alerts. Those of the cluster default also go on alerts about clusters."),
];

#[rustfmt::skip]
pub(super) const PROCESS: &[Key] = &[
    key(TOGETHER, Kind::Count(2), "3",
        "This many jobs that fail within 2 min are one incident, and none of them is restarted for hanging."),
    key(ACTIONS, Kind::Count(1), "8",
        "The most automatic actions under way on one cluster. Recoveries do not wait for rescales."),
    key(ALERTMANAGER, Kind::SecretUrls, "",
        "Where Alertmanager listens. List every instance of a highly available one."),
    key(WEBHOOK, Kind::SecretUrls, "",
        "Incoming webhooks of Slack, or of anything that takes its `{\"text\": ...}`."),
    key(INSTANCE_CREDENTIALS, Kind::Flag, "false",
        "Whether Weir may ask the cloud's metadata service for credentials to list a checkpoint folder."),
];

/// A value that `Debug` does not show.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret<T>(pub T);

impl<T> fmt::Debug for Secret<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret")
    }
}

pub type Labels = BTreeMap<String, String>;

/// Of one job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HealthSettings {
    pub restart_hung: bool,
    pub longest_pause: Duration,
    pub rescale_trial: Duration,
    pub rescale_retry_after: Duration,
    pub restore_point_max_age: Duration,
    pub labels: Labels,
}

impl Default for HealthSettings {
    fn default() -> Self {
        Self {
            restart_hung: true,
            longest_pause: Duration::from_secs(20),
            rescale_trial: Duration::from_mins(3),
            rescale_retry_after: Duration::from_hours(1),
            restore_point_max_age: Duration::from_hours(1),
            labels: Labels::new(),
        }
    }
}

impl HealthSettings {
    pub(super) fn read(keys: &Layer) -> Result<Self, ConfigError> {
        let mut settings = Self::default();
        keys.fill(RESTART_HUNG, &mut settings.restart_hung)?;
        keys.fill(LONGEST_PAUSE, &mut settings.longest_pause)?;
        keys.fill(TRIAL, &mut settings.rescale_trial)?;
        keys.fill(RETRY_AFTER, &mut settings.rescale_retry_after)?;
        keys.fill(MAX_AGE, &mut settings.restore_point_max_age)?;
        keys.fill(LABELS, &mut settings.labels)?;
        Ok(settings)
    }
}

/// Of the whole process.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OnCallSettings {
    pub failing_together: u32,
    pub actions_per_cluster: u32,
    pub alertmanagers: Vec<Secret<Url>>,
    pub webhooks: Vec<Secret<Url>>,
    pub instance_credentials: bool,
}

impl OnCallSettings {
    pub(super) fn read(keys: &Layer) -> Result<Self, ConfigError> {
        Ok(Self {
            failing_together: keys.get(TOGETHER)?.unwrap_or(3),
            actions_per_cluster: keys.get(ACTIONS)?.unwrap_or(8),
            alertmanagers: keys.get(ALERTMANAGER)?.unwrap_or_default(),
            webhooks: keys.get(WEBHOOK)?.unwrap_or_default(),
            instance_credentials: keys.get(INSTANCE_CREDENTIALS)?.unwrap_or(false),
        })
    }
}

/// Reads `name=value` items. A name is one that every Alertmanager takes.
pub(super) fn labels(items: &[String]) -> Option<Labels> {
    let label = |item: &String| {
        let (name, value) = item.split_once('=')?;
        let name = name.trim();
        let is_name = name.starts_with(|first: char| first.is_ascii_alphabetic())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        (is_name && item.len() <= MOST_LABEL_BYTES)
            .then(|| (name.to_owned(), value.trim().to_owned()))
    };
    (items.len() <= MOST_LABELS).then(|| items.iter().map(label).collect())?
}

pub(super) fn urls(items: &[String]) -> Option<Vec<Secret<Url>>> {
    let url = |item: &String| {
        let url = Url::parse(item).ok()?;
        matches!(url.scheme(), "http" | "https").then_some(Secret(url))
    };
    items.iter().map(url).collect()
}
