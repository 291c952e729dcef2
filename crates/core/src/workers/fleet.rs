//! All worker jobs, and the slots that they share.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::job::Verdict;
use super::pool::Claims;
use super::protocol::{Commands, Heartbeat, WorkerKey};
use super::{CLUSTER, Halt, Job, JobSettings, Pool, Refusal, Roster, Spec, State, Why};
use crate::graph::Parallelism;
use crate::id::JobId;
use crate::reason::Reason;
use crate::time::Time;

/// The grace of a task whose job Weir does not know.
const STRAY_GRACE: Duration = Duration::from_secs(5);

/// What [`Fleet::settle`] decided. Every change must be committed before any command is sent.
#[derive(Debug, Default)]
pub struct Step {
    pub changes: Vec<Change>,
    pub commands: BTreeMap<JobId, BTreeMap<WorkerKey, Commands>>,
}

/// A job whose record has changed.
#[derive(Debug)]
pub struct Change {
    pub job: JobId,
    /// Each with the state that it left the job in.
    pub events: Vec<(State, Why)>,
}

#[derive(Debug)]
struct Entry {
    job: Job,
    claims: Claims,
    deadline: Option<Time>,
}

impl Entry {
    fn update_claims(&mut self, pool: &mut Pool) {
        let claims = self.job.claims();
        pool.replace_claims(&self.claims, &claims);
        self.claims = claims;
    }
}

/// Inputs are cheap and decide nothing. [`settle`](Self::settle) then looks only at the jobs that
/// they touched, so a burst of inputs costs one decision and one commit a job.
#[derive(Debug, Default)]
pub struct Fleet {
    jobs: BTreeMap<JobId, Entry>,
    pool: Pool,
    touched: BTreeSet<JobId>,
    /// The jobs that have tasks to start and no slots for them.
    queue: BTreeSet<JobId>,
    deadlines: BTreeSet<(Time, JobId)>,
    /// The free and the reserved slots when the queue was last served.
    served_with: (u32, u32),
    replies: BTreeMap<JobId, BTreeMap<WorkerKey, Commands>>,
}

impl Fleet {
    pub fn job_id(name: &str) -> JobId {
        JobId::new(&CLUSTER.into(), name)
    }

    pub fn job(&self, id: &JobId) -> Option<&Job> {
        self.jobs.get(id).map(|entry| &entry.job)
    }

    pub fn pool(&self) -> &Pool {
        &self.pool
    }

    /// Adds a job that was committed earlier.
    pub fn adopt(&mut self, job: Job) {
        let id = Self::job_id(job.name());
        self.forget(&id);
        let mut entry = Entry {
            job,
            claims: Claims::default(),
            deadline: None,
        };
        entry.update_claims(&mut self.pool);
        self.jobs.insert(id.clone(), entry);
        self.touched.insert(id);
    }

    pub fn forget(&mut self, id: &JobId) {
        let Some(entry) = self.jobs.remove(id) else {
            return;
        };
        self.pool.replace_claims(&entry.claims, &Claims::default());
        if let Some(deadline) = entry.deadline {
            self.deadlines.remove(&(deadline, id.clone()));
        }
        self.touched.remove(id);
        self.queue.remove(id);
    }

    pub(crate) fn hold_restarts(&mut self, id: &JobId, held: bool) {
        if let Some(entry) = self.jobs.get_mut(id) {
            entry.job.restarts_held = held;
        }
    }

    pub fn roster(&mut self, roster: Roster) {
        if self.pool.update(roster) {
            self.touched
                .extend(self.deadlines.iter().map(|(_, id)| id.clone()));
        }
    }

    /// Returns the jobs for which it held news.
    pub fn heartbeat(
        &mut self,
        worker: WorkerKey,
        heartbeat: &Heartbeat,
        now: Time,
    ) -> BTreeSet<JobId> {
        let mut news_for = BTreeSet::new();
        if !self.pool.hear(worker, heartbeat, now) {
            return news_for;
        }
        let mut strays = 0;
        for report in &heartbeat.reports {
            let job = self.jobs.get_mut(&report.job).map(|entry| &mut entry.job);
            let grace = job
                .as_ref()
                .map_or(STRAY_GRACE, |job| job.settings().cancel_grace);
            let verdict = job.map_or(Verdict::Refused, |job| {
                job.report(worker, report, &self.pool, now)
            });
            let taken = matches!(verdict, Verdict::Taken { .. });
            if verdict == (Verdict::Taken { news: true }) && !news_for.contains(&report.job) {
                news_for.insert(report.job.clone());
            }
            strays += u32::from(!taken && report.end.is_none());
            if verdict == Verdict::TooEarly || (taken && report.end.is_none()) {
                continue;
            }
            let reply = self
                .replies
                .entry(report.job.clone())
                .or_default()
                .entry(worker)
                .or_default();
            match report.end {
                Some(_) => reply.acknowledge.push(report.attempt.clone()),
                None => reply.cancel.push((report.attempt.clone(), grace)),
            }
        }
        self.pool.set_strays(worker, strays);
        self.touched.extend(news_for.iter().cloned());
        news_for
    }

