use std::time::Duration;

use super::rig::*;
use crate::coordination::*;
use crate::health::Diagnosis;
use crate::id::JobId;
use crate::incidents::{Kind, Scope};
use crate::observation::{Retention, RunState};
use crate::reason::Reason;
use crate::vitals::{Roster, TaskManager};

pub(super) fn diagnose(
    rig: &mut Rig,
    id: &JobId,
    kind: Option<Kind>,
    change: impl FnOnce(&mut Diagnosis),
) {
    let mut diagnosis = Diagnosis {
        run: rig.status(id).run.clone(),
        kind,
        what: Reason::default(),
        since: rig.now - Duration::from_secs(20),
        made: rig.now,
        cause: None,
        affected: Vec::new(),
        restarts: Vec::new(),
        alongside: 0,
    };
    change(&mut diagnosis);
    rig.command(|fleet, at| fleet.diagnose(id, &diagnosis, at));
}

fn hang(rig: &mut Rig, id: &JobId) {
    rig.poll();
    diagnose(rig, id, Some(Kind::Hung), |_| ());
}

pub(super) fn recover(rig: &mut Rig, id: &JobId) {
    rig.poll();
    diagnose(rig, id, None, |_| ());
}

pub(super) fn crash_loop(rig: &mut Rig, id: &JobId) {
    rig.poll();
    let restarts = vec![rig.now; 3];
    diagnose(rig, id, Some(Kind::CrashLoop), |it| it.restarts = restarts);
}

pub(super) fn held_by(rig: &Rig, id: &JobId) -> String {
    let last = rig.history(id).pop().unwrap();
    last.facts.to_map()["held_by"]["code"]
        .as_str()
        .unwrap()
        .to_owned()
}

pub(super) fn kinds(rig: &Rig) -> Vec<Kind> {
    let listed = rig.fleet.desk().list(None);
    listed.iter().map(|it| it.incident.kind).collect()
}

pub(super) fn running(config: &[(&str, &str)]) -> (Rig, JobId) {
    let mut rig = Rig::new(&[]);
    rig.roster = Some(roster("first", &["tm"]));
    let id = rig.submit(spec("orders", config, &[]));
    (rig, id)
}

fn roster(jobmanager: &str, taskmanagers: &[&str]) -> Roster {
    let taskmanager = |id: &&str| TaskManager {
        id: (*id).to_owned(),
        slots_used: 0,
        heartbeat_age: None,
    };
    Roster {
        jobmanager: Some(jobmanager.to_owned()),
        high_availability: false,
        heartbeat_interval: Duration::from_secs(10),
        heartbeat_timeout: Duration::from_secs(50),
        taskmanagers: taskmanagers.iter().map(taskmanager).collect(),
    }
}

#[test]
fn a_hung_job_is_restarted_in_place_and_then_given_its_size_back() {
    let (mut rig, id) = running(&[]);
    hang(&mut rig, &id);
    assert_eq!(
        (rig.status(&id).state, &rig.runs[0].parallelism),
        (JobState::Restarting, &size(1, 2))
    );
    rig.crash_weir();
    rig.wait(POLL * 3);
    assert_eq!(
        rig.runs[0].parallelism,
        size(1, 2),
        "not before it has checkpointed"
    );
    rig.runs[0].checkpoint_at(rig.now);
    recover(&mut rig, &id);
    rig.wait(POLL * 2);
    assert_eq!((rig.runs.len(), &rig.runs[0].parallelism), (1, &size(1, 1)));
    let incident = rig.fleet.desk().list(None)[0].incident;
    assert_eq!(incident.steps[0].reason.code, "restarting_in_place");
    assert!(incident.time_to_recover().is_some());
}

#[test]
fn a_hang_that_comes_back_is_resubmitted_and_then_left_to_a_person() {
    let (mut rig, id) = running(&fixed_delay("2", "1 s"));
    let newest = rig.last_run().checkpoint();
    for _ in 0..3 {
        hang(&mut rig, &id);
        rig.wait(POLL * 2);
    }
    assert_eq!(
        (rig.runs.len(), rig.runs[1].from.as_ref()),
        (2, Some(&newest))
    );
    assert_eq!(
        (held_by(&rig, &id), kinds(&rig)),
        ("strategy_spent".into(), vec![Kind::Hung])
    );
}

