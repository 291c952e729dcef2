//! The Flink clusters that Weir watches.

use std::collections::BTreeMap;
use std::path::PathBuf;

use url::Url;

use super::kind::{FromValue, Kind};
use super::layer::Written;
use super::lookup::CLUSTERS;
use super::{Concern, ConfigError, Entry, Origin, Secret, Warning, printable};
use crate::id::ClusterId;
use crate::job_file::check_name;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cluster {
    pub url: Url,
    /// It starts TaskManagers on demand, so a job may grow past the free slots.
    pub elastic: bool,
    pub access: Access,
}

impl Cluster {
    /// Without its user and password.
    pub fn shown_url(&self) -> String {
        format!(
            "{}://{}",
            self.url.scheme(),
            &self.url[url::Position::BeforeHost..]
        )
    }
}

/// What it takes to be let in, besides the user and password that a URL may hold.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Access {
    pub token: Option<Secret<String>>,
    pub token_file: Option<PathBuf>,
    pub ca_file: Option<PathBuf>,
    pub identity_file: Option<PathBuf>,
}

pub(super) type Clusters = BTreeMap<ClusterId, Cluster>;

/// Reads `weir.clusters.*`, given as name, field and key, and then the `--flink` flags.
pub(super) fn read(
    keys: Vec<(&str, &str, Written<'_>)>,
    flags: &[String],
    elastic_default: bool,
    warnings: &mut Vec<Warning>,
) -> Result<(Clusters, Vec<Entry>), ConfigError> {
    let (mut urls, mut elastic) = (BTreeMap::new(), BTreeMap::new());
    let mut access = BTreeMap::new();
    for (name, field, written) in keys {
        match field {
            "url" => drop(urls.insert(name.to_owned(), written)),
            "elastic" => drop(elastic.insert(name, written)),
            "token" | "token-file" | "ca-file" | "identity-file" => {
                drop(access.insert((name.to_owned(), field), written))
            }
            _ => warnings.push(written.warning(Concern::Unknown)),
        }
    }
    for flag in flags {
        let (name, written) = read_flag(flag)?;
        let earlier = urls.insert(name.clone(), written.clone());
        if earlier.is_some_and(|earlier| earlier.origin == Origin::FlinkFlag) {
            return Err(written.invalid(format!("two clusters are called `{}`", printable(&name))));
        }
    }

    let (mut clusters, mut entries, mut addresses) = (Clusters::new(), Vec::new(), BTreeMap::new());
    for (name, written) in urls {
        let url = check(&name, &written)?;
        // Weir would see each job twice, and act on it twice.
        if let Some(other) = addresses.insert(address(&url), name.clone()) {
            return Err(
                written.invalid(format!("cluster `{}` has the same URL", printable(&other)))
            );
        }
        entries.push(Entry {
            key: format!("{CLUSTERS}{name}.url"),
            ..written.entry()
        });
        let mut given = |field| {
            let written = access.remove(&(name.clone(), field))?;
            entries.push(written.entry());
            Some(written.value.to_owned()).filter(|value| !value.is_empty())
        };
        let mut cluster = Cluster {
            url,
            elastic: elastic_default,
            access: Access {
                token: given("token").map(Secret),
                token_file: given("token-file").map(PathBuf::from),
                ca_file: given("ca-file").map(PathBuf::from),
                identity_file: given("identity-file").map(PathBuf::from),
            },
        };
        if let Some(written) = elastic.remove(name.as_str()) {
            let flag = Kind::Flag
                .parse(written.value)
                .map_err(|problem| written.invalid(problem))?;
            cluster.elastic = bool::from_value(&flag) == Some(true);
            entries.push(written.entry());
        }
        clusters.insert(name.into(), cluster);
    }
    let orphans = elastic.values().chain(access.values());
    warnings.extend(orphans.map(|written| {
        Warning::no_effect(
            &written.origin,
            written.key,
            "no cluster of that name has a URL",
        )
    }));
    Ok((clusters, entries))
}

/// Checks a cluster's name, and reads its URL.
pub(super) fn check(name: &str, url: &Written<'_>) -> Result<Url, ConfigError> {
    if name.contains('/') || check_name(name).is_err() {
        return Err(
            url.invalid("a cluster's name is 1 to 256 bytes, with no `/` or control character")
        );
    }
    if name == crate::workers::CLUSTER {
        return Err(url.invalid("`workers` stands for Weir's own workers; choose another name"));
    }
    parse_url(url)
}

/// Reads `URL` or `NAME=URL`.
fn read_flag(flag: &str) -> Result<(String, Written<'_>), ConfigError> {
    let named = flag
        .split_once('=')
        .filter(|(name, _)| !name.contains("://"));
    let written = Written::new("url", named.map_or(flag, |(_, url)| url), Origin::FlinkFlag);
    let name = match named {
        Some((name, _)) => name.trim().to_owned(),
        None => address(&parse_url(&written)?).replace('/', "-"),
    };
    Ok((name, written))
}

fn parse_url(written: &Written<'_>) -> Result<Url, ConfigError> {
    let scheme = if written.value.contains("://") {
        ""
    } else {
        "http://"
    };
    let mut url = Url::parse(&format!("{scheme}{}", written.value))
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https") && url.query().is_none())
        .ok_or_else(|| written.invalid(Kind::Url.expectation()))?;
    // An address copied from Flink's web page ends in `#/overview`.
    url.set_fragment(None);
    Ok(url)
}

/// `host:port`, and the path if there is one.
pub(super) fn address(url: &Url) -> String {
    let host = url.host_str().unwrap_or_default();
    let port = url.port_or_known_default().unwrap_or_default();
    format!("{host}:{port}{}", url.path().trim_end_matches('/'))
}
