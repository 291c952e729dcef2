//! All jobs and clusters, and the one way in which a job is changed.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::Arc;

use sha2::{Digest, Sha256};

use super::agenda::Agenda;
use super::blocker::Blocker;
use super::cluster::{Cluster, Silence};
use super::history::Entry;
use super::job::{Job, Phase};
use crate::config::{Facts, JobConfig, WeirConfig};
use crate::id::{ClusterId, JobId};
use crate::incidents::Desk;
use crate::observation::Observation;
use crate::time::Time;

/// What a decision needs from the world besides its input.
#[derive(Clone, Debug)]
pub struct Moment {
    pub now: Time,
    /// Fresh random bits, for jitter and for new ids.
    pub entropy: u128,
    /// The W3C `traceparent` of the input, if that starts a decision worth tracing.
    pub trace: Option<String>,
}

impl Moment {
    /// Random bits of one job's own, since several may draw at one moment.
    pub(super) fn draw(&self, job: &JobId) -> u64 {
        let digest = Sha256::new()
            .chain_update(self.entropy.to_le_bytes())
            .chain_update(job.as_str())
            .finalize();
        digest
            .iter()
            .take(8)
            .fold(0, |bits, &byte| bits << 8 | u64::from(byte))
    }

    /// Uniform from -1 to 1.
    pub(super) fn jitter(&self, job: &JobId) -> f64 {
        self.draw(job) as f64 / u64::MAX as f64 * 2.0 - 1.0
    }
}

/// A job's surroundings.
pub(super) struct Scene<'a> {
    pub(super) config: &'a WeirConfig,
    pub(super) cluster_id: &'a ClusterId,
    pub(super) cluster: &'a Cluster,
    pub(super) desk: &'a Desk,
}

impl Scene<'_> {
    pub(super) fn facts(&self, job: &Job) -> Facts<'_> {
        Facts {
            checkpointing: job.checkpointed,
            flink_version: self.cluster.flink_version.as_deref(),
        }
    }

    pub(super) fn settings(&self, job: &Job) -> Result<JobConfig, Blocker> {
        let settings =
            self.config
                .for_job(self.cluster_id, &job.name, &job.config, self.facts(job));
        settings.map_err(|error| Blocker::InvalidConfig {
            error: error.to_string(),
        })
    }

    pub(super) fn is_elastic(&self) -> bool {
        self.config
            .clusters
            .get(self.cluster_id)
            .is_some_and(|cluster| cluster.elastic)
    }

    pub(super) fn silence(&self, now: Time) -> Option<Silence> {
        if !self.config.clusters.contains_key(self.cluster_id) {
            return Some(Silence::NotConfigured {
                cluster: self.cluster_id.clone(),
            });
        }
        self.cluster
            .silence(self.cluster_id, self.config.poll_interval, now)
    }
}

pub struct Fleet {
    pub(super) config: Arc<WeirConfig>,
    pub(super) jobs: BTreeMap<JobId, Box<Job>>,
    /// Has an entry for each configured cluster, and for that of each job.
    pub(super) clusters: BTreeMap<ClusterId, Cluster>,
    /// The jobs that are not at rest, and that the next [`Self::advance`] is to look at.
    pub(super) busy: BTreeSet<JobId>,
    pub(super) agenda: Agenda,
    pub(super) desk: Desk,
    changed: BTreeSet<JobId>,
}

impl Fleet {
    /// Takes up the jobs as they were committed.
    pub fn new(config: Arc<WeirConfig>, jobs: impl IntoIterator<Item = Box<Job>>) -> Self {
        let clusters = config
            .clusters
            .keys()
            .map(|id| (id.clone(), Cluster::default()))
            .collect();
        let mut fleet = Self {
            config,
            jobs: BTreeMap::new(),
            clusters,
            busy: BTreeSet::new(),
            agenda: Agenda::default(),
            desk: Desk::default(),
            changed: BTreeSet::new(),
        };
        for mut job in jobs {
            job.run.requests.inherit();
            fleet.insert(job);
        }
        fleet
    }

    pub fn observe(&mut self, observation: &Observation, at: &Moment) {
        if let Observation::Cluster(seen) = observation {
            self.watch_for_outage(seen, at.now);
            self.wake(&seen.cluster);
        }
        // A poll may have been under way when its cluster was removed.
        let watched = self.config.clusters.contains_key(observation.cluster());
        let Some(cluster) = self
            .clusters
            .get_mut(observation.cluster())
            .filter(|_| watched)
        else {
            return;
        };
        match observation {
            Observation::Cluster(seen) => {
                cluster.hear(&seen.answer, at.now);
                if let Ok(view) = &seen.answer {
                    self.discover(&seen.cluster, view, at);
                    self.claim_slots(&seen.cluster, view);
                }
            }
            Observation::Job(seen) => {
                if let Some(id) = cluster.runs.get(&seen.run).cloned() {
                    self.edit(&id, |job, scene| {
                        // Or every job would be due for a commit right after a start.
                        if job.last_commit == Time::default() {
                            job.last_commit = at.now;
                        }
                        job.check_deadline(seen, scene, at);
                        job.observe(seen, scene, at);
                        job.observe_health(seen, scene, at);
                    });
                }
            }
        }
    }

