//! The effective configuration of one job.

use std::collections::BTreeSet;
use std::time::Duration;

use super::health::HealthSettings;
use super::kind::Version;
use super::layer::{Layer, Written};
use super::lookup::{self, Meaning};
use super::table::{self, Group};
use super::{ConfigError, Keys, Origin, RestartLevel, Warning, format_duration, restart, scaling};
use crate::restart::Strategy;
use crate::scaling::{Policy, Settings};

/// What a job's cluster has said about it. `None` is unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Facts<'a> {
    pub checkpointing: Option<bool>,
    pub flink_version: Option<&'a str>,
}

/// An effective value, and where it came from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub key: String,
    /// Empty if the key is not set and has no default.
    pub value: String,
    pub origin: Origin,
}

impl Entry {
    pub(super) fn new(key: &str, value: &str, origin: &Origin) -> Self {
        Self {
            key: key.to_owned(),
            value: value.to_owned(),
            origin: origin.clone(),
        }
    }
}

#[derive(Clone, Debug)]
pub struct JobConfig {
    pub scaling: Settings,
    pub restart: Strategy,
    pub restart_level: RestartLevel,
    /// The job has no state to lose.
    pub stateless: bool,
    pub health: HealthSettings,
    pub savepoint_folder: Option<String>,
    pub upgrade_timeout: Option<Duration>,
    pub(super) warnings: Vec<Warning>,
    /// The job's level over the cluster's.
    pub(super) merged: Layer,
    /// The keys of worker jobs mean nothing to it.
    pub(super) on_flink: bool,
    /// The level that supplied the restart strategy.
    restart_keys: Layer,
    /// Values that Flink reported in place of configured ones.
    reported: Vec<Entry>,
}

impl JobConfig {
    /// `job` holds the job's own keys over those of its rules.
    pub(super) fn resolve(
        job: Layer,
        cluster: &Layer,
        poll_interval: Duration,
        facts: Facts<'_>,
    ) -> Result<Self, ConfigError> {
        let mut merged = cluster.clone();
        merged.cover(&job);

        let scaling = scaling::settings(&merged)?;
        if scaling.enabled
            && scaling.policy == Policy::Utilization
            && scaling.window < poll_interval
        {
            let (window, poll) = (
                format_duration(scaling.window),
                format_duration(poll_interval),
            );
            let problem = format!(
                "the metrics window ({window}) would never fill, since it is shorter than `{}` ({poll})",
                table::POLL_INTERVAL
            );
            return Err(merged.conflict(&[table::WINDOW, table::POLL_INTERVAL], problem));
        }
        let (restart, restart_level) = restart::choose(&job, cluster, facts)?;
        let mut warnings = restart::idle_parameters(&job)?;
        warnings.extend(scaling::idle_settings(&merged, scaling.policy));

        let version = facts
            .flink_version
            .filter(|text| {
                Version::parse(text).is_some() && job.setting(table::FLINK_VERSION).is_none()
            })
            .map(|text| Entry::new(table::FLINK_VERSION, text, &Origin::Flink));
        let checkpointing = facts.checkpointing.map(|on| {
            Entry::new(
                table::CHECKPOINT_INTERVAL,
                if on { "on" } else { "off" },
                &Origin::Flink,
            )
        });
        Ok(Self {
            scaling,
            restart,
            restart_level,
            stateless: merged.get(table::STATELESS)?.unwrap_or(false),
            health: HealthSettings::read(&merged)?,
            savepoint_folder: merged.get(table::SAVEPOINT_DIR)?,
            upgrade_timeout: merged.get(table::UPGRADE_TIMEOUT)?,
            warnings,
            merged,
            on_flink: false,
            restart_keys: match restart_level {
                RestartLevel::Job => job,
                RestartLevel::Cluster => cluster.clone(),
                RestartLevel::Default => Layer::default(),
            },
            reported: version.into_iter().chain(checkpointing).collect(),
        })
    }

