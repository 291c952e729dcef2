//! What a task is told, and what it can tell.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use weir_proto::v1::*;

use crate::script::*;

fn failure(script: &Script, deploy: TaskDeploy) -> TaskFailure {
    let report = script.end(&script.deploy(deploy));
    assert_eq!(report.state(), TaskState::Failed);
    report.failure.unwrap()
}

fn checkpointing(task: &TaskAttempt, checkpoint: u64) -> TaskCommands {
    TaskCommands {
        checkpoint: vec![TaskCheckpointRequest {
            task: Some(task.clone()),
            checkpoint,
            completed: checkpoint - 1,
        }],
        ..commands()
    }
}

fn restoring(token: &str, deploy: TaskDeploy) -> TaskDeploy {
    let token = TaskToken {
        key_groups: Some(TaskKeyGroups { first: 0, last: 15 }),
        token: token.into(),
    };
    TaskDeploy {
        restore: Some(TaskRestore {
            checkpoint: 7,
            tokens: vec![token],
        }),
        stateful: true,
        ..deploy
    }
}

#[test]
fn a_task_learns_its_place_and_never_the_token() {
    let script = Script::start();
    let program = r#"env > env; cp "$WEIR_RESTORE" restore; cp "$WEIR_INPUTS" inputs"#;
    let task = script.deploy(TaskDeploy {
        job_name: "clicks".to_owned(),
        parallelism: 4,
        max_parallelism: 16,
        key_groups: Some(TaskKeyGroups { first: 0, last: 3 }),
        environment: [("OWN".to_owned(), "a b".to_owned())].into(),
        inputs: vec![TaskInput {
            vertex: "read".to_owned(),
            first_subtask: 2,
            last_subtask: 3,
            locations: [(2, "/data/2".to_owned())].into(),
        }],
        ..restoring("42", shell(attempt("a", 3), program))
    });
    assert_eq!(script.end(&task).state(), TaskState::Finished);

    let text = script.read("env");
    assert!(!text.contains(TOKEN));
    let env: BTreeMap<_, _> = text.lines().filter_map(|it| it.split_once('=')).collect();
    for (name, value) in [
        ("WEIR_JOB", "clicks"),
        ("WEIR_VERTEX", "a"),
        ("WEIR_SUBTASK", "0"),
        ("WEIR_PARALLELISM", "4"),
        ("WEIR_MAX_PARALLELISM", "16"),
        ("WEIR_ATTEMPT", "3"),
        ("WEIR_FIRST_KEY_GROUP", "0"),
        ("WEIR_LAST_KEY_GROUP", "3"),
        ("OWN", "a b"),
        ("KEPT", "yes"),
    ] {
        assert_eq!(env[name], value, "{name}");
    }
    let file = |name| -> Value {
        serde_json::from_slice(&std::fs::read(script.path(name)).unwrap()).unwrap()
    };
    let token = json!({"first_key_group": 0, "last_key_group": 15, "token": "42"});
    assert_eq!(file("restore"), json!({"checkpoint": 7, "tokens": [token]}));
    assert_eq!(file("inputs")[0]["locations"], json!({"2": "/data/2"}));
    assert_eq!(script.path("tmp").read_dir().unwrap().count(), 0);
}

#[test]
fn no_shell_reads_the_command() {
    let script = Script::start();
    let name = "$HOME; touch *";
    let task = script.deploy(TaskDeploy {
        command: vec!["touch".to_owned(), name.to_owned()],
        ..shell(attempt("a", 1), "")
    });
    assert_eq!(script.end(&task).state(), TaskState::Finished);
    assert!(script.path(name).exists());
}

