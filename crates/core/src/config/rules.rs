//! Settings for jobs that are picked by patterns over cluster and name.

use std::collections::BTreeMap;
use std::sync::Arc;

use wildmatch::WildMatch;

use super::clusters::Clusters;
use super::layer::{Layer, Owner, Written};
use super::lookup::{self, RULES};
use super::table::Group;
use super::{Concern, ConfigError, Entry, Origin, Warning, printable};
use crate::id::ClusterId;
use crate::workers::CLUSTER;

/// Every job is tried against every rule at each poll.
const MAX_RULES: usize = 1000;

#[derive(Clone, Debug)]
pub(super) struct Rule {
    name: Arc<str>,
    cluster: WildMatch,
    job: WildMatch,
    patterns: Vec<Entry>,
    pub keys: Layer,
}

impl Rule {
    pub(super) fn matches(&self, cluster: &str, job: &str) -> bool {
        self.cluster.matches(cluster) && self.job.matches(job)
    }

    /// Whether this rule's patterns are at least as wide as those of `other`, going by their text.
    pub(super) fn includes(&self, other: &Self) -> bool {
        self.matches(&other.cluster.pattern(), &other.job.pattern())
    }

    pub(super) fn is_origin_of(&self, warning: &Warning) -> bool {
        matches!(&warning.origin, Origin::Rule { name, .. } if *name == self.name)
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = Entry> {
        let settings = [
            Group::Job,
            Group::RestartParameter,
            Group::WorkerJob,
            Group::Scaling,
        ]
        .into_iter()
        .flat_map(|group| self.keys.group(group))
        .map(|setting| {
            let key = format!("{RULES}{}.config.{}", self.name, setting.known.key.name);
            Entry::new(&key, &setting.text, &setting.origin)
        });
        self.patterns.iter().cloned().chain(settings)
    }
}

/// Reads `weir.rules.*`, given as name, field and key. Rules stay in the order of first mention.
pub(super) fn read(
    keys: Vec<(&str, &str, Written<'_>)>,
    clusters: &Clusters,
    warnings: &mut Vec<Warning>,
) -> Result<Vec<Rule>, ConfigError> {
    let (mut order, mut fields) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
    for (name, field, written) in keys {
        if !fields.contains_key(name) {
            order.push((name, written.origin.clone()));
        }
        if order.len() > MAX_RULES {
            let problem = format!("there can be at most {MAX_RULES} rules");
            return Err(ConfigError::Malformed {
                origin: written.origin,
                problem,
            });
        }
        fields.entry(name).or_default().push((field, written));
    }
    let mut rules = Vec::new();
    for (name, origin) in order {
        let fields = fields.remove(name).unwrap_or_default();
        rules.extend(read_rule(name.into(), origin, fields, clusters, warnings)?);
    }
    Ok(rules)
}

fn read_rule(
    name: Arc<str>,
    origin: Origin,
    fields: Vec<(&str, Written<'_>)>,
    clusters: &Clusters,
    warnings: &mut Vec<Warning>,
) -> Result<Option<Rule>, ConfigError> {
    let (mut cluster, mut job, mut misspelt) = (None, None, false);
    let (mut from_file, mut from_flags) = (Vec::new(), Vec::new());
    for (field, written) in fields {
        match (field, field.strip_prefix("config.")) {
            ("cluster", _) => cluster = Some(written),
            ("job", _) => job = Some(written),
            (_, Some(key)) if lookup::is_foreign(key) => {
                warnings.push(Warning::not_ours(&written.origin, written.key))
            }
            (_, Some(key)) => {
                let source = if written.origin == Origin::Set {
                    &mut from_flags
                } else {
                    &mut from_file
                };
                let origin = Origin::Rule {
                    name: Arc::clone(&name),
                    at: Box::new(written.origin),
                };
                source.push(Written::new(key, written.value, origin));
            }
            (_, None) => {
                warnings.push(written.warning(Concern::Unknown));
                misspelt = true;
            }
        }
    }

    let mut idle =
        |why: &str| warnings.push(Warning::no_effect(&origin, &format!("{RULES}{name}"), why));
    if misspelt {
        // Without the pattern that was meant, the rule would reach jobs that it was not meant for.
        idle("a rule with an unknown field is not applied");
        return Ok(None);
    }
    if cluster.is_none() && job.is_none() {
        let problem = format!(
            "rule `{}` needs a `cluster` or a `job` pattern; \"*\" matches all",
            printable(&name)
        );
        return Err(ConfigError::Malformed { origin, problem });
    }
    let pattern = |written: &Option<Written<'_>>| {
        WildMatch::new(written.as_ref().map_or("*", |written| written.value))
    };
    let cluster_pattern = pattern(&cluster);
    let mut names = clusters.keys().map(ClusterId::as_str).chain([CLUSTER]);
    if from_file.is_empty() && from_flags.is_empty() {
        idle("it sets nothing under `config`");
    } else if !clusters.is_empty() && !names.any(|name| cluster_pattern.matches(name)) {
        idle("its `cluster` pattern matches no cluster");
    }

    let mut keys = Layer::read(from_file, Owner::Job, warnings);
    keys.cover(&Layer::read(from_flags, Owner::Job, warnings));
    Ok(Some(Rule {
        name,
        cluster: cluster_pattern,
        job: pattern(&job),
        patterns: cluster.iter().chain(&job).map(Written::entry).collect(),
        keys,
    }))
}
