//! A new size has to prove itself. One that does not is undone, and not tried again soon.

use serde::{Deserialize, Serialize};

use super::blocker::Blocker;
use super::care::Errand;
use super::change::Steps;
use super::fleet::{Moment, Scene};
use super::job::{Job, Phase};
use super::losses::Losses;
use super::remedy::Remedy;
use super::restore::Restore;
use crate::graph::Parallelism;
use crate::health::Diagnosis;
use crate::incidents::Kind;
use crate::observation::{Failure, JobObservation};
use crate::reason::Reason;
use crate::restart::Strategy;
use crate::time::Time;

const MOST_FAILED_STEPS: usize = 4;
/// Of a failed step, only this many vertices are kept.
const MOST_MOVES: usize = 32;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Probation {
    /// The last good size.
    from: Parallelism,
    to: Parallelism,
    /// A person who asks for a size may well want a slower one.
    proposed: bool,
    began: Time,
    running_since: Option<Time>,
    checkpointed: bool,
    /// Of tasks, after which Flink restarted them, and of whole runs. Those that `losses` explain
    /// are left out.
    restarts: u32,
    failed_runs: u32,
    #[serde(default)]
    losses: Losses,
}

impl Probation {
    /// Whether its speed is being compared with that of the old size.
    pub(super) fn is_timed(&self) -> bool {
        self.proposed && self.running_since.is_some()
    }

    /// One failure may be chance, and a size that has checkpointed is given one more. Lost
    /// TaskManagers are counted apart: a size that runs them out of memory keeps losing them.
    fn has_failed(&self, failures: u32) -> bool {
        failures.max(self.losses.count()) >= 2 + u32::from(self.checkpointed)
    }

