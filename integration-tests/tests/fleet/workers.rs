//! A worker job is upgraded, rolled back, suspended and resumed, on real processes.

use std::fs;

use weir_integration_tests::workers::probe::Step;
use weir_integration_tests::workers::{ENDLESS_LEASE, Site, pairs};

use crate::last_operation;

/// The job in a version whose tasks run `command`.
fn file(site: &Site, command: &str, config: &[&str]) -> String {
    let path = site.path("version.yaml");
    let yaml = pairs(config).replace("[probe, stateful]", command);
    fs::write(&path, format!("name: job\n{yaml}")).expect("the job file is written");
    path.display().to_string()
}

/// Checks that the last start of `write[0]` was from a checkpoint after `after`, and returns that.
async fn restored(site: &Site, starts: usize, after: u64) -> u64 {
    let task = site
        .starts(starts)
        .await
        .remove("write[0]")
        .expect("it has started");
    let checkpoint = task.restore.checkpoint;
    assert!(checkpoint > after && task.parallelism == 3, "{task:?}");
    assert_eq!(
        task.restore.tokens[0].token,
        format!("write[0] at {checkpoint}")
    );
    checkpoint
}

#[tokio::test]
async fn a_worker_job_keeps_its_state_and_size_through_upgrades_and_a_suspension() {
    let mut site = Site::start(ENDLESS_LEASE).await;
    let _worker = site.worker("one", 6);
    site.weir
        .run(&["submit", "--wait", &file(&site, "[probe, stateful]", &[])])
        .await;
    site.weir.run(&["rescale", "job", "3"]).await;
    site.starts(10).await;
    let checkpoint = site.completed_checkpoint("write[0]").await;

    // Weir dies while the old version is stopping.
    let hold = site.hold("stop");
    let second = file(&site, "[probe, stateful, second]", &[]);
    site.weir.run(&["submit", "--no-wait", &second]).await;
    site.event("suspending").await;
    site.weir.kill();
    drop(hold);
    site.weir.start().await;
    site.weir
        .wait_for("job", "is upgraded", |job| {
            last_operation(job)["outcome"] == "OUTCOME_SUCCEEDED"
        })
        .await;
    let mut checkpoint = restored(&site, 16, checkpoint).await;

    // One version fails for good, and one runs but answers no checkpoint.
    let failing = ("['false']", "restart-strategy.fixed-delay.attempts: 1");
    let silent = ("[sleep, '600']", "weir.upgrade.timeout: 2 s");
    for ((command, setting), starts) in [(failing, 22), (silent, 28)] {
        let refusal = site
            .weir
            .refuse(&["submit", "--wait", &file(&site, command, &[setting])])
            .await;
        assert!(refusal.contains("rolled back"), "{refusal}");
        checkpoint = restored(&site, starts, checkpoint).await;
        site.reaches("running").await;
    }

    site.weir.run(&["suspend", "job"]).await;
    site.weir
        .run(&[
            "submit",
            "--wait",
            &file(&site, "[probe, stateful, third]", &[]),
        ])
        .await;
    site.reaches("suspended").await;
    site.gone(&site.starts(28).await).await;
    site.weir.run(&["resume", "--wait", "job"]).await;
    restored(&site, 34, checkpoint).await;
    assert_eq!(site.steps(Step::Started).len(), 34);
}
