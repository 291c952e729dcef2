//! Taking a job in, and what is handed to Flink for each of its runs.

use std::collections::BTreeSet;

use super::calls::Submission;
use super::commands::CommandError;
use super::discovery::new_run_id;
use super::fleet::{Fleet, Moment, Scene};
use super::job::{FlinkSpec, Job, Phase};
use super::operation::OperationKind;
use super::restore::{Restore, StartFrom};
use crate::config::{self, Keys, Warning};
use crate::id::{ClusterId, JobId};
use crate::job_file::{MAX_PARALLELISM, check_name};
use crate::restart::Strategy;

/// During an upgrade a job's record holds up to three specs, and it has to fit into one NATS message.
const MOST_SPEC_BYTES: usize = 128 << 10;
pub(super) const NAME_KEY: &str = "pipeline.name";
const RETENTION_KEY: &str = "execution.checkpointing.externalized-checkpoint-retention";
const SIZE_KEY: &str = "pipeline.jobvertex-parallelism-overrides";
/// With these in a job's configuration, Flink would start every run from the same old state.
const RESTORE_KEYS: [&str; 2] = ["execution.state-recovery.path", "execution.savepoint.path"];
const CLAIM_KEYS: [&str; 2] = [
    "execution.state-recovery.claim-mode",
    "execution.savepoint-restore-mode",
];

#[derive(Clone, Debug, PartialEq)]
pub struct JobSpec {
    pub name: String,
    pub cluster: Option<ClusterId>,
    pub config: Keys,
    pub flink: FlinkSpec,
}

impl JobSpec {
    pub(super) fn check(&self) -> Result<(), CommandError> {
        check_name(&self.name).map_err(CommandError::invalid)?;
        let keys = self
            .config
            .iter()
            .chain(&self.flink.configuration)
            .map(|(key, value)| key.len() + value.len());
        let texts = self
            .flink
            .args
            .iter()
            .chain(&self.flink.entry_class)
            .map(|text| text.len() + 1);
        let bytes: usize = keys.chain(texts).sum();
        if bytes > MOST_SPEC_BYTES {
            return Err(CommandError::Invalid(format!(
                "the job's arguments and configuration have {bytes} bytes; the limit is {MOST_SPEC_BYTES}"
            )));
        }
        match self.flink.parallelism {
            Some(parallelism) if !(1..=MAX_PARALLELISM).contains(&parallelism) => {
                Err(CommandError::Invalid(format!(
                    "parallelism {parallelism} is not between 1 and {MAX_PARALLELISM}"
                )))
            }
            _ => Ok(()),
        }
    }
}

impl Fleet {
    /// Starts a job, or one that has ended again. A live one is upgraded if more than its
    /// `config` differs.
    pub fn submit(
        &mut self,
        spec: JobSpec,
        start_from: &StartFrom,
        at: &Moment,
    ) -> Result<(JobId, Vec<Warning>), CommandError> {
        spec.check()?;
        let id = JobId::new(&self.choose_cluster(spec.cluster.as_ref())?, &spec.name);
        let scene = self
            .scene(&id.cluster())
            .ok_or_else(|| CommandError::NoSuchJob(id.to_string()))?;
        let mut job = self.job(&id).cloned().unwrap_or_else(|| Job {
            phase: Phase::Finished,
            ..Job::new(id.clone(), &spec.name, new_run_id(&id, at))
        });
        let warnings = job.take_spec(spec, start_from, &scene, at)?;
        let claimed = if matches!(job.phase, Phase::Waiting { .. }) {
            job.slots_awaited(None)
        } else {
            0
        };
        if self.jobs.contains_key(&id) {
            self.edit(&id, |known, _| *known = job);
        } else {
            self.insert(job);
        }
        self.claim(&id, claimed);
        Ok((id, warnings))
    }

    fn choose_cluster(&self, named: Option<&ClusterId>) -> Result<ClusterId, CommandError> {
        let known: Vec<_> = self.config.clusters.keys().collect();
        let names = || {
            known
                .iter()
                .map(|id| id.as_str())
                .collect::<Vec<_>>()
                .join(", ")
        };
        match (named, &known[..]) {
            (_, []) => Err(CommandError::Refused(
                "Weir has no Flink cluster; `weir clusters add` adds one".to_owned(),
            )),
            (Some(named), _) if known.contains(&named) => Ok(named.clone()),
            (Some(named), _) => Err(CommandError::Invalid(format!(
                "no cluster is called `{named}`; there are: {}",
                names()
            ))),
            (None, [only]) => Ok((*only).clone()),
            (None, _) => Err(CommandError::Invalid(format!(
                "`flink.cluster` must name one of: {}",
                names()
            ))),
        }
    }
}

