//! TaskManagers whose heartbeats have stopped. Flink itself waits 50 s for them.

use super::REPEAT_AFTER;
use super::symptom::{Diagnosis, Symptom, short_name};
use crate::time::Time;
use crate::vitals::Roster;

const MOST_NAMED: usize = 10;

/// What the detector knows of one cluster.
#[derive(Clone, Debug, Default)]
pub struct Heartbeats {
    /// When it last said that one is silent, unless it has taken that back.
    reported: Option<Time>,
}

impl Heartbeats {
    pub fn examine(&mut self, roster: &Roster, now: Time) -> Option<Diagnosis> {
        let longest = roster.silent().filter_map(|it| it.heartbeat_age).max();
        let symptom = match (longest, self.reported) {
            (None, None) => return None,
            (Some(_), Some(at)) if now.since(at) < REPEAT_AFTER => return None,
            (None, Some(_)) => Symptom::HeartbeatsResumed,
            (Some(silent), _) => {
                let named = roster.silent().take(MOST_NAMED);
                Symptom::SilentTaskmanagers {
                    taskmanagers: named.map(|it| short_name(&it.id)).collect(),
                    count: roster.silent().count(),
                    silent,
                }
            }
        };
        self.reported = longest.map(|_| now);
        Some(symptom.diagnosis("".into(), Vec::new(), now))
    }

    pub fn any_silent(&self) -> bool {
        self.reported.is_some()
    }
}
