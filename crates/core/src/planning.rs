//! Which of a job's assessments are worth a proposal, or a commit. Most polls call for neither.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::coordination::JobState;
use crate::graph::Parallelism;
use crate::id::JobId;
use crate::incidents::Kind;
use crate::rota;
use crate::scaling::{Assessment, JobView, Profile, Scaler};
use crate::time::Time;

/// A proposal that has had no effect by then was lost, or found its slots taken.
const PROPOSE_AGAIN_AFTER: Duration = Duration::from_secs(30);
/// Advice follows the load, and each change of it would otherwise be an event.
const ADVISE_AGAIN_AFTER: Duration = Duration::from_mins(15);
/// A job on the edge between two reasons must not cost a commit at each poll.
const COMMIT_NEW_REASON_AFTER: Duration = Duration::from_mins(1);
/// The most learning that a crash loses.
const COMMIT_EVERY: Duration = Duration::from_mins(10);

/// What the coordinator would do with a proposal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reception {
    Act,
    Advise,
    /// Nothing: the job is being rescaled or restarted.
    Busy,
}

impl Reception {
    pub fn of(state: Option<JobState>, incident: Option<Kind>, may_rescale: bool) -> Self {
        if state != Some(JobState::Running) || incident.is_some_and(Kind::holds_planner) {
            Self::Busy
        } else if may_rescale {
            Self::Act
        } else {
            Self::Advise
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Nothing to store or send.
    Rest,
    /// Commit what was learned.
    Learn,
    /// Commit a new reason not to act.
    Hold,
    /// Commit, then propose this size.
    Propose(Parallelism),
}

/// The planner's record of one job.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Plan {
    scaler: Scaler,
    latest: Option<(Time, Assessment)>,
    proposed: Option<(Time, Parallelism, Reception)>,
    committed: Option<(Time, String)>,
}

impl Plan {
    pub fn latest(&self) -> Option<(Time, &Assessment)> {
        self.latest
            .as_ref()
            .map(|(at, assessment)| (*at, assessment))
    }

    pub fn profile(&self) -> Profile {
        self.scaler.profile()
    }

    pub fn step(&mut self, id: &JobId, job: &JobView<'_>, reception: Reception, now: Time) -> Step {
        let assessment = self.scaler.assess(job, now);
        let step = self.weigh(id, &assessment, reception, now);
        self.latest = Some((now, assessment));
        step
    }

    fn weigh(
        &mut self,
        id: &JobId,
        assessment: &Assessment,
        reception: Reception,
        now: Time,
    ) -> Step {
        let code = &assessment.reason.code;
        if reception == Reception::Busy {
            self.proposed = None;
        }
        let step = match (&assessment.proposal, &self.committed) {
            (Some(to), _) if self.is_news(to, reception, now) => {
                self.proposed = Some((now, to.clone(), reception));
                Step::Propose(to.clone())
            }
            (_, None) => Step::Hold,
            (_, Some((at, was))) if was != code && now.since(*at) >= COMMIT_NEW_REASON_AFTER => {
                Step::Hold
            }
            (_, Some((at, _))) if rota::is_due(id, COMMIT_EVERY, *at, now) => Step::Learn,
            _ => return Step::Rest,
        };
        self.committed = Some((now, code.clone()));
        step
    }

    fn is_news(&self, to: &Parallelism, reception: Reception, now: Time) -> bool {
        match (reception, &self.proposed) {
            (Reception::Busy, _) => false,
            (Reception::Act, Some((at, _, Reception::Act))) => {
                now.since(*at) >= PROPOSE_AGAIN_AFTER
            }
            (Reception::Advise, Some((at, was, Reception::Advise))) => {
                was != to && now.since(*at) >= ADVISE_AGAIN_AFTER
            }
            _ => true,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn proposals(steps: &[(i64, u32, Reception)]) -> Vec<i64> {
        let mut plan = Plan::default();
        let mut news = |&(secs, size, reception): &(i64, u32, Reception)| {
            let (to, now) = ([("v".into(), size)].into(), Time::from_secs(secs));
            let is_news = plan.is_news(&to, reception, now);
            if is_news {
                plan.proposed = Some((now, to, reception));
            }
            is_news.then_some(secs)
        };
        steps.iter().filter_map(&mut news).collect()
    }

    #[test]
    fn a_proposal_without_effect_is_repeated() {
        assert_eq!(
            proposals(&[0, 10, 20, 30].map(|secs| (secs, 4, Reception::Act))),
            [0, 30]
        );
    }

    #[test]
    fn advice_is_given_once_and_acted_on_as_soon_as_the_job_is_managed() {
        let advised = [(0, 4), (10, 5), (5000, 4), (5010, 5)]
            .map(|(secs, size)| (secs, size, Reception::Advise));
        assert_eq!(
            proposals(&[&advised[..], &[(5020, 5, Reception::Act)]].concat()),
            [0, 5010, 5020]
        );
    }
}
