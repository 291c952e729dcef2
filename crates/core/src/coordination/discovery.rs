//! Which job each run in a cluster's listing belongs to.
//!
//! A submitted job is known by the run ids that Weir chose. Any other is known by its name, so
//! that its history outlives its ids. A second live run of one name is listed as `name#id`.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use sha2::{Digest, Sha256};

use super::change::Change;
use super::fleet::{Fleet, Moment};
use super::job::{Job, Phase, Run};
use crate::id::{ClusterId, FlinkJobId, JobId};
use crate::observation::{ClusterView, ListedJob, RunState};

/// How long an ended job stays listed, unless a person submitted or configured it.
const KEEP_ENDED: Duration = Duration::from_hours(7 * 24);
/// Each run id that Weir chooses begins with this many hex digits that name its job.
const MARK_DIGITS: usize = 16;
const TWIN_DIGITS: usize = 8;

fn mark_of(job: &JobId) -> String {
    hex::encode(&Sha256::digest(job.as_str())[..MARK_DIGITS / 2])
}

/// A new run id. Its mark tells the job's earlier runs from strangers, however many there were.
pub(super) fn new_run_id(job: &JobId, at: &Moment) -> FlinkJobId {
    format!("{}{:016x}", mark_of(job), at.draw(job)).into()
}

impl Fleet {
    pub(super) fn discover(&mut self, cluster: &ClusterId, view: &ClusterView, at: &Moment) {
        let submitted = || self.jobs_on(cluster).filter(|job| job.spec.is_some());
        let marks: HashSet<String> = submitted().map(|job| mark_of(&job.id)).collect();
        let own_runs: HashSet<FlinkJobId> = submitted().map(|job| job.run.id.clone()).collect();
        let adopted: HashSet<FlinkJobId> = submitted()
            .filter_map(|job| Some(job.adoption.as_ref()?.run.clone()))
            .collect();
        let mut strangers: BTreeMap<&str, Vec<&ListedJob>> = BTreeMap::new();
        for listed in &view.jobs {
            let earlier_run = !listed.state.is_live()
                && (adopted.contains(&listed.id)
                    || listed
                        .id
                        .as_str()
                        .get(..MARK_DIGITS)
                        .is_some_and(|mark| marks.contains(mark)));
            if !earlier_run && !own_runs.contains(&listed.id) {
                strangers.entry(&listed.name).or_default().push(listed);
            }
        }
        // A job that goes by its file's name here is still redeployed under Flink's.
        let mut renamed: HashMap<String, Vec<JobId>> = HashMap::new();
        for job in self
            .jobs_on(cluster)
            .filter(|job| job.flink_name != job.name)
        {
            renamed
                .entry(job.flink_name.clone())
                .or_default()
                .push(job.id.clone());
        }
        for (&name, runs) in &strangers {
            let by_name = JobId::new(cluster, name);
            let id = match renamed.get(name).map(Vec::as_slice) {
                Some([only]) if !self.jobs.contains_key(&by_name) => only,
                _ => &by_name,
            };
            self.place(id, name, runs, at);
        }

        let by_id: HashMap<_, _> = view
            .jobs
            .iter()
            .map(|listed| (&listed.id, listed))
            .collect();
        let mut live_by_name: HashMap<&str, Vec<&FlinkJobId>> = HashMap::new();
        for listed in view.jobs.iter().filter(|listed| listed.state.is_live()) {
            live_by_name
                .entry(&listed.name)
                .or_default()
                .push(&listed.id);
        }
        for id in self
            .jobs_on(cluster)
            .map(|job| job.id.clone())
            .collect::<Vec<_>>()
        {
            let expired = self.edit(&id, |job, _| {
                if let Some(listed) = by_id
                    .get(&job.run.id)
                    .filter(|listed| job.spec.is_some() || listed.name == job.flink_name)
                {
                    job.listed_as(listed, at);
                }
                // Jobs that Weir started are told apart by id, and may share a name among themselves.
                let is_rival = |run: &&FlinkJobId| {
                    **run != job.run.id && !(job.spec.is_some() && own_runs.contains(*run))
                };
                let namesakes = live_by_name.get(job.flink_name.as_str());
                let shares_name = !job.phase.has_ended()
                    && namesakes.is_some_and(|runs| runs.iter().any(is_rival));
                job.dirty |= shares_name != std::mem::replace(&mut job.shares_name, shares_name);
                job.has_expired(at)
            });
            if expired == Some(true) {
                self.forget(&id);
            }
        }
    }