    /// How many of these failures the new size has to answer for.
    fn own(&self, failures: impl IntoIterator<Item = Time>) -> u32 {
        let is_own = |failed: &Time| *failed >= self.began && !self.losses.explain(*failed);
        failures.into_iter().filter(is_own).count() as u32
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct FailedStep {
    from: Parallelism,
    to: Parallelism,
    until: Time,
}

impl FailedStep {
    /// Until when a size is barred that takes a vertex at least half as far the same way.
    pub(super) fn bars(&self, size: &Parallelism, now: Time) -> Option<Time> {
        let repeats = |(vertex, &from)| {
            let moved = |size: &Parallelism| Some(i64::from(*size.get(vertex)?) - i64::from(from));
            let both = moved(&self.to).zip(moved(size));
            both.is_some_and(|(failed, wanted)| 2 * wanted * failed.signum() >= failed.abs())
        };
        (now < self.until && self.from.iter().any(repeats)).then_some(self.until)
    }
}

impl Job {
    /// Call it before the rescale to `to` begins.
    pub(super) fn begin_probation(
        &mut self,
        to: &Parallelism,
        proposed: bool,
        scene: &Scene,
        now: Time,
    ) {
        let unproven = self.care.probation.take().filter(|it| !it.checkpointed);
        let home = self.care.home.take();
        let from = unproven.map(|it| it.from).or(home);
        let from = from.unwrap_or_else(|| self.parallelism.clone());
        // A rescale that is meant to cure an incident is not to be blamed for it.
        let incident = scene.desk.incident_of(&self.id);
        if from != *to && incident.is_none_or(|it| !it.kind.holds_planner()) {
            self.care.probation = Some(Probation {
                from,
                to: to.clone(),
                proposed,
                began: now,
                running_since: None,
                checkpointed: false,
                restarts: 0,
                failed_runs: 0,
                losses: Losses::default(),
            });
        }
    }

    /// The job runs, with no action under way.
    pub(super) fn observe_probation(&mut self, checkpointed: bool, scene: &Scene, at: &Moment) {
        let Some(mut probation) = self.care.probation.take() else {
            return;
        };
        let before = probation.clone();
        let since = *probation.running_since.get_or_insert(at.now);
        let applied = probation.to == *self.care.home.as_ref().unwrap_or(&self.parallelism);
        probation.checkpointed |= applied && checkpointed;
        if probation.checkpointed && !before.checkpointed && self.checkpointed == Some(true) {
            self.note(&Remedy::RescaleVerified, at);
        }
        let trial = scene.settings(self).map(|it| it.health.rescale_trial);
        let passed = probation.checkpointed && at.now.since(since) > trial.unwrap_or_default();
        self.care.probation = (applied && !passed).then_some(probation);
        self.dirty |= self.care.probation != Some(before);
    }

    pub(super) fn observe_losses(&mut self, seen: &JobObservation) {
        if let Some(probation) = &mut self.care.probation {
            self.dirty |= probation.losses.observe(seen, probation.began);
        }
    }

    pub(super) fn fails_probation(&mut self, kind: Kind, diagnosis: &Diagnosis) -> bool {
        let open_to_it = matches!(self.phase, Phase::Watching | Phase::Rescaling { .. });
        let Some(probation) = self.care.probation.as_mut().filter(|_| open_to_it) else {
            return false;
        };
        let own = probation.own(diagnosis.restarts.iter().copied());
        probation.restarts = probation.restarts.saturating_add(own);
        match kind {
            Kind::CrashLoop => probation.has_failed(probation.restarts),
            Kind::RescaleFailed => probation.proposed,
            Kind::Hung | Kind::CheckpointsStopped => {
                probation.running_since.is_some() && !probation.checkpointed
            }
            _ => false,
        }
    }

    /// Comes before [`Self::observe`], which takes back a request that has changed nothing.
    pub(super) fn check_deadline(&mut self, seen: &JobObservation, scene: &Scene, at: &Moment) {
        let (Phase::Rescaling { from, to, deadline }, Some(probation)) =
            (&self.phase, &self.care.probation)
        else {
            return;
        };
        let runs_at = |size: &Parallelism| seen.sample.is_some() && seen.parallelism == *size;
        if at.now < *deadline || from == to || runs_at(to) || !seen.state.is_live() {
            return;
        }
        if runs_at(&probation.from) {
            self.fail_probation(scene, at.now);
            return;
        }
        let waited = at.now.since(probation.began);
        let because = Reason::of(&Remedy::RescaleTooSlow { waited });
        let undone = self.may_act(scene);
        if let Err(held_by) = undone.and_then(|()| self.undo_rescale(because, scene, at)) {
            self.hold(held_by, at);
        }
    }

    pub(super) fn undo_rescale(
        &mut self,
        because: Reason,
        scene: &Scene,
        at: &Moment,
    ) -> Result<(), Blocker> {
        self.not_paused(scene)?;
        self.restore_point_is_recent(scene, at.now)?;
        if let Some((steps, from)) = self.fail_probation(scene, at.now) {
            self.size = Some(from.clone());
            let phase = self.rescaling(from, scene.is_elastic(), at.now);
            let why = Remedy::UndoingRescale { steps, because };
            self.run_errand(Errand::UndoRescale, phase, &why, at);
        }
        Ok(())
    }

    /// Takes in the end of a run. If the new size is to blame, the next run starts at the old one,
    /// and costs no attempt. Returns whether it does.
    pub(super) fn blames_new_size(
        &mut self,
        failure: &Failure,
        scene: &Scene,
        at: &Moment,
    ) -> bool {
        let alone = !scene.desk.fails_with_others(&self.id);
        let Some(probation) = self.care.probation.as_mut().filter(|_| alone) else {
            return false;
        };
        probation
            .losses
            .end_of_run(failure, probation.began, at.now);
        let earlier = probation.own(failure.earlier.iter().map(|&ago| at.now - ago));
        let last = u32::from(!probation.losses.explain(at.now));
        probation.failed_runs = probation.failed_runs.saturating_add(last);
        // A poll just before the end of the run may have counted its last failure as a restart.
        let failures = earlier.saturating_add(probation.failed_runs);
        if !probation.has_failed(failures.max(probation.restarts)) {
            return false;
        }
        let Some((steps, from)) = self.fail_probation(scene, at.now) else {
            return false;
        };
        self.size = Some(from);
        let restarts = self.may_resubmit(scene);
        let allowed = restarts.is_ok_and(|it| it.strategy() != Some(&Strategy::None));
        if !allowed || self.restore == Restore::Gone {
            return false;
        }
        let (until, cause) = (at.now, failure.cause.clone());
        let why = Remedy::ResubmittingAtOldSize { steps, cause };
        self.enter(
            Phase::Waiting {
                until,
                asked: false,
            },
            &why,
            at,
        );
        true
    }

    /// Bars the step, and returns the way back with the size that it leads to.
    fn fail_probation(&mut self, scene: &Scene, now: Time) -> Option<(Steps, Parallelism)> {
        let Probation { from, to, .. } = self.care.probation.take()?;
        let retry_after = scene.settings(self).map(|it| it.health.rescale_retry_after);
        let moved = |size: &Parallelism| {
            let moves = size.iter().filter(|(id, _)| from.get(*id) != to.get(*id));
            moves
                .take(MOST_MOVES)
                .map(|(id, n)| (id.clone(), *n))
                .collect()
        };
        let failed = &mut self.care.failed_steps;
        failed.retain(|step| now < step.until);
        failed.drain(..failed.len().saturating_sub(MOST_FAILED_STEPS - 1));
        failed.push(FailedStep {
            from: moved(&from),
            to: moved(&to),
            until: now + retry_after.unwrap_or_default(),
        });
        (self.care.home, self.dirty) = (None, true);
        Some((Steps::between(&self.graph, &to, &from), from))
    }
}
