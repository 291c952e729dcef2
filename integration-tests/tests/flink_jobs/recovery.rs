use serde_json::{Value, json};
use weir_core::id::FlinkJobId;
use weir_core::observation::RunState;
use weir_integration_tests::example::{ENRICH, ExampleJob};
use weir_integration_tests::flink::{FLINK_1_18, FLINK_1_20, FLINK_2, Flink};
use weir_integration_tests::wait::eventually;
use weir_integration_tests::weir::{Weir, WeirBuilder, parallelism, run_of};

use crate::{fixed_delay, no_flink_restarts, runs_of};

fn without_autoscaling(flink: &Flink) -> WeirBuilder {
    Weir::builder()
        .flink("main", flink)
        .set("weir.poll-interval", "500 ms")
        .set("job.autoscaler.enabled", "false")
}

/// Submits the job, and returns its run once Weir knows of a checkpoint with state in it.
async fn submit(
    weir: &Weir,
    flink: &Flink,
    job: &ExampleJob,
    config: Value,
    section: Value,
) -> FlinkJobId {
    weir.run(&["submit", &weir.job_file(job, config, section)])
        .await;
    let run = run_of(
        &weir
            .wait_for(job.name(), "has a checkpoint", |job| {
                job["restore_point"].is_string()
            })
            .await,
    );
    flink.wait_for_checkpoint(&run).await;
    run
}

/// The path of an ended run's last checkpoint, once Flink's cache has caught up with its end.
async fn last_checkpoint(flink: &Flink, run: &FlinkJobId) -> Value {
    let folder = flink.dir().join("checkpoints").join(run.as_str());
    eventually("Flink names the checkpoint that is on disk", async || {
        let path = flink.get(&format!("jobs/{run}/checkpoints")).await["latest"]["completed"]["external_path"].take();
        folder.join(path.as_str()?.rsplit('/').next()?).join("_metadata").exists().then_some(path)
    })
    .await
}

async fn restored_from(flink: &Flink, run: &FlinkJobId) -> Value {
    eventually("the run has restored its state", async || {
        let path = flink.get(&format!("jobs/{run}/checkpoints")).await["latest"]["restored"]["external_path"].take();
        path.is_string().then_some(path)
    })
    .await
}

async fn comes_back_once_after_a_kill(version: &'static str) {
    let flink = Flink::builder().version(version).start().await;
    let mut weir = without_autoscaling(&flink).serve().await;
    let job = ExampleJob::new("orders");
    let first = submit(
        &weir,
        &flink,
        &job,
        fixed_delay(3, "1 s"),
        no_flink_restarts(),
    )
    .await;
    weir.run(&["rescale", "orders", "enrich=3"]).await;
    weir.wait_for("orders", "is rescaled", |job| {
        job["reason"]["code"] == "rescaled"
    })
    .await;

    weir.kill();
    flink.wait_for_checkpoint(&first).await;
    job.crash();
    flink.wait_for_state(&first, RunState::Failed).await;
    weir.start().await;

    let back = weir
        .wait_for("orders", "is back", |job| {
            job["reason"]["code"] == "recovered"
        })
        .await;
    let second = run_of(&back);
    assert_eq!(
        (parallelism(&back, ENRICH), &back["restarts"]["attempts"]),
        (3, &json!(1))
    );
    assert_eq!(flink.running_sizes(&second).await[ENRICH], 3);
    let resubmitted = weir.json(&["history", "orders"]).await["events"]
        .as_array()
        .into_iter()
        .flatten()
        .find(|event| event["reason"]["code"] == "resubmitted")
        .map(|event| event["reason"]["facts"]["from"].clone());
    assert_eq!(resubmitted, Some(last_checkpoint(&flink, &first).await));
    flink.wait_for_checkpoint(&second).await;
    let starts = job.starts();
    assert!(
        starts[1] > 0 && starts.is_sorted(),
        "no start lost or went back on its state: {starts:?}"
    );
    assert_eq!(runs_of(&flink, "orders").await, ["FAILED", "RUNNING"]);
}

#[tokio::test]
async fn a_job_that_fails_while_weir_is_dead_comes_back_once_on_flink_2() {
    comes_back_once_after_a_kill(FLINK_2).await;
}

