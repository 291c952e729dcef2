//! Taking over a job that someone else started, and letting go of one.

use serde::{Deserialize, Serialize};

use super::blocker::Blocker;
use super::change::Change;
use super::commands::CommandError;
use super::fleet::{Fleet, Moment, Scene};
use super::job::{FlinkSpec, Job, Mode};
use super::milestone::Milestone;
use super::restore::FOLDER_KEYS;
use super::submit::JobSpec;
use crate::config::{Warning, format_duration};
use crate::id::{FlinkJobId, JobId};
use crate::observation::RunState;

const INTERVAL_KEY: &str = "execution.checkpointing.interval";

/// What Weir saw of an adopted run. A pipeline often passes these on its command line, so a job
/// file that lacks them must not start the job without them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Adoption {
    pub(super) run: FlinkJobId,
    checkpoint_interval: Option<String>,
    checkpoint_root: Option<String>,
    /// Set where the job cannot be resized after its start.
    parallelism: Option<u32>,
}

impl Adoption {
    /// A job that is adopted before its first checkpoint has not shown its folder yet.
    pub(super) fn learn_root(&mut self, root: Option<&String>) {
        if self.checkpoint_root.is_none() {
            self.checkpoint_root = root.cloned();
        }
    }

    pub(super) fn fill_in(&self, spec: &mut FlinkSpec) {
        spec.parallelism = spec.parallelism.or(self.parallelism);
        let configuration = &mut spec.configuration;
        if let Some(interval) = &self.checkpoint_interval {
            let entry = configuration.entry(INTERVAL_KEY.to_owned());
            entry.or_insert_with(|| interval.clone());
        }
        if let Some(root) = &self.checkpoint_root
            && !FOLDER_KEYS
                .iter()
                .any(|&key| configuration.contains_key(key))
        {
            configuration.insert(FOLDER_KEYS[0].to_owned(), root.clone());
        }
    }
}

impl Fleet {
    /// Gives a running job its jar and arguments. Flink is not called, and the job's mode stays.
    /// From here on the job goes by the file's name, so that submitting the file upgrades it.
    pub fn adopt(
        &mut self,
        id: &JobId,
        spec: JobSpec,
        at: &Moment,
    ) -> Result<(JobId, Vec<Warning>), CommandError> {
        spec.check()?;
        let cluster = id.cluster();
        let found = self.job(id).cloned().zip(self.scene(&cluster));
        let (mut job, scene) = found.ok_or_else(|| CommandError::NoSuchJob(id.to_string()))?;
        if let Some(named) = spec.cluster.as_ref().filter(|&named| *named != cluster) {
            return Err(job.refuse("adopt", format!("the file is for cluster `{named}`")));
        }
        let new_id = JobId::new(&cluster, &spec.name);
        if new_id != *id && (job.spec.is_some() || self.jobs.contains_key(&new_id)) {
            let why = format!("the file is for another job, `{}`", spec.name);
            return Err(job.refuse("adopt", why));
        }
        (job.id, job.name) = (new_id.clone(), spec.name.clone());
        let warnings = job.adopt(spec, &scene, at)?;
        if new_id != *id {
            self.forget(id);
        }
        self.insert(job);
        Ok((new_id, warnings))
    }
}

impl Job {
    fn adopt(
        &mut self,
        JobSpec { config, flink, .. }: JobSpec,
        scene: &Scene,
        at: &Moment,
    ) -> Result<Vec<Warning>, CommandError> {
        const VERB: &str = "adopt";
        self.check_strategy_in(&flink, scene)?;
        let adopted = (self.adoption.as_ref()).is_some_and(|adoption| adoption.run == self.run.id);
        if self.spec.as_ref() == Some(&flink) {
            return self.replace_config(&config, scene, at);
        }
        if self.spec.is_some() && (!adopted || self.is_upgrading()) {
            return Err(self.refuse(VERB, "Weir started it; `weir submit` upgrades it"));
        }
        self.check_heard(VERB, scene, at)?;
        if scene.cluster.refuses_jars {
            return Err(self.refuse(VERB, Blocker::ClusterTakesNoJars));
        }
        if self.shares_name {
            return Err(self.refuse(VERB, Blocker::SharesName));
        }
        if !self.phase.has_run() || self.run.state != Some(RunState::Running) {
            return Err(self.refuse(VERB, format!("it is {}, not running", self.state())));
        }
        if self.run.checkpoints.is_none() || self.run.adaptive.is_none() {
            return Err(self.refuse(VERB, Blocker::NotYetInspected));
        }
        let warnings = self.replace_config(&config, scene, at)?;
        let adaptive = self.run.adaptive == Some(true);
        self.adoption = Some(Adoption {
            run: self.run.id.clone(),
            checkpoint_interval: self.run.checkpoint_interval().map(format_duration),
            checkpoint_root: self.checkpoint_root(),
            parallelism: self
                .parallelism
                .values()
                .copied()
                .max()
                .filter(|_| !adaptive),
        });
        if adaptive {
            self.size.get_or_insert_with(|| self.parallelism.clone());
        }
        // A job with a jar counts as managed, but opting in is a step of its own.
        if self.mode(scene) == Mode::Advised {
            self.mode = Some(Mode::Advised);
        }
        let (run, jar) = (self.run.id.clone(), flink.jar_sha256.clone());
        self.spec = Some(flink);
        self.note(&Change::Milestone(Milestone::Adopted { run, jar }), at);
        Ok(warnings)
    }

    /// The job's run is now someone else's, of which Weir knows neither the code nor the state.
    pub(super) fn drop_jar(&mut self, at: &Moment) {
        self.size = None;
        if self.spec.take().is_some() {
            (self.adoption, self.next_version, self.trial) = (None, None, None);
            let run = self.run.id.clone();
            self.note(&Change::Milestone(Milestone::JarDropped { run }), at);
        }
    }
}
