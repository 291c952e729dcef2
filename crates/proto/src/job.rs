//! Jobs: what to run, and how each one stands.

use weir_core::coordination::{FlinkSpec, JobSpec, JobState, Mode, StartFrom, Status};
use weir_core::reason::Facts;
use weir_core::restart::is_restart_key;

use crate::v1::start_from::Choice;
use crate::wire::{self, Invalid, required, same_variants};
use crate::{graph, v1};

const SHA256_DIGITS: usize = 64;
const MOST_PATH_BYTES: usize = 4096;

same_variants!(Mode, v1::Mode: Managed, Advised);
same_variants!(
    JobState, v1::JobState: Submitting, Starting, Running, Rescaling, Restarting, Failing, Recovering, Cancelling,
    Finished, Cancelled, Failed, Lost, Unreachable, Waiting, Stopping, Suspended
);

impl v1::Job {
    /// Whether Flink has taken the job's current run, and its end has not been dealt with.
    pub fn has_run(&self) -> bool {
        JobState::try_from(self.state()).is_ok_and(JobState::has_run)
    }
}

impl From<Status<'_>> for v1::Job {
    fn from(status: Status<'_>) -> Self {
        Self {
            id: status.id.to_string(),
            cluster: status.id.cluster().to_string(),
            name: status.name.to_owned(),
            origin: if status.adopted {
                v1::Origin::Adopted
            } else if status.submitted {
                v1::Origin::Submitted
            } else {
                v1::Origin::Discovered
            }
            .into(),
            mode: v1::Mode::from(status.mode).into(),
            state: v1::JobState::from(status.state).into(),
            since: Some(wire::timestamp(status.since)),
            reason: Some((&status.reason).into()),
            flink_job_id: status.run.to_string(),
            vertices: graph::vertices(status.graph, status.parallelism),
            slots: status.slots,
            restarts: Some(v1::Restarts {
                strategy: status.strategy.as_ref().map(Into::into),
                applies: Some((&status.restarts).into()),
                attempts: status.attempts,
                next_attempt_time: status.next_attempt.map(wire::timestamp),
            }),
            restore_point: status
                .restore_point
                .map(|path| weir_core::secrets::Secrets::default().hidden(&path)),
            cannot_rescale: status.cannot_rescale.as_ref().map(Into::into),
            cannot_recover: status.cannot_recover.as_ref().map(Into::into),
            scaling_config: status.scaling_keys,
            elastic: status.elastic,
            incident: status.standing.incident.as_ref().map(Into::into),
            pause: status.standing.pause.as_ref().map(Into::into),
            longest_pause: status.longest_pause.map(wire::span),
            rescale_trial: status.rescale_trial.map(wire::span),
            assessment: None,
            operations: status.operations.iter().map(Into::into).collect(),
            savepoints: status.savepoints.iter().map(Into::into).collect(),
            worker_job: None,
            adaptive_scheduler: status.adaptive,
        }
    }
}

impl v1::Job {
    /// For a brief listing. The facts go first, since converting them is most of the work.
    pub fn brief(mut status: Status<'_>) -> Self {
        let blockers = status
            .cannot_rescale
            .iter_mut()
            .chain(&mut status.cannot_recover);
        for reason in blockers.chain([&mut status.reason, &mut status.restarts]) {
            reason.facts = Facts::default();
        }
        status.strategy = None;
        Self::from(status).abridged()
    }

    /// Drops what a brief listing leaves out.
    pub fn abridged(mut self) -> Self {
        if let Some(restarts) = &mut self.restarts {
            (restarts.strategy, restarts.applies) = (None, None);
        }
        self.restore_point = None;
        self.scaling_config.clear();
        self.operations.clear();
        self.savepoints.clear();
        for vertex in &mut self.vertices {
            vertex.name.clear();
            vertex.inputs.clear();
        }
        let reasons = [
            &mut self.reason,
            &mut self.cannot_rescale,
            &mut self.cannot_recover,
        ];
        for reason in reasons.into_iter().flatten() {
            reason.facts = None;
        }
        self
    }
}

impl v1::JobSpec {
    /// Its `config`, with the typed restart strategy in place of any other.
    pub(crate) fn keys(&self) -> Result<weir_core::config::Keys, Invalid> {
        let mut config = self.config.clone();
        if let Some(strategy) = &self.restart_strategy {
            config.retain(|key, _| !is_restart_key(key));
            config.extend(strategy.to_keys()?);
        }
        Ok(config)
    }
}

impl TryFrom<v1::JobSpec> for JobSpec {
    type Error = Invalid;

    fn try_from(spec: v1::JobSpec) -> Result<Self, Invalid> {
        let config = spec.keys()?;
        let v1::job_spec::Runtime::Flink(flink) = required(spec.runtime, "spec.flink")? else {
            return Err(Invalid("`spec.flink` is required".to_owned()));
        };
        let v1::FlinkJobSpec {
            cluster,
            jar_sha256,
            entry_class,
            args,
            parallelism,
            configuration,
        } = flink;
        // It becomes a file name.
        if jar_sha256.len() != SHA256_DIGITS
            || !jar_sha256
                .bytes()
                .all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'))
        {
            return Err(Invalid(
                "`jar_sha256` must be the 64 hex digits that UploadJar returned".to_owned(),
            ));
        }
        let flink = FlinkSpec {
            jar_sha256,
            entry_class,
            args,
            parallelism,
            configuration,
        };
        Ok(Self {
            name: spec.name,
            cluster: cluster.map(Into::into),
            config,
            flink,
        })
    }
}

pub fn start_from(start_from: Option<v1::StartFrom>) -> Result<StartFrom, Invalid> {
    match start_from.and_then(|start_from| start_from.choice) {
        Some(Choice::Path(path)) if path.trim().is_empty() || path.len() > MOST_PATH_BYTES => {
            Err(Invalid(format!(
                "the path to start from must have 1 to {MOST_PATH_BYTES} bytes"
            )))
        }
        Some(Choice::Path(path)) => Ok(StartFrom::Path(path)),
        Some(Choice::WithoutState(true)) => Ok(StartFrom::Empty),
        Some(Choice::WithoutState(false)) | None => Ok(StartFrom::Newest),
    }
}
