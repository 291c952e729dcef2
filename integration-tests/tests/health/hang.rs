use std::time::Instant;

use serde_json::json;
use weir_integration_tests::example::{ENRICH, ExampleJob};
use weir_integration_tests::wait::eventually;
use weir_integration_tests::weir::{Weir, run_of};

use crate::receivers::{Alertmanager, WEBHOOK_SECRET, Webhook};
use crate::{check_time, incident, unhurried_flink};

#[tokio::test]
async fn a_hung_subtask_is_restarted_and_idle_slow_and_backpressured_jobs_are_not() {
    let (alertmanager, webhook) = (Alertmanager::start(), Webhook::start().await);
    let flink = unhurried_flink().start().await;
    let builder = Weir::builder().flink("c", &flink).arg("--manage");
    let builder = builder.set("weir.alerts.alertmanager-url", &alertmanager.url);
    // The autoscaler would be right to grow this one, which restarts it too.
    let builder = builder.set("weir.rules.fixed.job", "backpressured");
    let builder = builder.set("weir.rules.fixed.config.job.autoscaler.enabled", "false");
    let mut weir = builder
        .set("weir.alerts.webhook-url", &webhook.url)
        .up()
        .await;

    let every_5_s = ("execution.checkpointing.interval", "5s");
    let healthy = [
        ExampleJob::new("idle").with("rate", 0),
        ExampleJob::new("slow")
            .with("rate", 20)
            .with("load-for", 75),
        ExampleJob::new("backpressured")
            .with("rate", 200)
            .with("cost", 50),
    ];
    for job in &healthy {
        flink.run(job, 1, &[every_5_s]).await;
    }
    let job = ExampleJob::new("orders").with("rate", 20);
    let settings = json!({"parallelism": 2, "configuration": {every_5_s.0: every_5_s.1}});
    let file = weir.job_file(
        &job,
        json!({"weir.alerts.labels": "team=payments"}),
        settings,
    );
    weir.run(&["submit", &file]).await;
    let run = run_of(&weir.wait_for_state("orders", "running").await);
    flink.wait_for_checkpoint(&run).await;

    job.hang();
    let hung = Instant::now();
    let labels = eventually("Alertmanager has the alert", async || {
        alertmanager.firing("WeirHung").await.ok()?
    })
    .await;
    assert_eq!(
        ["job", "severity", "team"].map(|name| &labels[name]),
        ["orders", "critical", "payments"]
    );
    eventually("the job has restarted", async || job.starts().len() > 1).await;
    check_time("a hung subtask was restarted", hung.elapsed(), 60.0);
    assert!(job.starts()[1] > 0, "it went on from its checkpoint");

    let over = incident(&weir, Some("orders"), "HUNG", true).await;
    assert_eq!(
        (&over["affected"][0], &over["flink_restarts"]),
        (&json!(ENRICH), &json!(0))
    );
    assert_eq!(over["steps"][0]["reason"]["code"], "restarting_in_place");
    eventually("the alert has cleared", async || {
        alertmanager
            .firing("WeirHung")
            .await
            .is_ok_and(|it| it.is_none())
            && webhook.texts("Hung").len() > 1
    })
    .await;
    eventually("the job has its size again", async || {
        let sizes = flink.running_sizes(&run).await;
        !sizes.is_empty() && sizes.values().all(|&size| size == 2)
    })
    .await;
    let texts = webhook.texts("Hung");
    assert!(
        matches!(&texts[..], [_, last] if last.starts_with("[cleared]")),
        "{texts:?}"
    );

    for job in &healthy {
        assert_eq!(job.starts().len(), 1, "{} was restarted", job.name());
        assert_eq!(
            weir.json(&["incidents", job.name()]).await["incidents"],
            json!([])
        );
    }
    let shown = [
        weir.run(&["config", "show", "orders"]).await.stdout,
        weir.run(&["events"]).await.stdout,
    ];
    let log = weir.process("up").log();
    assert!(log.contains("cannot deliver an alert"));
    assert!(!(shown.concat() + &log).contains(WEBHOOK_SECRET));
}
