//! Commands that are repeated, late or out of order.

use weir_proto::v1::*;

use crate::script::*;

#[test]
fn an_attempt_runs_once_and_its_end_is_sent_until_acknowledged() {
    let script = Script::start();
    let deploy = shell(attempt("a", 2), "echo ran >> runs");
    let task = script.deploy(deploy.clone());
    assert_eq!(script.end(&task).state(), TaskState::Finished);
    script.deliver(&deploying(deploy.clone()));
    assert_eq!(script.end(&task).state(), TaskState::Finished);

    script.deliver(&TaskCommands {
        acknowledge: vec![task.clone()],
        ..commands()
    });
    script.deliver(&deploying(deploy));
    script.deliver(&deploying(shell(attempt("a", 1), "echo ran >> runs")));
    assert_eq!(script.report(&task), None);
    assert_eq!(script.report(&attempt("a", 1)), None);
    assert_eq!(script.read("runs"), "ran\n");
}

#[test]
fn a_cancel_that_overtakes_its_deploy_wins() {
    let script = Script::start();
    let task = attempt("a", 1);
    let report = script.insist(&cancelling(&task, 0), &task, has_ended);
    assert_eq!(report.state(), TaskState::Cancelled);
    script.deliver(&TaskCommands {
        acknowledge: vec![task.clone()],
        ..deploying(shell(task.clone(), "sleep 600"))
    });
    assert_eq!(script.report(&task), None);
}

#[test]
fn a_replaced_coordinator_is_ignored() {
    let script = Script::start();
    let task = script.deploy(shell(attempt("a", 1), "sleep 600"));
    script.deliver(&TaskCommands {
        epoch: 4,
        cancel: [cancelling(&task, 0), cancelling(&attempt("c", 1), 0)]
            .map(|mut commands| commands.cancel.remove(0))
            .into(),
        ..deploying(shell(attempt("b", 1), "sleep 600"))
    });
    let report = script.report(&task).unwrap();
    assert_eq!((report.state(), report.epoch), (TaskState::Running, 5));
    assert_eq!(script.report(&attempt("b", 1)), None);
    assert_eq!(script.report(&attempt("c", 1)), None);
}

#[test]
fn a_deploy_waits_for_a_lease_a_slot_and_the_earlier_attempt() {
    let script = Script::spawn(TOKEN, None);
    eventually("a heartbeat", || (script.incarnation() != 0).then_some(()));
    let sleep = |vertex, number| shell(attempt(vertex, number), "sleep 600");
    let is_ignored = |vertex, number| {
        script.deliver(&deploying(sleep(vertex, number)));
        script.report(&attempt(vertex, number)).is_none()
    };
    assert!(is_ignored("a", 1), "there is no lease");
    script.server().lease_ms = Some(600_000);
    let first = script.deploy(sleep("a", 1));
    assert!(is_ignored("a", 2), "the earlier attempt runs");
    script.deploy(sleep("b", 1));
    script.deploy(sleep("c", 1));
    assert!(is_ignored("d", 1), "there is no slot");
    script.insist(&cancelling(&first, 0), &first, has_ended);
    assert!(!is_ignored("a", 2));
}

#[test]
fn a_broken_stream_disturbs_no_task() {
    let script = Script::start();
    let task = script.deploy(shell(attempt("a", 1), "echo $$ > task; sleep 600"));
    let (pid, incarnation) = (script.pid("task"), script.incarnation());
    script.server().hang_up = true;
    eventually("the hang-up", || (!script.server().hang_up).then_some(()));
    script.deliver(&commands());
    assert_eq!(script.incarnation(), incarnation);
    assert_eq!(script.report(&task).unwrap().state(), TaskState::Running);
    assert!(is_alive(pid));
}

#[test]
fn a_dismissal_ends_the_incarnation_and_its_late_deploys_start_nothing() {
    let script = Script::start();
    let task = script.deploy(shell(attempt("a", 1), "sleep 600"));
    let old = script.server().worker.clone();
    eventually("the dismissal's effect", || {
        let dismissal = attach_response::Body::Dismissal(WorkerDismissal {});
        script.server().respond(old.clone(), dismissal);
        script.server().stops.get(&old.incarnation).copied()
    });
    assert_eq!(script.end(&task).state(), TaskState::LeaseExpired);
    assert_ne!(script.incarnation(), old.incarnation);

    let late = deploying(shell(attempt("b", 1), "sleep 600"));
    let late = attach_response::Body::Commands(late);
    script.server().respond(old, late);
    script.deliver(&commands());
    assert_eq!(script.report(&attempt("b", 1)), None);
}

#[test]
fn a_wrong_token_is_an_error() {
    let mut script = Script::spawn("wrong", None);
    assert!(!script.exit().success());
    let log = script.read("log");
    assert!(
        log.contains("refused this worker: the token is wrong"),
        "{log}"
    );
}