    /// Gives each run of one name that is worth following a job.
    fn place(&mut self, id: &JobId, name: &str, runs: &[&ListedJob], at: &Moment) {
        let cluster = &id.cluster();
        let live = || runs.iter().copied().filter(|run| run.state.is_live());
        let newest = runs.iter().copied().max_by_key(|run| run.started);
        let heir = match self.jobs.get(id) {
            None => live()
                .min_by_key(|run| run.started)
                .or(newest.filter(|run| run.state == RunState::Failed)),
            // Going on from Weir's last checkpoint would undo all that the newcomer does.
            Some(job) if job.spec.is_some() && job.phase.has_ended() => {
                let came_later =
                    |run: &&ListedJob| job.run.started.is_some_and(|own| run.started > own);
                live()
                    .min_by_key(|run| run.started)
                    .or(newest.filter(came_later))
            }
            Some(job) if job.spec.is_some() || live().any(|run| run.id == job.run.id) => None,
            Some(job) => live()
                .min_by_key(|run| run.started)
                .or(newest.filter(|run| Some(run.started) > job.run.started)),
        };
        if let Some(run) = heir {
            self.hand_over(id, run, at);
        }
        for run in live() {
            let owner = self
                .clusters
                .get(cluster)
                .and_then(|cluster| self.jobs.get(cluster.runs.get(&run.id)?));
            if owner.is_none_or(|owner| owner.flink_name != name) {
                let digits = &run.id.as_str()[run
                    .id
                    .as_str()
                    .floor_char_boundary(run.id.as_str().len().saturating_sub(TWIN_DIGITS))..];
                let twin = JobId::new(cluster, &format!("{name}#{digits}"));
                if !self.jobs.contains_key(&twin) {
                    self.hand_over(&twin, run, at);
                }
            }
        }
    }

    /// Makes `listed` the current run of the discovered job `id`.
    fn hand_over(&mut self, id: &JobId, listed: &ListedJob, at: &Moment) {
        let run = || listed.id.clone();
        // The run was listed apart while the name was taken. Or it is another job under the same
        // id, which Flink's application mode hands out again.
        let owner = self
            .clusters
            .get(&id.cluster())
            .and_then(|cluster| cluster.runs.get(&listed.id))
            .cloned();
        if let Some(owner) = owner.filter(|owner| owner != id) {
            self.forget(&owner);
        }
        let change = if self.jobs.contains_key(id) {
            Change::Redeployed { run: run() }
        } else {
            self.insert(Job::new(id.clone(), &listed.name, run()));
            Change::Discovered { run: run() }
        };
        self.edit(id, |job, _| job.follow(listed, &change, at));
    }
}

impl Job {
    fn follow(&mut self, listed: &ListedJob, change: &Change, at: &Moment) {
        self.run = Run {
            started: Some(listed.started),
            ..Run::new(listed.id.clone())
        };
        self.checkpointed = None;
        self.care.start_afresh();
        self.enter(Phase::Watching, change, at);
        self.drop_jar(at);
    }

    /// Takes in that the cluster lists the job's current run.
    fn listed_as(&mut self, listed: &ListedJob, at: &Moment) {
        self.outlasted_outage(listed.state);
        let known_start = self.run.started.replace(listed.started);
        if known_start != Some(listed.started) || self.flink_name != listed.name {
            self.flink_name.clone_from(&listed.name);
            self.dirty = true;
        }
        let run = || listed.id.clone();
        match self.phase {
            Phase::Lost => self.enter(Phase::Watching, &Change::Reappeared { run: run() }, at),
            // A submission that Weir had given up on has come through.
            Phase::Cancelled if known_start.is_none() => {
                self.enter(
                    Phase::Cancelling { then: None },
                    &Change::Reappeared { run: run() },
                    at,
                );
            }
            Phase::Failed if known_start.is_none() && listed.state.is_live() => {
                self.enter(Phase::Watching, &Change::Reappeared { run: run() }, at);
            }
            Phase::Finished | Phase::Cancelled | Phase::Failed
                if (self.spec.is_none() || (self.adoption.is_some() && known_start.is_some()))
                    && listed.state.is_live()
                    && known_start != Some(listed.started) =>
            {
                self.follow(listed, &Change::Redeployed { run: run() }, at);
            }
            _ => {}
        }
    }

    fn has_expired(&self, at: &Moment) -> bool {
        let untouched = self.spec.is_none() && self.mode.is_none() && self.config.is_empty();
        untouched && self.phase.has_ended() && at.now.since(self.since) > KEEP_ENDED
    }
}