#[tokio::test]
async fn a_job_that_fails_while_weir_is_dead_comes_back_once_on_flink_1_20() {
    comes_back_once_after_a_kill(FLINK_1_20).await;
}

#[tokio::test]
async fn a_job_that_fails_while_weir_is_dead_comes_back_once_on_flink_1_18() {
    comes_back_once_after_a_kill(FLINK_1_18).await;
}

#[tokio::test]
async fn attempts_and_deadlines_survive_a_kill_an_empty_disk_and_an_empty_nats() {
    let flink = Flink::start().await;
    let mut weir = without_autoscaling(&flink).serve().await;
    let (job, patient) = (ExampleJob::new("orders"), ExampleJob::new("patient"));
    submit(
        &weir,
        &flink,
        &patient,
        fixed_delay(3, "1 h"),
        no_flink_restarts(),
    )
    .await;
    let mut run = submit(
        &weir,
        &flink,
        &job,
        fixed_delay(2, "1 s"),
        no_flink_restarts(),
    )
    .await;
    patient.crash();
    let waiting = weir.wait_for_state("patient", "recovering").await["restarts"].take();

    for attempt in 1..=2 {
        weir.kill();
        if attempt == 1 {
            std::fs::remove_dir_all(weir.data_dir().join("restart-coordinator")).unwrap();
        } else {
            weir.nats().wipe().await;
        }
        job.crash();
        flink.wait_for_state(&run, RunState::Failed).await;
        weir.start().await;
        let is_back = |job: &Value| {
            job["state"] == "JOB_STATE_RUNNING" && job["restarts"]["attempts"] == attempt
        };
        let next = run_of(&weir.wait_for("orders", "is back", is_back).await);
        assert_eq!(
            restored_from(&flink, &next).await,
            last_checkpoint(&flink, &run).await
        );
        flink.wait_for_checkpoint(&next).await;
        run = next;
    }

    job.crash();
    let failed = weir.wait_for_state("orders", "failed").await;
    assert_eq!(failed["reason"]["code"], "budget_spent");
    let explained = weir.run(&["explain", "orders"]).await.stdout;
    assert!(
        explained.contains("crashed on purpose") && explained.contains("allows 2 attempts"),
        "{explained}"
    );
    assert_eq!(
        weir.wait_for_state("patient", "recovering").await["restarts"],
        waiting
    );
    assert_eq!(runs_of(&flink, "patient").await, ["FAILED"]);
    assert_eq!(runs_of(&flink, "orders").await, ["FAILED"; 3]);

    weir.run(&["restart", "orders"]).await;
    let again = weir.wait_for_state("orders", "running").await;
    assert_eq!(
        restored_from(&flink, &run_of(&again)).await,
        last_checkpoint(&flink, &run).await
    );
}

#[tokio::test]
async fn a_job_that_has_ended_for_good_stays_down_and_says_why() {
    let flink = Flink::start().await;
    let weir = without_autoscaling(&flink).arg("--manage").up().await;
    let [handed, cancelled, foreign] = ["handed", "cancelled", "foreign"].map(ExampleJob::new);
    let bounded = ExampleJob::new("bounded").with("records", 200);
    let broken = ExampleJob::new("broken").with("throw", "no such topic");

    let refusal = weir
        .refuse(&["submit", &weir.job_file(&broken, json!({}), json!({}))])
        .await;
    assert!(refusal.contains("no such topic"), "{refusal}");
    weir.run(&[
        "submit",
        &weir.job_file(&bounded, fixed_delay(9, "1 s"), json!({})),
    ])
    .await;
    submit(&weir, &flink, &handed, fixed_delay(2, "100 ms"), json!({})).await;
    let cancelled_run = submit(&weir, &flink, &cancelled, fixed_delay(9, "1 s"), json!({})).await;
    let retained = (
        "execution.checkpointing.externalized-checkpoint-retention",
        "DELETE_ON_CANCELLATION",
    );
    let foreign_run = flink
        .run(&foreign, 1, &[retained, ("restart-strategy.type", "none")])
        .await;
    flink.wait_for_checkpoint(&foreign_run).await;
    weir.wait_for("foreign", "has a checkpoint", |job| {
        job["restore_point"].is_string()
    })
    .await;
    assert!(
        weir.refuse(&["cancel", "foreign"])
            .await
            .contains("--discard-state")
    );

    handed.keep_crashing();
    foreign.crash();
    weir.run(&["cancel", "cancelled"]).await;
    weir.wait_for_state("bounded", "finished").await;
    let spent = weir.wait_for_state("handed", "failed").await;
    assert_eq!(
        (&spent["reason"]["code"], &spent["restarts"]["attempts"]),
        (&json!("budget_spent"), &json!(2))
    );
    let no_jar = weir.wait_for_state("foreign", "failed").await;
    assert_eq!(
        no_jar["restore_point"],
        last_checkpoint(&flink, &foreign_run).await
    );
    let kept = weir.wait_for_state("cancelled", "cancelled").await["restore_point"].take();
    assert_eq!(kept, last_checkpoint(&flink, &cancelled_run).await);

    weir.run(&["submit", &weir.job_file(&cancelled, json!({}), json!({}))])
        .await;
    let resumed = weir.wait_for_state("cancelled", "running").await;
    assert_eq!(restored_from(&flink, &run_of(&resumed)).await, kept);
    for (name, runs) in [
        ("bounded", "FINISHED"),
        ("handed", "FAILED"),
        ("foreign", "FAILED"),
    ] {
        assert_eq!(runs_of(&flink, name).await, [runs]);
    }
}

