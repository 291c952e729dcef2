//! Which restart strategy applies to a job, and who applies it. A job has one budget.

use std::fmt;

use serde::{Serialize, Serializer};

use super::blocker::Blocker;
use super::fleet::Scene;
use super::job::Job;
use crate::config::{self, RestartLevel};
use crate::restart::Strategy;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "code", rename_all = "snake_case")]
pub(super) enum Restarts {
    /// From Weir's configuration. Flink restarts faster, so it is handed the strategy.
    HandedToFlink {
        #[serde(serialize_with = "as_text")]
        strategy: Strategy,
        /// Whether it is the job's own, and not the cluster default.
        own: bool,
    },
    /// From the job's `flink.configuration` alone.
    SetInFlink {
        #[serde(serialize_with = "as_text")]
        strategy: Strategy,
    },
    /// One in each place.
    FlinkThenWeir {
        #[serde(serialize_with = "as_text")]
        flink: Strategy,
        #[serde(serialize_with = "as_text")]
        strategy: Strategy,
    },
    /// None anywhere.
    Default {
        #[serde(serialize_with = "as_text")]
        strategy: Strategy,
    },
    /// The job was not submitted through Weir.
    UpToFlink,
}

fn as_text<S: Serializer>(strategy: &Strategy, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(strategy)
}

impl fmt::Display for Restarts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::HandedToFlink { strategy, own } => write!(
                f,
                "{strategy}, from {}; Flink applies it, and if Flink gives up the budget is spent",
                if *own {
                    "the job's config"
                } else {
                    "Weir's cluster default"
                }
            ),
            Self::SetInFlink { strategy } => {
                write!(
                    f,
                    "{strategy}, from flink.configuration; Flink applies it, and if Flink gives up the budget is spent"
                )
            }
            Self::FlinkThenWeir { flink, strategy } => {
                write!(
                    f,
                    "Flink follows {flink}; once it gives up, Weir resubmits under {strategy}"
                )
            }
            Self::Default { strategy } => {
                write!(
                    f,
                    "Flink follows its cluster's strategy; once it gives up, Weir resubmits under the default, {strategy}"
                )
            }
            Self::UpToFlink => {
                f.write_str("Flink follows the strategy that the job was started with")
            }
        }
    }
}

impl Restarts {
    /// The strategy under which Weir resubmits.
    pub(super) fn strategy(&self) -> Option<&Strategy> {
        match self {
            Self::HandedToFlink { strategy, .. }
            | Self::SetInFlink { strategy }
            | Self::FlinkThenWeir { strategy, .. }
            | Self::Default { strategy } => Some(strategy),
            Self::UpToFlink => None,
        }
    }

    /// The same, if Flink's own restarts are charged to it too.
    pub(super) fn shared_with_flink(&self) -> Option<&Strategy> {
        self.strategy()
            .filter(|_| matches!(self, Self::HandedToFlink { .. } | Self::SetInFlink { .. }))
    }

    /// Whether a person chose the strategy for this very job.
    pub(super) fn is_own(&self) -> bool {
        matches!(
            self,
            Self::HandedToFlink { own: true, .. }
                | Self::SetInFlink { .. }
                | Self::FlinkThenWeir { .. }
        )
    }
}

impl Job {
    pub(super) fn restarts(&self, scene: &Scene) -> Result<Restarts, Blocker> {
        let Some(spec) = &self.spec else {
            return Ok(Restarts::UpToFlink);
        };
        let settings = scene.settings(self)?;
        let in_flink = config::restart_strategy_in(&spec.configuration, scene.facts(self))
            .map_err(|error| Blocker::InvalidConfig {
                error: error.to_string(),
            })?;
        let strategy = settings.restart;
        Ok(match (in_flink, settings.restart_level) {
            (Some(flink), RestartLevel::Job) => Restarts::FlinkThenWeir { flink, strategy },
            (Some(strategy), _) => Restarts::SetInFlink { strategy },
            (None, RestartLevel::Default) => Restarts::Default { strategy },
            (None, level) => Restarts::HandedToFlink {
                strategy,
                own: level == RestartLevel::Job,
            },
        })
    }
}
