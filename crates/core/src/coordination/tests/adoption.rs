use std::time::Duration;

use super::rig::*;
use crate::coordination::*;
use crate::id::JobId;
use crate::observation::RunState;

/// Someone else's job called `name`, adopted with the file of `orders`.
fn adopted(name: &str, manage: &str) -> (Rig, JobId) {
    let mut rig = Rig::new(&[("weir.manage", manage)]);
    rig.deploy(name).resize(size(2, 3));
    rig.poll();
    let adopt =
        |fleet: &mut Fleet, at: &Moment| fleet.adopt(&Rig::id(name), spec("orders", &[], &[]), at);
    let (id, _) = rig.command(adopt).unwrap();
    rig.poll();
    assert!(rig.calls.is_empty());
    (rig, id)
}

fn blockers(status: Status) -> [Option<String>; 2] {
    [status.cannot_rescale, status.cannot_recover].map(|reason| Some(reason?.code))
}

#[test]
fn an_adopted_job_is_recovered_as_it_ran() {
    for name in ["orders", "Orders (prod)"] {
        let (mut rig, id) = adopted(name, "true");
        rig.try_submit(spec("orders", &[], &[])).unwrap();
        let newest = rig.last_run().checkpoint();
        rig.last_run().fail(Some("none"), 0);
        rig.wait(Duration::from_mins(1));
        let run = &rig.runs[1];
        assert_eq!(
            (&run.from, &run.parallelism, &*run.listed.name),
            (&Some(newest), &size(2, 3), name)
        );
        assert_eq!(run.configuration["execution.checkpointing.dir"], "file:/ck");
        assert_eq!(
            run.configuration["execution.checkpointing.interval"],
            "10 s"
        );
        assert_eq!(
            rig.fleet.jobs_after("").map(Job::id).collect::<Vec<_>>(),
            [&id]
        );
    }
}

#[test]
fn adoption_is_no_opt_in_and_a_preview_changes_nothing() {
    let (rig, id) = adopted("orders", "false");
    let preview = rig.fleet.status_in(&id, Mode::Managed, rig.now).unwrap();
    assert_eq!(blockers(preview), [None, None]);
    assert_eq!(
        blockers(rig.status(&id))[1].as_deref(),
        Some("only_advised")
    );
}

#[test]
fn a_redeployment_is_seen_under_flinks_name_even_if_it_has_ended_since() {
    for state in [RunState::Running, RunState::Cancelled] {
        let (mut rig, id) = adopted("Orders ETL", "true");
        rig.last_run().listed.state = RunState::Cancelled;
        rig.poll();
        rig.deploy("Orders ETL").listed.state = state;
        rig.wait(2 * POLL);
        assert_eq!(rig.fleet.jobs_after("").count(), 1);
        assert_eq!(rig.status(&id).run, &rig.runs[1].listed.id);
        assert_eq!(rig.fleet.job(&id).unwrap().jars().count(), 0);
    }
}

#[test]
fn the_jar_does_not_apply_to_what_someone_else_deploys() {
    for same_id in [false, true] {
        let (mut rig, id) = adopted("orders", "true");
        rig.last_run().listed.state = RunState::Cancelled;
        if same_id {
            rig.poll();
            (rig.runs[0].listed.state, rig.runs[0].listed.started) = (RunState::Running, rig.now);
        } else {
            rig.deploy("orders");
        }
        rig.wait(2 * POLL);
        assert_eq!(blockers(rig.status(&id))[1].as_deref(), Some("no_jar"));
        rig.last_run().fail(Some("none"), 0);
        rig.wait(Duration::from_mins(1));
        assert!(rig.try_submit(spec("orders", &[], &[])).is_err());
        assert_eq!(rig.calls, []);
    }
}

#[test]
fn a_job_that_weir_started_cannot_be_given_another_jar() {
    let mut rig = Rig::new(&[]);
    let id = rig.submit(spec("orders", &[], &[]));
    let other = spec("orders", &[], &[("changed", "yes")]);
    assert!(
        rig.command(|fleet, at| fleet.adopt(&id, other, at))
            .is_err()
    );
}

#[test]
fn a_late_request_of_a_replaced_coordinator_is_put_right() {
    let mut rig = Rig::new(&[]);
    let id = rig.submit(spec("orders", &[], &[]));
    rig.propose(&id, size(1, 4));
    rig.crash_weir();
    rig.wait(Duration::from_mins(1));
    rig.propose(&id, size(1, 2));
    rig.wait(Duration::from_mins(1));
    assert_eq!(rig.runs[0].parallelism, size(1, 2));

    rig.last_run().resize(size(1, 4));
    rig.poll();
    rig.poll();
    assert_eq!(rig.runs[0].parallelism, size(1, 2));
    assert_eq!(rig.standing(&id), (JobState::Running, "rescaled".into()));
}

#[test]
fn weir_yields_to_whoever_else_resizes_a_job() {
    for theirs in [size(1, 1), size(3, 3)] {
        let mut rig = Rig::new(&[]);
        let id = rig.submit(spec("orders", &[], &[]));
        rig.propose(&id, size(1, 4));
        rig.poll();
        rig.crash_weir();
        rig.last_run().resize(theirs.clone());
        rig.poll();
        assert_eq!(rig.standing(&id), (JobState::Running, "other_hands".into()));
        assert_eq!(blockers(rig.status(&id))[0].as_deref(), Some("other_hands"));
        rig.propose(&id, size(1, 4));
        assert_eq!(rig.runs[0].parallelism, theirs);

        rig.command(|fleet, at| fleet.set_mode(&id, Mode::Managed, at))
            .unwrap();
        rig.poll();
        rig.propose(&id, size(1, 4));
        assert_eq!(rig.runs[0].parallelism, size(1, 4));
    }
}

#[test]
fn a_request_that_overtakes_weirs_is_not_taken_back() {
    let mut rig = Rig::new(&[]);
    let id = rig.submit(spec("orders", &[], &[]));
    rig.rescales = false;
    rig.propose(&id, size(1, 4));
    rig.last_run().resize(size(2, 2));
    rig.wait(Duration::from_mins(20));
    assert_eq!(
        (&rig.runs[0].requested, rig.status(&id).mode),
        (&size(2, 2), Mode::Advised)
    );
}

#[test]
fn neither_a_lost_taskmanager_nor_a_late_rescale_is_someone_else() {
    let mut rig = Rig::new(&[]);
    let id = rig.submit(spec("orders", &[], &[]));
    rig.rescales = false;
    rig.propose(&id, size(1, 6));
    rig.wait(Duration::from_mins(20));
    for size in [size(1, 6), size(1, 2), size(1, 1)] {
        rig.last_run().parallelism = size;
        rig.poll();
        assert_eq!(
            (rig.status(&id).mode, &*rig.standing(&id).1),
            (Mode::Managed, "resized_by_flink")
        );
    }
}

#[test]
fn a_job_in_application_mode_is_scaled_but_not_adopted() {
    let (mut rig, id) = (Rig::new(&[("weir.manage", "true")]), Rig::id("orders"));
    rig.application_mode = true;
    rig.deploy("orders");
    rig.poll();
    assert!(
        rig.command(|fleet, at| fleet.adopt(&id, spec("orders", &[], &[]), at))
            .is_err()
    );
    assert_eq!(
        blockers(rig.status(&id)),
        [None, Some("cluster_takes_no_jars".into())]
    );
}