#[tokio::test]
async fn a_job_that_fails_for_lack_of_slots_keeps_its_state() {
    let short_wait = "jobmanager.adaptive-scheduler.submission.resource-wait-timeout";
    let mut flink = Flink::builder().set(short_wait, "8s").start().await;
    let mut weir = without_autoscaling(&flink).up().await;
    let job = ExampleJob::new("orders");
    let first = submit(&weir, &flink, &job, fixed_delay(100, "1 s"), json!({})).await;

    // Flink then reports no checkpoint, and the one that Weir remembers has been deleted.
    weir.kill();
    flink.wait_for_checkpoint(&first).await;
    flink.taskmanager(0).kill();
    flink.wait_for_state(&first, RunState::Failed).await;
    flink.add_taskmanager().await;
    weir.start().await;

    let back = weir
        .wait_for("orders", "is back", |job| {
            job["state"] == "JOB_STATE_RUNNING" && run_of(job) != first
        })
        .await;
    flink.wait_for_checkpoint(&run_of(&back)).await;
    assert!(
        matches!(job.starts()[..], [0, restored, ..] if restored > 0),
        "{:?}",
        job.starts()
    );
}

#[tokio::test]
async fn a_crash_right_after_a_call_to_flink_doubles_nothing_and_leaks_no_secret() {
    const COORDINATOR: &str = "restart-coordinator";
    let (flink, faults) = (Flink::start().await, tempfile::tempdir().expect("a folder"));
    let builder = without_autoscaling(&flink).env("WEIR_FAULTS", &faults.path().to_string_lossy());
    let mut weir = builder.serve().await;
    let job = ExampleJob::new("orders");
    submit(
        &weir,
        &flink,
        &job,
        fixed_delay(3, "1 s"),
        no_flink_restarts(),
    )
    .await;

    std::fs::write(faults.path().join("calling"), "0").expect("the folder is writable");
    job.crash();
    eventually("it crashes", async || {
        weir.process(COORDINATOR).exit_status()
    })
    .await;
    // Its successor has only NATS, for the job and for its jar.
    std::fs::remove_dir_all(weir.data_dir().join(COORDINATOR)).expect("it had a folder");
    weir.start().await;
    let is_back = |job: &Value| job["reason"]["code"] == "recovered";
    let back = weir.wait_for("orders", "is back", is_back).await;
    assert_eq!(back["restarts"]["attempts"], 1);
    assert_eq!(runs_of(&flink, "orders").await, ["FAILED", "RUNNING"]);

    // Flink's refusal quotes the class, which here is also the value of a secret key.
    let section =
        json!({ "entry-class": "hunter2", "configuration": { "s3.secret-key": "hunter2" } });
    let file = weir.job_file(&ExampleJob::new("leaky"), json!({}), section);
    let refusal = weir.refuse(&["submit", &file]).await;
    assert!(refusal.contains("******"), "{refusal}");
    let events = weir.run(&["events", "--output=json"]).await.stdout;
    assert!(!(refusal + &events + &weir.process(COORDINATOR).log()).contains("hunter2"));
}