    /// Records who asked for the changes that have not yet been taken.
    pub fn attribute(&mut self, asker: &str) {
        for id in &self.changed {
            if let Some(job) = self.jobs.get_mut(id) {
                job.history.attribute_fresh(asker);
            }
        }
    }

    /// The jobs to commit, each with its new history. One that [`Self::job`] lacks is forgotten.
    pub fn take_changes(&mut self, now: Time) -> Vec<(JobId, Vec<Entry>)> {
        let fresh = |id: JobId| {
            let entries = self.jobs.get_mut(&id).map(|job| {
                (job.dirty, job.last_commit) = (false, now);
                // A commit without news is routine, and nothing waits for it.
                job.history.pack();
                job.history.take_fresh()
            });
            let entries = entries.unwrap_or_default();
            entries
                .iter()
                .for_each(|entry| self.desk.follow(&id, entry));
            (id, entries)
        };
        std::mem::take(&mut self.changed)
            .into_iter()
            .map(fresh)
            .collect()
    }

    pub fn job(&self, id: &JobId) -> Option<&Job> {
        self.jobs.get(id).map(AsRef::as_ref)
    }

    /// The jobs whose id comes after `id`, in order. The empty id comes before all.
    pub fn jobs_after<'a>(&'a self, id: &str) -> impl Iterator<Item = &'a Job> + use<'a> {
        self.jobs
            .range::<str, _>((Bound::Excluded(id), Bound::Unbounded))
            .map(|(_, job)| &**job)
    }

    pub(super) fn jobs_on<'a>(
        &'a self,
        cluster: &ClusterId,
    ) -> impl Iterator<Item = &'a Job> + use<'a> {
        let prefix = JobId::new(cluster, "");
        let from_there = self.jobs.range(prefix.clone()..).map(|(_, job)| &**job);
        from_there.take_while(move |job| job.id.as_str().starts_with(prefix.as_str()))
    }

    /// The configured clusters of which nothing current is known.
    pub fn silences(&self, now: Time) -> impl Iterator<Item = Silence> {
        self.config
            .clusters
            .keys()
            .filter_map(move |id| self.scene(id)?.silence(now))
    }

    pub(super) fn scene(&self, cluster: &ClusterId) -> Option<Scene<'_>> {
        let (cluster_id, cluster) = self.clusters.get_key_value(cluster)?;
        Some(Scene {
            config: &self.config,
            cluster_id,
            cluster,
            desk: &self.desk,
        })
    }

    /// Changes a job, and keeps the indexes in step.
    pub(super) fn edit<T>(
        &mut self,
        id: &JobId,
        change: impl FnOnce(&mut Job, &Scene) -> T,
    ) -> Option<T> {
        let cluster_id = id.cluster();
        let (job, cluster) = (self.jobs.get_mut(id)?, self.clusters.get_mut(&cluster_id)?);
        let run_before = job.run.id.clone();
        let outcome = change(
            job,
            &Scene {
                config: &self.config,
                cluster_id: &cluster_id,
                cluster,
                desk: &self.desk,
            },
        );
        if job.run.id != run_before {
            cluster.runs.remove(&run_before);
            cluster.runs.insert(job.run.id.clone(), id.clone());
        }
        if job.phase == Phase::Watching || job.phase.has_ended() {
            self.busy.remove(id);
        } else {
            self.busy.insert(id.clone());
        }
        match job.action() {
            Some(action) => cluster.actions.insert(id.clone(), action),
            None => cluster.actions.remove(id),
        };
        if job.dirty {
            self.changed.insert(id.clone());
        }
        Some(outcome)
    }

    pub(super) fn insert(&mut self, job: impl Into<Box<Job>>) {
        let job = job.into();
        let id = job.id.clone();
        self.clusters
            .entry(id.cluster())
            .or_default()
            .runs
            .insert(job.run.id.clone(), id.clone());
        self.jobs.insert(id.clone(), job);
        self.edit(&id, |_, _| ());
    }

    pub(super) fn forget(&mut self, id: &JobId) {
        let (Some(job), Some(cluster)) =
            (self.jobs.remove(id), self.clusters.get_mut(&id.cluster()))
        else {
            return;
        };
        if cluster.runs.get(&job.run.id) == Some(id) {
            cluster.runs.remove(&job.run.id);
        }
        cluster.actions.remove(id);
        self.desk.forget(id);
        self.busy.remove(id);
        self.changed.insert(id.clone());
    }
}
