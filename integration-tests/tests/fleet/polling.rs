//! What watching asks of a JobManager. Mocks stand in, since no Flink here runs so many jobs.

use std::time::Duration;

use weir_chassis::bus::Bus;
use weir_chassis::clock;
use weir_chassis::observations::Observations;
use weir_core::observation::{JobObservation, Observation, RunState};
use weir_core::time::Time;
use weir_integration_tests::mock::{JobManager, MockJob};
use weir_integration_tests::nats::Nats;
use weir_integration_tests::wait::eventually;
use weir_integration_tests::weir::{Weir, WeirBuilder};
use weir_proto::v1;
use weir_proto::v1::control_service_client::ControlServiceClient;

const JOBS: u32 = 20;
/// One round of the requests that are made in rotation.
const ROUND: usize = 12;

async fn watching(builder: WeirBuilder, name: &str) -> (WeirBuilder, JobManager) {
    // A job that has only just started is also asked for its exceptions.
    let started = clock::now() - Duration::from_hours(1);
    let manager = JobManager::start((0..JOBS).map(|it| MockJob::new(it, started))).await;
    let cluster = format!("--flink={name}={}", manager.url());
    (builder.arg(cluster), manager)
}

/// Waits for a round of polls, and returns their number with their requests and new connections.
async fn round_of(manager: &JobManager) -> [usize; 3] {
    manager.take_tally();
    let (mut polls, mut requests, mut connections) = (0, 0, 0);
    eventually("each job has been polled for a round", async || {
        let tally = manager.take_tally();
        polls += tally.poll_count();
        requests += tally.requests.len();
        connections += tally.connections;
        polls >= ROUND * JOBS as usize
    })
    .await;
    [polls, requests, connections]
}

#[tokio::test]
async fn a_poll_takes_at_most_five_requests_on_connections_that_are_kept() {
    let builder = Weir::builder().set("weir.poll-interval", "500 ms");
    let (builder, manager) = watching(builder, "main").await;
    let _weir = builder.up().await;
    round_of(&manager).await;
    let [polls, requests, connections] = round_of(&manager).await;
    assert!(requests <= 5 * polls, "{requests} in {polls} polls");
    assert!(
        connections < JOBS as usize,
        "{connections} in {polls} polls"
    );
}

#[tokio::test]
async fn a_cluster_that_hangs_keeps_no_other_from_being_polled_and_judged() {
    let builder = Weir::builder().set("weir.poll-interval", "500 ms");
    let (builder, hanging) = watching(builder, "hanging").await;
    let (builder, sound) = watching(builder, "sound").await;
    let weir = builder.up().await;
    weir.wait_for_state("hanging/job-00000", "running").await;
    hanging.hang();
    round_of(&sound).await;
    let failed = format!("sound/{}", sound.fail_one());
    weir.wait_for_state(&failed, "failed").await;
    weir.wait_for_state("hanging/job-00000", "unreachable")
        .await;
}

/// A subscriber that takes observations only when told to.
struct Laggard {
    bus: Bus,
    observations: Observations,
    _nats: Nats,
}

impl Laggard {
    async fn start() -> anyhow::Result<Self> {
        let nats = Nats::start().await;
        let bus = Bus::connect(&nats.url().parse::<url::Url>()?.into(), "weir").await?;
        Ok(Self {
            observations: bus.observations().await?,
            bus,
            _nats: nats,
        })
    }

    async fn take_after(
        &mut self,
        published: impl IntoIterator<Item = Observation>,
    ) -> anyhow::Result<Vec<Observation>> {
        for observation in published {
            self.bus.publish_observation(observation).await?;
        }
        // Its answers come on the same connection, behind the observations.
        self.bus.prepare().await?;
        let taken = self.observations.next().await?;
        Ok(taken.into_iter().map(|it| it.value).collect())
    }
}

fn seen(number: u32, second: u64, state: RunState) -> Observation {
    let at = Time::default() + Duration::from_secs(second);
    let seen = MockJob::new(number, Time::default()).observed(&"main".into(), at);
    Observation::Job(Box::new(JobObservation { state, ..seen }))
}

#[tokio::test]
async fn a_service_that_falls_behind_skips_repeats_but_no_change_of_state() -> anyhow::Result<()> {
    let polls = [
        seen(0, 1, RunState::Running),
        seen(1, 2, RunState::Running),
        seen(0, 3, RunState::Running),
        seen(2, 4, RunState::Running),
        seen(1, 5, RunState::Running),
        seen(0, 6, RunState::Failed),
    ];
    let taken = Laggard::start().await?.take_after(polls.clone()).await?;
    assert_eq!(taken, polls[2..]);
    Ok(())
}

#[tokio::test]
async fn what_is_observed_often_gets_its_turn_in_a_service_that_stays_behind() -> anyhow::Result<()>
{
    let mut laggard = Laggard::start().await?;
    let often = |second| seen(1000, second, RunState::Running);
    for second in 0..10 {
        let first = second as u32 % 3 * 100;
        let others = (first..first + 100).map(|number| seen(number, second, RunState::Running));
        let taken = laggard.take_after(others.chain([often(second)])).await?;
        if (0..=second).any(|second| taken.contains(&often(second))) {
            return Ok(());
        }
    }
    anyhow::bail!("it was put off each time");
}

#[tokio::test]
async fn a_brief_listing_has_every_job_with_its_size_and_reasons_but_not_their_facts() {
    let builder = Weir::builder().set("weir.poll-interval", "500 ms");
    let (builder, manager) = watching(builder, "main").await;
    let weir = builder.up().await;
    round_of(&manager).await;
    let mut control = ControlServiceClient::new(weir.connect().await);
    for brief in [false, true] {
        let request = v1::ListJobsRequest {
            brief,
            ..Default::default()
        };
        let jobs = control
            .list_jobs(request)
            .await
            .expect("a page")
            .into_inner()
            .jobs;
        assert_eq!(jobs.len(), JOBS as usize);
        for job in jobs {
            assert_eq!((job.slots, job.vertices[4].parallelism), (12, 12));
            assert_eq!(job.vertices[4].inputs.is_empty(), brief);
            for reason in [job.reason, job.assessment.and_then(|it| it.reason)] {
                let reason = reason.expect("a reason");
                assert_eq!(
                    (reason.text.is_empty(), reason.facts.is_none()),
                    (false, brief)
                );
            }
        }
    }
}
