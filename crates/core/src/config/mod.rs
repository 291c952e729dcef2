//! Flink-style configuration.
//!
//! Text becomes flat keys in a [`ConfigFile`]. [`WeirConfig`] checks those of a whole process
//! against the table in `table.rs`, and lays rules and a job's own keys over them to give a
//! [`JobConfig`].

mod cluster_changes;
mod clusters;
mod duration;
mod file;
mod health;
mod job;
mod kind;
mod layer;
mod legacy;
mod lookup;
mod problem;
mod process;
mod reference;
mod restart;
mod rules;
mod scaling;
mod standard;
mod table;
mod workers;
pub(crate) mod yaml;

use std::collections::BTreeMap;

pub use cluster_changes::ClusterChanges;
pub use clusters::{Access, Cluster};
pub use duration::{DurationError, format_duration, parse_duration};
pub use file::ConfigFile;
pub use health::{HealthSettings, Labels, OnCallSettings, Secret};
pub use job::{Entry, Facts, JobConfig, canonical_key, update_job_keys};
pub(crate) use lookup::{is_scaling_or_own, nearest};
pub use problem::{Concern, ConfigError, Origin, Warning, printable};
pub use process::WeirConfig;
pub use reference::reference;
pub use restart::{RestartChoice, RestartLevel, choose_restart, restart_strategy_in};
pub use scaling::scaling_settings;

/// Flat keys with their values as text.
pub type Keys = BTreeMap<String, String>;
