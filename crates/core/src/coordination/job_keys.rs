//! A job's own settings, as a person reads and changes them.

use std::collections::BTreeSet;

use super::change::Change;
use super::fleet::{Fleet, Moment, Scene};
use super::job::Job;
use crate::config::{self, JobConfig, Keys, Warning};
use crate::id::JobId;

use super::commands::CommandError;
use crate::restart::is_restart_key;

/// A job's keys are part of its record, which has to fit into one NATS message.
const MOST_KEY_BYTES: usize = 16 << 10;

/// Changes a job's own keys, within their limit.
pub(super) fn update_keys(
    keys: &mut Keys,
    set: &Keys,
    unset: &[String],
) -> Result<Vec<Warning>, CommandError> {
    let warnings = config::update_job_keys(keys, set, unset);
    let bytes: usize = keys
        .iter()
        .map(|(key, value)| key.len() + value.len())
        .sum();
    if bytes > MOST_KEY_BYTES {
        return Err(CommandError::Invalid(format!(
            "the job's config has {bytes} bytes; the limit is {MOST_KEY_BYTES}"
        )));
    }
    Ok(warnings)
}

/// The keys that a change starts from. A new restart strategy leaves nothing of the old one.
pub(super) fn keys_to_change(keys: &Keys, new_strategy: bool) -> Keys {
    let mut keys = keys.clone();
    keys.retain(|key, _| !(new_strategy && is_restart_key(key)));
    keys
}

impl Fleet {
    pub fn settings(&self, id: &JobId) -> Result<JobConfig, CommandError> {
        let found = self.job(id).zip(self.scene(&id.cluster()));
        let (job, scene) = found.ok_or_else(|| CommandError::NoSuchJob(id.to_string()))?;
        scene
            .settings(job)
            .map_err(|blocker| CommandError::Refused(blocker.to_string()))
    }

    /// With `new_strategy`, `set` spells out a restart strategy that replaces the job's.
    pub fn set_config(
        &mut self,
        id: &JobId,
        set: &Keys,
        unset: &[String],
        new_strategy: bool,
        at: &Moment,
    ) -> Result<Vec<Warning>, CommandError> {
        self.command(id, |job, scene| {
            let before = job.config.clone();
            let base = keys_to_change(&before, new_strategy);
            let warnings = job.take_config(base, set, unset, scene)?;
            job.note_config(&before, at);
            Ok(warnings)
        })
    }
}

impl Job {
    pub(super) fn replace_config(
        &mut self,
        keys: &Keys,
        scene: &Scene,
        at: &Moment,
    ) -> Result<Vec<Warning>, CommandError> {
        let before = self.config.clone();
        let warnings = self.take_config(Keys::new(), keys, &[], scene)?;
        self.note_config(&before, at);
        Ok(warnings)
    }

    /// Makes `keys`, as changed by `set` and `unset`, the job's settings, if they are valid.
    pub(super) fn take_config(
        &mut self,
        mut keys: Keys,
        set: &Keys,
        unset: &[String],
        scene: &Scene,
    ) -> Result<Vec<Warning>, CommandError> {
        let mut warnings = update_keys(&mut keys, set, unset)?;
        let settings = scene
            .config
            .for_job(scene.cluster_id, &self.name, &keys, scene.facts(self))
            .map_err(CommandError::invalid)?;
        self.config = keys;
        warnings.extend_from_slice(settings.warnings());
        Ok(warnings)
    }

    fn note_config(&mut self, before: &Keys, at: &Moment) {
        if let Some(change) = Change::between(before, &self.config) {
            self.note(&change, at);
        }
    }
}

impl Change {
    /// The change from one set of a job's keys to another, if there is any.
    pub(super) fn between(before: &Keys, after: &Keys) -> Option<Self> {
        let all: BTreeSet<_> = before.keys().chain(after.keys()).collect();
        let changed = all
            .into_iter()
            .filter(|&key| before.get(key) != after.get(key));
        let keys: Vec<_> = changed.cloned().collect();
        (!keys.is_empty()).then_some(Self::Reconfigured { keys })
    }
}
