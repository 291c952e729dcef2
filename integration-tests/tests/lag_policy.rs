//! The `lag` policy against real Flink, and real Kafka.

use std::time::Duration;

use serde_json::{Value, json};
use weir_integration_tests::example::{ENRICH, ExampleJob, SOURCE};
use weir_integration_tests::flink::{FLINK_1_20, Flink};
use weir_integration_tests::kafka::{self, Kafka};
use weir_integration_tests::process::Signal;
use weir_integration_tests::wait::eventually;
use weir_integration_tests::weir::{Weir, assessed, parallelism, run_of};

const COUNT: &str = "count -> out: Writer";

fn is_near(value: Option<f64>, wanted: f64) -> bool {
    value.is_some_and(|value| (value / wanted - 1.0).abs() < 0.25)
}

fn lag_seconds(job: &Value) -> Option<f64> {
    let lag = job["assessment"]["lag"].as_str()?;
    lag.strip_suffix('s')?.parse().ok()
}

fn backlog(job: &Value, source: &str) -> Option<f64> {
    assessed(job, source)["pending_records"].as_f64()
}

async fn rescales(weir: &Weir, job: &str) -> usize {
    let history = weir.history(job).await;
    history.iter().filter(|code| *code == "rescaled").count()
}

/// A subtask takes 200 records a second. The consumer holds few that it has not handed on.
async fn submit_relay(weir: &Weir, kafka: &Kafka, name: &str, config: Value, start_seconds: &str) {
    let args = [
        ["--from", name],
        ["--cost", "5"],
        ["--start-seconds", start_seconds],
        ["--max.poll.records", "20"],
        ["--max.partition.fetch.bytes", "20000"],
    ];
    let flink = json!({ "configuration": { "execution.checkpointing.interval": "2 s" } });
    let file = kafka.job_file(name, args.as_flattened(), config, flink);
    weir.run(&["submit", &file]).await;
}

#[tokio::test]
async fn a_kafka_job_is_read_correctly_and_grown_under_a_load_step() {
    let (kafka, flink) = tokio::join!(
        Kafka::start(),
        Flink::builder().version(FLINK_1_20).slots(12).start()
    );
    let weir = Weir::builder().flink("main", &flink);
    let weir = weir.set("weir.poll-interval", "1 s").up().await;
    for (topic, partitions) in [("standing", 5), ("stepped", 8)] {
        kafka.create_topic(topic, partitions).await;
    }
    let unscaled = json!({ "job.autoscaler.scaling.enabled": false });
    submit_relay(&weir, &kafka, "standing", unscaled, "0").await;
    let objective = json!({ "weir.autoscaler.lag-objective": "45 s" });
    submit_relay(&weir, &kafka, "stepped", objective, "8").await;
    tokio::join!(
        a_standing_backlog_is_read(&weir, &kafka, &flink),
        a_load_step_is_met(&weir, &kafka, &flink)
    );
}

/// As much arrives as the job takes, so the backlog stands still and can be compared.
async fn a_standing_backlog_is_read(weir: &Weir, kafka: &Kafka, flink: &Flink) {
    weir.wait_for_state("standing", "running").await;
    kafka.feed("standing", 200, 10_000).await;
    eventually("Weir has the topic's backlog and lag", async || {
        let job = weir.wait_for_state("standing", "running").await;
        let details = flink.get(&format!("jobs/{}", run_of(&job))).await;
        let read = details["vertices"][1]["metrics"]["read-records"].as_f64();
        let unread = kafka.feed("standing", 200, 0).await as f64 - read.unwrap_or(0.0);
        let is_right = unread > 5_000.0
            && is_near(backlog(&job, kafka::SOURCE), unread)
            && is_near(lag_seconds(&job), unread / 200.0)
            && assessed(&job, kafka::SOURCE)["partitions"] == 5;
        is_right
            .then_some(())
            .ok_or(format!("{unread} unread: {job}"))
    })
    .await;
    kafka.feed("standing", 0, 0).await;
}

