//! Many workers that speak the protocol, each on a connection of its own, and start no processes.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio_stream::wrappers::UnboundedReceiverStream;
use weir_proto::v1::worker_service_client::WorkerServiceClient;
use weir_proto::v1::{self, TaskState, attach_request, attach_response};

use crate::weir::{Connection, Weir};

#[derive(Default)]
struct Log {
    running: usize,
    deploys: Vec<Instant>,
}

/// Dropping it closes every worker's stream.
pub struct Swarm {
    log: Arc<Mutex<Log>>,
    kills: Vec<oneshot::Sender<()>>,
    workers: JoinSet<Result<()>>,
}

impl Swarm {
    pub async fn start(weir: &Weir, workers: usize, slots: u32) -> Self {
        let mut swarm = Self {
            log: Arc::default(),
            kills: Vec::new(),
            workers: JoinSet::new(),
        };
        for number in 0..workers {
            let worker = Worker {
                name: format!("worker-{number}"),
                slots,
                sequence: 0,
                tasks: BTreeMap::new(),
                log: swarm.log.clone(),
            };
            let (kill, killed) = oneshot::channel();
            swarm.kills.push(kill);
            swarm
                .workers
                .spawn(worker.run(weir.connect().await, killed));
        }
        swarm
    }

    /// Has that many confirm their death, as a watchdog would.
    pub fn kill(&mut self, workers: usize) {
        for kill in self.kills.drain(..workers) {
            kill.send(()).expect("the worker was alive");
        }
    }

    /// The tasks on the workers that live. It panics if Weir has dropped one of those workers.
    pub fn running(&mut self) -> usize {
        while let Some(ended) = self.workers.try_join_next() {
            (ended.expect("no worker panics")).expect("no worker loses its stream or its lease");
        }
        locked(&self.log).running
    }

    /// When each task has been deployed since the last call.
    pub fn take_deploys(&self) -> Vec<Instant> {
        std::mem::take(&mut locked(&self.log).deploys)
    }
}

fn locked(log: &Mutex<Log>) -> MutexGuard<'_, Log> {
    log.lock().expect("no holder panics")
}

struct Worker {
    name: String,
    slots: u32,
    sequence: u64,
    /// By job, vertex, subtask and attempt, each with its start.
    tasks: BTreeMap<(String, String, u32, u64), (v1::TaskReport, Instant)>,
    log: Arc<Mutex<Log>>,
}

impl Worker {
    async fn run(mut self, weir: Connection, mut killed: oneshot::Receiver<()>) -> Result<()> {
        let (requests, stream) = mpsc::unbounded_channel();
        let worker = Some(v1::WorkerId {
            name: self.name.clone(),
            incarnation: 1,
        });
        let send = |body| {
            let (worker, body) = (worker.clone(), Some(body));
            requests.send(v1::AttachRequest { worker, body })
        };
        let mut client = WorkerServiceClient::new(weir);
        let attached = client.attach(UnboundedReceiverStream::new(stream)).await?;
        let mut responses = attached.into_inner();
        let mut beats = tokio::time::interval(Duration::from_millis(500));
        loop {
            let response = tokio::select! {
                _ = &mut killed => break,
                _ = beats.tick() => {
                    send(self.heartbeat(false))?;
                    continue;
                }
                response = responses.message() => response?.and_then(|it| it.body),
            };
            match response.context("Weir closed the stream")? {
                attach_response::Body::Lease(lease) => {
                    let period = Duration::from_millis(lease.heartbeat_interval_ms.into());
                    if period != beats.period() {
                        beats = tokio::time::interval(period);
                    }
                }
                attach_response::Body::Dismissal(_) => anyhow::bail!("{} is dismissed", self.name),
                attach_response::Body::Commands(commands) => {
                    if self.obey(commands) {
                        send(self.heartbeat(true))?;
                    }
                }
            }
        }
        locked(&self.log).running -= self.running();
        let cause = v1::WorkerStopCause::Died.into();
        send(attach_request::Body::Stopped(v1::WorkerStopped { cause }))?;
        drop(requests);
        while responses.message().await?.is_some() {}
        Ok(())
    }

    fn running(&self) -> usize {
        let reports = self.tasks.values().map(|(report, _)| report);
        reports
            .filter(|it| it.state() == TaskState::Running)
            .count()
    }

    /// Returns whether a task has started or ended.
    fn obey(&mut self, commands: v1::TaskCommands) -> bool {
        let (job, now) = (&commands.job, Instant::now());
        let key = |it: &v1::TaskAttempt| (job.clone(), it.vertex.clone(), it.subtask, it.attempt);
        let report = |task: v1::TaskAttempt, state: TaskState| v1::TaskReport {
            job: job.clone(),
            task: Some(task),
            state: state.into(),
            epoch: commands.epoch,
            ..Default::default()
        };
        let (running_before, mut changed) = (self.running(), !commands.cancel.is_empty());
        for task in &commands.acknowledge {
            self.tasks.remove(&key(task));
        }
        for task in commands.cancel.into_iter().filter_map(|it| it.task) {
            self.tasks
                .insert(key(&task), (report(task, TaskState::Cancelled), now));
        }
        for task in commands.deploy.into_iter().filter_map(|it| it.task) {
            self.tasks.entry(key(&task)).or_insert_with(|| {
                locked(&self.log).deploys.push(now);
                changed = true;
                (report(task, TaskState::Running), now)
            });
        }
        let mut log = locked(&self.log);
        log.running = log.running + self.running() - running_before;
        changed
    }

    fn heartbeat(&mut self, early: bool) -> attach_request::Body {
        self.sequence += 1;
        let measured = |(report, started): &(v1::TaskReport, Instant)| {
            let ms = started.elapsed().as_secs_f64() * 1000.0;
            let metrics = Some(v1::TaskMetrics {
                records_in: ms as u64,
                records_out: ms as u64,
                busy_ms: 0.7 * ms,
                idle_ms: 0.3 * ms,
                ..Default::default()
            });
            v1::TaskReport {
                metrics,
                ..report.clone()
            }
        };
        attach_request::Body::Heartbeat(v1::WorkerHeartbeat {
            sequence: self.sequence,
            slots: self.slots,
            tasks: self.tasks.values().map(measured).collect(),
            leaving: false,
            early,
        })
    }
}
