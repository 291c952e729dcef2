use std::time::Duration;

use super::rig::*;
use crate::coordination::*;
use crate::observation::RunState;

fn ids(rig: &Rig) -> Vec<&str> {
    rig.fleet
        .jobs_after("")
        .map(|job| job.id().as_str())
        .collect()
}

#[test]
fn a_discovered_jobs_history_and_settings_outlive_its_flink_ids() {
    let (mut rig, id) = (Rig::new(&[]), Rig::id("orders"));
    rig.deploy("orders");
    rig.poll();
    rig.command(|fleet, at| fleet.set_mode(&id, Mode::Managed, at))
        .unwrap();
    rig.last_run().listed.state = RunState::Cancelled;
    rig.poll();
    rig.deploy("orders");
    rig.poll();
    let codes: Vec<_> = rig
        .history(&id)
        .into_iter()
        .map(|reason| reason.code)
        .collect();
    assert_eq!(
        codes,
        [
            "discovered",
            "running",
            "managed",
            "cancelled",
            "redeployed",
            "running"
        ]
    );
    assert_eq!(
        (ids(&rig), rig.status(&id).mode),
        (vec!["c/orders"], Mode::Managed)
    );
}

#[test]
fn live_jobs_that_share_a_name_are_listed_apart_and_only_advised() {
    let mut rig = Rig::new(&[("weir.manage", "true")]);
    rig.deploy("orders");
    rig.deploy("orders");
    rig.poll();
    assert_eq!(ids(&rig), ["c/orders", "c/orders#00000002"]);
    assert!(
        ids(&rig)
            .iter()
            .all(|&id| rig.status(&id.into()).mode == Mode::Advised)
    );
    assert!(matches!(
        rig.fleet.resolve("orders"),
        Err(CommandError::Invalid(_))
    ));
    assert_eq!(
        rig.fleet.resolve("orders#00000002"),
        Ok("c/orders#00000002".into())
    );

    rig.runs[0].listed.state = RunState::Cancelled;
    rig.poll();
    let status = rig.status(&Rig::id("orders"));
    assert_eq!(
        (ids(&rig), status.run, status.mode),
        (vec!["c/orders"], &rig.runs[1].listed.id, Mode::Managed)
    );
}

#[test]
fn a_failed_job_without_a_jar_shows_its_restore_point() {
    let mut rig = Rig::new(&[("weir.manage", "true")]);
    let path = rig.deploy("orders").checkpoint();
    rig.last_run().fail(Some("none"), 0);
    rig.wait(Duration::from_mins(1));
    let status = rig.status(&Rig::id("orders"));
    assert!(status.reason.text.contains(&path), "{}", status.reason);
    assert_eq!(
        (status.state, status.restore_point, rig.calls.len()),
        (JobState::Failed, Some(path), 0)
    );
}

#[test]
fn nothing_is_resubmitted_while_a_live_job_has_its_name() {
    let mut rig = Rig::new(&[]);
    let id = rig.submit(spec(
        "orders",
        &fixed_delay("3", "1 min"),
        &[NO_FLINK_RESTARTS],
    ));
    rig.last_run().fail(Some("none"), 0);
    rig.poll();
    rig.deploy("orders");
    rig.wait(Duration::from_mins(5));
    assert_eq!(rig.runs.len(), 2);
    assert_eq!(rig.status(&id).run, &rig.runs[1].listed.id);
}

#[test]
fn a_namesake_that_no_poll_has_seen_yet_stops_a_submission() {
    let mut rig = Rig::new(&[]);
    rig.deploy("orders");
    let (id, _) = rig
        .command(|fleet, at| fleet.submit(spec("orders", &[], &[]), &StartFrom::Newest, at))
        .unwrap();
    assert_eq!(
        (rig.runs.len(), rig.standing(&id)),
        (1, (JobState::Failed, "name_taken".into()))
    );
}

#[test]
fn submitted_jobs_may_share_a_flink_name() {
    let mut rig = Rig::new(&[]);
    let flink = [("pipeline.name", "main"), NO_FLINK_RESTARTS];
    let both = ["eu", "us"].map(|name| rig.submit(spec(name, &fixed_delay("3", "1 s"), &flink)));
    rig.last_run().fail(Some("none"), 0);
    rig.wait(Duration::from_mins(1));
    assert_eq!(ids(&rig), ["c/eu", "c/us"]);
    assert!(both.iter().all(
        |id| (rig.status(id).state, rig.status(id).mode) == (JobState::Running, Mode::Managed)
    ));
}

#[test]
fn a_run_id_that_is_used_again_brings_its_job_back() {
    let mut rig = Rig::new(&[]);
    rig.deploy("orders").listed.state = RunState::Running;
    rig.poll();
    rig.last_run().listed.state = RunState::Cancelled;
    rig.poll();
    (rig.runs[0].listed.state, rig.runs[0].listed.started) = (RunState::Running, rig.now);
    rig.poll();
    assert_eq!(rig.status(&Rig::id("orders")).state, JobState::Running);
}

#[test]
fn a_discovered_job_is_forgotten_a_week_after_its_end() {
    let mut rig = Rig::new(&[]);
    rig.deploy("orders");
    rig.poll();
    rig.runs.clear();
    rig.wait(Duration::from_mins(1));
    assert_eq!(ids(&rig), ["c/orders"]);
    rig.now = rig.now + Duration::from_hours(7 * 24);
    rig.poll();
    rig.crash_weir();
    assert!(ids(&rig).is_empty());
}