    /// Warnings about the job's own keys. Those about shared keys are in
    /// [`super::WeirConfig::warnings`].
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    /// Every effective value, in the order of the reference. Only keys of Weir's table can appear.
    pub fn entries(&self) -> Vec<Entry> {
        let strategy = self.restart.to_keys();
        let restart = table::all().filter_map(|(_, key)| {
            let origin = self
                .restart_keys
                .setting(key.name)
                .map_or(&Origin::Default, |setting| &setting.origin);
            Some(Entry::new(key.name, strategy.get(key.name)?, origin))
        });
        let others = [Group::Job, Group::WorkerJob, Group::Scaling]
            .into_iter()
            .filter(|group| !(self.on_flink && *group == Group::WorkerJob))
            .flat_map(|group| self.merged.entries(group))
            .filter(|entry| !strategy.contains_key(&entry.key))
            .map(|entry| self.effective(entry));
        restart.chain(others).collect()
    }

    /// Replaces a configured value with a derived or reported one, if there is any.
    fn effective(&self, entry: Entry) -> Entry {
        let value = match entry.key.as_str() {
            table::POLICY => self.scaling.policy.to_string(),
            table::SHRINK_FACTOR => self.scaling.largest_shrink().to_string(),
            table::RESTART_TIME if self.scaling.policy == Policy::Utilization => {
                format_duration(self.scaling.assumed_downtime())
            }
            table::UTILIZATION_MIN => self.scaling.utilization_min.to_string(),
            table::UTILIZATION_MAX => self.scaling.utilization_max.to_string(),
            key => {
                return self
                    .reported
                    .iter()
                    .find(|fact| fact.key == key)
                    .cloned()
                    .unwrap_or(entry);
            }
        };
        Entry { value, ..entry }
    }

    /// The scaling keys that are set, from which [`super::scaling_settings`] rebuilds `scaling`.
    pub fn scaling_keys(&self) -> Keys {
        let set = self.merged.group(Group::Scaling);
        set.map(|setting| (setting.known.key.name.to_owned(), setting.text.clone()))
            .collect()
    }
}

/// Removes `unset` from a job's keys and then adds `set`. Either acts on all spellings of a key.
///
/// Keys that are none of Weir's business are left out, with a warning each. Values are not
/// checked here: [`super::WeirConfig::for_job`] does that.
pub fn update_job_keys(keys: &mut Keys, set: &Keys, unset: &[String]) -> Vec<Warning> {
    let mut warnings = Vec::new();
    let mut additions = Vec::new();
    for written in Written::all(set, Origin::Job) {
        if lookup::is_foreign(written.key) {
            warnings.push(Warning::not_ours(&written.origin, written.key));
        } else if lookup::split_named(written.key).is_some() {
            // A job has no use for a cluster's URL, which may hold a password. The key stays, to be warned of.
            additions.push((current_name(written.key), ""));
        } else {
            additions.push((
                current_name(written.key),
                lookup::kept_value(written.key, written.value),
            ));
        }
    }
    // The best spelling goes in last.
    additions.sort_by_key(|((_, rank), _)| std::cmp::Reverse(*rank));
    let touched: BTreeSet<_> = unset
        .iter()
        .chain(set.keys())
        .map(|key| canonical_key(key))
        .collect();
    keys.retain(|key, _| !touched.contains(canonical_key(key)) && !lookup::is_foreign(key));
    keys.extend(
        additions
            .into_iter()
            .map(|((name, _), value)| (name.to_owned(), value.to_owned())),
    );
    warnings
}

/// A key under its current name, as [`update_job_keys`] stores it.
pub fn canonical_key(written: &str) -> &str {
    current_name(written.trim()).0
}

/// A key's current name, and the rank of this spelling.
fn current_name(written: &str) -> (&str, u8) {
    match lookup::meaning(written) {
        Meaning::Known(known) if known.group != Group::Named => (known.key.name, known.rank),
        _ => (written, 0),
    }
}
