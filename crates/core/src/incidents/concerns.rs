//! What the planner finds that is worth an alert, though nothing has failed.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use serde::Serialize;

use crate::reason::{Reason, seconds};
use crate::scaling::Assessment;
use crate::time::{Roughly, Time};

/// A concern has to last, or to stay away, for this many assessments in a row.
const STEADY_FOR: u32 = 6;
/// The alert of a concern that is not repeated ends by itself.
pub(super) const REPEAT_AFTER: Duration = Duration::from_mins(5);
/// The reasons of an assessment that say that a job needs more than it may have.
const AT_CEILING: [&str; 3] = ["limited", "no_free_slots", "at_quota"];

#[derive(Serialize)]
#[serde(tag = "code", rename_all = "snake_case")]
enum Concern<'a> {
    LagObjectiveBroken {
        #[serde(rename = "lag_s", serialize_with = "seconds")]
        lag: Duration,
        #[serde(rename = "objective_s", serialize_with = "seconds")]
        objective: Duration,
    },
    AtCeiling {
        because: &'a Reason,
    },
}

impl fmt::Display for Concern<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::LagObjectiveBroken { lag, objective } => write!(
                f,
                "it lags by {}, and its objective is {}",
                Roughly(*lag),
                Roughly(*objective)
            ),
            Self::AtCeiling { because } => because.fmt(f),
        }
    }
}

/// The planner's concerns about one job.
#[derive(Clone, Debug, Default)]
pub struct Concerns {
    raised: BTreeMap<String, Reason>,
    /// For how many assessments each concern has been other than `raised` has it.
    differing: BTreeMap<String, u32>,
    told: Time,
}

impl Concerns {
    /// Returns all that stand, if they have changed or are due to be repeated.
    pub fn weigh(
        &mut self,
        assessment: &Assessment,
        objective: Option<Duration>,
        now: Time,
    ) -> Option<Vec<Reason>> {
        // While nothing is measured, as after a restart, a concern neither comes nor goes.
        if assessment.vertices.is_empty() && assessment.lag.is_none() {
            return None;
        }
        self.weigh_findings(&assessment.reason, assessment.lag, objective, now)
    }

    pub(super) fn weigh_findings(
        &mut self,
        because: &Reason,
        lag: Option<Duration>,
        objective: Option<Duration>,
        now: Time,
    ) -> Option<Vec<Reason>> {
        let late = lag.zip(objective).filter(|(lag, most)| lag > most);
        let late = late.map(|(lag, objective)| Concern::LagObjectiveBroken { lag, objective });
        let capped = AT_CEILING
            .contains(&&*because.code)
            .then_some(Concern::AtCeiling { because });
        let found = [late, capped]
            .into_iter()
            .flatten()
            .map(|it| Reason::of(&it));
        let mut found: BTreeMap<_, _> = found.map(|it| (it.code.clone(), it)).collect();

        let codes: Vec<_> = self.raised.keys().chain(found.keys()).cloned().collect();
        let (before, mut changed) = (std::mem::take(&mut self.differing), false);
        for code in codes {
            let polls = before.get(&code).map_or(1, |polls| polls + 1);
            match (self.raised.contains_key(&code), found.get(&code)) {
                (true, Some(reason)) => drop(self.raised.insert(code, reason.clone())),
                _ if polls < STEADY_FOR => drop(self.differing.insert(code, polls)),
                _ => {
                    self.raised.remove(&code);
                    self.raised.extend(found.remove_entry(&code));
                    changed = true;
                }
            }
        }
        let due = !self.raised.is_empty() && now.since(self.told) >= REPEAT_AFTER;
        (changed || due).then(|| {
            self.told = now;
            self.raised.values().cloned().collect()
        })
    }
}
