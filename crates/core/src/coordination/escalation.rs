//! Restarting a job that Flink takes to be running: first in place, then as a new run.

use std::collections::BTreeSet;

use super::blocker::Blocker;
use super::brake::{Action, Brake};
use super::care::Errand;
use super::change::Steps;
use super::fleet::{Moment, Scene};
use super::job::{Job, Phase};
use super::remedy::Remedy;
use super::restore::StartFrom;
use crate::graph::{Graph, Parallelism, Ship, Vertex};
use crate::health::Diagnosis;
use crate::id::VertexId;
use crate::observation::Retention;
use crate::restart::{Budget, Decision};
use crate::time::Time;

impl Job {
    /// Takes the next step against a hang, as far as the restart strategy and the brakes allow.
    pub(super) fn escalate(
        &mut self,
        diagnosis: &Diagnosis,
        scene: &Scene,
        at: &Moment,
    ) -> Result<(), Blocker> {
        if !scene.settings(self)?.health.restart_hung {
            return Err(Brake::RestartsOff.into());
        }
        if self.is_upgrading() {
            return Err(Blocker::Upgrading);
        }
        self.not_paused(scene)?;
        self.no_silent_taskmanager(scene)?;
        self.state_survives_restart(scene)?;
        self.restore_point_is_recent(scene, at.now)?;
        let resubmit = self
            .may_resubmit(scene)
            .and_then(|_| self.checkpoint_survives(Retention::Always, scene));
        let in_place = match (self.size_to_restart(scene), resubmit) {
            (Ok(_), Ok(())) if self.care.remedies > 0 => None,
            (Ok(to), _) => Some(to),
            (Err(_), Ok(())) => None,
            (Err(held_by), Err(_)) => return Err(held_by),
        };
        let budget = self.budget_for_remedy(diagnosis.since, in_place.is_some(), scene, at.now)?;
        scene.has_turn(Action::Recovery)?;

        let (attempt, because) = (budget.attempts(), diagnosis.what.clone());
        (self.budget, self.care.remedies) = (budget, self.care.remedies.saturating_add(1));
        match in_place {
            Some(to) => {
                let why = |steps| Remedy::RestartingInPlace {
                    steps,
                    attempt,
                    because,
                };
                self.restart_in_place(to, why, scene, at);
            }
            None => {
                let then = Some(StartFrom::Newest);
                let why = Remedy::CancellingToResubmit { attempt, because };
                self.run_errand(Errand::Resubmit, Phase::Cancelling { then }, &why, at);
            }
        }
        Ok(())
    }

    /// The job's budget after one more attempt, for a hang that began at `since`. The job has been
    /// down since then, so that is where the strategy's delay starts.
    fn budget_for_remedy(
        &self,
        since: Time,
        in_place: bool,
        scene: &Scene,
        now: Time,
    ) -> Result<Budget, Blocker> {
        let strategy = match self.restarts(scene)?.strategy() {
            Some(strategy) => strategy.clone(),
            None => scene.settings(self)?.restart,
        };
        let mut budget = self.budget.clone();
        let shared = self.run.under.is_some();
        for &failure in self.flink_restarts().iter().filter(|_| shared) {
            budget.on_failure(&strategy, failure, 0.0);
        }
        match budget.on_failure(&strategy, now, 0.0) {
            Decision::Fail(exhausted) => {
                let detail = exhausted.to_string();
                Err(Brake::StrategySpent { detail }.into())
            }
            Decision::Restart { delay, .. } if now < since + delay => {
                let until = since + delay;
                Err(Brake::StrategyDelay { until }.into())
            }
            // Flink's own restarts are charged when the run ends.
            Decision::Restart { .. } if in_place => {
                let mut own = self.budget.clone();
                own.on_failure(&strategy, now, 0.0);
                Ok(own)
            }
            Decision::Restart { .. } => Ok(budget),
        }
    }

    /// Restarts a job that Weir cannot submit, because a person asked.
    pub(super) fn restart_in_place_on_request(
        &mut self,
        scene: &Scene,
        at: &Moment,
    ) -> Result<(), Blocker> {
        self.state_survives_restart(scene)?;
        let to = self.size_to_restart(scene)?;
        self.budget = Budget::default();
        let why = |steps| Remedy::RestartingInPlaceOnRequest { steps };
        self.restart_in_place(to, why, scene, at);
        Ok(())
    }