async fn a_load_step_is_met(weir: &Weir, kafka: &Kafka, flink: &Flink) {
    weir.wait_for_state("stepped", "running").await;
    kafka.feed("stepped", 60, 0).await;
    let keeps_up = |job: &Value| {
        let demand = assessed(job, kafka::SOURCE)["demand"].as_f64();
        is_near(demand, 60.0) && lag_seconds(job).is_some_and(|lag| lag < 5.0)
    };
    weir.wait_for("stepped", "keeps up", keeps_up).await;

    kafka.feed("stepped", 500, 0).await;
    let (mut before, mut spike) = (0.0_f64, 0.0_f64);
    let mut follow = async || {
        let job = weir.wait_for("stepped", "is known", |_| true).await;
        let size = assessed(&job, COUNT)["parallelism"].as_u64().unwrap_or(0);
        let seen = backlog(&job, kafka::SOURCE).unwrap_or(0.0);
        match size {
            0 => {}
            1 => before = before.max(seen),
            _ => spike = spike.max(seen),
        }
        (size, spike - before, job)
    };
    eventually("it has grown", async || follow().await.0 > 1).await;
    // The tasks take 8 s to start, in which 4,000 records arrive.
    eventually("the restart shows in the backlog", async || {
        let (_, spike, job) = follow().await;
        (spike > 1_000.0)
            .then_some(())
            .ok_or(format!("{spike} more: {job}"))
    })
    .await;

    let is_catching_up = |job: &Value| {
        parallelism(job, COUNT) >= 3
            && backlog(job, kafka::SOURCE).is_some_and(|left| left < spike - 1_000.0)
    };
    weir.wait_for("stepped", "catches up under the full load", is_catching_up)
        .await;
    // The rest would take minutes, which the objective allows.
    kafka.feed("stepped", 60, 0).await;
    let job = weir.wait_for("stepped", "has recovered", keeps_up).await;
    assert!(parallelism(&job, kafka::SOURCE) <= 8, "{job}");
    eventually("Flink runs it grown", async || {
        flink.running_sizes(&run_of(&job)).await.get(COUNT) >= Some(&3)
    })
    .await;
}

#[tokio::test]
async fn with_defaults_an_overloaded_job_is_soon_grown_and_what_was_learned_lasts() {
    // Flink's own defaults, where the tests' cluster is quicker.
    let flink = Flink::builder()
        .slots(16)
        .set("metrics.fetcher.update-interval", "10 s")
        .set("web.refresh-interval", "3 s")
        .set("jobmanager.adaptive-scheduler.scaling-interval.min", "30 s")
        .set(
            "jobmanager.adaptive-scheduler.resource-stabilization-timeout",
            "10 s",
        )
        .set("taskmanager.memory.segment-size", "32kb")
        .set("taskmanager.memory.network.min", "128m")
        .set("taskmanager.memory.network.max", "128m")
        .start()
        .await;
    let mut weir = Weir::builder().flink("main", &flink).up().await;
    // It needs three fully busy subtasks of `enrich`, and so a fourth to catch up.
    let orders = ExampleJob::new("orders").with("rate", 600).with("cost", 5);
    let checkpoints = json!({ "configuration": { "execution.checkpointing.interval": "10 s" } });
    weir.run(&["submit", &weir.job_file(&orders, json!({}), checkpoints)])
        .await;
    let is_enough =
        |job: &Value| parallelism(job, ENRICH) >= 4 && job["state"] == "JOB_STATE_RUNNING";
    let grown = weir.wait_for("orders", "has grown enough", is_enough).await;

    let starts = orders.start_times();
    let took = Duration::from_millis(starts[starts.len() - 1] - starts[0]);
    assert!(
        starts.len() >= 2 && took <= Duration::from_mins(2),
        "{starts:?}"
    );
    assert!((1..=2).contains(&rescales(&weir, "orders").await));
    assert_eq!(grown["assessment"]["policy"], "lag");

    // Without traffic nothing can be learned again, so what Weir knows afterwards it remembered.
    orders.set_rate(0);
    weir.wait_for("orders", "has drained", |job| {
        backlog(job, SOURCE) == Some(0.0)
    })
    .await;
    weir.run(&["advise", "orders"]).await;
    let before = weir.json(&["backtest", "orders"]).await;
    assert!(
        is_near(before["job"]["subtask_rate"].as_f64(), 200.0),
        "{before}"
    );
    assert!(
        is_near(before["traffic"]["peak_rate"].as_f64(), 600.0),
        "{before}"
    );

    weir.process("up").signal(Signal::TERM);
    eventually("Weir has stopped", async || {
        weir.process("up").exit_status()
    })
    .await;
    weir.start().await;
    weir.run(&["restart", "orders", "--force"]).await;
    let resubmitted =
        |job: &Value| run_of(job) != run_of(&grown) && job["state"] == "JOB_STATE_RUNNING";
    let since = weir
        .wait_for("orders", "was resubmitted", resubmitted)
        .await["since"]
        .take();
    let is_judged_anew = |job: &Value| {
        job["assessment"]["time"].as_str() > since.as_str() && assessed(job, ENRICH).is_object()
    };
    let job = weir.wait_for("orders", "is assessed", is_judged_anew).await;
    let each = assessed(&job, ENRICH)["capacity"]
        .as_f64()
        .map(|all| all / parallelism(&job, ENRICH) as f64);
    assert!(
        each.is_some_and(|each| (120.0..250.0).contains(&each)),
        "{job}"
    );
    let after = weir.json(&["backtest", "orders"]).await;
    assert_eq!(after["traffic"]["start"], before["traffic"]["start"]);
    assert!(
        is_near(after["job"]["subtask_rate"].as_f64(), 200.0),
        "{after}"
    );
}