#[test]
fn a_failure_carries_the_status_and_the_end_of_stderr() {
    let script = Script::start();
    let noisy = r"yes noise | head -c 200000 >&2; printf '\377 the cause' >&2; exit 3";
    let exited = failure(&script, shell(attempt("a", 1), noisy));
    assert_eq!(exited.exit, Some(task_failure::Exit::ExitCode(3)));
    assert!(exited.stderr_tail.ends_with("\u{fffd} the cause"));
    assert!((2000..=2048).contains(&exited.stderr_tail.len()));

    let killed = failure(&script, shell(attempt("a", 2), "kill -9 $$"));
    assert_eq!(killed.exit, Some(task_failure::Exit::Signal(9)));
}

#[test]
fn a_command_that_cannot_run_says_why() {
    let script = Script::start();
    let mut deploy = shell(attempt("a", 1), "");
    deploy.command = vec!["./absent".to_owned()];
    let missing = failure(&script, deploy).stderr_tail;
    assert!(missing.starts_with("cannot run \"./absent\""), "{missing}");

    let mut deploy = shell(attempt("a", 2), "true");
    deploy.directory = "absent".to_owned();
    let missing = failure(&script, deploy).stderr_tail;
    assert!(missing.contains("cannot enter \"absent\""), "{missing}");
}

#[test]
fn a_few_lines_of_shell_report_metrics_and_answer_checkpoints() {
    let script = Script::start();
    let program = r#"
        echo '{"records_in": 5, "busy_ms": 1, "backlog": 9}' > "$WEIR_REPORTS"
        head -n 1 "$WEIR_REQUESTS" > request
        echo '{"checkpoint": 8, "token": "offset 5"}' > "$WEIR_REPORTS"
        sleep 600"#;
    let task = script.deploy(TaskDeploy {
        stateful: true,
        ..shell(attempt("a", 1), program)
    });
    let metrics = eventually("metrics", || script.report(&task)?.metrics);
    assert_eq!((metrics.records_in, metrics.backlog), (5, Some(9)));
    let report = script.insist(&checkpointing(&task, 8), &task, |it| {
        it.checkpoint.is_some()
    });
    assert_eq!(report.checkpoint.unwrap().token, b"offset 5");
    assert_eq!(
        script.read("request"),
        "{\"checkpoint\":8,\"completed\":7}\n"
    );
}

#[test]
fn the_worker_answers_checkpoints_for_stateless_tasks_alone() {
    let script = Script::start();
    let stateless = script.deploy(shell(attempt("a", 1), "sleep 600"));
    let restored = script.deploy(restoring("42", shell(attempt("b", 1), "sleep 600")));
    let answer = |task| {
        script.deliver(&checkpointing(task, 8));
        script.report(task).unwrap().checkpoint
    };
    assert_eq!(answer(&stateless).unwrap().token, b"");
    assert_eq!(answer(&restored), None);
}

#[test]
fn partitions_are_reported_with_the_end() {
    let script = Script::start();
    let produce = r#"printf '{"output": {"location": "/p"}}' > "$WEIR_REPORTS""#;
    let report = script.end(&script.deploy(shell(attempt("a", 1), produce)));
    assert_eq!(report.output.unwrap().location, "/p");

    let miss = r#"echo '{"lost_input": {"vertex": "a", "subtask": 0}}' > "$WEIR_REPORTS"; false"#;
    let lost = failure(&script, shell(attempt("b", 1), miss)).lost_inputs;
    assert_eq!((lost.len(), lost[0].vertex.as_str()), (1, "a"));
}

#[test]
fn a_bad_report_fails_the_task() {
    let script = Script::start();
    for (vertex, program) in [
        ("a", r#"echo '{"record_in": 1}' > "$WEIR_REPORTS""#),
        ("b", r#"echo nonsense > "$WEIR_REPORTS"; sleep 600"#),
        (
            "d",
            r#"echo '{"checkpoint": 1, "token": "unasked"}' > "$WEIR_REPORTS""#,
        ),
        ("c", r#"cat /dev/zero > "$WEIR_REPORTS""#),
    ] {
        let message = failure(&script, shell(attempt(vertex, 1), program)).message;
        assert!(message.contains("bad line to WEIR_REPORTS"), "{message}");
    }
}