#[test]
fn a_job_whose_checkpoint_a_cancel_would_delete_is_never_cancelled() {
    let (mut rig, id) = running(&[]);
    rig.last_run().checkpoints.retention = Retention::AfterFailure;
    for _ in 0..3 {
        hang(&mut rig, &id);
    }
    assert!(
        !rig.calls
            .iter()
            .any(|call| matches!(call, Call::Cancel { .. }))
    );
    assert_eq!(rig.status(&id).attempts, 3);
}

#[test]
fn each_brake_leaves_a_hung_job_alone_and_says_so() {
    type Setup = fn(&mut Rig, &JobId);
    let cases: [(&str, Setup); 4] = [
        ("only_advised", |rig, id| {
            rig.command(|fleet, at| fleet.set_mode(id, Mode::Advised, at))
                .unwrap()
        }),
        ("paused", |rig, _| {
            rig.command(|fleet, at| {
                fleet
                    .desk_mut()
                    .pause(Scope::Cluster("c".into()), "", at.now)
            });
            rig.crash_weir();
        }),
        ("restore_point_too_old", |rig, _| {
            rig.runs[0].checkpoint_at(rig.now);
            rig.wait(Duration::from_mins(62));
        }),
        ("taskmanager_silent", |rig, id| {
            diagnose(rig, id, Some(Kind::SilentTaskmanager), |it| {
                it.run = "".into()
            })
        }),
    ];
    for (reason, setup) in cases {
        let (mut rig, id) = running(&[]);
        setup(&mut rig, &id);
        hang(&mut rig, &id);
        assert_eq!((held_by(&rig, &id), rig.calls.len()), (reason.into(), 1));
        assert!(rig.status(&id).standing.incident.is_some());
    }
}

#[test]
fn jobs_that_hang_together_are_one_incident_and_none_is_restarted() {
    let mut rig = Rig::new(&[]);
    let ids = ["a", "b", "c"].map(|name| rig.submit(spec(name, &[], &[])));
    for (id, alongside) in ids.iter().zip([2, 0, 0]) {
        diagnose(&mut rig, id, Some(Kind::Hung), |it| {
            it.alongside = alongside
        });
        assert_eq!(held_by(&rig, id), "failing_together");
    }
    rig.wait(Duration::from_mins(5));
    assert_eq!(rig.fleet.desk().list(None)[0].parts.len(), 3);
    assert_eq!((kinds(&rig).len(), rig.calls.len()), (1, 3));
    ids[..2].iter().for_each(|id| recover(&mut rig, id));
    hang(&mut rig, &ids[2]);
    assert_eq!(
        rig.standing(&ids[2]).1,
        "restarting_in_place",
        "it stayed behind"
    );
}

#[test]
fn actions_on_a_cluster_are_capped_and_recoveries_do_not_wait_for_rescales() {
    let mut rig = Rig::new(&[("weir.brakes.actions-per-cluster", "1")]);
    let ids = ["a", "b", "c"].map(|name| rig.submit(spec(name, &[], &[])));
    rig.rescales = false;
    rig.propose(&ids[0], size(1, 2));
    rig.propose(&ids[1], size(1, 2));
    assert_eq!(held_by(&rig, &ids[1]), "too_many_actions");
    hang(&mut rig, &ids[1]);
    hang(&mut rig, &ids[2]);
    assert_eq!(rig.status(&ids[1]).state, JobState::Restarting);
    assert_eq!(held_by(&rig, &ids[2]), "too_many_actions");
}

