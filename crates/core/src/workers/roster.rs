//! The failure-detector's verdict on every worker.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::protocol::WorkerId;
use crate::observation::ClusterView;
use crate::reason::Reason;
use crate::time::{Roughly, Time};

/// A later roster replaces an earlier one whole, so a lost one costs only a moment.
#[derive(Clone, Debug, PartialEq)]
pub struct Roster {
    pub version: RosterVersion,
    /// Every lease from before this detector's time has run out, so a worker that is not listed
    /// has none.
    pub complete: bool,
    pub members: Vec<Member>,
}

impl Roster {
    /// The workers as a cluster. The coordinator knows better which slots are free, and checks
    /// again before it acts.
    pub fn view(&self, slots_taken: u32) -> ClusterView {
        let ready = || (self.members.iter()).filter(|member| member.standing == Standing::Trusted);
        let slots_total: u32 = ready().map(|member| member.slots).sum();
        ClusterView {
            roster: None,
            refuses_jars: false,
            flink_version: String::new(),
            taskmanagers: ready().count() as u32,
            slots_total,
            slots_free: slots_total.saturating_sub(slots_taken),
            jobs: Vec::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RosterVersion {
    /// Rises with each start of the detector.
    pub epoch: u64,
    pub sequence: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub id: WorkerId,
    pub slots: u32,
    pub standing: Standing,
    /// When it came into that standing.
    pub since: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "code", rename_all = "snake_case")]
pub enum Standing {
    Trusted,
    Leaving,
    /// A suspect: by its own history, a silence this long has a chance of 10 to the `-phi`.
    Silent {
        silent_ms: u64,
        phi: f64,
    },
    /// A suspect: its stream has closed.
    Disconnected,
    /// A suspect through no fault of its own: its gateway is not heard.
    Unheard,
    /// Nothing that needs its lease runs any more.
    Lost {
        cause: LossCause,
        silent_ms: u64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LossCause {
    Died,
    /// Its lease ran out while Weir was listening.
    Silent,
    /// Its lease ran out while Weir was paused, down or cut off from its bus.
    Outage,
    Left,
}

impl Member {
    /// Its standing, in a sentence that names it.
    pub fn reason(&self) -> Reason {
        let state = match self.standing {
            Standing::Trusted => "ready",
            Standing::Leaving => "leaving",
            Standing::Lost { .. } => "lost",
            _ => "suspect",
        };
        Reason {
            text: format!("worker {} is {state}: {}", self.id.name, self.standing),
            ..Reason::of(&self.standing)
        }
    }
}

impl Standing {
    pub fn is_suspect(self) -> bool {
        matches!(
            self,
            Self::Silent { .. } | Self::Disconnected | Self::Unheard
        )
    }

    pub fn is_lost(self) -> bool {
        matches!(self, Self::Lost { .. })
    }
}

impl fmt::Display for LossCause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Died => "died",
            Self::Silent => "fell silent until its lease ran out",
            Self::Outage => "lost its lease while Weir was away",
            Self::Left => "was shut down",
        })
    }
}

impl fmt::Display for Standing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Trusted => f.write_str("its heartbeats are on time"),
            Self::Leaving => f.write_str("it is shutting down"),
            Self::Silent { silent_ms, phi } => {
                let silent = Roughly(Duration::from_millis(silent_ms));
                write!(f, "it had sent no heartbeat for {silent} (phi {phi:.0})")
            }
            Self::Disconnected => f.write_str("its connection has closed"),
            Self::Unheard => f.write_str("Weir does not hear the gateway that it came through"),
            Self::Lost { cause, .. } => write!(f, "it {cause}"),
        }
    }
}
