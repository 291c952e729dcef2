//! The judges' verdicts.

use weir_core::coordination::Proposal;
use weir_core::detection::Verdict;
use weir_core::health::Diagnosis;
use weir_core::reason::Reason;

use crate::v1;
use crate::v1::event::Kind;
use crate::v1::failure_detected;
use crate::wire::{self, Invalid, required};

/// What a verdict event asks the coordinator to weigh.
pub enum Judgement {
    Failure(Verdict),
    Health(Diagnosis),
    Rescale(Proposal),
    Concerns(Vec<Reason>),
}

pub fn judgement(event: v1::Event) -> Result<Judgement, Invalid> {
    match required(event.kind, "kind")? {
        Kind::FailureDetected(detected) => Ok(Judgement::Failure(detected.try_into()?)),
        Kind::HealthDiagnosed(diagnosed) => {
            let what = required(event.reason, "reason")?.into();
            Ok(Judgement::Health(
                diagnosed.diagnosis(what, wire::time(event.time)),
            ))
        }
        Kind::ConcernsRaised(raised) => Ok(Judgement::Concerns(
            raised.concerns.into_iter().map(Into::into).collect(),
        )),
        Kind::RescaleProposed(proposed) => Ok(Judgement::Rescale(Proposal {
            run: proposed.run.into(),
            from: wire::parallelism(proposed.from),
            to: wire::parallelism(proposed.to),
            because: required(event.reason, "reason")?.into(),
            made: wire::time(event.time),
        })),
        Kind::JobChanged(_) | Kind::WorkerChanged(_) => {
            Err(Invalid("a change is not a verdict".to_owned()))
        }
    }
}

impl From<Verdict> for v1::FailureDetected {
    fn from(verdict: Verdict) -> Self {
        let run = verdict.run().to_string();
        let kind = match verdict {
            Verdict::Failed {
                failure,
                checkpoints,
                ..
            } => failure_detected::Kind::Failed(failure_detected::Failed {
                failure: Some(failure.into()),
                checkpoints: checkpoints.map(Into::into),
            }),
            Verdict::Vanished { .. } => {
                failure_detected::Kind::Vanished(failure_detected::Vanished {})
            }
        };
        Self {
            run,
            kind: Some(kind),
        }
    }
}

impl TryFrom<v1::FailureDetected> for Verdict {
    type Error = Invalid;

    fn try_from(detected: v1::FailureDetected) -> Result<Self, Invalid> {
        let run = detected.run.into();
        Ok(match required(detected.kind, "kind")? {
            failure_detected::Kind::Failed(failed) => Self::Failed {
                run,
                failure: required(failed.failure, "failure")?.try_into()?,
                checkpoints: failed.checkpoints.map(TryInto::try_into).transpose()?,
            },
            failure_detected::Kind::Vanished(_) => Self::Vanished { run },
        })
    }
}
