//! A person steers a Flink job: its mode and its size, a restart, or its end.

use super::blocker::Blocker;
use super::change::{Change, Steps};
use super::fleet::{Fleet, Moment, Scene};
use super::job::{Job, Mode, Phase};
use super::restore::StartFrom;
use crate::id::JobId;
use crate::observation::{Retention, RunState};

use super::commands::{CommandError, Consent};
use super::rescale_request::RescaleRequest;

impl Fleet {
    pub fn set_mode(&mut self, id: &JobId, mode: Mode, at: &Moment) -> Result<(), CommandError> {
        self.command(id, |job, _| {
            job.dirty |= std::mem::take(&mut job.yielded);
            // Going back to its size after a restart in place would be one more restart.
            job.dirty |= job.care.home.take_if(|_| mode == Mode::Advised).is_some();
            if job.mode.replace(mode) != Some(mode) {
                job.note(&Change::from(mode), at);
            }
            Ok(())
        })
    }

    pub fn rescale(
        &mut self,
        id: &JobId,
        request: &RescaleRequest,
        consent: Consent,
        at: &Moment,
    ) -> Result<(), CommandError> {
        let claimed = self.command(id, |job, scene| {
            job.rescale_on_request(request, consent, scene, at)
        })?;
        self.claim(id, claimed);
        Ok(())
    }

    pub fn restart(
        &mut self,
        id: &JobId,
        start_from: &StartFrom,
        consent: Consent,
        at: &Moment,
    ) -> Result<(), CommandError> {
        self.command(id, |job, scene| job.restart(start_from, consent, scene, at))
    }

    pub fn cancel(
        &mut self,
        id: &JobId,
        consent: Consent,
        at: &Moment,
    ) -> Result<(), CommandError> {
        self.command(id, |job, scene| job.cancel(consent, scene, at))
    }
}

impl Job {
    /// Returns the slots claimed.
    fn rescale_on_request(
        &mut self,
        request: &RescaleRequest,
        consent: Consent,
        scene: &Scene,
        at: &Moment,
    ) -> Result<u32, CommandError> {
        const VERB: &str = "rescale";
        self.check_consent(VERB, consent, scene)?;
        self.check_heard(VERB, scene, at)?;
        let open_to_it = matches!(self.phase, Phase::Watching | Phase::Rescaling { .. });
        if !open_to_it || self.run.state != Some(RunState::Running) {
            return Err(self.refuse(VERB, format!("it is {}", self.state())));
        }
        let to = request.size_for(&self.graph, &self.parallelism)?;
        self.rescales_in_place()
            .map_err(|blocker| self.refuse(VERB, blocker))?;
        if to == self.parallelism {
            if self.phase != Phase::Watching {
                self.enter(Phase::Withdrawing, &Change::RescaleCalledOff, at);
            }
            return Ok(0);
        }
        if !consent.discard_state {
            let kept = self.state_survives_restart(scene);
            kept.map_err(|blocker| {
                self.refuse(
                    VERB,
                    format!("{blocker}; `--discard-state` accepts the loss"),
                )
            })?;
        }
        let extra = self
            .room_for(&to, scene)
            .map_err(|blocker| self.refuse(VERB, blocker))?;
        let steps = Steps::between(&self.graph, &self.parallelism, &to);
        self.begin_probation(&to, false, scene, at.now);
        self.rescale(
            to,
            &Change::RescalingOnRequest { steps },
            scene.is_elastic(),
            at,
        );
        Ok(extra)
    }

    fn restart(
        &mut self,
        start_from: &StartFrom,
        consent: Consent,
        scene: &Scene,
        at: &Moment,
    ) -> Result<(), CommandError> {
        const VERB: &str = "restart";
        let running = self.phase == Phase::Watching && self.run.state == Some(RunState::Running);
        if self.can_start(scene).is_err() && running && *start_from == StartFrom::Newest {
            self.check_consent(VERB, consent, scene)?;
            self.check_heard(VERB, scene, at)?;
            let restarted = self.restart_in_place_on_request(scene, at);
            return restarted.map_err(|blocker| self.refuse(VERB, blocker));
        }
        self.can_start(scene)
            .map_err(|blocker| self.refuse(VERB, blocker))?;
        self.check_consent(VERB, consent, scene)?;
        self.check_heard(VERB, scene, at)?;
        let from_newest = *start_from == StartFrom::Newest;
        match self.phase {
            Phase::Finished | Phase::Cancelled => Err(self.refuse(
                VERB,
                format!("it is {}; `weir submit` starts it anew", self.state()),
            )),
            Phase::Suspended => Err(self.refuse(VERB, "it is suspended; `weir resume` starts it")),
            Phase::Saving { .. } => Err(self.refuse(VERB, "a savepoint is being taken")),
            _ if self.is_upgrading() => Err(self.refuse(VERB, Blocker::Upgrading)),
            Phase::Submitting { .. } | Phase::Cancelling { .. } => {
                Err(self.refuse(VERB, format!("it is {}", self.state())))
            }
            Phase::Failed | Phase::Lost | Phase::Waiting { .. } => {
                if from_newest {
                    self.has_its_state(scene)
                        .map_err(|blocker| self.refuse(VERB, blocker))?;
                }
                if !consent.force {
                    let gone = self.old_tasks_are_gone(scene, at.now);
                    gone.map_err(|blocker| {
                        self.refuse(VERB, format!("{blocker}; `--force` starts it all the same"))
                    })?;
                }
                self.start_again(start_from, at);
                self.advance_if_heard(scene, at);
                Ok(())
            }
            Phase::Watching | Phase::Rescaling { .. } | Phase::Withdrawing => {
                if from_newest {
                    let kept = self
                        .state_survives_restart(scene)
                        .and_then(|()| self.checkpoint_survives(Retention::Always, scene));
                    kept.map_err(|blocker| {
                        self.refuse(
                            VERB,
                            format!("{blocker}; `--without-state` accepts the loss"),
                        )
                    })?;
                }
                self.enter(
                    Phase::Cancelling {
                        then: Some(start_from.clone()),
                    },
                    &Change::RestartRequested,
                    at,
                );
                Ok(())
            }
        }
    }

    fn cancel(&mut self, consent: Consent, scene: &Scene, at: &Moment) -> Result<(), CommandError> {
        const VERB: &str = "cancel";
        self.check_consent(VERB, consent, scene)?;
        match self.phase {
            Phase::Cancelled | Phase::Cancelling { then: None } => {}
            Phase::Finished | Phase::Failed | Phase::Lost => {
                return Err(self.refuse(VERB, format!("it is {} already", self.state())));
            }
            Phase::Waiting { .. } | Phase::Suspended => self.cancelled(at),
            _ => {
                if !consent.discard_state {
                    // Before its first checkpoint a job has committed nothing, so only one that
                    // will never take any has more to lose than its checkpoint.
                    let kept = match self.state_survives_restart(scene) {
                        Err(Blocker::NotCheckpointed) if self.run.has_run => {
                            Err(Blocker::NotCheckpointed)
                        }
                        _ => self.checkpoint_survives(Retention::Always, scene),
                    };
                    kept.map_err(|blocker| {
                        self.refuse(
                            VERB,
                            format!("{blocker}; `--discard-state` accepts the loss"),
                        )
                    })?;
                }
                self.enter(
                    Phase::Cancelling { then: None },
                    &Change::CancelRequested,
                    at,
                );
            }
        }
        Ok(())
    }
}
