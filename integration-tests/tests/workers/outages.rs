//! Workers fail, and Weir does.

use weir_integration_tests::process::{Process, Signal};
use weir_integration_tests::wait::eventually;
use weir_integration_tests::weir::Weir;
use weir_integration_tests::workers::proxy::Proxy;
use weir_integration_tests::workers::{DEFAULT_LEASE, ENDLESS_LEASE, Site, Tasks, pairs};

/// Runs a job on the worker that the test has started, and then starts a spare.
async fn with_spare(site: &Site) -> (Tasks, Process) {
    site.submit(&pairs(&[])).await;
    let first = site.starts(4).await;
    site.settles_with_attempts(0).await;
    (first, site.worker("spare", 4))
}

async fn moves_to_the_spare(site: &Site, first: &Tasks, attempts: u64) {
    let next = site.starts(8).await;
    assert!(next.values().all(|task| task.worker == "spare"));
    assert!(!first.values().any(|task| task.is_alive()));
    site.settles_with_attempts(attempts).await;
}

/// Shows that the worker is of use again, by taking the spare away.
async fn is_taken_back(site: &Site, mut spare: Process) {
    spare.signal(Signal::TERM);
    assert!(site.starts(12).await.values().all(|it| it.worker == "one"));
    site.settles_with_attempts(1).await;
}

#[tokio::test]
async fn a_killed_worker_is_replaced_without_waiting_for_its_lease() {
    let site = Site::start(ENDLESS_LEASE).await;
    let mut worker = site.worker("one", 4);
    let (first, _spare) = with_spare(&site).await;
    worker.kill();
    moves_to_the_spare(&site, &first, 1).await;
}

#[tokio::test]
async fn a_worker_that_is_shut_down_costs_no_attempt() {
    let site = Site::start(ENDLESS_LEASE).await;
    let mut worker = site.worker("one", 4);
    let (first, _spare) = with_spare(&site).await;
    worker.signal(Signal::TERM);
    moves_to_the_spare(&site, &first, 0).await;
    assert!(
        eventually("it exits", async || worker.exit_status())
            .await
            .success()
    );
}

#[tokio::test]
async fn a_frozen_worker_is_replaced_and_rejoins_when_it_thaws() {
    let site = Site::start(DEFAULT_LEASE).await;
    let mut worker = site.worker("one", 4);
    let (first, spare) = with_spare(&site).await;
    worker.signal(Signal::STOP);
    moves_to_the_spare(&site, &first, 1).await;
    worker.signal(Signal::CONT);
    is_taken_back(&site, spare).await;
}

#[tokio::test]
async fn a_cut_off_worker_stops_its_tasks_before_they_are_replaced() {
    let site = Site::start(DEFAULT_LEASE).await;
    let proxy = Proxy::to(site.weir.address()).await;
    let _worker = site.worker_through(&proxy.address, "one", 4);
    let (first, spare) = with_spare(&site).await;
    proxy.cut();
    moves_to_the_spare(&site, &first, 1).await;
    proxy.mend();
    is_taken_back(&site, spare).await;
}

#[tokio::test]
async fn a_restart_of_weir_within_the_lease_disturbs_no_task() {
    let mut site = Site::start(ENDLESS_LEASE).await;
    let _worker = site.worker("one", 4);
    site.submit(&pairs(&[])).await;
    let first = site.starts(4).await;
    site.settles_with_attempts(0).await;

    site.weir.kill();
    site.weir.start().await;
    site.completed_checkpoint("write[0]").await;
    site.settles_with_attempts(0).await;
    assert!(first.values().all(|task| task.is_alive()));

    // A failure while Weir is away is not lost either.
    site.weir.kill();
    first["write[1]"].fail();
    site.weir.start().await;
    site.starts(6).await;
    site.settles_with_attempts(1).await;
    assert_eq!(site.restarted(), ["read[1]", "write[1]"]);
}

#[tokio::test]
async fn tasks_stopped_by_a_long_outage_of_weir_resume_at_no_cost() {
    let mut site = Site::start(DEFAULT_LEASE).await;
    let _worker = site.worker("one", 4);
    site.submit(&pairs(&["restart-strategy.type: none"])).await;
    let first = site.starts(4).await;
    let checkpoint = site.completed_checkpoint("write[0]").await;

    site.weir.kill();
    site.gone(&first).await;
    site.weir.start().await;
    let next = site.starts(8).await;
    assert!(next["write[0]"].restore.checkpoint >= checkpoint);
    site.settles_with_attempts(0).await;
}

#[tokio::test]
async fn a_long_pause_of_weir_is_not_blamed_on_the_workers() {
    let mut site = Site::start(DEFAULT_LEASE).await;
    let _worker = site.worker("one", 4);
    site.submit(&pairs(&["restart-strategy.type: none"])).await;
    let first = site.starts(4).await;
    site.settles_with_attempts(0).await;

    site.weir.process("up").signal(Signal::STOP);
    site.gone(&first).await;
    site.weir.process("up").signal(Signal::CONT);
    site.starts(8).await;
    site.settles_with_attempts(0).await;
}

#[tokio::test]
async fn idempotent_tasks_run_through_a_long_outage_of_weir() {
    let mut site = Site::start(DEFAULT_LEASE).await;
    let worker = site.worker("one", 4);
    site.submit(&pairs(&["weir.tasks.idempotent: true"])).await;
    let first = site.starts(4).await;
    site.settles_with_attempts(0).await;

    site.weir.kill();
    eventually("the lease runs out", async || {
        worker.log().contains("the lease ran out")
    })
    .await;
    assert!(first.values().all(|task| task.is_alive()));
    site.weir.start().await;
    site.completed_checkpoint("write[0]").await;
    site.reaches("running").await;
}

#[tokio::test]
async fn a_lost_bus_is_not_blamed_on_the_workers() {
    let weir = Weir::builder().serve().await;
    let mut site = Site { weir };
    let _worker = site.worker("one", 4);
    site.submit(&pairs(&["restart-strategy.type: none"])).await;
    let first = site.starts(4).await;
    site.settles_with_attempts(0).await;

    site.weir.nats().process().signal(Signal::STOP);
    site.gone(&first).await;
    site.weir.nats().process().signal(Signal::CONT);
    site.starts(8).await;
    site.settles_with_attempts(0).await;
}
