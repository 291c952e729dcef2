//! Clusters that were added or removed while Weir ran.
//!
//! These changes are stored, and win over the file and the flags, so that a restart with the old
//! command line neither drops an added cluster nor brings back a removed one.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use url::Url;

use super::clusters::{self, address};
use super::layer::Written;
use super::lookup::CLUSTERS;
use super::{Access, Cluster, ConfigError, Origin, WeirConfig, printable};
use crate::id::ClusterId;

/// With these, the changes fit into one NATS message.
const MOST_ADDED: usize = 256;
const MOST_URL_BYTES: usize = 2048;

/// It holds credentials, so it has no `Debug`.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ClusterChanges {
    added: BTreeMap<ClusterId, Added>,
    removed: BTreeSet<ClusterId>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Added {
    url: String,
    elastic: Option<bool>,
}

impl ClusterChanges {
    /// A cluster that is there already may change its credentials and `elastic`, but not its address.
    pub fn add(
        &mut self,
        base: &WeirConfig,
        name: &str,
        url: &str,
        elastic: Option<bool>,
    ) -> Result<(), ConfigError> {
        let key = format!("{CLUSTERS}{name}.url");
        let written = Written::new(&key, url, Origin::Request);
        if url.len() > MOST_URL_BYTES || self.added.len() >= MOST_ADDED {
            return Err(written.invalid(format!(
                "at most {MOST_ADDED} clusters can be added, each with a URL of up to {MOST_URL_BYTES} bytes"
            )));
        }
        let url = clusters::check(name, &written)?;
        for (other, known) in &self.apply(base).clusters {
            let problem = match (other.as_str() == name, address(&known.url) == address(&url)) {
                (true, false) => {
                    "a cluster of that name has another address; remove it first".to_owned()
                }
                (false, true) => {
                    format!("cluster `{}` has the same URL", printable(other.as_str()))
                }
                _ => continue,
            };
            return Err(written.invalid(problem));
        }
        self.removed.remove(name);
        let as_configured = |known: &Cluster| known.url == url && elastic.is_none();
        if base.clusters.get(name).is_some_and(as_configured) {
            self.added.remove(name);
        } else {
            let url = url.into();
            self.added.insert(name.into(), Added { url, elastic });
        }
        Ok(())
    }

    pub fn remove(&mut self, base: &WeirConfig, name: &ClusterId) {
        self.added.remove(name);
        if base.clusters.contains_key(name) {
            self.removed.insert(name.clone());
        }
    }

    /// Drops the removals that `base` has caught up with, so that it may name those clusters again.
    pub fn settle(&mut self, base: &WeirConfig) {
        self.removed.retain(|name| base.clusters.contains_key(name));
    }

    pub fn has_added(&self, name: &ClusterId) -> bool {
        self.added.contains_key(name)
    }

    /// The configuration in force.
    pub fn apply(&self, base: &WeirConfig) -> WeirConfig {
        let mut config = base.clone();
        config
            .clusters
            .retain(|name, _| !self.removed.contains(name));
        for (name, added) in &self.added {
            let Ok(url) = Url::parse(&added.url) else {
                continue;
            };
            // A token goes only to the address that it was configured for.
            let twin = base
                .clusters
                .values()
                .find(|known| address(&known.url) == address(&url));
            let same_scheme = twin.filter(|twin| twin.url.scheme() == url.scheme());
            let cluster = Cluster {
                elastic: (added.elastic.or(twin.map(|twin| twin.elastic))).unwrap_or(base.elastic),
                access: same_scheme.map_or_else(Access::default, |twin| twin.access.clone()),
                url,
            };
            config
                .clusters
                .retain(|_, known| address(&known.url) != address(&cluster.url));
            config.clusters.insert(name.clone(), cluster);
        }
        config
    }

    /// One line for each cluster of `base` that is not watched as it says.
    pub fn overrides(&self, base: &WeirConfig) -> Vec<String> {
        let in_force = self.apply(base).clusters;
        let differing = base
            .clusters
            .iter()
            .filter(|&(name, cluster)| in_force.get(name) != Some(cluster));
        differing
            .map(|(name, _)| format!(
                "cluster `{}` was changed with `weir clusters`, which wins over the file and the flags; adding it with its configured URL undoes that",
                printable(name.as_str())
            ))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn flags(flink: &[&str]) -> WeirConfig {
        let flink: Vec<_> = flink.iter().map(|&flag| flag.to_owned()).collect();
        WeirConfig::new(None, &[], &flink).unwrap()
    }

    fn watched(changes: &ClusterChanges, base: &WeirConfig) -> Vec<String> {
        let clusters = changes.apply(base).clusters.into_iter();
        clusters
            .map(|(name, cluster)| format!("{name}={}", cluster.shown_url()))
            .collect()
    }

    #[test]
    fn changes_outlive_a_restart_with_the_old_flags() {
        let (base, mut changes) = (flags(&["old=old:1"]), ClusterChanges::default());
        changes
            .add(&base, "new", "http://ann:secret@new:1", None)
            .unwrap();
        changes.remove(&base, &"old".into());
        changes.settle(&base);
        assert_eq!(watched(&changes, &base), ["new=http://new:1/"]);
        assert_eq!(changes.overrides(&base).len(), 1);

        changes.settle(&flags(&[]));
        assert_eq!(watched(&changes, &base).len(), 2);
    }

    #[test]
    fn no_cluster_is_watched_twice_or_moved_by_accident() {
        let (base, mut changes) = (flags(&["a=host:1"]), ClusterChanges::default());
        for (name, url) in [
            ("b", "ann:secret@host:1"),
            ("a", "ann:secret@host:2"),
            ("c/d", "host:3"),
            ("e", "ftp://ann:secret@host"),
        ] {
            let error = changes.add(&base, name, url, None).unwrap_err().to_string();
            assert!(!error.contains("secret"), "{error}");
        }
        changes.add(&base, "b", "host:2", None).unwrap();
        assert_eq!(
            watched(&changes, &flags(&["c=host:2"])),
            ["b=http://host:2/"]
        );
    }

    #[test]
    fn a_configured_token_does_not_follow_its_name_to_another_address() {
        let token = [("weir.clusters.a.token".to_owned(), "secret".to_owned())];
        let base = WeirConfig::new(None, &token, &["a=host:1".to_owned()]).unwrap();
        let mut changes = ClusterChanges::default();
        changes.remove(&base, &"a".into());
        changes.add(&base, "a", "elsewhere:1", None).unwrap();
        assert_eq!(changes.apply(&base).clusters["a"].access, Access::default());
    }
}