#[test]
fn a_pause_holds_a_resubmission_until_it_is_lifted() {
    let (mut rig, id) = running(&[]);
    rig.command(|fleet, at| fleet.desk_mut().pause(Scope::Everything, "", at.now));
    rig.last_run().fail(None, 0);
    rig.wait(Duration::from_mins(5));
    assert_eq!((rig.runs.len(), held_by(&rig, &id)), (1, "paused".into()));
    rig.command(|fleet, _| fleet.desk_mut().unpause(&Scope::Everything));
    assert_eq!(rig.runs.len(), 2);
}

#[test]
fn a_crash_loop_is_left_to_the_strategy_and_holds_the_planner() {
    let (mut rig, id) = running(&[]);
    crash_loop(&mut rig, &id);
    rig.propose(&id, size(2, 2));
    assert_eq!(
        (held_by(&rig, &id), rig.calls.len()),
        ("incident_open".into(), 1)
    );
}

#[test]
fn a_discovered_job_is_restarted_in_place_on_request() {
    let mut rig = Rig::new(&[("weir.manage", "true")]);
    rig.deploy("orders");
    rig.poll();
    let id = Rig::id("orders");
    rig.command(|fleet, at| fleet.restart(&id, &StartFrom::Newest, Consent::default(), at))
        .unwrap();
    rig.poll();
    rig.runs[0].checkpoint_at(rig.now);
    rig.wait(POLL * 2);
    assert_eq!(
        (rig.standing(&id).1, kinds(&rig)),
        ("returned".into(), vec![])
    );
}

/// Returns the newest checkpoint, which Weir has not seen.
fn lose_jobmanager(rig: &mut Rig) -> String {
    let newest = rig.last_run().checkpoint();
    rig.folder = Answer::Found(Some(newest.clone()));
    rig.runs.clear();
    rig.roster = Some(roster("second", &[]));
    newest
}

#[test]
fn a_forgotten_job_comes_back_once_its_taskmanagers_have_registered_or_timed_out() {
    for registers in [true, false] {
        let (mut rig, id) = running(&[]);
        let newest = lose_jobmanager(&mut rig);
        rig.reachable = false;
        rig.wait(Duration::from_mins(2));
        assert_eq!(kinds(&rig), [Kind::ClusterUnreachable]);
        rig.reachable = true;
        rig.wait(POLL * 4);
        assert_eq!(
            (rig.runs.len(), held_by(&rig, &id)),
            (0, "old_taskmanagers".into())
        );
        if registers {
            rig.roster = Some(roster("second", &["tm"]));
        } else {
            rig.poll();
        }
        rig.poll();
        assert_eq!(rig.runs[0].from, Some(newest));
        assert_eq!(kinds(&rig), [Kind::JobmanagerLost]);
    }
}

#[test]
fn a_forgotten_job_that_may_have_been_ended_on_purpose_is_lost() {
    type Setup = fn(&mut Rig);
    let cases: [(&str, Setup); 4] = [
        ("not_seen_running", |rig| {
            rig.crash_weir();
            lose_jobmanager(rig);
        }),
        ("not_seen_running", |rig| {
            rig.last_run().listed.state = RunState::Cancelling;
            rig.poll();
            lose_jobmanager(rig);
        }),
        ("high_availability", |rig| {
            lose_jobmanager(rig);
            rig.roster.as_mut().unwrap().high_availability = true;
        }),
        ("same_jobmanager", |rig| {
            rig.reachable = false;
            rig.poll();
            rig.runs.clear();
            rig.reachable = true;
        }),
    ];
    for (reason, setup) in cases {
        let (mut rig, id) = running(&[]);
        setup(&mut rig);
        rig.wait(Duration::from_mins(3));
        assert_eq!(
            (rig.status(&id).state, held_by(&rig, &id)),
            (JobState::Lost, reason.into())
        );
    }
}

#[test]
fn a_forgotten_job_never_starts_from_the_checkpoint_that_was_only_remembered() {
    let (mut rig, id) = running(&[]);
    lose_jobmanager(&mut rig);
    rig.folder = Answer::Refused("no credentials".to_owned());
    rig.wait(Duration::from_mins(3));
    assert!(rig.runs.is_empty());
    assert!(rig.status(&id).reason.text.contains("no credentials"));
}
