//! What watching asks of a JobManager. Mocks stand in, since no Flink here runs so many jobs.

use weir_chassis::clock;
use weir_integration_tests::mock::{JobManager, MockJob};
use weir_integration_tests::wait::eventually;
use weir_integration_tests::weir::{Weir, WeirBuilder};

const JOBS: u32 = 20;
/// One round of the requests that are made in rotation.
const ROUND: usize = 12;

async fn watching(builder: WeirBuilder, name: &str) -> (WeirBuilder, JobManager) {
    let manager = JobManager::start((0..JOBS).map(|it| MockJob::new(it, clock::now()))).await;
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
