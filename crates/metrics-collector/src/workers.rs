//! Publishes the workers' reports as observations, so that the planner sees one more cluster.

use weir_chassis::announced::Announced;
use weir_chassis::bus::Bus;
use weir_chassis::workers::{Feed, Signal};
use weir_chassis::{clock, trace};
use weir_core::id::{ClusterId, JobId};
use weir_core::observation::{ClusterObservation, JobObservation, Observation, RunState};
use weir_core::workers::{CLUSTER, Meter, Roster};
use weir_proto::WorkerMessage;

use crate::SERVICE;

pub(crate) struct WorkerReports {
    bus: Bus,
    signals: Feed<Signal>,
    rosters: Feed<Roster>,
    meter: Meter,
    /// The latest one since the last poll.
    roster: Option<Roster>,
}

impl WorkerReports {
    pub(crate) async fn open(bus: &Bus) -> anyhow::Result<Self> {
        Ok(Self {
            bus: bus.clone(),
            signals: bus.signals().await?,
            rosters: bus.rosters().await?,
            meter: Meter::default(),
            roster: None,
        })
    }

    /// Waits for the next message, and takes it in. Safe to cancel.
    pub(crate) async fn follow(&mut self) -> anyhow::Result<()> {
        tokio::select! {
            signal = self.signals.next() => {
                if let Signal::Message(_, _, WorkerMessage::Heartbeat(heartbeat)) = signal?.value {
                    self.meter.heartbeat(heartbeat, clock::now());
                }
            }
            roster = self.rosters.next() => self.roster = Some(roster?.value),
        }
        Ok(())
    }

    pub(crate) async fn publish(&mut self, jobs: Vec<(&JobId, &Announced)>) -> anyhow::Result<()> {
        let (cluster, at) = (ClusterId::from(CLUSTER), clock::now());
        self.meter.forget_silent(at);
        let live: Vec<_> = jobs.into_iter().filter(|(_, job)| job.has_run()).collect();
        if live.is_empty() {
            return Ok(());
        }
        if let Some(roster) = self.roster.take() {
            let answer = Ok(roster.view(live.iter().map(|(_, job)| job.slots).sum()));
            let seen = ClusterObservation {
                cluster: cluster.clone(),
                at,
                answer,
            };
            self.bus
                .publish_observation(Observation::Cluster(seen))
                .await?;
        }
        for (id, job) in live {
            let Some(shape) = &job.on_workers else {
                continue;
            };
            let sample = (shape.layout.as_ref()).map(|layout| self.meter.sample(id, layout, at));
            let seen = JobObservation {
                vitals: Default::default(),
                requested: None,
                cluster: cluster.clone(),
                run: job.run.clone(),
                at,
                state: if sample.is_some() {
                    RunState::Running
                } else {
                    RunState::Restarting
                },
                adaptive: None,
                graph: shape.graph.clone(),
                parallelism: shape.parallelism.clone(),
                sample,
                checkpoints: None,
                failure: None,
            };
            let span = trace::span(SERVICE, "poll_worker_job", None);
            trace::about(&span, id);
            let published = self
                .bus
                .publish_observation(Observation::Job(Box::new(seen)));
            tracing::Instrument::instrument(published, span).await?;
        }
        Ok(())
    }
}
