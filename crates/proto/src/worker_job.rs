//! Worker jobs and workers, as the API and the other services see them.

use weir_core::coordination::WorkerJobSpec;
use weir_core::regions::{Exchange, FailoverStrategy, Pattern, Regions, Topology};
use weir_core::workers::{
    EdgeSpec, Job, Layout, LossCause, Member, Pool, Roster, RosterVersion, Spec, Standing,
    TaskState, VertexSpec,
};

use crate::v1;
use crate::v1::worker_roster::Standing as Wire;
use crate::wire::{self, Invalid, required, same_variants};

/// With the longest names, this many fit one NATS message.
const MOST_TASKS_SHOWN: usize = 2000;

same_variants!(TaskState, v1::TaskPhase: Waiting, Deploying, Running, Stopping, Stopped, Finished);

impl From<Spec> for v1::WorkerJobSpec {
    fn from(spec: Spec) -> Self {
        let vertex = |vertex: VertexSpec| v1::WorkerVertexSpec {
            id: vertex.id.to_string(),
            parallelism: Some(vertex.parallelism),
            max_parallelism: vertex.max_parallelism,
            partitions: vertex.partitions,
            stateful: vertex.stateful,
            command: vertex.command,
            environment: vertex.environment,
            directory: vertex.directory,
        };
        let edge = |edge: EdgeSpec| v1::WorkerEdgeSpec {
            from: edge.from.to_string(),
            to: edge.to.to_string(),
            pointwise: edge.pattern == Pattern::Pointwise,
            blocking: edge.exchange.map(|exchange| exchange == Exchange::Blocking),
        };
        Self {
            vertices: spec.vertices.into_iter().map(vertex).collect(),
            edges: spec.edges.into_iter().map(edge).collect(),
        }
    }
}

impl TryFrom<v1::JobSpec> for WorkerJobSpec {
    type Error = Invalid;

    fn try_from(job: v1::JobSpec) -> Result<Self, Invalid> {
        let config = job.keys()?;
        let Some(v1::job_spec::Runtime::Workers(spec)) = job.runtime else {
            return Err(Invalid("`spec.workers` is required".to_owned()));
        };
        let vertex = |vertex: v1::WorkerVertexSpec| VertexSpec {
            id: vertex.id.into(),
            parallelism: vertex.parallelism.unwrap_or(1),
            max_parallelism: vertex.max_parallelism,
            partitions: vertex.partitions,
            stateful: vertex.stateful,
            command: vertex.command,
            environment: vertex.environment,
            directory: vertex.directory,
        };
        let edge = |edge: v1::WorkerEdgeSpec| EdgeSpec {
            from: edge.from.into(),
            to: edge.to.into(),
            pattern: if edge.pointwise {
                Pattern::Pointwise
            } else {
                Pattern::AllToAll
            },
            exchange: edge.blocking.map(|blocking| {
                if blocking {
                    Exchange::Blocking
                } else {
                    Exchange::Pipelined
                }
            }),
        };
        let spec = Spec {
            vertices: spec.vertices.into_iter().map(vertex).collect(),
            edges: spec.edges.into_iter().map(edge).collect(),
        };
        Ok(Self {
            name: job.name,
            config,
            spec,
        })
    }
}

impl v1::WorkerJob {
    /// It lists the tasks only if it is given the pool, which knows their workers' names.
    pub fn new(job: &Job, tasks_on: Option<&Pool>) -> Self {
        let vertices = job.graph().vertices();
        let mut finished = vec![true; vertices.len()];
        job.task_views()
            .for_each(|task| finished[task.vertex] &= task.state == TaskState::Finished);
        let finished = vertices
            .iter()
            .zip(finished)
            .filter(|(_, finished)| *finished);
        let tasks = tasks_on.into_iter().flat_map(|pool| {
            job.task_views()
                .take(MOST_TASKS_SHOWN)
                .map(|task| v1::TaskStatus {
                    vertex: vertices[task.vertex].id.to_string(),
                    subtask: task.subtask,
                    region: task.region,
                    phase: v1::TaskPhase::from(task.state).into(),
                    attempt: task.attempt,
                    worker: task.worker.map(|key| pool.name(key)).unwrap_or_default(),
                    checkpoint: task.checkpoint,
                })
        });
        Self {
            full_failover: job.settings().failover == FailoverStrategy::Full,
            batch: job.is_batch(),
            regions: job.regions().all().end,
            finished_vertices: finished.map(|(vertex, _)| vertex.id.to_string()).collect(),
            tasks: tasks.collect(),
        }
    }
}

impl v1::Job {
    pub fn graph(
        &self,
    ) -> Result<(weir_core::graph::Graph, weir_core::graph::Parallelism), Invalid> {
        crate::graph::graph(self.vertices.clone())
    }