impl Job {
    fn take_spec(
        &mut self,
        spec: JobSpec,
        start_from: &StartFrom,
        scene: &Scene,
        at: &Moment,
    ) -> Result<Vec<Warning>, CommandError> {
        let JobSpec { config, flink, .. } = spec;
        self.check_strategy_in(&flink, scene)?;
        let stays_suspended = self.phase == Phase::Suspended && *start_from == StartFrom::Newest;
        if !self.phase.has_ended() || stays_suspended {
            let refusal = match self.phase {
                _ if self.spec.is_none() => {
                    "was not started by Weir and is live, so submitting it would run a second copy; `weir adopt` takes it over"
                }
                Phase::Cancelling { then: None } => {
                    "is still being cancelled; submit it once that is done"
                }
                _ => return self.update(flink, &config, start_from, scene, at),
            };
            return Err(CommandError::Refused(format!("{} {refusal}", self.id)));
        }
        let warnings = self.take_config(Keys::new(), &config, &[], scene)?;
        let start_from = self.check_start(&flink, start_from, scene)?;
        if self.spec.as_ref() != Some(&flink) {
            self.install(flink);
        }
        (self.mode, self.yielded, self.next_version) = (None, false, None);
        self.start_on_trial(OperationKind::Start, &start_from, scene, at);
        Ok(warnings)
    }

    pub(super) fn check_strategy_in(
        &self,
        flink: &FlinkSpec,
        scene: &Scene,
    ) -> Result<(), CommandError> {
        config::restart_strategy_in(&flink.configuration, scene.facts(self))
            .map(drop)
            .map_err(|error| CommandError::Invalid(format!("in flink.configuration: {error}")))
    }

    /// What a job that has ended may start from, without losing state unasked.
    fn check_start(
        &self,
        flink: &FlinkSpec,
        start_from: &StartFrom,
        scene: &Scene,
    ) -> Result<StartFrom, CommandError> {
        if *start_from != StartFrom::Newest {
            return Ok(start_from.clone());
        }
        let obstacle = match &self.restore {
            Restore::Empty => {
                let configured = RESTORE_KEYS
                    .iter()
                    .find_map(|&key| flink.configuration.get(key));
                return Ok(configured
                    .cloned()
                    .map_or(StartFrom::Newest, StartFrom::Path));
            }
            _ if self.spec.is_none() => "was last started by someone else",
            _ if self.phase == Phase::Lost => "is lost, and may still run somewhere",
            Restore::Gone if !self.is_stateless(scene) => {
                "had state, and no checkpoint outlived its last run"
            }
            _ => return Ok(StartFrom::Newest),
        };
        let known = self
            .restore
            .path()
            .map(|path| format!(" (last seen: {path})"))
            .unwrap_or_default();
        Err(CommandError::Refused(format!(
            "{} {obstacle}; pass `--from PATH`{known} or `--without-state`",
            self.id
        )))
    }

    /// Chooses the run's id at once where it can, so that the caller sees how the job starts.
    pub(super) fn advance_if_heard(&mut self, scene: &Scene, at: &Moment) {
        if scene.silence(at.now).is_none() && !self.calling.is_in_flight() {
            self.start_run(true, scene, at);
        }
        if matches!(self.phase, Phase::Waiting { .. }) {
            self.explain(&super::change::Change::StartRequested, at);
        }
    }

    /// The job's spec, with what its file leaves out taken from the run that was adopted.
    pub(super) fn effective_spec(&self) -> Option<FlinkSpec> {
        let mut spec = self.spec.clone()?;
        if let Some(adoption) = &self.adoption {
            adoption.fill_in(&mut spec);
        }
        Some(spec)
    }

    pub(super) fn submission(&self) -> Option<Submission> {
        let mut spec = self.effective_spec()?;
        let configuration = &mut spec.configuration;
        // Flink deletes what it has claimed.
        if (self.run.from.as_ref())
            .is_some_and(|from| self.has_savepoint(from) || self.is_upgrading())
        {
            configuration.retain(|key, _| !CLAIM_KEYS.contains(&key.as_str()));
        }
        configuration.retain(|key, _| !RESTORE_KEYS.contains(&key.as_str()));
        configuration
            .entry(NAME_KEY.to_owned())
            .or_insert_with(|| self.flink_name.clone());
        configuration
            .entry(RETENTION_KEY.to_owned())
            .or_insert_with(|| "RETAIN_ON_CANCELLATION".to_owned());
        if let Some(strategy) = &self.run.under {
            configuration.retain(|key, _| !crate::restart::is_restart_key(key));
            configuration.extend(remainder(strategy, self.budget.attempts()).to_keys());
        }
        if let Some(size) = &self.size {
            let overrides: Vec<_> = size
                .iter()
                .map(|(vertex, parallelism)| format!("{vertex}:{parallelism}"))
                .collect();
            configuration.insert(SIZE_KEY.to_owned(), overrides.join(","));
        }
        let (run, from, flink_name) = (
            self.run.id.clone(),
            self.run.from.clone(),
            self.flink_name.clone(),
        );
        Some(Submission {
            run,
            spec,
            from,
            flink_name,
            siblings: BTreeSet::new(),
        })
    }
}

/// What is left of a strategy for a new run, which Flink would give a budget of its own.
fn remainder(strategy: &Strategy, used: u32) -> Strategy {
    let mut left = strategy.clone();
    if let Strategy::FixedDelay { attempts, .. } = &mut left {
        *attempts = attempts.saturating_sub(used);
    }
    left
}
