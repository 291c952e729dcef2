//! `make bench-autoscaling`: one load on real Flink under each policy, side by side.
//!
//! Prints a Markdown table, and writes a chart to the path given. The figures come from Flink and
//! from the load's own schedule, and not from Weir.

use std::time::{Duration, Instant};

use anyhow::Context;
use jiff::tz::TimeZone;
use serde_json::{Value, json};
use weir_core::id::FlinkJobId;
use weir_core::time::Time;
use weir_integration_tests::example::{ExampleJob, SOURCE};
use weir_integration_tests::flink::Flink;
use weir_integration_tests::wait::eventually;
use weir_integration_tests::weir::{Weir, run_of};
use weir_simulator::chart::Chart;
use weir_simulator::{Backtest, Moment, Run, Score};

/// Seconds, and the records a second then: a rise, a fall, a short burst and a step.
const LOAD: [(u32, f64); 12] = [
    (0, 200.0),
    (60, 200.0),
    (240, 800.0),
    (330, 800.0),
    (450, 250.0),
    (560, 250.0),
    (561, 600.0),
    (570, 600.0),
    (571, 250.0),
    (720, 250.0),
    (721, 550.0),
    (900, 550.0),
];
const COST_MS: f64 = 10.0;
const FIRST_PARALLELISM: u32 = 3;
const OBJECTIVE: Duration = Duration::from_secs(12);

/// Each time is a tenth of its default, or of the tuned value.
fn contenders() -> [(&'static str, Value); 3] {
    let utilization = |stabilization: &str, window: &str, restart: &str| {
        json!({
            "weir.autoscaler.policy": "utilization",
            "job.autoscaler.stabilization.interval": stabilization,
            "job.autoscaler.metrics.window": window,
            "job.autoscaler.restart.time": restart,
            "job.autoscaler.scale-down.interval": "6 min",
            "job.autoscaler.catch-up.duration": "3 min",
            "job.autoscaler.backlog-processing.lag-threshold": "30 s",
        })
    };
    let lag = json!({
        "weir.autoscaler.policy": "lag",
        "weir.autoscaler.lag-objective": format!("{} s", OBJECTIVE.as_secs()),
        "job.autoscaler.stabilization.interval": "30 s",
        "job.autoscaler.scale-down.interval": "6 min",
        "job.autoscaler.catch-up.duration": "3 min",
    });
    [
        ("utilization", utilization("30 s", "90 s", "30 s")),
        ("tuned", utilization("12 s", "30 s", "6 s")),
        ("lag", lag),
    ]
}

/// The rate in each second.
fn rates() -> Vec<f64> {
    let ramp = |&[(from, before), (to, after)]: &[(u32, f64); 2]| {
        let slope = (after - before) / f64::from(to - from);
        (0..to - from).map(move |second| before + slope * f64::from(second))
    };
    LOAD.array_windows().flat_map(ramp).collect()
}

/// The job's slots, tasks and backlog, if every task runs.
async fn look(flink: &Flink, run: &FlinkJobId) -> Option<(u32, u32, f64)> {
    let job = flink.get(&format!("jobs/{run}")).await;
    let vertices = job["vertices"].as_array()?;
    let running =
        |vertex: &Value| (vertex["status"] == "RUNNING").then(|| vertex["parallelism"].as_u64())?;
    let sizes: Vec<_> = vertices
        .iter()
        .map(|vertex| Some(running(vertex)? as u32))
        .collect::<Option<_>>()?;
    let source = vertices.iter().find(|vertex| vertex["name"] == SOURCE)?["id"].as_str()?;
    let path =
        format!("jobs/{run}/vertices/{source}/subtasks/metrics?get=Source__orders.pendingRecords");
    let backlog = flink.get(&path).await[0]["sum"].as_f64()?;
    Some((*sizes.iter().max()?, sizes.iter().sum(), backlog))
}

async fn measure(weir: &Weir, flink: &Flink, (name, config): (&str, Value)) -> Run {
    let rates = rates();
    let steps = rates
        .iter()
        .enumerate()
        .map(|(second, rate)| format!("{second}:{rate:.1}"));
    let job = ExampleJob::new(name)
        .with("rate", steps.collect::<Vec<_>>().join(","))
        .with("cost", COST_MS)
        .with("partitions", 24);
    let file = weir.job_file(&job, config, json!({ "parallelism": FIRST_PARALLELISM }));
    weir.run(&["submit", "--no-wait", &file]).await;
    eventually("the load begins", async || !job.starts().is_empty()).await;
    let start = Instant::now();
    let id = run_of(&weir.wait_for_state(name, "running").await);

    let mut moment = Moment {
        lag_s: 0.0,
        slots: FIRST_PARALLELISM,
        tasks: 3 * FIRST_PARALLELISM,
    };
    let (mut moments, mut arrived, mut read) = (Vec::new(), vec![0.0], 0.0);
    for (rate, second) in rates.iter().zip(1..) {
        tokio::time::sleep_until((start + Duration::from_secs(second)).into()).await;
        let total = arrived[arrived.len() - 1] + rate;
        arrived.push(total);
        // While the job is down it reads nothing, and keeps its slots.
        if let Some((slots, tasks, backlog)) = look(flink, &id).await {
            (moment.slots, moment.tasks, read) = (slots, tasks, total - backlog);
        }
        let unread_seconds = arrived.len() - arrived.partition_point(|&sum| sum <= read);
        moment.lag_s = unread_seconds as f64;
        moments.push(moment);
    }
    eprintln!("{name}:\n{}", weir.run(&["history", name]).await.stdout);
    Run {
        name: name.to_owned(),
        moments,
        rescales: Vec::new(),
    }
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let chart_file = std::env::args()
        .nth(1)
        .context("usage: bench_autoscaling CHART.svg")?;
    let flink = Flink::builder()
        .slots(72)
        .set("taskmanager.memory.network.min", "128m")
        .set("taskmanager.memory.network.max", "128m")
        .start()
        .await;
    let weir = Weir::builder().flink("main", &flink);
    let weir = weir.set("weir.poll-interval", "1 s").up().await;
    let [first, second, third] = contenders().map(|contender| measure(&weir, &flink, contender));
    let runs = tokio::join!(first, second, third);
    let backtest = &Backtest {
        start: Time::default(),
        step: Duration::from_secs(1),
        rates: rates(),
        slots_a_record: COST_MS / 1000.0,
        objective: OBJECTIVE,
        runs: <[Run; 3]>::from(runs).into(),
    };
    println!("| policy | {} |", Score::COLUMNS.join(" | "));
    println!("|---|{}", "--:|".repeat(Score::COLUMNS.len()));
    for run in &backtest.runs {
        let resizes = run
            .moments
            .array_windows()
            .filter(|[a, b]| (a.slots, a.tasks) != (b.slots, b.tasks));
        let score = Score {
            rescales: resizes.count(),
            ..backtest.score(run)
        };
        println!("| {} | {} |", run.name, score.cells().join(" | "));
    }
    let zone = &TimeZone::UTC;
    Ok(std::fs::write(
        chart_file,
        Chart { backtest, zone }.to_string(),
    )?)
}
