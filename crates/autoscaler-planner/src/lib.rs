//! Judges from observations what size a job should be. The rules are in [`weir_core::scaling`].

mod archive;
mod census;

use std::collections::HashMap;
use std::time::Duration;

use prost::Message;
use tokio::sync::{Mutex, MutexGuard};
use tonic::Status;
use weir_chassis::judge::Judge;
use weir_chassis::metrics::Board;
use weir_chassis::trace::Traced;
use weir_chassis::{Chassis, Service, clock};
use weir_core::config::{self, Keys};
use weir_core::id::{ClusterId, JobId};
use weir_core::incidents::Concerns;
use weir_core::observation::{JobObservation, Observation};
use weir_core::planning::{Plan, Step};
use weir_core::scaling::{JobView, Room, Settings};
use weir_proto::v1::event::Kind;
use weir_proto::v1::planner_request::Call;
use weir_proto::{v1, wire};

use crate::archive::Archive;

const SERVICE: Service = Service::AutoscalerPlanner;
const SWEEP_EVERY: Duration = Duration::from_hours(1);

pub async fn run(chassis: Chassis) -> anyhow::Result<()> {
    let store = chassis.open_store(SERVICE)?;
    // It outlasts each term, so that handing over never waits for it to be saved.
    let archive = Mutex::new(Archive::open(chassis.folder(SERVICE)).await?);
    let plan = || async {
        let judge = Judge::open(&chassis.bus, &store, SERVICE).await?;
        let mut planner = Planner {
            judge,
            archive: archive.lock().await,
            rooms: HashMap::new(),
            concerns: HashMap::new(),
            settings: HashMap::new(),
        };
        let mut calls = chassis.bus.calls(SERVICE).await?;
        let (mut counting, gauges) = (clock::every(census::EVERY), Board::default());
        let mut sweep = clock::every(SWEEP_EVERY);
        chassis.health.serving(SERVICE);
        loop {
            tokio::select! {
                biased;
                call = calls.next() => {
                    let (request, caller) = call?;
                    caller.answer(planner.answer(request.value)).await;
                }
                _ = sweep.tick() => planner.archive.sweep(&planner.judge.jobs),
                _ = counting.tick() => gauges.show(census::take(&planner.judge)),
                seen = planner.judge.next() => {
                    seen?.into_iter().for_each(|observation| planner.observe(observation));
                    planner.judge.commit().await?;
                }
            }
        }
    };
    chassis.own(SERVICE, plan).await;
    archive.into_inner().close().await
}

struct Planner<'a> {
    judge: Judge<Plan>,
    archive: MutexGuard<'a, Archive>,
    /// The free slots of each cluster that answered its last poll.
    rooms: HashMap<ClusterId, Room>,
    concerns: HashMap<JobId, Concerns>,
    /// Most jobs have the same few settings, which need not be parsed at each poll.
    settings: HashMap<Keys, Option<Settings>>,
}

