//! Where a setting came from, and what can be wrong with it.

use std::fmt;
use std::sync::Arc;

use super::lookup;

/// The most characters of a user's text that a message repeats.
const MAX_SHOWN: usize = 200;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    Default,
    File {
        name: Arc<str>,
        line: usize,
    },
    /// `--set`
    Set,
    /// `--flink`
    FlinkFlag,
    /// A call of the API.
    Request,
    /// A rule, which was itself written `at` a line or in a flag.
    Rule {
        name: Arc<str>,
        at: Box<Origin>,
    },
    /// The job's own keys.
    Job,
    /// The `cluster_config` of a what-if case.
    Cluster,
    /// Reported by the job's cluster.
    Flink,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Default => f.write_str("default"),
            Self::File { name, line } => write!(f, "{} line {line}", printable(name)),
            Self::Set => f.write_str("--set"),
            Self::FlinkFlag => f.write_str("--flink"),
            Self::Request => f.write_str("the request"),
            Self::Rule { name, at } => write!(f, "rule {} ({at})", printable(name)),
            Self::Job => f.write_str("job"),
            Self::Cluster => f.write_str("cluster"),
            Self::Flink => f.write_str("Flink"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ConfigError {
    /// The text does not have the shape that it needs.
    #[error("{origin}: {problem}")]
    Malformed { origin: Origin, problem: String },
    #[error(
        "{origin}: `{}` cannot be `{}`: {problem}",
        printable(key),
        printable(value)
    )]
    Invalid {
        origin: Origin,
        key: String,
        value: String,
        problem: String,
    },
}

impl ConfigError {
    pub(crate) fn at_line(name: &Arc<str>, line: usize, problem: impl Into<String>) -> Self {
        let name = Arc::clone(name);
        Self::Malformed {
            origin: Origin::File { name, line },
            problem: problem.into(),
        }
    }

    pub(super) fn invalid(
        origin: &Origin,
        key: &str,
        value: &str,
        problem: impl Into<String>,
    ) -> Self {
        Self::Invalid {
            origin: origin.clone(),
            key: key.to_owned(),
            value: lookup::shown_value(key, value),
            problem: problem.into(),
        }
    }
}

/// A key that does not do what its author is likely to expect. It never holds a value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Warning {
    pub origin: Origin,
    pub key: String,
    pub concern: Concern,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Concern {
    /// No such key exists. The message names the nearest one.
    Unknown,
    /// Flink's autoscaler has this setting, and Weir does not.
    Unsupported,
    /// It has no effect, for this reason.
    NoEffect(String),
    /// Weir reads what was meant, and Flink would not, for this reason.
    FlinkMisreads(&'static str),
    /// It is valid only under the older restart defaults. This is the problem under the newer.
    NeedsOlderDefaults(String),
}

impl Warning {
    pub(crate) fn new(origin: &Origin, key: &str, concern: Concern) -> Self {
        Self {
            origin: origin.clone(),
            key: key.to_owned(),
            concern,
        }
    }

    pub(crate) fn no_effect(origin: &Origin, key: &str, why: impl Into<String>) -> Self {
        Self::new(origin, key, Concern::NoEffect(why.into()))
    }

    /// For a foreign key in a place that only Weir reads.
    pub(super) fn not_ours(origin: &Origin, key: &str) -> Self {
        Self::no_effect(origin, key, "it is not a setting of Weir's")
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: `{}` ", self.origin, printable(&self.key))?;
        match &self.concern {
            Concern::Unknown => {
                let nearest = printable(&lookup::nearest_key(&self.key));
                write!(f, "is unknown and ignored; the nearest key is `{nearest}`")
            }
            Concern::Unsupported => {
                f.write_str("is ignored: Weir does not support this setting of Flink's autoscaler")
            }
            Concern::NeedsOlderDefaults(problem) => write!(
                f,
                "is refused for jobs on Flink 1.19 or later, where {problem}"
            ),
            Concern::NoEffect(why) => write!(f, "has no effect: {why}"),
            Concern::FlinkMisreads(why) => write!(f, "is read as it was meant, but Flink {why}"),
        }
    }
}

/// A user's text made fit for a terminal: short, with control and invisible characters escaped.
pub fn printable(text: &str) -> String {
    let mut shown = String::new();
    for (index, c) in text.chars().enumerate() {
        match c {
            _ if index == MAX_SHOWN => return shown + "...",
            '"' | '\'' | '\\' => shown.push(c),
            _ => shown.extend(c.escape_debug()),
        }
    }
    shown
}
