//! The coordinator's side of worker jobs: heartbeats and rosters in, commits and commands out.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use weir_chassis::bus::Bus;
use weir_chassis::clock;
use weir_chassis::trace::Traced;
use weir_chassis::workers::{Feed, Signal};
use weir_core::config::{ClusterChanges, WeirConfig};
use weir_core::coordination::{Job, StoredWorkerJob, WorkerJobs, WorkerStep};
use weir_core::id::JobId;
use weir_core::incidents::{Desk, Page};
use weir_core::workers::Roster;
use weir_proto::v1::attach_response::Body;
use weir_proto::{WorkerMessage, command_messages, v1};

/// A flood of heartbeats must not keep decisions waiting for ever.
const MOST_SIGNALS: usize = 4096;

/// A record in the coordinator's ledger. A Flink job is written from a reference.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Stored<Flink> {
    Flink(Flink),
    Workers(Box<StoredWorkerJob>),
    Clusters(ClusterChanges),
    Desk(Page),
}

pub(crate) struct Workers {
    pub(crate) jobs: WorkerJobs,
    bus: Bus,
    signals: Feed<Signal>,
    rosters: Feed<Roster>,
}

impl Workers {
    /// Takes up the worker jobs among the records, and returns the Flink jobs and the desk.
    pub(crate) async fn open(
        bus: &Bus,
        config: &Arc<WeirConfig>,
        records: BTreeMap<JobId, Stored<Box<Job>>>,
    ) -> anyhow::Result<(Self, Vec<Box<Job>>, Desk)> {
        let (mut on_flink, mut on_workers) = (Vec::new(), Vec::new());
        let mut desk = Desk::default();
        for record in records.into_values() {
            match record {
                Stored::Flink(job) => on_flink.push(job),
                Stored::Workers(job) => on_workers.push(*job),
                Stored::Clusters(_) => {}
                Stored::Desk(page) => desk.adopt(page),
            }
        }
        let mut workers = Self {
            jobs: WorkerJobs::new(config.clone(), on_workers, clock::now())?,
            bus: bus.clone(),
            signals: bus.signals().await?,
            rosters: bus.rosters().await?,
        };
        for id in workers.jobs.ids_after("").cloned().collect::<Vec<_>>() {
            workers.jobs.set_standing(&id, desk.standing(&id));
        }
        Ok((workers, on_flink, desk))
    }

    /// Waits for an input or a deadline. Safe to cancel.
    pub(crate) async fn wake(&mut self) -> anyhow::Result<()> {
        let wait = self
            .jobs
            .fleet()
            .deadline()
            .map(|deadline| deadline.since(clock::now()));
        tokio::select! {
            signal = self.signals.next() => hear(&mut self.jobs, signal?),
            roster = self.rosters.next() => {
                let roster = roster?;
                self.jobs.roster(roster.value, clock::now(), roster.parent);
            }
            () = tokio::time::sleep(wait.unwrap_or_default()), if wait.is_some() => {}
        }
        Ok(())
    }

    /// Takes in all that has arrived, so that a burst is decided and committed once.
    pub(crate) fn catch_up(&mut self) {
        self.rosters
            .arrived()
            .for_each(|roster| self.jobs.roster(roster.value, clock::now(), roster.parent));
        self.signals
            .arrived()
            .take(MOST_SIGNALS)
            .for_each(|signal| hear(&mut self.jobs, signal));
    }

    /// Only once the step's changes are committed.
    pub(crate) async fn send(&self, step: WorkerStep, epoch: u64) {
        for (job, by_worker) in step.commands {
            for (key, commands) in by_worker {
                let Some(worker) = self.jobs.fleet().pool().id(key) else {
                    continue;
                };
                let parent = self
                    .jobs
                    .trace(&job)
                    .filter(|_| !commands.deploy.is_empty());
                for message in command_messages(&job, epoch, commands) {
                    self.bus
                        .tell_worker(worker, Body::Commands(message), parent)
                        .await;
                }
            }
        }
    }
}

fn hear(jobs: &mut WorkerJobs, signal: Traced<Signal>) {
    if let Signal::Message(worker, _, WorkerMessage::Heartbeat(heartbeat)) = signal.value {
        jobs.heartbeat(
            worker.key(),
            &heartbeat,
            clock::now(),
            signal.parent.as_deref(),
        );
    }
}

/// A worker job as the other services see it, which know it by a run id as they do a Flink job.
pub(crate) fn announced(jobs: &WorkerJobs, id: &JobId) -> Option<v1::Job> {
    Some(v1::Job {
        worker_job: Some(v1::WorkerJob::new(jobs.fleet().job(id)?, None)),
        ..jobs.status(id)?.into()
    })
}