impl Planner<'_> {
    fn observe(&mut self, observation: Traced<Observation>) {
        match observation.value {
            Observation::Job(seen) => {
                self.assess(&seen, observation.parent.as_deref());
                self.raise_concerns(&seen);
            }
            Observation::Cluster(seen) => match seen.answer {
                Ok(view) => {
                    let room = Room::Limited {
                        free_slots: view.slots_free,
                        slots_per_taskmanager: view.slots_per_taskmanager(),
                    };
                    self.rooms.insert(seen.cluster, room);
                }
                Err(_) => drop(self.rooms.remove(&seen.cluster)),
            },
        }
    }

    fn raise_concerns(&mut self, seen: &JobObservation) {
        let Judge { jobs, records, .. } = &self.judge;
        if self.concerns.len() > records.len() {
            self.concerns.retain(|id, _| records.contains_key(id));
        }
        let raised = jobs
            .job_of_run(&seen.cluster, &seen.run)
            .and_then(|(id, _)| {
                let (at, assessment) = records.get(id)?.latest()?;
                let concerns = self.concerns.entry(id.clone()).or_default();
                Some((
                    id.clone(),
                    concerns.weigh(assessment, assessment.objective, at)?,
                    assessment.reason.clone(),
                ))
            });
        let Some((id, concerns, otherwise)) = raised else {
            return;
        };
        let reason = concerns.first().unwrap_or(&otherwise);
        let concerns = concerns.iter().map(Into::into).collect();
        let kind = Kind::ConcernsRaised(v1::ConcernsRaised { concerns });
        self.judge.decide(&id, reason, Some(kind), None);
    }

    fn assess(&mut self, seen: &JobObservation, parent: Option<&str>) {
        let Some((id, job)) = self.judge.jobs.job_of_run(&seen.cluster, &seen.run) else {
            return;
        };
        if !self.settings.contains_key(&job.scaling_keys) {
            if self.settings.len() > self.judge.records.len() {
                self.settings.clear();
            }
            let parsed = config::scaling_settings(&job.scaling_keys).inspect_err(
                |error| tracing::warn!(job = id.as_str(), %error, "cannot read a job's settings"),
            );
            self.settings.insert(job.scaling_keys.clone(), parsed.ok());
        }
        let (Some(Some(settings)), Some(&room)) = (
            self.settings.get(&job.scaling_keys),
            self.rooms.get(&seen.cluster),
        ) else {
            return;
        };
        let room = if job.circumstances.elastic {
            Room::Elastic
        } else {
            room
        };
        let view = JobView {
            graph: &seen.graph,
            parallelism: &seen.parallelism,
            sample: seen.sample.as_ref(),
            settings,
            room,
        };
        let id = id.clone();
        let plan = self.judge.records.entry(id.clone()).or_default();
        let step = plan.step(&id, &view, job.reception, seen.at);
        if let Some((at, assessment)) = plan.latest() {
            self.archive.record(&id, &view, assessment, at);
        }
        let verdict = match step {
            Step::Rest => return,
            Step::Learn => return self.judge.remember(&id),
            Step::Hold => None,
            Step::Propose(to) => Some(Kind::RescaleProposed(v1::RescaleProposed {
                run: seen.run.to_string(),
                from: wire::sizes(&seen.parallelism),
                to: wire::sizes(&to),
            })),
        };
        let reason = plan
            .latest()
            .map(|(_, assessment)| assessment.reason.clone())
            .unwrap_or_default();
        self.judge.decide(&id, &reason, verdict, parent);
    }

    fn answer(&self, request: v1::PlannerRequest) -> Result<Vec<u8>, Status> {
        match request.call {
            Some(Call::Assessments(request)) => Ok(self.assessments(&request).encode_to_vec()),
            Some(Call::GetSeries(request)) => Ok(self.series(request)?.encode_to_vec()),
            None => Err(Status::unimplemented(
                "the autoscaler-planner does not know this call; is it older than the gateway?",
            )),
        }
    }

    fn series(&self, request: v1::GetSeriesRequest) -> Result<v1::GetSeriesResponse, Status> {
        let id = JobId::from(request.job);
        let span = request.span.map_or(Ok(Duration::MAX), wire::duration);
        let span = span.map_err(|error| Status::invalid_argument(error.to_string()))?;
        let series = (self.archive.read(&id, span, clock::now()))
            .map_err(|error| Status::internal(format!("cannot read the job's series: {error}")))?;
        Ok(v1::GetSeriesResponse {
            job: None,
            series: Some(series.into()),
            profile: (self.judge.records.get(&id)).map(|plan| plan.profile().into()),
        })
    }

    fn assessments(&self, request: &v1::AssessmentsRequest) -> v1::AssessmentsResponse {
        let latest = |job: &String| {
            let (at, assessment) = self.judge.records.get(job.as_str())?.latest()?;
            Some((job.clone(), v1::Assessment::new(assessment, at, request)))
        };
        v1::AssessmentsResponse {
            assessments: request.jobs.iter().filter_map(latest).collect(),
        }
    }
}
