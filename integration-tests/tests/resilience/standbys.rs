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

/// A restart takes two commits at the least: of the failure, and of the new attempts.
async fn crashes_after(steps: &[&str]) {
    let (mut weir, job) = with_job(1).await;
    let names = [0, 1].map(|instance| format!("{COORDINATOR}-{instance}"));
    let cases = steps.iter().flat_map(|step| [(step, 0), (step, 1)]);
    for (index, (step, passes)) in cases.enumerate() {
        // For both, since a lease may change hands on a busy machine.
        let switches = names.each_ref().map(|it| weir.node(it).faults.join(step));
        for switch in &switches {
            fs::write(switch, passes.to_string()).expect("the folder is writable");
        }
        job[0].fail().await;
        let is_gone = async || switches.iter().position(|switch| !switch.exists());
        let crashed = eventually(&format!("it crashes after {step}"), is_gone).await;
        let _ = fs::remove_file(&switches[1 - crashed]);
        eventually("it ends", async || !weir.node(&names[crashed]).is_running()).await;
        // Its successor is the standby, or else itself with the disk as the crash left it.
        if passes == 1 {
            weir.node(&names[1 - crashed]).kill();
            eventually("it serves again", async || {
                let node = weir.node(&names[crashed]);
                node.start();
                node.page("/readyz").await.contains("serving")
            })
            .await;
        }
        has_restarted(&mut weir, &job, index + 1).await;
        weir.ready().await;
    }
}

#[tokio::test]
async fn a_crash_at_any_step_of_a_commit_loses_and_doubles_nothing() {
    crashes_after(&["deciding", "saving", "replicating", "confirming"]).await;
}

#[tokio::test]
async fn a_crash_between_two_effects_loses_and_doubles_nothing() {
    crashes_after(&["publishing", "commanding", "announcing"]).await;
}
