//! Judges from observations whether a job has failed. The rules are in [`weir_core::detection`].

mod health;
mod workers;

use std::collections::HashSet;

use weir_chassis::judge::Judge;
use weir_chassis::{Chassis, Service, clock};
use weir_core::detection::{Verdict, Watch};
use weir_core::id::JobId;
use weir_core::observation::Observation;
use weir_core::reason::Reason;
use weir_core::workers::{CLUSTER, LeaseSettings};
use weir_proto::v1::event::Kind;

const SERVICE: Service = Service::FailureDetector;

pub async fn run(chassis: Chassis, leases: LeaseSettings) -> anyhow::Result<()> {
    let store = chassis.open_store(SERVICE)?;
    let worker_store = chassis.open_second_store(SERVICE, CLUSTER)?;
    let judge_flink = || async {
        let mut judge = Judge::open(&chassis.bus, &store, SERVICE).await?;
        let mut doctor = health::Doctor::default();
        chassis.health.serving(SERVICE);
        loop {
            for observation in judge.next().await? {
                doctor.examine(&mut judge, &observation);
                for (job, verdict) in verdicts(&mut judge, &observation.value) {
                    let reason = Reason::of(&verdict);
                    let kind = Kind::FailureDetected(verdict.into());
                    judge.decide(&job, &reason, Some(kind), observation.parent.as_deref());
                }
            }
            judge.commit().await?;
        }
    };
    let detect = || async {
        let warden = workers::Warden::open(&chassis.bus, &worker_store, leases).await?;
        tokio::select! {
            ended = judge_flink() => ended,
            ended = warden.serve() => ended,
        }
    };
    chassis.own(SERVICE, detect).await;
    Ok(())
}

fn verdicts(judge: &mut Judge<Watch>, observation: &Observation) -> Vec<(JobId, Verdict)> {
    let (Judge { jobs, records, .. }, now) = (judge, clock::now());
    let mut ask = |id: &JobId, question: &dyn Fn(&mut Watch) -> Option<Verdict>| {
        question(records.entry(id.clone()).or_default()).map(|verdict| (id.clone(), verdict))
    };
    match observation {
        // The tasks of worker jobs are judged by their workers' heartbeats.
        _ if observation.cluster().as_str() == CLUSTER => Vec::new(),
        Observation::Job(seen) => {
            let job = jobs
                .job_of_run(&seen.cluster, &seen.run)
                .filter(|(_, job)| job.has_run());
            job.and_then(|(id, _)| ask(id, &|watch| watch.on_run(seen, now)))
                .into_iter()
                .collect()
        }
        Observation::Cluster(seen) => {
            let Ok(view) = &seen.answer else {
                return Vec::new();
            };
            let listed: HashSet<_> = view.jobs.iter().map(|job| &job.id).collect();
            let under_way = jobs.jobs_on(&seen.cluster).filter(|(_, job)| job.has_run());
            let judged = under_way.filter_map(|(id, job)| {
                ask(id, &|watch| {
                    watch.on_listing(&job.run, listed.contains(&job.run), now)
                })
            });
            judged.collect()
        }
    }
}
