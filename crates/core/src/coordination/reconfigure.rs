//! Taking on a new configuration, and its clusters, while jobs run.

use std::sync::Arc;

use super::commands::CommandError;
use super::fleet::{Fleet, Scene};
use super::job::{Job, Mode};
use crate::config::WeirConfig;
use crate::id::ClusterId;
use crate::reason::Reason;
use crate::time::Time;

const MOST_JOBS_NAMED: usize = 5;

/// A cluster that is configured, or that Weir still has jobs of.
pub struct ClusterStatus<'a> {
    pub id: &'a ClusterId,
    /// Absent once it has been removed.
    pub configured: Option<&'a crate::config::Cluster>,
    /// Why nothing current is known about it.
    pub silence: Option<Reason>,
    pub flink_version: Option<&'a str>,
    pub jobs: u32,
    /// Those that are live, too.
    pub managed_jobs: u32,
}

impl Fleet {
    pub fn config(&self) -> &Arc<WeirConfig> {
        &self.config
    }

    pub fn cluster_statuses(&self, now: Time) -> impl Iterator<Item = ClusterStatus<'_>> {
        self.clusters.iter().filter_map(move |(id, cluster)| {
            let (configured, jobs) = (
                self.config.clusters.get(id),
                self.jobs_on(id).count() as u32,
            );
            (configured.is_some() || jobs > 0).then(|| ClusterStatus {
                id,
                configured,
                silence: self
                    .scene(id)
                    .and_then(|scene| scene.silence(now))
                    .as_ref()
                    .map(Reason::of),
                flink_version: cluster.flink_version.as_deref(),
                jobs,
                managed_jobs: self.managed_on(id).count() as u32,
            })
        })
    }

    fn managed_on<'a>(&'a self, cluster: &ClusterId) -> impl Iterator<Item = &'a Job> + use<'a> {
        let scene = self.scene(cluster);
        self.jobs_on(cluster).filter(move |job| {
            let managed = |scene| job.mode(scene) == Mode::Managed;
            !job.phase.has_ended() && scene.as_ref().is_some_and(managed)
        })
    }

    /// Whether `config` could replace the one in force. With `force`, it may drop a cluster that
    /// has live managed jobs.
    pub fn check_config(&self, config: &WeirConfig, force: bool) -> Result<(), CommandError> {
        if config.namespace != self.config.namespace {
            return Err(CommandError::invalid(
                "`weir.namespace` cannot change while Weir runs",
            ));
        }
        for id in self.config.clusters.keys() {
            if !config.clusters.contains_key(id) {
                self.check_unmanaged(id, force)?;
            }
        }
        for job in self.jobs.values() {
            let Some(scene) = self
                .scene(&job.id.cluster())
                .filter(|scene| scene.settings(job).is_ok())
            else {
                continue;
            };
            (Scene { config, ..scene })
                .settings(job)
                .map_err(|blocker| {
                    CommandError::Invalid(format!("it does not suit {}: {blocker}", job.id))
                })?;
        }
        Ok(())
    }

    fn check_unmanaged(&self, cluster: &ClusterId, force: bool) -> Result<(), CommandError> {
        let managed: Vec<_> = self
            .managed_on(cluster)
            .map(|job| job.name.as_str())
            .collect();
        if force || managed.is_empty() {
            return Ok(());
        }
        Err(CommandError::Refused(format!(
            "cluster `{cluster}` has live managed jobs ({}, such as `{}`), which would run on with no scaling or recovery; `--force` accepts that",
            managed.len(),
            managed[..managed.len().min(MOST_JOBS_NAMED)].join("`, `")
        )))
    }

    /// The jobs of a cluster that `config` lacks are kept, and taken up again if it comes back.
    pub fn reconfigure(&mut self, config: Arc<WeirConfig>) {
        for (id, cluster) in &mut self.clusters {
            if self.config.clusters.get(id) != config.clusters.get(id) {
                cluster.forget_polls();
            }
        }
        for id in config.clusters.keys() {
            self.clusters.entry(id.clone()).or_default();
        }
        self.config = config;
        self.wake_all();
    }

    /// Drops all that Weir has of the jobs of a cluster that is no longer configured.
    pub fn forget_jobs_on(&mut self, cluster: &ClusterId) {
        if !self.config.clusters.contains_key(cluster) {
            let ids: Vec<_> = self.jobs_on(cluster).map(|job| job.id.clone()).collect();
            ids.iter().for_each(|id| self.forget(id));
        }
    }
}
