//! Errors and warnings.

use crate::{YAML, job, load};

#[test]
fn errors_name_the_place_the_key_and_the_cause() {
    for (text, expected) in [
        (
            "job.autoscaler.metrics.window: 5 mins",
            "line 1: `job.autoscaler.metrics.window` cannot be `5 mins`: a duration",
        ),
        (
            "job.autoscaler.metrics.window: 5 s",
            "shorter than `weir.poll-interval` (10 s)",
        ),
        (
            "weir.poll-interval: 1 h\nweir.autoscaler.policy: utilization",
            "`weir.poll-interval` cannot be `1 h`",
        ),
        (
            "job.autoscaler.target.utilization: 70",
            "expected a number above 0, up to 1",
        ),
        (
            "job.autoscaler.utilization.max: 0.6",
            "must not be below the target (0.7)",
        ),
        (
            "job.autoscaler.utilization.min: 0.8",
            "must not be above the target (0.7)",
        ),
        (
            "job.autoscaler.vertex.min-parallelism: 201",
            "max-parallelism (200)",
        ),
        (
            "job.autoscaler.excluded.periods: weekends",
            "cannot be `weekends`",
        ),
        (
            "weir.autoscaler.time-zone: Mars/Olympus",
            "expected a time zone",
        ),
        ("weir.namespace: a.b", "letters, digits"),
        ("weir.stateless: \"\\e[2J\"", "cannot be `\\u{1b}[2J`"),
        (
            "weir.rules.a: {job: x, config: {weir.stateless: maybe}}",
            "rule a (config.yaml line 1): `weir.stateless`",
        ),
        (
            "weir.rules.a.config.weir.stateless: true",
            "needs a `cluster` or a `job` pattern",
        ),
        (
            "weir.clusters: {a.url: 'http://h:1', b.url: 'h:1/'}",
            "cluster `a` has the same URL",
        ),
        ("weir.clusters.a/b.url: http://h:1", "with no `/`"),
        (
            "weir.clusters.a.url: ftp://me:hunter2@h",
            "cannot be `ftp://******@h`",
        ),
    ] {
        let error = load(YAML, text).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn settings_that_do_nothing_are_named() {
    for (text, expected) in [
        (
            "job.autoscaler.metrics.windw: 1 min",
            "the nearest key is `job.autoscaler.metrics.window`",
        ),
        (
            "Restart-Stratgy.Type: none",
            "the nearest key is `restart-strategy.type`",
        ),
        (
            "kubernetes.operator.job.autoscaler.memory.tuning.enabled: true",
            "does not support",
        ),
        (
            "job.autoscaler.metrics.busy-time.aggregator: MIN",
            "uses MAX",
        ),
        (
            "restart-strategy.fixed-delay.attempts: 3",
            "it needs `restart-strategy.type: fixed-delay`",
        ),
        (
            "restart-strategy: none\nrestart-strategy.failure-rate.delay: soon",
            "is none, not failure-rate",
        ),
        (
            "restart-strategy.type: none\nrestart-strategy: bogus",
            "line 2: `restart-strategy` has no effect",
        ),
        (
            "job.autoscaler: {utilization: {min: 0.1, max: 0.9}, target.utilization.boundary: 0.1}",
            "are both set",
        ),
        (
            "restart-strategy: {type: exponential-delay, exponential-delay.initial-backoff: 2 min}",
            "Flink 1.19 or later",
        ),
        (
            "job_autoscaler.enabled: true",
            "the nearest key is `job.autoscaler.enabled`",
        ),
        ("weir.clusters.a.elastic: true", "no cluster of that name"),
        (
            "weir.clusters.a.uri: http://h",
            "the nearest key is `weir.clusters.a.url`",
        ),
        (
            "weir.rules.a: {job: x, config: {weir.manage: true}}",
            "not of a job",
        ),
        (
            "weir.rules.a: {job: x, config: {restart-strategy.fixed-delay.delay: 1s}}",
            "it needs",
        ),
    ] {
        let config = load(YAML, text).unwrap();
        let [warning] = config.warnings() else {
            panic!("{text}: {:?}", config.warnings())
        };
        assert!(warning.to_string().contains(expected), "{warning}");
    }
}

#[test]
fn a_rule_with_a_misspelt_pattern_reaches_no_job() {
    let config = load(
        YAML,
        "weir.rules.a: {cluster: c, jobs: x, config: {weir.stateless: true}}",
    )
    .unwrap();
    assert!(
        config.warnings()[0]
            .to_string()
            .contains("`weir.rules.a.job`")
    );
    assert!(!job(&config, "c", "y", "").stateless);
}