    /// Starts a job, from the checkpoints of an ended one of that name. Returns false, and changes
    /// nothing, if this very job is live already.
    pub fn submit(
        &mut self,
        name: &str,
        spec: Spec,
        settings: JobSettings,
        without_state: bool,
        now: Time,
    ) -> Result<bool, Refusal> {
        let earlier = self.job(&Self::job_id(name));
        match earlier.filter(|earlier| !earlier.state().has_ended()) {
            Some(twin)
                if twin.state().is_live()
                    && *twin.spec() == spec
                    && twin.is_batch() == settings.batch =>
            {
                Ok(false)
            }
            Some(other) => Err(Refusal::NameTaken {
                state: other.state(),
            }),
            None => {
                let job = Job::submit(name, spec, settings, earlier, without_state, now)?;
                self.adopt(job);
                Ok(true)
            }
        }
    }

    pub fn rescale(
        &mut self,
        id: &JobId,
        to: &Parallelism,
        take_checkpoint: bool,
        now: Time,
    ) -> Result<(), Refusal> {
        self.steer(id, |job, pool| {
            job.rescale(to, take_checkpoint, None, pool, now)
        })
    }

    /// A rescale that the autoscaler has asked for.
    pub fn propose(
        &mut self,
        id: &JobId,
        to: &Parallelism,
        because: Reason,
        now: Time,
    ) -> Result<(), Refusal> {
        self.steer(id, |job, pool| {
            job.rescale(to, true, Some(because), pool, now)
        })
    }

    pub fn restart(&mut self, id: &JobId, without_state: bool, now: Time) -> Result<(), Refusal> {
        self.steer(id, |job, _| {
            job.restart(without_state, now);
            Ok(())
        })
    }

    pub fn cancel(&mut self, id: &JobId, now: Time) -> Result<(), Refusal> {
        self.steer(id, |job, _| job.cancel(now))
    }

    pub(crate) fn halt(&mut self, id: &JobId, halt: Halt, now: Time) -> Result<(), Refusal> {
        self.steer(id, |job, _| job.halt(halt, now))
    }

    pub fn configure(&mut self, id: &JobId, settings: JobSettings) -> Result<(), Refusal> {
        self.steer(id, |job, _| {
            job.configure(settings);
            Ok(())
        })
    }

    fn steer(
        &mut self,
        id: &JobId,
        act: impl FnOnce(&mut Job, &Pool) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        let problem = || format!("there is no job `{id}`");
        let entry = self
            .jobs
            .get_mut(id)
            .ok_or_else(|| Refusal::Invalid { problem: problem() })?;
        act(&mut entry.job, &self.pool)?;
        entry.update_claims(&mut self.pool);
        self.touched.insert(id.clone());
        Ok(())
    }

    /// When to settle next even if no input comes.
    pub fn deadline(&self) -> Option<Time> {
        let at_once = (!self.touched.is_empty()).then(Time::default);
        at_once.or(self.deadlines.first().map(|(deadline, _)| *deadline))
    }

    /// Decides what follows from the inputs so far. `jitter` gives numbers uniform in -1..=1.
    pub fn settle(&mut self, now: Time, mut jitter: impl FnMut(&JobId) -> f64) -> Step {
        let mut touched = std::mem::take(&mut self.touched);
        let due = self
            .deadlines
            .iter()
            .take_while(|(deadline, _)| *deadline <= now);
        touched.extend(due.map(|(_, id)| id.clone()));
        let mut step = Step {
            changes: Vec::new(),
            commands: std::mem::take(&mut self.replies),
        };
        for id in &touched {
            let Some(entry) = self.jobs.get_mut(id) else {
                continue;
            };
            entry.job.review(&self.pool, now, jitter(id));
            entry.update_claims(&mut self.pool);
            if entry.job.wants_slots() {
                self.queue.insert(id.clone());
            } else {
                self.queue.remove(id);
            }
        }
        let free = if touched.is_empty() {
            0
        } else {
            self.serve_queue(&mut touched)
        };
        for id in touched {
            let Some(entry) = self.jobs.get_mut(&id) else {
                continue;
            };
            entry.job.conclude(&self.pool, free, now);
            entry
                .job
                .commands(step.commands.entry(id.clone()).or_default(), now);
            if let Some(old) = std::mem::replace(&mut entry.deadline, entry.job.deadline(now)) {
                self.deadlines.remove(&(old, id.clone()));
            }
            self.deadlines
                .extend(entry.deadline.map(|deadline| (deadline, id.clone())));
            step.changes.extend(
                entry
                    .job
                    .take_change()
                    .map(|events| Change { job: id, events }),
            );
        }
        step
    }

    /// Hands out slots, to recovery first and then by order of submission. Returns those left.
    fn serve_queue(&mut self, touched: &mut BTreeSet<JobId>) -> u32 {
        if self.queue.is_empty() {
            return 0;
        }
        let mut vacancies = self.pool.vacancies();
        // Those that did not fit before fit no better now, unless the slots have changed.
        let mut queue: Vec<_> = if self.served_with == (vacancies.total(), self.pool.reserved()) {
            self.queue.intersection(touched).cloned().collect()
        } else {
            self.queue.iter().cloned().collect()
        };
        queue.sort_by_cached_key(|id| self.job(id).map(Job::submitted));
        for recovery in [true, false] {
            for id in &queue {
                let Some(entry) = self.jobs.get_mut(id) else {
                    continue;
                };
                let (before, reserved) = (
                    vacancies.total(),
                    if recovery { 0 } else { self.pool.reserved() },
                );
                entry
                    .job
                    .place(recovery, &mut vacancies, reserved, &self.pool);
                if vacancies.total() < before {
                    entry.update_claims(&mut self.pool);
                    touched.insert(id.clone());
                }
                if !entry.job.wants_slots() {
                    self.queue.remove(id);
                }
            }
        }
        self.served_with = (vacancies.total(), self.pool.reserved());
        vacancies.total()
    }
}
