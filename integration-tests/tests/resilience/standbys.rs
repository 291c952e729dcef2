//! Instances die, freeze and are replaced, and the jobs' tasks show whether that did harm.

use std::fs;

use weir_integration_tests::chaos::job::Job;
use weir_integration_tests::chaos::settle;
use weir_integration_tests::deployment::Deployment;
use weir_integration_tests::process::{Process, Signal};
use weir_integration_tests::wait::eventually;
use weir_integration_tests::weir::SERVICES;

const COORDINATOR: &str = "restart-coordinator";

pub(crate) async fn with_job(nats_nodes: usize) -> (Deployment, [Job; 1]) {
    let weir = Deployment::start(nats_nodes).await;
    let job = Job::submit(&weir, "a.b >* 주문").await;
    (weir, [job])
}

/// The job has restarted once for each failure, and Weir has counted just those.
pub(crate) async fn has_restarted(weir: &mut Deployment, job: &[Job; 1], times: usize) {
    let violations = settle(weir, job).await;
    assert!(violations.is_empty(), "{violations:?}");
    assert_eq!(job[0].starts(), 2 + 2 * times);
}

#[tokio::test]
async fn an_owner_that_was_paused_or_cut_off_undoes_nothing_of_its_successor() {
    let (mut weir, job) = with_job(1).await;
    let (paused, _) = weir.active_and_standby(COORDINATOR).await;
    weir.node(&paused).signal(Signal::STOP);
    job[0].fail().await;
    has_restarted(&mut weir, &job, 1).await;
    weir.node(&paused).signal(Signal::CONT);

    let (cut, _) = weir.active_and_standby(COORDINATOR).await;
    weir.cut(&cut, true);
    job[0].fail().await;
    job[0].runs().await;
    weir.cut(&cut, false);
    weir.active_and_standby(COORDINATOR).await;
    job[0].fail().await;
    has_restarted(&mut weir, &job, 3).await;
}

#[tokio::test]
async fn a_rolling_restart_onto_empty_disks_restarts_no_task_and_repeats_no_event() {
    let (mut weir, job) = with_job(1).await;
    job[0].fail().await;
    has_restarted(&mut weir, &job, 1).await;
    let log = weir.folder.path().join("follower.log");
    let follower = Process::spawn(&mut weir.command(&["events", "--follow"]), &log);
    eventually("it follows", async || follower.log().contains("owner")).await;
    for service in SERVICES {
        for name in [0, 1].map(|instance| format!("{service}-{instance}")) {
            weir.node(&name).signal(Signal::TERM);
            eventually("it ends", async || !weir.node(&name).is_running()).await;
            weir.node(&name).wipe();
            weir.ready().await;
        }
    }
    has_restarted(&mut weir, &job, 1).await;

    // The follower has moved from gateway to gateway.
    weir.json(&["advise", "a.b >* 주문"]).await;
    let has_heard = async || follower.log().contains("now advised");
    eventually("the follower hears of it", has_heard).await;
    assert_eq!(follower.log().matches("submitted").count(), 1);
}

#[tokio::test]
async fn an_emptied_nats_is_refilled_from_the_disk_of_a_standby() {
    let (mut weir, job) = with_job(1).await;
    job[0].fail().await;
    has_restarted(&mut weir, &job, 1).await;
    weir.node("nats-0").wipe();
    job[0].fail().await;
    has_restarted(&mut weir, &job, 2).await;

    // The one disk that knows of the job comes back only after an empty one has taken over.
    let (knowing, empty) = weir.active_and_standby(COORDINATOR).await;
    weir.node(&knowing).kill();
    weir.node(&empty).wipe();
    weir.node("nats-0").wipe();
    weir.node("nats-0").start();
    for name in ["worker-0", "worker-1"] {
        // They would be told to stop the tasks of a job that nobody knows.
        weir.node(name).signal(Signal::STOP);
    }
    eventually("the empty one serves", async || {
        weir.node(&empty).start();
        weir.node(&empty).page("/readyz").await.contains("serving")
    })
    .await;
    weir.node(&knowing).start();
    weir.json(&["explain", "a.b >* 주문"]).await;
    for name in ["worker-0", "worker-1"] {
        weir.node(name).signal(Signal::CONT);
    }
    job[0].fail().await;
    has_restarted(&mut weir, &job, 3).await;
}

/// A restart takes several commits: of the failure, of the new attempts, and of their start.
async fn crashes_after(step: &str) {
    let (mut weir, job) = with_job(1).await;
    let standby = format!("{COORDINATOR}-1");
    let name = format!("{COORDINATOR}-0");
    for passes in 0..3 {
        weir.node(&standby).signal(Signal::TERM);
        eventually("it ends", async || !weir.node(&standby).is_running()).await;
        let switch = weir.node(&name).faults.join(step);
        weir.json(&["jobs"]).await;
        fs::write(&switch, passes.to_string()).expect("the folder is writable");
        job[0].fail().await;
        eventually("it crashes", async || !weir.node(&name).is_running()).await;
        assert!(!switch.exists(), "it ended for another reason");
        // Its successor has the crashed disk, or else only NATS.
        if passes == 1 {
            weir.node(&name).wipe();
        }
        has_restarted(&mut weir, &job, passes + 1).await;
        weir.ready().await;
    }
}

#[tokio::test]
async fn a_crash_before_nats_has_the_commit_loses_and_doubles_nothing() {
    tokio::join!(crashes_after("deciding"), crashes_after("saving"));
}

#[tokio::test]
async fn a_crash_between_the_commit_and_its_effects_loses_and_doubles_nothing() {
    tokio::join!(crashes_after("replicating"), crashes_after("confirming"));
}

#[tokio::test]
async fn a_crash_between_two_effects_loses_and_doubles_nothing() {
    tokio::join!(
        crashes_after("publishing"),
        crashes_after("commanding"),
        crashes_after("announcing")
    );
}