    fn restart_in_place(
        &mut self,
        to: Parallelism,
        why: impl FnOnce(Steps) -> Remedy,
        scene: &Scene,
        at: &Moment,
    ) {
        let why = why(Steps::between(&self.graph, &self.parallelism, &to));
        self.care
            .home
            .get_or_insert_with(|| self.parallelism.clone());
        let phase = self.rescaling(to, scene.is_elastic(), at.now);
        self.run_errand(Errand::RestartInPlace, phase, &why, at);
    }

    /// The smallest change of size that the job can take. One that needs no slot is best, and one
    /// that keeps its capacity comes before one that does not.
    fn size_to_restart(&self, scene: &Scene) -> Result<Parallelism, Blocker> {
        self.rescales_in_place()?;
        let fits = |to: &Parallelism| {
            let extra = self.graph.slots(to).saturating_sub(self.slots());
            scene.cluster.has_spare(extra).is_ok()
        };
        let home = self.care.home.clone();
        if let Some(home) = home.filter(|home| *home != self.parallelism && fits(home)) {
            return Ok(home);
        }
        let excluded = scene.settings(self)?.scaling.excluded_vertices;
        let is_excluded =
            |it: &&Vertex| excluded.contains(it.id.as_str()) || excluded.contains(&it.name);
        let mut groups = forward_groups(&self.graph);
        groups.retain(|group| !group.iter().any(is_excluded));
        // A source that changes size has to hand its partitions out anew.
        groups.sort_by_key(|group| (group.iter().any(|it| it.is_source()), group.len()));
        let changed = |by| {
            groups
                .iter()
                .filter_map(move |group| self.changed(group, by))
        };
        let mut in_own_slots = changed(1).filter(|to| self.graph.slots(to) == self.slots());
        let found = in_own_slots.next().or_else(|| changed(1).find(fits));
        let found = found.or_else(|| changed(-1).next());
        found.ok_or_else(|| Brake::NoSizeToChange.into())
    }

    fn changed(&self, group: &[&Vertex], by: i32) -> Option<Parallelism> {
        let mut to = self.parallelism.clone();
        for vertex in group {
            let subtasks = to.get_mut(&vertex.id)?;
            *subtasks = subtasks.checked_add_signed(by)?;
            let ceiling = vertex.partitions.unwrap_or(u32::MAX);
            if *subtasks == 0 || (by > 0 && *subtasks > ceiling.min(vertex.max_parallelism)) {
                return None;
            }
        }
        Some(to)
    }

    /// Flink has applied the size that an errand asked for.
    pub(super) fn finish_errand(&mut self, errand: Errand, at: &Moment) {
        let (slots, took) = (self.slots(), at.now.since(self.since));
        let done = match errand {
            Errand::UndoRescale => Remedy::RescaleUndone { slots },
            Errand::Return => Remedy::Returned { slots },
            _ => Remedy::RestartedInPlace { took },
        };
        self.enter(Phase::Watching, &done, at);
    }

    /// Takes back the change that restarted the job, once the job has recovered and checkpointed.
    pub(super) fn return_home(&mut self, checkpointed: bool, scene: &Scene, at: &Moment) {
        let Some(home) = self.care.home.clone() else {
            return;
        };
        if home == self.parallelism || !home.keys().eq(self.parallelism.keys()) {
            (self.care.home, self.dirty) = (None, true);
            return;
        }
        let free = self.not_paused(scene).and_then(|()| self.is_calm(scene));
        if checkpointed && free.is_ok() && self.room_for(&home, scene).is_ok() {
            // It is tried once: a job that stays one subtask off is better than one that loops.
            self.care.home = None;
            let steps = Steps::between(&self.graph, &self.parallelism, &home);
            let phase = self.rescaling(home, scene.is_elastic(), at.now);
            self.run_errand(Errand::Return, phase, &Remedy::Returning { steps }, at);
        }
    }
}

/// The vertices that must change size together, or a forward edge would become a shuffle.
fn forward_groups(graph: &Graph) -> Vec<Vec<&Vertex>> {
    let mut groups: Vec<Vec<&Vertex>> = Vec::new();
    for vertex in graph.vertices() {
        let forward = vertex.inputs.iter().filter(|it| it.ship == Ship::Forward);
        let producers: BTreeSet<&VertexId> = forward.map(|input| &input.from).collect();
        let feeds = |group: &mut Vec<&Vertex>| group.iter().any(|it| producers.contains(&it.id));
        let joined = groups
            .extract_if(.., feeds)
            .flatten()
            .chain([vertex])
            .collect();
        groups.push(joined);
    }
    groups
}
