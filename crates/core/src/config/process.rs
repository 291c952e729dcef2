//! The configuration of a whole process.

use std::collections::BTreeMap;
use std::time::Duration;

use super::health::OnCallSettings;
use super::layer::{Layer, Owner, Written};
use super::lookup::{self, CLUSTERS};
use super::rules::{self, Rule};
use super::table::{self, Group};
use super::{
    Cluster, Concern, ConfigError, ConfigFile, Entry, Facts, JobConfig, Keys, Origin, Warning,
    clusters, restart,
};
use crate::id::ClusterId;
use crate::workers::LeaseSettings;

#[derive(Clone, Debug)]
pub struct WeirConfig {
    pub clusters: BTreeMap<ClusterId, Cluster>,
    pub poll_interval: Duration,
    /// Safe as a token of a NATS subject and in a stream's name.
    pub namespace: String,
    /// Whether discovered jobs are managed, and not only advised.
    pub manage: bool,
    pub dashboard_url: Option<String>,
    /// With `{trace_id}` in it.
    pub trace_url: Option<String>,
    pub leases: LeaseSettings,
    pub on_call: OnCallSettings,
    /// For a cluster that does not say.
    pub(super) elastic: bool,
    /// The cluster default: `--set` over the file.
    shared: Layer,
    rules: Vec<Rule>,
    /// The keys of clusters and rules.
    named: Vec<Entry>,
    warnings: Vec<Warning>,
}

impl WeirConfig {
    /// Checks everything that can be checked without knowing a job.
    pub fn new(
        file: Option<&ConfigFile>,
        sets: &[(String, String)],
        flink_flags: &[String],
    ) -> Result<Self, ConfigError> {
        let mut warnings = file.map_or_else(Vec::new, |file| file.warnings().to_vec());
        let from_file = file.into_iter().flat_map(ConfigFile::written).collect();
        let from_flags = sets
            .iter()
            .map(|(key, value)| Written::new(key, value, Origin::Set))
            .collect();

        let mut shared = Layer::default();
        let (mut cluster_keys, mut rule_keys) = (Vec::new(), Vec::new());
        for source in [from_file, from_flags] as [Vec<Written<'_>>; 2] {
            let mut plain = Vec::new();
            for written in source {
                match lookup::split_named(written.key) {
                    Some((CLUSTERS, name, field)) => cluster_keys.push((name, field, written)),
                    Some((_, name, field)) => rule_keys.push((name, field, written)),
                    None if written.origin == Origin::Set && lookup::is_foreign(written.key) => {
                        warnings.push(Warning::not_ours(&written.origin, written.key));
                    }
                    None => plain.push(written),
                }
            }
            shared.cover(&Layer::read(plain, Owner::Process, &mut warnings));
        }

        let elastic = shared.get(table::ELASTIC)?.unwrap_or(false);
        let (clusters, mut named) =
            clusters::read(cluster_keys, flink_flags, elastic, &mut warnings)?;
        let rules = rules::read(rule_keys, &clusters, &mut warnings)?;
        named.extend(rules.iter().flat_map(Rule::entries));
        let mut config = Self {
            clusters,
            poll_interval: shared
                .get(table::POLL_INTERVAL)?
                .unwrap_or(Duration::from_secs(10)),
            namespace: shared
                .get(table::NAMESPACE)?
                .unwrap_or_else(|| "weir".to_owned()),
            manage: shared.get(table::MANAGE)?.unwrap_or(false),
            leases: super::workers::leases(&shared)?,
            on_call: OnCallSettings::read(&shared)?,
            elastic,
            dashboard_url: shared.get(table::DASHBOARD_URL)?,
            trace_url: shared.get(table::TRACE_URL)?,
            shared,
            rules,
            named,
            warnings,
        };
        config.check_job_keys()?;
        Ok(config)
    }

    /// Tries the cluster default, and then each rule over the earlier ones that it cannot escape.
    fn check_job_keys(&mut self) -> Result<(), ConfigError> {
        let mut warnings = restart::idle_parameters(&self.shared)?;
        self.cluster_default(Facts::default())?.worker_settings()?;
        warnings.extend(self.resolve(Layer::default(), Facts::default())?.warnings);
        for (index, rule) in self.rules.iter().enumerate() {
            let mut level = Layer::default();
            for earlier in self.rules[..=index]
                .iter()
                .filter(|earlier| earlier.includes(rule))
            {
                level.cover(&earlier.keys);
            }
            let found = self.resolve(level, Facts::default())?.warnings;
            warnings.extend(
                found
                    .into_iter()
                    .filter(|warning| rule.is_origin_of(warning)),
            );
        }
        // A cluster's version is not known until it answers.
        let newer = Facts {
            flink_version: Some("1.19"),
            ..Facts::default()
        };
        if let Err(ConfigError::Invalid {
            origin,
            key,
            problem,
            ..
        }) = self.cluster_default(newer)
        {
            warnings.push(Warning::new(
                &origin,
                &key,
                Concern::NeedsOlderDefaults(problem),
            ));
        }
        self.warnings.extend(warnings);
        Ok(())
    }

    fn resolve(&self, job: Layer, facts: Facts<'_>) -> Result<JobConfig, ConfigError> {
        JobConfig::resolve(job, &self.shared, self.poll_interval, facts)
    }

    /// A job's own keys win over rules, later rules over earlier, and rules over the cluster default.
    pub fn for_job(
        &self,
        cluster: &ClusterId,
        name: &str,
        job_keys: &Keys,
        facts: Facts<'_>,
    ) -> Result<JobConfig, ConfigError> {
        let mut level = Layer::default();
        for rule in self
            .rules
            .iter()
            .filter(|rule| rule.matches(cluster.as_str(), name))
        {
            level.cover(&rule.keys);
        }
        let mut warnings = Vec::new();
        level.cover(&Layer::read(
            Written::all(job_keys, Origin::Job),
            Owner::Job,
            &mut warnings,
        ));
        let mut config = self.resolve(level, facts)?;
        config.place_on(cluster)?;
        config
            .warnings
            .retain(|warning| warning.origin == Origin::Job);
        config.warnings.append(&mut warnings);
        Ok(config)
    }

    /// The configuration of a job that has no keys of its own and matches no rule.
    pub fn cluster_default(&self, facts: Facts<'_>) -> Result<JobConfig, ConfigError> {
        let mut config = self.resolve(Layer::default(), facts)?;
        config.warnings.clear();
        Ok(config)
    }

    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    /// The effective values of the process, its clusters and its rules. URLs lose their credentials.
    pub fn entries(&self) -> Vec<Entry> {
        self.shared
            .entries(Group::Process)
            .chain(self.named.iter().cloned())
            .collect()
    }
}
