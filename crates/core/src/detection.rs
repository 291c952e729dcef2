//! Whether a run of a job is over, and not by anyone's wish.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::health::Health;
use crate::id::FlinkJobId;
use crate::observation::{Checkpoints, Failure, JobObservation, RunState};
use crate::time::Time;

/// A JobManager that has just taken over lists its jobs only once it has recovered them, and a
/// listing may be older than a submission, so one absence proves nothing.
const ABSENCES_TO_VANISH: u32 = 3;
/// A verdict is repeated for as long as the job's state does not show it, in case NATS lost it.
const REPEAT_AFTER: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "code", rename_all = "snake_case")]
pub enum Verdict {
    #[serde(rename = "run_failed")]
    Failed {
        run: FlinkJobId,
        #[serde(flatten)]
        failure: Failure,
        #[serde(skip)]
        checkpoints: Option<Checkpoints>,
    },
    #[serde(rename = "run_vanished")]
    Vanished { run: FlinkJobId },
}

impl Verdict {
    pub fn run(&self) -> &FlinkJobId {
        match self {
            Self::Failed { run, .. } | Self::Vanished { run } => run,
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Failed { failure, .. } => {
                write!(f, "Flink gave up on the job: {}", failure.cause)
            }
            Self::Vanished { run } => {
                write!(f, "the cluster answers, but no longer lists run {run}")
            }
        }
    }
}

/// What the detector remembers of a job whose run the coordinator takes to be under way.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Watch {
    pub health: Health,
    reported: Option<(FlinkJobId, Time)>,
    #[serde(skip)]
    absent: Option<(FlinkJobId, u32)>,
}

impl Watch {
    pub fn on_run(&mut self, seen: &JobObservation, now: Time) -> Option<Verdict> {
        let failure = seen
            .failure
            .clone()
            .filter(|_| seen.state == RunState::Failed)?;
        self.report(
            Verdict::Failed {
                run: seen.run.clone(),
                failure,
                checkpoints: seen.checkpoints.clone(),
            },
            now,
        )
    }

    /// Takes in whether a cluster that answered lists the run. Silence says nothing about it.
    pub fn on_listing(&mut self, run: &FlinkJobId, listed: bool, now: Time) -> Option<Verdict> {
        let before = self
            .absent
            .take()
            .filter(|(absent, _)| absent == run)
            .map_or(0, |(_, absences)| absences);
        if listed {
            return None;
        }
        let absences = before.saturating_add(1);
        self.absent = Some((run.clone(), absences));
        if absences < ABSENCES_TO_VANISH {
            return None;
        }
        self.report(Verdict::Vanished { run: run.clone() }, now)
    }

    fn report(&mut self, verdict: Verdict, now: Time) -> Option<Verdict> {
        if self
            .reported
            .as_ref()
            .is_some_and(|(run, at)| run == verdict.run() && now.since(*at) < REPEAT_AFTER)
        {
            return None;
        }
        self.reported = Some((verdict.run().clone(), now));
        Some(verdict)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_absences_in_a_row_make_a_run_vanish() {
        let (mut watch, run) = (Watch::default(), FlinkJobId::from("a"));
        let verdicts = [false, false, true, false, false, false]
            .map(|listed| watch.on_listing(&run, listed, Time::default()));
        assert_eq!(verdicts.iter().position(Option::is_some), Some(5));
    }

    #[test]
    fn a_new_run_starts_with_no_absences() {
        let mut watch = Watch::default();
        let verdicts =
            ["a", "a", "b"].map(|run| watch.on_listing(&run.into(), false, Time::default()));
        assert_eq!(verdicts, [None, None, None]);
    }

    #[test]
    fn a_verdict_that_had_no_effect_is_repeated_later() {
        let (mut watch, run) = (Watch::default(), FlinkJobId::from("a"));
        let at = [0, 10, 20, 30, 49, 50].map(|secs| {
            watch
                .on_listing(&run, false, Time::from_secs(secs))
                .is_some()
        });
        assert_eq!(at, [false, false, true, false, false, true]);
    }
}
