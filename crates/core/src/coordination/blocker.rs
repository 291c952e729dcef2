//! What keeps Weir from acting on a job.

use std::fmt;

use serde::Serialize;

use super::brake::Brake;
use super::fleet::Scene;
use super::job::{Job, Mode};
use super::restore::Restore;
use crate::observation::Retention;
use crate::text::Count;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "code", rename_all = "snake_case")]
pub(super) enum Blocker {
    OnlyAdvised,
    OtherHands,
    Upgrading,
    SharesName,
    InvalidConfig {
        error: String,
    },
    NotYetInspected,
    NotAdaptive,
    NotCheckpointed,
    NoCheckpointYet,
    CheckpointNotRetained,
    CheckpointInMemory,
    StateGone,
    NoJar,
    ClusterTakesNoJars,
    /// The state machine of a worker job has turned the rescale down.
    Refused {
        why: crate::reason::Reason,
    },
    NoSlots {
        wanted: u32,
        free: u32,
        taskmanagers: u32,
    },
    #[serde(untagged)]
    Brake(Brake),
}

impl fmt::Display for Blocker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Brake(brake) => brake.fmt(f),
            Self::OnlyAdvised => f.write_str("the job is only advised (`weir manage` changes that)"),
            Self::OtherHands => f.write_str(
                "someone else changed its parallelism, so it is only advised (stop the other autoscaler, if any, and run `weir manage`)",
            ),
            Self::Upgrading => f.write_str("an upgrade is under way"),
            Self::SharesName => f.write_str("another live job on the cluster has the same name"),
            Self::InvalidConfig { error } => write!(f, "its configuration is invalid: {error}"),
            Self::NotYetInspected => f.write_str("Weir has not yet read its scheduler and checkpoint settings"),
            Self::NotAdaptive => f.write_str(
                "it is not under the adaptive scheduler, which alone rescales in place (set `jobmanager.scheduler: adaptive` on the cluster)",
            ),
            Self::NotCheckpointed => f.write_str(
                "it does not checkpoint, so a restart would lose its state (if it has none, set `weir.stateless: true`)",
            ),
            Self::NoCheckpointYet => f.write_str("it has not completed a checkpoint yet"),
            Self::CheckpointNotRetained => f.write_str(
                "Flink deletes its checkpoint when it ends (set `execution.checkpointing.externalized-checkpoint-retention: RETAIN_ON_CANCELLATION`)",
            ),
            Self::CheckpointInMemory => f.write_str(
                "its checkpoints are in the JobManager's memory and end with it (set `execution.checkpointing.dir`)",
            ),
            Self::StateGone => f.write_str(
                "no checkpoint outlived its last run, and Weir starts a job empty only with `--without-state`",
            ),
            Self::Refused { why } => why.fmt(f),
            Self::ClusterTakesNoJars => f.write_str(
                "its cluster takes no jars, so Weir could not start it again (application mode, or `web.submit.enable: false`)",
            ),
            Self::NoJar => f.write_str("Weir has no jar for it (`weir adopt` gives it that of a running job)"),
            Self::NoSlots { wanted, free, taskmanagers } => write!(
                f,
                "that takes {} more, and the cluster has {free} to spare (TaskManagers wanted: {taskmanagers})",
                Count(*wanted, "slot")
            ),
        }
    }
}

impl Job {
    pub(super) fn mode(&self, scene: &Scene) -> Mode {
        let managed = self.spec.is_some() || scene.config.manage;
        self.mode.unwrap_or(if managed {
            Mode::Managed
        } else {
            Mode::Advised
        })
    }

    /// Whether Weir has what it takes to start the job.
    pub(super) fn can_start(&self, scene: &Scene) -> Result<(), Blocker> {
        match self.spec {
            _ if scene.cluster.refuses_jars => Err(Blocker::ClusterTakesNoJars),
            None => Err(Blocker::NoJar),
            Some(_) => Ok(()),
        }
    }

    pub(super) fn is_stateless(&self, scene: &Scene) -> bool {
        scene
            .settings(self)
            .is_ok_and(|settings| settings.stateless)
    }

    /// Whether the next run has the state that it needs.
    pub(super) fn has_its_state(&self, scene: &Scene) -> Result<(), Blocker> {
        if self.restore == Restore::Gone && !self.is_stateless(scene) {
            return Err(Blocker::StateGone);
        }
        Ok(())
    }

    /// Whether Weir may act on the job of its own accord.
    pub(super) fn may_act(&self, scene: &Scene) -> Result<(), Blocker> {
        if self.shares_name {
            return Err(Blocker::SharesName);
        }
        if self.mode(scene) == Mode::Advised {
            return Err(if self.yielded {
                Blocker::OtherHands
            } else {
                Blocker::OnlyAdvised
            });
        }
        scene.settings(self).map(drop)
    }

    pub(super) fn rescales_in_place(&self) -> Result<(), Blocker> {
        match self.run.adaptive {
            Some(true) => Ok(()),
            Some(false) => Err(Blocker::NotAdaptive),
            None => Err(Blocker::NotYetInspected),
        }
    }

    /// Whether the job's state would come through a restart of its tasks.
    pub(super) fn state_survives_restart(&self, scene: &Scene) -> Result<(), Blocker> {
        if self.is_stateless(scene) {
            return Ok(());
        }
        match &self.run.checkpoints {
            None => Err(Blocker::NotYetInspected),
            Some(checkpoints) if checkpoints.interval.is_none() => Err(Blocker::NotCheckpointed),
            Some(checkpoints) if checkpoints.latest.is_none() && !checkpoints.any => {
                Err(Blocker::NoCheckpointYet)
            }
            Some(_) => Ok(()),
        }
    }

    /// Whether the job's checkpoints, if it takes any, would outlive an end that calls for `needed`.
    pub(super) fn checkpoint_survives(
        &self,
        needed: Retention,
        scene: &Scene,
    ) -> Result<(), Blocker> {
        if self.is_stateless(scene) {
            return Ok(());
        }
        let Some(checkpoints) = &self.run.checkpoints else {
            // Weir asks for retention itself, so only a job that is not its own, or that has
            // worked already, has something to lose unseen.
            let harmless = self.spec.is_some() && !self.run.has_run;
            return if harmless {
                Ok(())
            } else {
                Err(Blocker::NotYetInspected)
            };
        };
        if checkpoints.interval.is_some()
            && ![needed, Retention::Always].contains(&checkpoints.retention)
        {
            return Err(Blocker::CheckpointNotRetained);
        }
        match &checkpoints.latest {
            Some(latest) if latest.path.is_none() => Err(Blocker::CheckpointInMemory),
            _ => Ok(()),
        }
    }

    /// Whether Weir would act on a proposal. What the job lacks comes before the lack of consent,
    /// so that nobody opts in only to meet the next obstacle.
    pub(super) fn may_rescale(&self, scene: &Scene) -> Result<(), Blocker> {
        self.rescales_in_place()?;
        self.state_survives_restart(scene)?;
        if self.is_upgrading() {
            return Err(Blocker::Upgrading);
        }
        self.may_act(scene)?;
        self.not_paused(scene)
    }
}
