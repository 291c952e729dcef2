use super::rig::*;
use super::upgrades::version;
use crate::coordination::*;

fn suspended() -> Rig {
    let mut rig = Rig::new(&[]);
    let id = rig.submit(version("v1"));
    rig.propose(&id, size(2, 5));
    rig.poll();
    for _ in 0..2 {
        rig.command(|fleet, at| fleet.suspend(&id, None, Consent::default(), at))
            .unwrap();
    }
    rig.wait(3 * POLL);
    assert_eq!(
        (rig.live(), rig.status(&id).state),
        (vec![], JobState::Suspended)
    );
    rig
}

fn resume(rig: &mut Rig) {
    rig.command(|fleet, at| fleet.resume(&Rig::id("orders"), at))
        .unwrap()
}

#[test]
fn a_savepoint_goes_to_the_first_folder_that_is_given() {
    let in_file = [("state.savepoints.dir", "s3://file")];
    let in_config = [("weir.savepoint-dir", "s3://config")];
    for (asked, flink, config, folder) in [
        (
            Some("s3://asked"),
            &in_file[..],
            &in_config[..],
            "s3://asked/",
        ),
        (None, &in_file, &in_config, "s3://file/"),
        (None, &[], &in_config, "s3://config/"),
        (None, &[], &[], "file:/ck/savepoints/"),
    ] {
        let mut rig = Rig::new(config);
        let id = rig.submit(spec("orders", &[], flink));
        rig.command(|fleet, at| fleet.savepoint(&id, asked, at))
            .unwrap();
        let status = rig.status(&id);
        assert!(
            status.savepoints[0].path.starts_with(folder),
            "{:?}",
            status.savepoints
        );
        assert_eq!(
            (status.state, rig.outcome().0),
            (JobState::Running, Outcome::Succeeded)
        );
    }
}

#[test]
fn a_crash_takes_no_second_savepoint_and_loses_none() {
    let mut rig = Rig::new(&[]);
    let id = rig.submit(version("v1"));
    rig.crash_in_next_call = true;
    rig.command(|fleet, at| fleet.savepoint(&id, None, at))
        .unwrap();
    rig.poll();
    assert_eq!(rig.runs[0].savepoints.len(), 1);
    assert_eq!(
        rig.status(&id)
            .operations
            .last()
            .unwrap()
            .savepoint
            .as_deref(),
        rig.savepoint_of(0)
    );
}

#[test]
fn a_savepoint_is_asked_for_again_once_a_new_jobmanager_has_the_job() {
    let mut rig = Rig::new(&[]);
    let id = rig.submit(version("v1"));
    let unrecovered = std::mem::take(&mut rig.runs);
    rig.command(|fleet, at| fleet.savepoint(&id, None, at))
        .unwrap();
    rig.runs = unrecovered;
    rig.poll();
    assert_eq!(rig.outcome().0, Outcome::Succeeded);
}

#[test]
fn a_suspended_job_resumes_from_its_savepoint_at_its_size() {
    let mut rig = suspended();
    rig.crash_weir();
    resume(&mut rig);
    rig.poll();
    resume(&mut rig);
    assert_eq!(rig.live(), [("v1", rig.savepoint_of(0))]);
    assert_eq!(rig.runs[1].parallelism, size(2, 5));
}

#[test]
fn a_submission_does_not_wake_a_suspended_job() {
    for (submitted, resumed) in [
        (&["v1"][..], "v1"),
        (&["v2"], "v2"),
        (&["v2", "v1"], "v1"),
        (&[THROWING_JAR], "v1"),
    ] {
        let mut rig = suspended();
        for jar in submitted {
            rig.try_submit(version(jar)).unwrap();
        }
        rig.wait(3 * POLL);
        assert_eq!(rig.live(), []);
        resume(&mut rig);
        rig.poll();
        assert_eq!(rig.live(), [(resumed, rig.savepoint_of(0))]);
    }
}

#[test]
fn a_job_that_could_not_be_resumed_is_not_suspended() {
    let (mut rig, id) = (Rig::new(&[("weir.manage", "true")]), Rig::id("orders"));
    rig.deploy("orders");
    rig.poll();
    let refusal = rig.command(|fleet, at| fleet.suspend(&id, None, Consent::default(), at));
    assert!(refusal.unwrap_err().to_string().contains("weir adopt"));
    assert!(rig.calls.is_empty());
}
