//! What the coordinator knows of a cluster. None of it is stored: old news must not drive actions.

use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

use serde::Serialize;

use super::blocker::Blocker;
use super::brake::Action;
use super::outage::Outlook;
use crate::id::{ClusterId, FlinkJobId, JobId};
use crate::observation::ClusterView;
use crate::time::{Roughly, Time};

/// How many polls may go missing before what the last one said is no longer trusted.
const POLLS_TRUSTED: u32 = 3;
/// Added to that, for a poll that waits on a slow JobManager.
const SLOW_POLL: Duration = Duration::from_secs(20);

/// Why nothing current is known about a cluster.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "code", rename_all = "snake_case")]
pub enum Silence {
    NotConfigured {
        cluster: ClusterId,
    },
    NotYetPolled {
        cluster: ClusterId,
    },
    NoPolls {
        cluster: ClusterId,
        since: Time,
        silent_s: u64,
    },
    NoAnswer {
        cluster: ClusterId,
        error: String,
    },
}

impl fmt::Display for Silence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotConfigured { cluster } => {
                write!(f, "cluster {cluster} is not in Weir's configuration")
            }
            Self::NotYetPolled { cluster } => write!(
                f,
                "the metrics-collector has not reported on cluster {cluster} yet"
            ),
            Self::NoPolls {
                cluster, silent_s, ..
            } => write!(
                f,
                "the metrics-collector has not reported on cluster {cluster} for {}",
                Roughly(Duration::from_secs(*silent_s))
            ),
            Self::NoAnswer { cluster, error } => {
                write!(f, "cluster {cluster} does not answer: {error}")
            }
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Cluster {
    /// When the last poll came in, and its error if it had one.
    heard: Option<(Time, Option<String>)>,
    pub(super) flink_version: Option<String>,
    pub(super) refuses_jars: bool,
    /// The free slots, less those that recoveries and rescales under way have a claim to.
    spare_slots: u32,
    slots_per_taskmanager: u32,
    /// The job of each current run.
    pub(super) runs: HashMap<FlinkJobId, JobId>,
    pub(super) actions: HashMap<JobId, Action>,
    pub(super) outlook: Outlook,
}

impl Cluster {
    pub(super) fn hear(&mut self, answer: &Result<ClusterView, String>, now: Time) {
        self.heard = Some((now, answer.as_ref().err().cloned()));
        if let Ok(view) = answer {
            self.flink_version = Some(view.flink_version.clone());
            self.refuses_jars = view.refuses_jars;
            self.spare_slots = view.slots_free;
            self.slots_per_taskmanager = view.slots_per_taskmanager();
        }
    }

    pub(super) fn forget_polls(&mut self) {
        self.heard = None;
    }

    pub(super) fn silence(
        &self,
        id: &ClusterId,
        poll_interval: Duration,
        now: Time,
    ) -> Option<Silence> {
        let trusted_for = poll_interval
            .saturating_mul(POLLS_TRUSTED)
            .saturating_add(SLOW_POLL);
        match &self.heard {
            None => Some(Silence::NotYetPolled {
                cluster: id.clone(),
            }),
            Some((at, _)) if now.since(*at) > trusted_for => Some(Silence::NoPolls {
                cluster: id.clone(),
                since: *at,
                silent_s: now.since(*at).as_secs(),
            }),
            Some((_, error)) => error.clone().map(|error| Silence::NoAnswer {
                cluster: id.clone(),
                error,
            }),
        }
    }

    /// Sets slots aside until the next poll, whether they are free or not.
    pub(super) fn claim(&mut self, slots: u32) {
        self.spare_slots = self.spare_slots.saturating_sub(slots);
    }

    pub(super) fn has_spare(&self, wanted: u32) -> Result<(), Blocker> {
        if wanted <= self.spare_slots {
            return Ok(());
        }
        let taskmanagers = (wanted - self.spare_slots).div_ceil(self.slots_per_taskmanager.max(1));
        Err(Blocker::NoSlots {
            wanted,
            free: self.spare_slots,
            taskmanagers,
        })
    }
}
