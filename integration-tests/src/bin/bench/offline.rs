//! The commands that need no server, each on an input and one ten times as large.

use std::fs::{self, File};
use std::process::Stdio;
use std::time::Duration;

use anyhow::Result;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Map, Value, json};
use tokio::process::Command;
use weir_core::observation::Reading;
use weir_core::time::Time;
use weir_integration_tests::mock::MockJob;
use weir_integration_tests::times::Times;
use weir_integration_tests::weir::binary;

use crate::report::{Column, side_by_side};

const ROUNDS: usize = 3;
const START_S: i64 = 1_800_000_000;

/// What is timed, the command, and its input at a scale. That is `FILE`, and standard input too.
type Case = (&'static str, &'static str, fn(usize) -> String);

const CASES: [Case; 9] = [
    ("`plan`, a day of polls", "plan", polls),
    (
        "`backtest`, a week in 2,016 lines",
        "backtest FILE",
        traffic,
    ),
    (
        "`what-if restart --jsonl`, 1,000 cases of 100 failures",
        "what-if restart --jsonl",
        failures,
    ),
    (
        "`what-if failover --jsonl`, a graph of 10,000 tasks",
        "what-if failover --jsonl",
        graph,
    ),
    (
        "`what-if failover`, a job of 2,000 tasks",
        "what-if failover FILE --task v0:1",
        worker_job,
    ),
    (
        "`what-if restart`, a file of 1,000 keys",
        "what-if restart FILE",
        keys,
    ),
    (
        "`config show`, a file of 1,000 keys",
        "config show FILE",
        keys,
    ),
    (
        "`config show`, a file of 100 rules",
        "config show FILE",
        rules,
    ),
    ("`man`, which has no input", "man", |_| String::new()),
];

pub(crate) async fn run() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let mut columns = Vec::new();
    for scale in [1, 10] {
        let mut column = Column::new();
        for (name, command, input) in CASES {
            let file = folder.path().join(if command.starts_with("backtest") {
                "in.csv"
            } else {
                "in.yaml"
            });
            fs::write(&file, input(scale))?;
            let run = async |_| {
                let words = command.split(' ').map(|word| {
                    if word == "FILE" {
                        file.as_os_str()
                    } else {
                        word.as_ref()
                    }
                });
                let mut weir = Command::new(binary());
                weir.args(words)
                    .stdin(File::open(&file).expect("it was written"))
                    .stderr(Stdio::inherit());
                let output = weir.output().await.expect("weir starts");
                let refused = String::from_utf8_lossy(&output.stdout).contains(r#"{"error""#);
                assert!(output.status.success() && !refused, "{command} has failed");
            };
            column.push((
                name.to_owned(),
                Times::of(ROUNDS, Duration::ZERO, run).await,
            ));
        }
        columns.push(column);
    }
    side_by_side(
        "Command and input",
        &["That input", "Ten times as much"],
        &columns,
    );
    Ok(())
}

fn lines(all: impl IntoIterator<Item = impl ToString>) -> String {
    all.into_iter()
        .map(|line| line.to_string() + "\n")
        .collect()
}

fn polls(days: usize) -> String {
    let mut job = MockJob::new(3, Time::from_secs(START_S));
    let graph = job.observed(&"".into(), Time::default()).graph;
    let vertices = graph.vertices().iter().map(|vertex| {
        let inputs = vertex.inputs.iter().map(|it| json!({"from": it.from, "ship": it.ship}));
        json!({"id": vertex.id, "max_parallelism": vertex.max_parallelism, "inputs": inputs.collect::<Value>()})
    });
    let header =
        json!({"job": {"name": "job", "config": {}, "vertices": vertices.collect::<Value>()}});
    let poll = |number: usize| {
        let time = START_S + 10 * number as i64;
        job.run_until(Time::from_secs(time));
        let seen = job.observed(&"".into(), Time::from_secs(time));
        let mut vertices = Map::new();
        for (id, reading) in seen.sample.into_iter().flat_map(|sample| sample.vertices) {
            let Reading::Counters(counters) = reading else {
                continue;
            };
            let times = counters.times.unwrap_or_default();
            let vertex = json!({
                "parallelism": seen.parallelism[&id], "pending_records": counters.pending_records,
                "records_in": counters.records_in, "records_out": counters.records_out,
                "busy_ms": {"avg": times.busy_ms, "max": times.busy_ms},
                "backpressured_ms": {"avg": times.backpressured_ms}, "idle_ms": {"avg": times.idle_ms},
            });
            vertices.insert(id.to_string(), vertex);
        }
        json!({"time": time, "state": "RUNNING", "running_since": START_S, "vertices": vertices})
    };
    lines([header].into_iter().chain((1..=days * 8640).map(poll)))
}

fn traffic(weeks: usize) -> String {
    let mut noise = SmallRng::seed_from_u64(1);
    let line = |step: usize| {
        let wave = (step as f64 * std::f64::consts::TAU / 288.0).sin();
        let rate = (5000.0 + 3500.0 * wave) * noise.random_range(0.85..1.15);
        format!("{},{rate:.0}", START_S + 300 * step as i64)
    };
    lines(
        ["time,rate".to_owned()]
            .into_iter()
            .chain((0..weeks * 2016).map(line)),
    )
}

fn failures(scale: usize) -> String {
    let case = |number: usize| {
        let kind = ["exponential-delay", "failure-rate", "fixed-delay"][number % 3];
        let times: Vec<_> = (0..100)
            .map(|failure| failure * (61_000 + number))
            .collect();
        json!({"config": {"restart-strategy.type": kind}, "failures_ms": times})
    };
    lines((0..1000 * scale).map(case))
}

/// Ten vertices, with pointwise pipelined and all-to-all blocking edges in turn.
fn chain(tasks: usize, vertex: impl Fn(Value) -> Value) -> Value {
    let vertex = |number| vertex(json!({"id": format!("v{number}"), "parallelism": tasks / 10}));
    let edge = |to: usize| {
        let (pattern, exchange) = [("all-to-all", "blocking"), ("pointwise", "pipelined")][to % 2];
        json!({"from": format!("v{}", to - 1), "to": format!("v{to}"), "pattern": pattern, "exchange": exchange})
    };
    json!({"vertices": (0..10).map(vertex).collect::<Value>(), "edges": (1..10).map(edge).collect::<Value>()})
}

fn graph(scale: usize) -> String {
    lines([json!({"graph": chain(10_000 * scale, |vertex| vertex), "failed": "v0:1"})])
}

fn worker_job(scale: usize) -> String {
    let mut job = chain(2000 * scale, |mut vertex| {
        vertex["command"] = json!(["task"]);
        vertex
    });
    job["name"] = json!("job");
    job.to_string()
}

fn keys(scale: usize) -> String {
    let foreign =
        (0..1000 * scale).map(|number| format!("metrics.reporter.r{number}.port: {number}"));
    lines(foreign.chain(["restart-strategy.type: exponential-delay".to_owned()]))
}

fn rules(scale: usize) -> String {
    let rule = |number| {
        let rule = format!("weir.rules.r{number}");
        format!(
            "{rule}.job: team-{number}-*\n{rule}.config.weir.autoscaler.lag-objective: {} s",
            60 + number
        )
    };
    lines((0..100 * scale).map(rule))
}
