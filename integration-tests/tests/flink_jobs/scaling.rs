use serde_json::{Value, json};
use weir_integration_tests::example::{ENRICH, ExampleJob, SOURCE};
use weir_integration_tests::flink::{FLINK_1_18, FLINK_1_20, Flink};
use weir_integration_tests::wait::eventually;
use weir_integration_tests::weir::{Weir, assessed, parallelism, run_of};

/// It needs two fully busy subtasks of `enrich`.
fn overloaded(name: &str) -> ExampleJob {
    ExampleJob::new(name).with("rate", 100).with("cost", 20)
}

async fn wait_for_advice(weir: &Weir, job: &str, held_by: &str) {
    eventually(&format!("{job} has advice held by {held_by}"), async || {
        let printed = weir
            .try_run(&["history", job, "-o", "json"])
            .await
            .map_err(|printed| printed.stderr)?;
        let history: Value = serde_json::from_str(&printed.stdout).unwrap_or_default();
        let mut events = history["events"].as_array().into_iter().flatten();
        events
            .any(|event| event["reason"]["facts"]["held_by"]["code"] == held_by)
            .then_some(())
            .ok_or(printed.stdout)
    })
    .await;
}

#[tokio::test]
async fn managed_jobs_get_the_size_that_they_need_and_an_advised_one_is_left_alone() {
    let flink = Flink::builder().slots(24).start().await;
    let weir = Weir::builder().flink("main", &flink).quick().serve().await;
    let small = overloaded("small");
    let large = ExampleJob::new("large").with("rate", 20);
    let capped = ExampleJob::new("capped")
        .with("rate", 150)
        .with("source-cost", 20)
        .with("partitions", 2);
    let advised = overloaded("advised");
    weir.run(&["submit", &weir.job_file(&small, json!({}), json!({}))])
        .await;
    weir.run(&["submit", &weir.job_file(&capped, json!({}), json!({}))])
        .await;
    let large_run = flink.run(&large, 4, &[]).await;
    let advised_run = flink.run(&advised, 1, &[]).await;
    weir.wait_for_state("large", "running").await;
    weir.run(&["manage", "large"]).await;

    let backlog = |job: &Value| assessed(job, SOURCE)["pending_records"].as_u64();
    let grown = weir
        .wait_for("small", "has grown and drained", |job| {
            parallelism(job, ENRICH) >= 3
                && job["state"] == "JOB_STATE_RUNNING"
                && backlog(job).is_some_and(|records| records < 100)
        })
        .await;
    eventually("Flink runs `small` grown", async || {
        flink.running_sizes(&run_of(&grown)).await.get(ENRICH) >= Some(&3)
    })
    .await;
    assert!(
        small.starts().last() > Some(&0),
        "the rescale kept its state"
    );

    eventually("`large` has shrunk", async || {
        flink
            .running_sizes(&large_run)
            .await
            .get(ENRICH)
            .is_some_and(|&size| size < 4)
    })
    .await;

    let at_ceiling = |job: &Value| {
        let source = assessed(job, SOURCE);
        let finding = source["finding"]["text"].as_str().unwrap_or_default();
        source["parallelism"] == 2 && finding.contains("its partition count is 2")
    };
    let capped_job = weir
        .wait_for(
            "capped",
            "is short of capacity at its partition count",
            at_ceiling,
        )
        .await;
    assert_eq!(assessed(&capped_job, SOURCE)["wanted"], 2);
    assert!(
        weir.refuse(&["rescale", "capped", &format!("{SOURCE}=3")])
            .await
            .contains("partition count")
    );
    let requirements = flink
        .get(&format!(
            "jobs/{}/resource-requirements",
            run_of(&capped_job)
        ))
        .await;
    assert_eq!(
        requirements[assessed(&capped_job, SOURCE)["id"].as_str().unwrap()]["parallelism"]["upperBound"],
        2
    );

    wait_for_advice(&weir, "advised", "only_advised").await;
    eventually("`explain` names the bottleneck", async || {
        weir.run(&["explain", "advised"])
            .await
            .stdout
            .contains("bottleneck")
    })
    .await;
    assert!(
        weir.refuse(&["rescale", "advised", "2"])
            .await
            .contains("only advised")
    );
    let requirements = flink
        .get(&format!("jobs/{advised_run}/resource-requirements"))
        .await;
    assert!(
        requirements
            .as_object()
            .unwrap()
            .values()
            .all(|vertex| vertex["parallelism"]["upperBound"] == 1),
        "{requirements}"
    );
    assert_eq!(advised.starts().len(), 1);
}

#[tokio::test]
async fn across_clusters_a_job_that_cannot_be_rescaled_gets_advice_and_the_reason() {
    let (fixed, tight) = tokio::join!(
        Flink::builder()
            .version(FLINK_1_18)
            .default_scheduler()
            .start(),
        Flink::builder().version(FLINK_1_20).slots(2).start(),
    );
    let weir = Weir::builder()
        .flink("fixed", &fixed)
        .flink("tight", &tight)
        .quick()
        .arg("--manage")
        .serve()
        .await;
    let (on_fixed, on_tight) = (overloaded("orders"), overloaded("orders"));
    fixed.run(&on_fixed, 1, &[]).await;
    let run = tight.run_exactly(&on_tight, 1, &[].into()).await;

    wait_for_advice(&weir, "fixed/orders", "not_adaptive").await;
    wait_for_advice(&weir, "tight/orders", "not_checkpointed").await;
    assert!(
        weir.refuse(&["explain", "orders"])
            .await
            .contains("fixed/orders, tight/orders")
    );
    assert_eq!((on_fixed.starts().len(), on_tight.starts().len()), (1, 1));
    for (job, scheduler) in [("fixed/orders", "default"), ("tight/orders", "adaptive")] {
        let what_if = weir.json(&["what-if", "failover", job]).await;
        assert_eq!(what_if["flink_scheduler"], scheduler);
        assert_eq!(what_if["failures"][0]["restart"], what_if["regions"][0]);
    }

    weir.run(&["config", "set", "tight/orders", "weir.stateless=true"])
        .await;
    eventually("it has grown into the one free slot", async || {
        tight.running_sizes(&run).await.get(ENRICH) == Some(&2)
    })
    .await;
    let wants_more = |job: &Value| {
        parallelism(job, ENRICH) == 2 && job["assessment"]["taskmanagers_wanted"].as_u64() > Some(0)
    };
    weir.wait_for("tight/orders", "wants TaskManagers", wants_more)
        .await;
    let requirements = tight
        .get(&format!("jobs/{run}/resource-requirements"))
        .await;
    assert!(
        requirements
            .as_object()
            .unwrap()
            .values()
            .all(|vertex| vertex["parallelism"]["upperBound"].as_u64() <= Some(2))
    );
}
