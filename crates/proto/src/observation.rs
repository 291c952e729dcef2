//! Observations.

use weir_core::observation::{
    Checkpoints, ClusterObservation, ClusterView, Counters, Failure, JobObservation, ListedJob,
    Observation, Reading, RestorePoint, Retention, RunState, Sample, Skew, Times,
};

use crate::v1::observation::Seen;
use crate::wire::{self, Invalid, required, same_variants};
use crate::{graph, v1};

same_variants!(RunState, v1::RunState: Starting, Running, Restarting, Cancelling, Finished, Cancelled, Failed);
same_variants!(Retention, v1::Retention: Never, AfterFailure, Always);

impl From<Observation> for v1::Observation {
    fn from(observation: Observation) -> Self {
        let cluster = observation.cluster().to_string();
        let (at, seen) = match observation {
            Observation::Cluster(seen) => (
                seen.at,
                seen.answer
                    .map_or_else(Seen::Unreachable, |view| Seen::View(view.into())),
            ),
            Observation::Job(seen) => {
                let run = v1::RunView {
                    id: seen.run.to_string(),
                    state: v1::RunState::from(seen.state).into(),
                    adaptive: seen.adaptive,
                    vertices: graph::vertices(&seen.graph, &seen.parallelism),
                    sample: seen.sample.map(Into::into),
                    checkpoints: seen.checkpoints.map(Into::into),
                    failure: seen.failure.map(Into::into),
                    vitals: Some(seen.vitals.into()),
                    requested: wire::sizes(&seen.requested.unwrap_or_default()),
                };
                (seen.at, Seen::Run(run))
            }
        };
        Self {
            cluster,
            time: Some(wire::timestamp(at)),
            seen: Some(seen),
        }
    }
}

impl TryFrom<v1::Observation> for Observation {
    type Error = Invalid;

    fn try_from(observation: v1::Observation) -> Result<Self, Invalid> {
        let (cluster, at) = (observation.cluster.into(), wire::time(observation.time));
        Ok(match required(observation.seen, "seen")? {
            Seen::View(view) => Self::Cluster(ClusterObservation {
                cluster,
                at,
                answer: Ok(view.try_into()?),
            }),
            Seen::Unreachable(error) => Self::Cluster(ClusterObservation {
                cluster,
                at,
                answer: Err(error),
            }),
            Seen::Run(run) => {
                let state = run.state().try_into()?;
                let (graph, parallelism) = graph::graph(run.vertices)?;
                Self::Job(Box::new(JobObservation {
                    cluster,
                    run: run.id.into(),
                    at,
                    state,
                    adaptive: run.adaptive,
                    graph,
                    parallelism,
                    requested: Some(wire::parallelism(run.requested))
                        .filter(|size| !size.is_empty()),
                    sample: run.sample.map(TryInto::try_into).transpose()?,
                    checkpoints: run.checkpoints.map(TryInto::try_into).transpose()?,
                    failure: run.failure.map(TryInto::try_into).transpose()?,
                    vitals: run.vitals.unwrap_or_default().try_into()?,
                }))
            }
        })
    }
}

impl From<ClusterView> for v1::ClusterView {
    fn from(view: ClusterView) -> Self {
        let ClusterView {
            flink_version,
            taskmanagers,
            slots_total,
            slots_free,
            refuses_jars,
            jobs,
            roster,
        } = view;
        let listed = |job: ListedJob| v1::ListedJob {
            id: job.id.to_string(),
            name: job.name,
            state: v1::RunState::from(job.state).into(),
            start_time: Some(wire::timestamp(job.started)),
        };
        Self {
            flink_version,
            taskmanagers,
            slots_total,
            slots_free,
            refuses_jars,
            jobs: jobs.into_iter().map(listed).collect(),
            roster: roster.map(Into::into),
        }
    }
}

impl TryFrom<v1::ClusterView> for ClusterView {
    type Error = Invalid;

    fn try_from(view: v1::ClusterView) -> Result<Self, Invalid> {
        let v1::ClusterView {
            flink_version,
            taskmanagers,
            slots_total,
            slots_free,
            refuses_jars,
            jobs,
            roster,
        } = view;
        let listed = |job: v1::ListedJob| {
            Ok(ListedJob {
                state: job.state().try_into()?,
                id: job.id.into(),
                name: job.name,
                started: wire::time(job.start_time),
            })
        };
        let jobs = jobs
            .into_iter()
            .map(listed)
            .collect::<Result<_, Invalid>>()?;
        Ok(Self {
            flink_version,
            taskmanagers,
            slots_total,
            slots_free,
            refuses_jars,
            jobs,
            roster: roster.map(TryInto::try_into).transpose()?,
        })
    }
}

