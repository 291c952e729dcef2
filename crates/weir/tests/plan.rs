//! `weir plan`, through the real binary.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

struct Plan {
    process: Child,
    replies: BufReader<ChildStdout>,
}

impl Plan {
    fn start(args: &[&str]) -> Self {
        let mut process = Command::new(env!("CARGO_BIN_EXE_weir"))
            .arg("plan")
            .args(args)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .expect("the binary starts");
        let replies = BufReader::new(process.stdout.take().expect("stdout is piped"));
        Self { process, replies }
    }

    fn ask(&mut self, line: impl std::fmt::Display) -> Value {
        let input = self.process.stdin.as_mut().expect("stdin is piped");
        writeln!(input, "{line}").expect("it reads");
        let mut reply = String::new();
        self.replies.read_line(&mut reply).expect("it replies");
        serde_json::from_str(&reply).expect("the reply is JSON")
    }

    fn error(&mut self, line: impl std::fmt::Display) -> String {
        self.ask(line)["error"]
            .as_str()
            .expect("the line is refused")
            .to_owned()
    }

    /// Ends the input, and returns what went to standard error.
    fn finish(mut self) -> String {
        drop(self.process.stdin.take());
        let mut warnings = String::new();
        let stderr = self.process.stderr.as_mut().expect("stderr is piped");
        stderr
            .read_to_string(&mut warnings)
            .expect("stderr is text");
        assert!(self.process.wait().expect("it ends").success());
        warnings
    }
}

fn job(config: Value) -> Value {
    let vertices = json!([{"id": "read", "max_parallelism": 120, "partitions": 48, "inputs": []}]);
    json!({"job": {"name": "orders", "config": config, "vertices": vertices}})
}

/// Two subtasks that are 90% busy with 900 records a second.
fn observation(second: u64) -> Value {
    json!({"time": 1_000 + second, "state": "RUNNING", "running_since": 1_000, "vertices": {"read": {
        "parallelism": 2, "records_in": 900 * second, "records_out": 0, "pending_records": 0,
        "busy_ms": {"avg": 900 * second, "max": 900 * second},
        "backpressured_ms": {"avg": 0}, "idle_ms": {"avg": 100 * second},
    }}})
}

#[test]
fn it_proposes_a_size_under_the_file_the_flags_and_the_jobs_own_keys() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("config.yaml");
    std::fs::write(&file, "\u{feff}job.autoscaler.metrics.window: 30 s\r\n").unwrap();
    let settle = "job.autoscaler.stabilization.interval=0s";
    let mut plan = Plan::start(&["--config", file.to_str().unwrap(), "--set", settle]);
    let keys = json!({"job.autoscaler.utilization.target": 0.5});
    assert_eq!(plan.ask(job(keys)), json!({}));
    assert_eq!(plan.ask(observation(30))["reason"]["code"], "collecting");
    let reply = plan.ask(observation(60));
    assert_eq!(reply["parallelism"], json!({"read": 4}));
    assert_eq!(reply["reason"]["code"], "scale_up");
    let reply = plan.ask(json!({"time": 1_090, "state": "RESTARTING"}));
    assert_eq!(reply["reason"]["code"], "not_running");
    assert_eq!(plan.finish(), "");
}

#[test]
fn a_bad_line_is_named_and_the_run_goes_on() {
    let mut plan = Plan::start(&[]);
    assert!(plan.error(observation(30)).contains("`job` line"));
    plan.ask(job(json!({})));
    assert!(plan.error("{").contains("not JSON"));
    assert!(plan.error(json!({"state": "RUNNING"})).contains("`time`"));
    assert!(
        plan.error(" ".repeat(17 << 20))
            .contains("longer than 16 MiB")
    );
    let empty = json!({"time": 1, "state": "RUNNING", "running_since": 0});
    assert!(plan.error(empty).contains("`read` is missing"));
    assert!(plan.ask(observation(30)).get("reason").is_some());

    let invalid = job(json!({"job.autoscaler.metrics.window": "soon"}));
    assert!(
        plan.error(invalid)
            .contains("job.autoscaler.metrics.window")
    );
    assert!(plan.error(observation(60)).contains("`job` line"));
    plan.finish();
}

#[test]
fn a_reply_does_not_wait_for_the_rest_of_the_next_line() {
    let mut plan = Plan::start(&[]);
    let next = observation(30).to_string();
    let (begun, rest) = next.split_at(10);
    let input = plan.process.stdin.as_mut().unwrap();
    let sent = format!("{}\n{begun}", job(json!({})));
    input.write_all(sent.as_bytes()).unwrap();
    let mut reply = String::new();
    plan.replies.read_line(&mut reply).unwrap();
    assert_eq!(reply, "{}\n");
    assert!(plan.ask(rest).get("reason").is_some());
    plan.finish();
}

#[test]
fn an_unknown_key_is_a_warning() {
    let mut plan = Plan::start(&[]);
    assert_eq!(
        plan.ask(job(json!({"job.autoscaler.metrics.windw": "1 min"}))),
        json!({})
    );
    assert!(plan.finish().contains("job.autoscaler.metrics.window"));
}