    /// Its regions, and the strategy that applies. For Flink that is taken to be the default.
    pub fn regions(&self) -> Result<(Regions, FailoverStrategy), Invalid> {
        let (graph, parallelism) = self.graph()?;
        let topology =
            Topology::of(&graph, &parallelism).map_err(|error| Invalid(error.to_string()))?;
        let strategy = match &self.worker_job {
            Some(job) if job.full_failover => FailoverStrategy::Full,
            _ => FailoverStrategy::Region,
        };
        Ok((Regions::new(topology), strategy))
    }

    /// Present for a worker job that is running.
    pub fn layout(&self) -> Option<Layout> {
        let job = self
            .worker_job
            .as_ref()
            .filter(|_| self.state() == v1::JobState::Running)?;
        let vertex = |vertex: &v1::Vertex| {
            (
                vertex.id.as_str().into(),
                vertex.parallelism,
                job.finished_vertices.contains(&vertex.id),
            )
        };
        Some(Layout {
            since: wire::time(self.since),
            vertices: self.vertices.iter().map(vertex).collect(),
        })
    }
}

impl From<Standing> for v1::WorkerState {
    fn from(standing: Standing) -> Self {
        match standing {
            Standing::Trusted => Self::Ready,
            Standing::Leaving => Self::Leaving,
            Standing::Silent { .. } | Standing::Disconnected | Standing::Unheard => Self::Suspect,
            Standing::Lost { .. } => Self::Lost,
        }
    }
}

impl v1::Worker {
    pub fn new(member: &Member, tasks: u32) -> Self {
        Self {
            name: member.id.name.clone(),
            incarnation: member.id.incarnation,
            state: v1::WorkerState::from(member.standing).into(),
            since: Some(wire::timestamp(member.since)),
            reason: Some((&weir_core::reason::Reason::of(&member.standing)).into()),
            slots: member.slots,
            tasks,
        }
    }
}

impl From<&Member> for v1::WorkerChanged {
    fn from(member: &Member) -> Self {
        Self {
            name: member.id.name.clone(),
            incarnation: member.id.incarnation,
            state: v1::WorkerState::from(member.standing).into(),
        }
    }
}

impl From<Roster> for v1::WorkerRoster {
    fn from(roster: Roster) -> Self {
        let member = |member: Member| {
            let (standing, silent_ms, phi) = match member.standing {
                Standing::Trusted => (Wire::Trusted, 0, 0.0),
                Standing::Leaving => (Wire::Leaving, 0, 0.0),
                Standing::Silent { silent_ms, phi } => (Wire::Silent, silent_ms, phi),
                Standing::Disconnected => (Wire::Disconnected, 0, 0.0),
                Standing::Unheard => (Wire::Unheard, 0, 0.0),
                Standing::Lost { cause, silent_ms } => {
                    let lost = match cause {
                        LossCause::Died => Wire::LostDied,
                        LossCause::Silent => Wire::LostSilent,
                        LossCause::Outage => Wire::LostOutage,
                        LossCause::Left => Wire::LostLeft,
                    };
                    (lost, silent_ms, 0.0)
                }
            };
            v1::worker_roster::Member {
                id: Some(member.id.into()),
                slots: member.slots,
                standing: standing.into(),
                since: Some(wire::timestamp(member.since)),
                silent_ms,
                phi,
            }
        };
        Self {
            epoch: roster.version.epoch,
            sequence: roster.version.sequence,
            complete: roster.complete,
            members: roster.members.into_iter().map(member).collect(),
        }
    }
}

impl TryFrom<v1::WorkerRoster> for Roster {
    type Error = Invalid;

    fn try_from(roster: v1::WorkerRoster) -> Result<Self, Invalid> {
        let member = |member: v1::worker_roster::Member| {
            let (silent_ms, phi) = (member.silent_ms, member.phi);
            let lost = |cause| Standing::Lost { cause, silent_ms };
            let standing = match member.standing() {
                Wire::Trusted => Standing::Trusted,
                Wire::Leaving => Standing::Leaving,
                Wire::Silent => Standing::Silent { silent_ms, phi },
                Wire::Disconnected => Standing::Disconnected,
                // A standing from a newer Weir is neither trusted nor lost.
                Wire::Unheard | Wire::Unspecified => Standing::Unheard,
                Wire::LostDied => lost(LossCause::Died),
                Wire::LostSilent => lost(LossCause::Silent),
                Wire::LostOutage => lost(LossCause::Outage),
                Wire::LostLeft => lost(LossCause::Left),
            };
            let id = required(member.id, "id")?.try_into()?;
            Ok(Member {
                id,
                slots: member.slots,
                standing,
                since: wire::time(member.since),
            })
        };
        Ok(Self {
            version: RosterVersion {
                epoch: roster.epoch,
                sequence: roster.sequence,
            },
            complete: roster.complete,
            members: roster
                .members
                .into_iter()
                .map(member)
                .collect::<Result<_, Invalid>>()?,
        })
    }
}
