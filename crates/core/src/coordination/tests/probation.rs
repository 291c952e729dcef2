use std::time::Duration;

use super::rig::*;
use crate::coordination::*;
use crate::id::JobId;
use crate::incidents::Kind;

use super::health::{crash_loop, diagnose, held_by, kinds, recover, running};
use crate::vitals::Exception;

#[test]
fn a_rescale_that_hurts_is_undone_and_not_tried_again_soon() {
    let slower: fn(&mut Rig, &JobId) =
        |rig, id| diagnose(rig, id, Some(Kind::RescaleFailed), |_| ());
    for hurt in [crash_loop, slower] {
        let (mut rig, id) = running(&[]);
        rig.propose(&id, size(1, 7));
        rig.poll();
        hurt(&mut rig, &id);
        recover(&mut rig, &id);
        assert_eq!(
            (&rig.runs[0].parallelism, kinds(&rig)),
            (&size(1, 1), vec![Kind::RescaleFailed])
        );
        rig.propose(&id, size(1, 6));
        assert_eq!(held_by(&rig, &id), "failed_before");
        rig.wait(Duration::from_mins(61));
        rig.propose(&id, size(1, 6));
        assert_eq!(rig.runs[0].parallelism, size(1, 6));
    }
}

#[test]
fn a_size_that_has_proved_itself_is_not_blamed_later() {
    let (mut rig, id) = running(&[]);
    rig.propose(&id, size(1, 4));
    rig.poll();
    rig.runs[0].checkpoint_at(rig.now);
    rig.wait(Duration::from_mins(4));
    assert_eq!(rig.history(&id).last().unwrap().code, "rescale_verified");
    crash_loop(&mut rig, &id);
    assert_eq!(rig.runs[0].parallelism, size(1, 4));
}

#[test]
fn a_job_that_flink_gives_up_at_a_new_size_returns_at_the_old_one() {
    let (mut rig, id) = running(&fixed_delay("3", "1 s"));
    rig.propose(&id, size(1, 4));
    rig.last_run().fail(Some("fixed-delay"), 3);
    rig.wait(POLL * 3);
    assert_eq!(
        (rig.status(&id).state, &rig.runs[1].parallelism),
        (JobState::Running, &size(1, 1))
    );
}

#[test]
fn a_size_that_does_not_come_up_by_the_deadline_is_undone() {
    let (mut rig, id) = running(&[]);
    rig.propose(&id, size(1, 4));
    rig.last_run().lose_slots();
    rig.wait(Duration::from_mins(2));
    assert_eq!(rig.runs[0].parallelism, size(1, 4));
    rig.wait(Duration::from_mins(2));
    assert_eq!(
        rig.runs[0].parallelism,
        size(1, 1),
        "it restored in 10 s before"
    );
}

/// What Flink 2.3 reports when a TaskManager that exchanges records with another is killed.
const KILLED: [&str; 3] = [
    "org.apache.flink.shaded.netty4.io.netty.channel.unix.Errors$NativeIoException: recvAddress(..) failed: Connection reset by peer",
    UNREACHABLE,
    UNREACHABLE,
];
const UNREACHABLE: &str =
    "org.apache.flink.runtime.rpc.exceptions.RecipientUnreachableException: Could not send message";
const OWN_FAULT: [&str; 3] = ["java.lang.IllegalStateException: injected failure"; 3];

/// Flink restarts the run after each cause, 3 s apart, and the detector calls that a crash loop.
fn fail_with(rig: &mut Rig, id: &JobId, causes: [&str; 3]) {
    let restarts = [1, 4, 7].map(|secs| rig.now + Duration::from_secs(secs));
    let exceptions = restarts.iter().zip(causes).map(|(&at, cause)| Exception {
        at,
        age: Duration::ZERO,
        cause: cause.to_owned(),
        task: None,
    });
    rig.last_run().exceptions.extend(exceptions);
    rig.poll();
    diagnose(rig, id, Some(Kind::CrashLoop), |it| {
        it.restarts = restarts.into()
    });
}

fn on_trial(config: &[(&str, &str)]) -> (Rig, JobId) {
    let (mut rig, id) = running(config);
    rig.propose(&id, size(1, 4));
    rig.poll();
    (rig, id)
}

#[test]
fn a_lost_taskmanager_does_not_count_against_a_new_size() {
    let (mut rig, id) = on_trial(&[]);
    fail_with(&mut rig, &id, KILLED);
    rig.crash_weir();
    rig.wait(Duration::from_mins(2));
    diagnose(&mut rig, &id, Some(Kind::CrashLoop), |_| ());
    assert_eq!(rig.runs[0].parallelism, size(1, 4));
}

#[test]
fn a_new_size_that_keeps_losing_taskmanagers_or_fails_by_itself_afterwards_is_undone() {
    for causes in [KILLED, OWN_FAULT] {
        let (mut rig, id) = on_trial(&[]);
        fail_with(&mut rig, &id, KILLED);
        rig.wait(Duration::from_mins(1));
        assert_eq!(rig.runs[0].parallelism, size(1, 4));
        fail_with(&mut rig, &id, causes);
        assert_eq!(rig.runs[0].parallelism, size(1, 1));
    }
}

#[test]
fn a_run_that_ends_with_its_taskmanager_comes_back_at_its_new_size() {
    let (mut rig, id) = on_trial(&[]);
    rig.last_run().fail(Some("fixed-delay"), 2);
    rig.last_run().failure.as_mut().unwrap().cause = UNREACHABLE.to_owned();
    rig.wait(POLL * 3);
    assert_eq!(
        (rig.status(&id).state, &rig.runs[1].parallelism),
        (JobState::Running, &size(1, 4))
    );
}
