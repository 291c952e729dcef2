//! Whatever happens to a worker's processes, no task is left running unseen.

use rustix::process::{Pid, Signal};
use weir_proto::v1::*;

use crate::script::*;

/// Leaves a child, and an orphan in a session of its own. Both ignore TERM.
const SPRAWL: &str = r#"
    sh -c 'trap "" TERM; echo $$ > child; exec sleep 600' &
    (setsid sh -c 'trap "" TERM; echo $$ > daemon; exec sleep 600' &)
    echo $$ > task
    until [ -e go ]; do sleep 0.1; done"#;

/// Long enough not to run out by itself on a busy machine.
const SHORT_LEASE_MS: u32 = 5000;

struct Tree {
    task: TaskAttempt,
    pids: [Pid; 3],
    keeper: Pid,
    watchdog: Pid,
    incarnation: u64,
}

impl Tree {
    fn plant(script: &Script) -> Self {
        let task = script.deploy(shell(attempt("a", 1), SPRAWL));
        let pids = ["task", "child", "daemon"].map(|name| script.pid(name));
        let keeper = parent(pids[0]);
        assert_eq!(parent(parent(keeper)), script.agent());
        Self {
            task,
            pids,
            keeper,
            watchdog: parent(keeper),
            incarnation: script.incarnation(),
        }
    }

    fn is_gone(&self) -> bool {
        !self.pids.into_iter().any(is_alive)
    }

    /// Checks that the end is reported only once it is true.
    fn ends_as(&self, script: &Script, state: TaskState) {
        assert_eq!(script.end(&self.task).state(), state);
        assert!(self.is_gone());
    }

    fn is_confirmed_as(&self, script: &Script, cause: WorkerStopCause) {
        assert_eq!(script.stop_of(self.incarnation), cause);
        assert!(self.is_gone());
    }
}

#[test]
fn a_cancel_asks_first_and_is_never_taken_for_finishing() {
    let script = Script::start();
    let polite =
        r#"trap 'echo bye > said; exit 0' TERM; echo $$ > task; while sleep 0.1; do :; done"#;
    let task = script.deploy(shell(attempt("a", 1), polite));
    script.pid("task");
    let report = script.insist(&cancelling(&task, 600_000), &task, has_ended);
    assert_eq!(report.state(), TaskState::Cancelled);
    assert_eq!(script.read("said"), "bye\n");
}

#[test]
fn a_daemon_is_asked_to_stop_too() {
    let script = Script::start();
    let program = "(setsid sh -c 'echo $$ > daemon; exec sleep 600' &); sleep 600";
    let task = script.deploy(shell(attempt("a", 1), program));
    let daemon = script.pid("daemon");
    script.insist(&cancelling(&task, 600_000), &task, has_ended);
    assert!(!is_alive(daemon));
}

#[test]
fn a_cancel_kills_the_whole_tree_and_no_other() {
    let script = Script::start();
    let tree = Tree::plant(&script);
    script.deploy(shell(attempt("b", 1), "echo $$ > other; sleep 600"));
    let other = script.pid("other");
    script.insist(&cancelling(&tree.task, 200), &tree.task, has_ended);
    tree.ends_as(&script, TaskState::Cancelled);
    assert!(is_alive(other));
}

#[test]
fn what_a_finished_task_leaves_behind_is_killed() {
    let script = Script::start();
    let tree = Tree::plant(&script);
    std::fs::write(script.path("go"), "").unwrap();
    tree.ends_as(&script, TaskState::Finished);
}

#[test]
fn the_watchdog_confirms_the_stop_of_a_killed_agent() {
    let script = Script::start();
    let tree = Tree::plant(&script);
    signal(script.agent(), Signal::KILL);
    tree.is_confirmed_as(&script, WorkerStopCause::Died);
    eventually("the watchdog's exit", || {
        (!is_alive(tree.watchdog)).then_some(())
    });
    assert_eq!(script.path("tmp").read_dir().unwrap().count(), 0);
}

#[test]
fn the_watchdog_ends_the_tasks_of_a_frozen_agent() {
    let script = Script::with_lease(SHORT_LEASE_MS);
    let tree = Tree::plant(&script);
    signal(script.agent(), Signal::STOP);
    tree.is_confirmed_as(&script, WorkerStopCause::LeaseExpired);
    signal(script.agent(), Signal::CONT);
    tree.ends_as(&script, TaskState::LeaseExpired);
    assert_ne!(script.incarnation(), tree.incarnation);
}

#[test]
fn only_an_idempotent_task_outlives_the_lease() {
    let script = Script::with_lease(SHORT_LEASE_MS);
    let tree = Tree::plant(&script);
    let idempotent = script.deploy(TaskDeploy {
        outlives_lease: true,
        ..shell(attempt("b", 1), "echo $$ > other; sleep 600")
    });
    let other = script.pid("other");
    script.server().lease_ms = None;
    tree.is_confirmed_as(&script, WorkerStopCause::LeaseExpired);
    tree.ends_as(&script, TaskState::LeaseExpired);
    assert!(is_alive(other));

    let report = script.insist(&cancelling(&idempotent, 0), &idempotent, has_ended);
    assert_eq!(report.state(), TaskState::Cancelled);
    assert!(!is_alive(other));
}

#[test]
fn a_killed_watchdog_fails_its_tasks_and_is_replaced() {
    let script = Script::start();
    let tree = Tree::plant(&script);
    signal(tree.watchdog, Signal::KILL);
    tree.is_confirmed_as(&script, WorkerStopCause::Died);
    tree.ends_as(&script, TaskState::Failed);
    let next = script.deploy(shell(attempt("a", 2), "true"));
    assert_eq!(script.end(&next).state(), TaskState::Finished);
}

#[test]
fn a_frozen_watchdog_holds_no_task_past_the_lease() {
    let script = Script::with_lease(SHORT_LEASE_MS);
    let tree = Tree::plant(&script);
    signal(tree.watchdog, Signal::STOP);
    tree.is_confirmed_as(&script, WorkerStopCause::LeaseExpired);
    tree.ends_as(&script, TaskState::LeaseExpired);
}

#[test]
fn a_killed_keeper_fails_its_task() {
    let script = Script::start();
    let tree = Tree::plant(&script);
    signal(tree.keeper, Signal::KILL);
    tree.ends_as(&script, TaskState::Failed);
}

#[test]
fn no_task_survives_the_agent_and_the_watchdog_together() {
    let script = Script::start();
    let tree = Tree::plant(&script);
    signal(script.agent(), Signal::STOP);
    signal(tree.watchdog, Signal::KILL);
    signal(script.agent(), Signal::KILL);
    eventually("the tree's end", || tree.is_gone().then_some(()));
}

#[test]
fn a_worker_that_is_shut_down_evicts_its_tasks_and_says_so() {
    let mut script = Script::start();
    let task = script.deploy(shell(attempt("a", 1), "echo $$ > task; sleep 600"));
    let (pid, incarnation) = (script.pid("task"), script.incarnation());
    signal(script.agent(), Signal::TERM);
    assert_eq!(script.end(&task).state(), TaskState::Evicted);
    assert!(script.server().heartbeat.leaving && !is_alive(pid));
    script.send(&TaskCommands {
        acknowledge: vec![task],
        ..commands()
    });
    assert_eq!(script.stop_of(incarnation), WorkerStopCause::Left);
    assert!(script.exit().success());
}
