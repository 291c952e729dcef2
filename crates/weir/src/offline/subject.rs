//! The configuration that an offline command looks at: a file, with `--set` laid over it.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::ensure;
use weir_core::config::{
    self, ConfigError, ConfigFile, Entry, Facts, JobConfig, Keys, Origin, RestartLevel, WeirConfig,
};
use weir_core::id::ClusterId;
use weir_core::job_file::{FlinkJob, JobFile, Runtime};
use weir_core::workers::CLUSTER;

use crate::config_args::ConfigArgs;
use crate::{output, text_file};

/// Files that have been read, and whose values are yet to be checked.
pub(crate) struct Subject {
    cluster: Option<ConfigFile>,
    job: Option<JobFile>,
    sets: Vec<(String, String)>,
}

pub(crate) struct Resolved {
    pub(crate) job: JobConfig,
    pub(crate) entries: Vec<Entry>,
}

impl Subject {
    /// `file` is a configuration file, or a job file that lies over `--config`.
    pub(crate) fn read(file: Option<&Path>, settings: ConfigArgs) -> anyhow::Result<Self> {
        let mut subject = Self {
            cluster: settings.file()?,
            job: None,
            sets: settings.set,
        };
        if let Some(path) = file {
            let (name, text) = (path.to_string_lossy(), text_file::read(path)?);
            if JobFile::is_job_file(&name, &text) {
                subject.job = Some(JobFile::parse(&name, &text)?);
            } else {
                let file = ConfigFile::parse(&name, &text)?;
                ensure!(
                    subject.cluster.is_none(),
                    "--config goes with a job file, and {name} has no `name`"
                );
                subject.cluster = Some(file);
            }
        }
        Ok(subject)
    }

    /// What the job file runs, if one was read.
    pub(crate) fn runtime(&self) -> Option<&Runtime> {
        self.job.as_ref().map(|job| &job.runtime)
    }

    /// The flat keys of the job file's `config`, or else of the configuration file.
    pub(crate) fn file_keys(&self) -> Keys {
        match (&self.job, &self.cluster) {
            (Some(job), _) => job.config.clone(),
            (None, Some(cluster)) => cluster.keys(),
            (None, None) => Keys::new(),
        }
    }

    /// Checks the values, and prints the warnings.
    pub(crate) fn resolve(&self, facts: Facts<'_>) -> Result<Resolved, ConfigError> {
        let cluster_sets = if self.job.is_some() {
            &[]
        } else {
            self.sets.as_slice()
        };
        let weir = WeirConfig::new(self.cluster.as_ref(), cluster_sets, &[])?;
        output::warn(weir.warnings());
        if let Some(file) = &self.job {
            return self.resolve_job(&weir, file, facts);
        }
        let job = weir.cluster_default(facts)?;
        let entries = [weir.entries(), job.entries()].concat();
        Ok(Resolved { job, entries })
    }

    fn resolve_job(
        &self,
        weir: &WeirConfig,
        file: &JobFile,
        facts: Facts<'_>,
    ) -> Result<Resolved, ConfigError> {
        output::warn(&file.warnings);
        let on_workers = FlinkJob {
            cluster: Some(CLUSTER.into()),
            ..FlinkJob::default()
        };
        let flink = match &file.runtime {
            Runtime::Flink(flink) => flink,
            Runtime::Workers(_) => &on_workers,
        };
        let only_cluster = weir
            .clusters
            .keys()
            .next()
            .filter(|_| weir.clusters.len() == 1);
        let cluster = flink
            .cluster
            .as_ref()
            .or(only_cluster)
            .cloned()
            .unwrap_or_else(|| ClusterId::from(""));
        let facts = Facts {
            checkpointing: facts.checkpointing.or(flink.checkpointing()),
            ..facts
        };

        let (mut keys, mut origins) = (file.config.clone(), file.origins.clone());
        output::warn(config::update_job_keys(
            &mut keys,
            &self.sets.iter().cloned().collect(),
            &[],
        ));
        origins.extend(
            self.sets
                .iter()
                .map(|(key, _)| (config::canonical_key(key).to_owned(), Origin::Set)),
        );
        let for_job = |keys: &Keys| {
            weir.for_job(&cluster, &file.name, keys, facts)
                .map_err(|mut error| {
                    if let ConfigError::Invalid { origin, key, .. } = &mut error {
                        locate(origin, key, &origins);
                    }
                    error
                })
        };

        let mut job = for_job(&keys)?;
        output::warn(job.warnings().iter().cloned().map(|mut warning| {
            locate(&mut warning.origin, &warning.key, &origins);
            warning
        }));
        // A strategy that is set only in `flink.configuration` is the job's strategy.
        let mut flink_keys = flink.configuration.clone();
        flink_keys.extend(
            job.entries()
                .into_iter()
                .filter(|entry| entry.key == "weir.flink-version")
                .map(|entry| (entry.key, entry.value)),
        );
        let in_flink = config::restart_strategy_in(&flink_keys, facts)?;
        if let Some(strategy) = in_flink.filter(|_| job.restart_level != RestartLevel::Job) {
            config::update_job_keys(&mut keys, &strategy.to_keys(), &[]);
            job = for_job(&keys)?;
        }
        let mut entries = job.entries();
        for entry in &mut entries {
            locate(&mut entry.origin, &entry.key, &origins);
            if entry.origin == Origin::Flink {
                // No cluster was asked: the fact is the job file's.
                entry.origin = Origin::Job;
            }
        }
        Ok(Resolved { job, entries })
    }
}

/// Narrows "the job" down to the line or the flag that set `key`.
fn locate(origin: &mut Origin, key: &str, origins: &BTreeMap<String, Origin>) {
    if let Some(place) = origins.get(key).filter(|_| *origin == Origin::Job) {
        *origin = place.clone();
    }
}
