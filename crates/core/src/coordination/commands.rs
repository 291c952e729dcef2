//! What all commands share, for Flink jobs and worker jobs. One that is refused changes nothing.

use std::fmt;

use super::blocker::Blocker;
use super::fleet::{Fleet, Moment, Scene};
use super::job::{Job, Mode};
use crate::id::JobId;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CommandError {
    #[error("no job is called {0}")]
    NoSuchJob(String),
    /// The request is wrong in itself.
    #[error("{0}")]
    Invalid(String),
    /// The request does not suit the job as it stands.
    #[error("{0}")]
    Refused(String),
}

impl CommandError {
    pub(super) fn invalid(error: impl fmt::Display) -> Self {
        Self::Invalid(error.to_string())
    }
}

pub(super) fn refused(verb: &str, id: &JobId, why: impl fmt::Display) -> CommandError {
    CommandError::Refused(format!("cannot {verb} {id}: {why}"))
}

/// The guards that a person has chosen to lift.
#[derive(Clone, Copy, Debug, Default)]
pub struct Consent {
    /// Act on a job that is only advised.
    pub force: bool,
    pub discard_state: bool,
}

impl Consent {
    /// Refuses to act on a job that is only advised, unless forced.
    pub(super) fn check(self, verb: &str, id: &JobId, mode: Mode) -> Result<(), CommandError> {
        if mode == Mode::Advised && !self.force {
            let why = format!("{}; `--force` acts this once", Blocker::OnlyAdvised);
            return Err(refused(verb, id, why));
        }
        Ok(())
    }
}

impl Fleet {
    pub(super) fn command<T>(
        &mut self,
        id: &JobId,
        run: impl FnOnce(&mut Job, &Scene) -> Result<T, CommandError>,
    ) -> Result<T, CommandError> {
        self.edit(id, run)
            .unwrap_or_else(|| Err(CommandError::NoSuchJob(id.to_string())))
    }
}

impl Job {
    pub(super) fn refuse(&self, verb: &str, why: impl fmt::Display) -> CommandError {
        refused(verb, &self.id, why)
    }

    pub(super) fn check_consent(
        &self,
        verb: &str,
        consent: Consent,
        scene: &Scene,
    ) -> Result<(), CommandError> {
        consent.check(verb, &self.id, self.mode(scene))
    }

    pub(super) fn check_heard(
        &self,
        verb: &str,
        scene: &Scene,
        at: &Moment,
    ) -> Result<(), CommandError> {
        scene
            .silence(at.now)
            .map_or(Ok(()), |silence| Err(self.refuse(verb, silence)))
    }
}
