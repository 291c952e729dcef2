//! What a person can ask for. A command that is refused changes nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::blocker::Blocker;
use super::change::{Change, Steps};
use super::fleet::{Fleet, Moment, Scene};
use super::job::{Job, Mode, Phase};
use super::restore::{Restore, StartFrom};
use crate::config::{self, JobConfig, Keys, Warning};
use crate::graph::{Graph, Parallelism, Vertex};
use crate::id::JobId;
use crate::observation::{Retention, RunState};

/// How alike, from 0 to 1, a job's name must be to what was typed to be worth suggesting.
const SUGGEST_FROM: f64 = 0.8;
/// A job's keys are part of its record, which has to fit into one NATS message.
const MOST_KEY_BYTES: usize = 16 << 10;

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

/// The name that was most likely meant, if any is close.
pub(super) fn nearest_name<'a>(
    wanted: &str,
    names: impl Iterator<Item = &'a str>,
) -> Option<&'a str> {
    let likeness = names.map(|name| (strsim::jaro_winkler(name, wanted), name));
    let close = likeness.filter(|(score, _)| *score >= SUGGEST_FROM);
    close
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, name)| name)
}

impl CommandError {
    pub(super) fn no_such_job(wanted: &str, nearest: Option<&str>) -> Self {
        let hint = nearest.map_or_else(
            || "`weir jobs` lists them".to_owned(),
            |name| format!("did you mean `{name}`?"),
        );
        Self::NoSuchJob(format!("`{wanted}`; {hint}"))
    }

    pub(super) fn invalid(error: impl fmt::Display) -> Self {
        Self::Invalid(error.to_string())
    }
}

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

/// The guards that a person has chosen to lift.
#[derive(Clone, Copy, Debug, Default)]
pub struct Consent {
    /// Act on a job that is only advised.
    pub force: bool,
    pub discard_state: bool,
}

#[derive(Clone, Debug, Default)]
pub struct RescaleRequest {
    /// By vertex id or name.
    pub vertices: BTreeMap<String, u32>,
    /// For every other vertex, up to its ceiling.
    pub all: Option<u32>,
}

impl Fleet {
    /// Finds a job by its id, its Flink job id, or its name where that is unique among live jobs.
    pub fn resolve(&self, wanted: &str) -> Result<JobId, CommandError> {
        if let Some((id, _)) = self.jobs.get_key_value(wanted) {
            return Ok(id.clone());
        }
        let goes_by = |job: &&Job| {
            job.name == wanted
                || job.run.id.as_str() == wanted
                || job
                    .id
                    .as_str()
                    .split_once('/')
                    .is_some_and(|(_, rest)| rest == wanted)
        };
        let mut found: Vec<_> = self.jobs.values().filter(goes_by).collect();
        if found.iter().any(|job| !job.phase.has_ended()) {
            found.retain(|job| !job.phase.has_ended());
        }
        match found[..] {
            [job] => Ok(job.id.clone()),
            [] => {
                let nearest = nearest_name(wanted, self.jobs.values().map(|job| job.name.as_str()));
                Err(CommandError::no_such_job(wanted, nearest))
            }
            _ => {
                let ids: Vec<_> = found.iter().take(10).map(|job| job.id.as_str()).collect();
                Err(CommandError::Invalid(format!(
                    "`{wanted}` names {} jobs; use an id: {}",
                    found.len(),
                    ids.join(", ")
                )))
            }
        }
    }

    pub fn settings(&self, id: &JobId) -> Result<JobConfig, CommandError> {
        let found = self.jobs.get(id).zip(self.scene(&id.cluster()));
        let (job, scene) = found.ok_or_else(|| CommandError::NoSuchJob(id.to_string()))?;
        scene
            .settings(job)
            .map_err(|blocker| CommandError::Refused(blocker.to_string()))
    }

    pub fn set_mode(&mut self, id: &JobId, mode: Mode, at: &Moment) -> Result<(), CommandError> {
        self.command(id, |job, _| {
            job.dirty |= std::mem::take(&mut job.yielded);
            // Going back to its size after a restart in place would be one more restart.
            job.dirty |= job.care.home.take_if(|_| mode == Mode::Advised).is_some();
            if job.mode.replace(mode) != Some(mode) {
                job.note(
                    &if mode == Mode::Managed {
                        Change::Managed
                    } else {
                        Change::Advised
                    },
                    at,
                );
            }
            Ok(())
        })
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
            let mut base = before.clone();
            base.retain(|key, _| !(new_strategy && crate::restart::is_restart_key(key)));
            let warnings = job.take_config(base, set, unset, scene)?;
            job.note_config(&before, at);
            Ok(warnings)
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
        CommandError::Refused(format!("cannot {verb} {}: {why}", self.id))
    }

    pub(super) fn check_consent(
        &self,
        verb: &str,
        consent: Consent,
        scene: &Scene,
    ) -> Result<(), CommandError> {
        if self.mode(scene) == Mode::Advised && !consent.force {
            return Err(self.refuse(
                verb,
                format!("{}; `--force` acts this once", Blocker::OnlyAdvised),
            ));
        }
        Ok(())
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
                if from_newest && self.restore == Restore::Gone && !self.is_stateless(scene) {
                    return Err(self.refuse(VERB, Blocker::StateGone));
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

impl RescaleRequest {
    pub(super) fn size_for(
        &self,
        graph: &Graph,
        current: &Parallelism,
    ) -> Result<Parallelism, CommandError> {
        if self.all.is_none() && self.vertices.is_empty() {
            return Err(CommandError::invalid("no parallelism was given"));
        }
        if self
            .all
            .iter()
            .chain(self.vertices.values())
            .any(|&parallelism| parallelism == 0)
        {
            return Err(CommandError::invalid("a parallelism must be at least 1"));
        }
        let ceiling = |vertex: &Vertex| {
            vertex
                .max_parallelism
                .min(vertex.partitions.unwrap_or(u32::MAX))
        };
        let mut size = current.clone();
        if let Some(all) = self.all {
            size.extend(
                graph
                    .vertices()
                    .iter()
                    .map(|vertex| (vertex.id.clone(), all.min(ceiling(vertex)))),
            );
        }
        for (wanted, &parallelism) in &self.vertices {
            let vertex = Self::find_vertex(graph, wanted)?;
            if parallelism > ceiling(vertex) {
                let limit = if ceiling(vertex) < vertex.max_parallelism {
                    "its partition count"
                } else {
                    "its max parallelism"
                };
                return Err(CommandError::Invalid(format!(
                    "`{}` cannot go above {}, {limit}",
                    vertex.name,
                    ceiling(vertex)
                )));
            }
            size.insert(vertex.id.clone(), parallelism);
        }
        Ok(size)
    }

    fn find_vertex<'a>(graph: &'a Graph, wanted: &str) -> Result<&'a Vertex, CommandError> {
        let vertices = graph.vertices();
        let found: Vec<_> = vertices
            .iter()
            .filter(|vertex| vertex.id.as_str() == wanted || vertex.name == wanted)
            .collect();
        if let [vertex] = found[..] {
            return Ok(vertex);
        }
        let known: Vec<_> = vertices
            .iter()
            .take(20)
            .map(|vertex| format!("`{}` ({})", vertex.name, vertex.id))
            .collect();
        let problem = if found.is_empty() {
            "no vertex is"
        } else {
            "several vertices are"
        };
        Err(CommandError::Invalid(format!(
            "{problem} called `{wanted}`; the job has {}",
            known.join(", ")
        )))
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
