//! Tasks fail.

use std::fs;

use weir_integration_tests::wait::eventually;
use weir_integration_tests::workers::probe::Step;
use weir_integration_tests::workers::{ENDLESS_LEASE, Site, pairs};

#[tokio::test]
async fn a_failure_restarts_only_its_region_from_that_regions_checkpoint() {
    let site = Site::start(ENDLESS_LEASE).await;
    let _worker = site.worker("one", 4);
    site.submit(&pairs(&[])).await;
    let first = site.starts(4).await;
    let checkpoint = site.completed_checkpoint("write[1]").await;

    first["write[1]"].fail();
    let next = site.starts(6).await;
    site.settles_with_attempts(1).await;
    assert_eq!(site.restarted(), ["read[1]", "write[1]"]);
    assert!(first["read[0]"].is_alive() && first["write[0]"].is_alive());
    let restored = next["write[1]"].restore.checkpoint;
    assert!(restored >= checkpoint);
    for task in ["read[1]", "write[1]"] {
        assert!(next[task].attempt > first[task].attempt);
        assert_eq!(
            next[task].restore.tokens[0].token,
            format!("{task} at {restored}")
        );
    }
    let why = site.event("restarting").await;
    assert_eq!(why["reason"]["facts"]["cause"]["exit_code"], 3.0);
    assert_eq!(
        why["reason"]["facts"]["cause"]["stderr_tail"],
        "told to fail\n"
    );
}

#[tokio::test]
async fn full_failover_restarts_every_task() {
    let site = Site::start(ENDLESS_LEASE).await;
    let _worker = site.worker("one", 4);
    site.submit(&pairs(&["jobmanager.execution.failover-strategy: full"]))
        .await;
    site.starts(4).await["write[1]"].fail();
    site.starts(8).await;
    site.settles_with_attempts(1).await;
    assert_eq!(
        site.restarted(),
        ["read[0]", "read[1]", "write[0]", "write[1]"]
    );
}

#[tokio::test]
async fn a_lost_blocking_partition_is_produced_again_and_the_job_finishes() {
    let site = Site::start(ENDLESS_LEASE).await;
    let _worker = site.worker("one", 2);
    let hold = site.hold("reduce");
    site.submit(
        "
config: {execution.runtime-mode: batch, restart-strategy.type: fixed-delay}
vertices:
  - {id: map, parallelism: 2, command: [probe, batch]}
  - {id: reduce, command: [probe, batch]}
edges:
  - {from: map, to: reduce, pattern: all-to-all}",
    )
    .await;
    site.starts(3).await;
    fs::remove_file(site.path("map[1].out")).unwrap();
    drop(hold);

    site.reaches("finished").await;
    assert_eq!(site.restarted(), ["map[1]", "reduce[0]"]);
    let result = fs::read_to_string(site.path("reduce[0].out")).unwrap();
    assert_eq!(result, "map[0] map[1] reduce[0] ");
}

#[tokio::test]
async fn a_failure_during_a_restart_joins_it() {
    let site = Site::start(ENDLESS_LEASE).await;
    let _worker = site.worker("one", 4);
    site.submit(&pairs(&[])).await;
    let first = site.starts(4).await;

    let hold = site.hold("stop");
    first["write[0]"].fail();
    site.step("read[0]", Step::Stopping).await;
    first["write[1]"].fail();
    site.step("read[1]", Step::Stopping).await;
    assert!(site.restarted().is_empty(), "the old tasks still run");
    drop(hold);

    site.starts(8).await;
    site.settles_with_attempts(1).await;
    assert_eq!(
        site.restarted(),
        ["read[0]", "read[1]", "write[0]", "write[1]"]
    );
}

#[tokio::test]
async fn a_rescale_hands_out_key_groups_with_the_tokens_that_cover_them() {
    let site = Site::start(ENDLESS_LEASE).await;
    let _worker = site.worker("one", 6);
    site.submit(&pairs(&["execution.checkpointing.interval: 1 h"]))
        .await;
    site.settles_with_attempts(0).await;
    site.weir.run(&["rescale", "job", "3"]).await;

    let tasks = site.starts(10).await;
    site.settles_with_attempts(0).await;
    for (task, key_groups, owners) in [
        ("write[0]", (0, 3), &["write[0]"][..]),
        ("write[1]", (4, 7), &["write[0]", "write[1]"]),
        ("write[2]", (8, 11), &["write[1]"]),
    ] {
        let restore = &tasks[task].restore;
        let tokens: Vec<_> = restore.tokens.iter().map(|old| old.token.clone()).collect();
        let expected = owners
            .iter()
            .map(|it| format!("{it} at {}", restore.checkpoint));
        assert_eq!(tasks[task].key_groups, key_groups);
        assert_eq!(tokens, expected.collect::<Vec<_>>());
    }
}

#[tokio::test]
async fn a_failure_during_a_rescale_loses_neither_state_nor_tasks() {
    let site = Site::start(ENDLESS_LEASE).await;
    let _worker = site.worker("one", 6);
    site.submit(&pairs(&[])).await;
    let first = site.starts(4).await;
    site.completed_checkpoint("write[0]").await;
    site.completed_checkpoint("write[1]").await;

    let hold = site.hold("checkpoint");
    site.weir.run(&["rescale", "job", "3"]).await;
    site.reaches("rescaling").await;
    first["write[1]"].fail();
    site.event("restarting").await;
    drop(hold);

    let tasks = eventually("six tasks run", async || {
        let mut tasks = site.starts(4).await;
        tasks.retain(|_, task| task.parallelism == 3 && task.is_alive());
        (tasks.len() == 6).then_some(tasks)
    })
    .await;
    site.settles_with_attempts(1).await;
    for task in tasks.values() {
        let covered = task
            .restore
            .tokens
            .iter()
            .flat_map(|it| it.first_key_group..=it.last_key_group);
        let covered: Vec<_> = covered.collect();
        assert!((task.key_groups.0..=task.key_groups.1).all(|group| covered.contains(&group)));
    }
}

#[tokio::test]
async fn a_job_that_exhausts_its_attempts_stays_down_and_says_why() {
    let site = Site::start(ENDLESS_LEASE).await;
    let _worker = site.worker("one", 2);
    site.submit(
        "
config:
  restart-strategy.type: fixed-delay
  restart-strategy.fixed-delay.attempts: 2
  restart-strategy.fixed-delay.delay: 10 ms
vertices:
  - {id: bystander, command: [probe]}
  - id: crash
    command: [sh, -c, 'until [ -s journal ]; do sleep 0.1; done; echo $WEIR_ATTEMPT >> runs; echo no disk >&2; exit 7']",
    )
    .await;
    let job = site.reaches("failed").await;
    assert_eq!(job["reason"]["code"], "budget_spent");
    let text = job["reason"]["text"].as_str().unwrap();
    assert!(
        text.contains("status 7") && text.contains("no disk"),
        "{text}"
    );
    assert_eq!(fs::read_to_string(site.path("runs")).unwrap(), "1\n2\n3\n");
    site.gone(&site.starts(1).await).await;
}