impl From<Sample> for v1::Sample {
    fn from(sample: Sample) -> Self {
        let reading = |reading| match reading {
            Reading::Counters(counters) => v1::Reading {
                counters: Some(counters.into()),
                finished: false,
            },
            other => v1::Reading {
                counters: None,
                finished: other == Reading::Finished,
            },
        };
        Self {
            running_since: Some(wire::timestamp(sample.running_since)),
            uptime: Some(wire::span(sample.uptime)),
            gc_share: sample.gc_share,
            vertices: sample
                .vertices
                .into_iter()
                .map(|(id, read)| (id.to_string(), reading(read)))
                .collect(),
        }
    }
}

impl TryFrom<v1::Sample> for Sample {
    type Error = Invalid;

    fn try_from(sample: v1::Sample) -> Result<Self, Invalid> {
        let reading = |reading: v1::Reading| match reading.counters {
            Some(counters) => Reading::Counters(counters.into()),
            None if reading.finished => Reading::Finished,
            None => Reading::Unknown,
        };
        Ok(Self {
            running_since: wire::time(sample.running_since),
            uptime: wire::duration(sample.uptime.unwrap_or_default())?,
            gc_share: sample.gc_share,
            vertices: sample
                .vertices
                .into_iter()
                .map(|(id, read)| (id.into(), reading(read)))
                .collect(),
        })
    }
}

impl From<Counters> for v1::Counters {
    fn from(counters: Counters) -> Self {
        let Counters {
            records_in,
            records_out,
            times,
            skew,
            pending_records,
        } = counters;
        let times = times.map(
            |Times {
                 busy_ms,
                 backpressured_ms,
                 idle_ms,
             }| v1::counters::Times {
                busy_ms,
                backpressured_ms,
                idle_ms,
            },
        );
        let skew = skew.map(
            |Skew {
                 busiest_ms,
                 average_ms,
             }| v1::counters::Skew {
                busiest_ms,
                average_ms,
            },
        );
        Self {
            records_in,
            records_out,
            times,
            skew,
            pending_records,
        }
    }
}

impl From<v1::Counters> for Counters {
    fn from(counters: v1::Counters) -> Self {
        let v1::Counters {
            records_in,
            records_out,
            times,
            skew,
            pending_records,
        } = counters;
        let times = times.map(
            |v1::counters::Times {
                 busy_ms,
                 backpressured_ms,
                 idle_ms,
             }| Times {
                busy_ms,
                backpressured_ms,
                idle_ms,
            },
        );
        let skew = skew.map(
            |v1::counters::Skew {
                 busiest_ms,
                 average_ms,
             }| Skew {
                busiest_ms,
                average_ms,
            },
        );
        Self {
            records_in,
            records_out,
            times,
            skew,
            pending_records,
        }
    }
}

impl From<Checkpoints> for v1::Checkpoints {
    fn from(checkpoints: Checkpoints) -> Self {
        Self {
            interval: checkpoints.interval.map(wire::span),
            retention: v1::Retention::from(checkpoints.retention).into(),
            any: checkpoints.any,
            latest: checkpoints
                .latest
                .map(|RestorePoint { path }| v1::checkpoints::RestorePoint { path }),
        }
    }
}

impl TryFrom<v1::Checkpoints> for Checkpoints {
    type Error = Invalid;

    fn try_from(checkpoints: v1::Checkpoints) -> Result<Self, Invalid> {
        Ok(Self {
            interval: checkpoints.interval.map(wire::duration).transpose()?,
            retention: checkpoints.retention().try_into()?,
            any: checkpoints.any,
            latest: checkpoints
                .latest
                .map(|latest| RestorePoint { path: latest.path }),
        })
    }
}

impl From<Failure> for v1::Failure {
    fn from(
        Failure {
            cause,
            gave_up_under,
            earlier,
        }: Failure,
    ) -> Self {
        Self {
            cause,
            gave_up_under,
            earlier: earlier.into_iter().map(wire::span).collect(),
        }
    }
}

impl TryFrom<v1::Failure> for Failure {
    type Error = Invalid;

    fn try_from(
        v1::Failure {
            cause,
            gave_up_under,
            earlier,
        }: v1::Failure,
    ) -> Result<Self, Invalid> {
        Ok(Self {
            cause,
            gave_up_under,
            earlier: earlier
                .into_iter()
                .map(wire::duration)
                .collect::<Result<_, _>>()?,
        })
    }
}
