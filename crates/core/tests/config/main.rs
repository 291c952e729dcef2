//! How files, flags, rules and a job's keys combine.

mod files;
mod messages;

use std::time::Duration;

use weir_core::config::{
    ConfigError, ConfigFile, Facts, JobConfig, Keys, RestartLevel, WeirConfig, restart_strategy_in,
    scaling_settings, update_job_keys,
};
use weir_core::restart::Strategy;
use weir_core::scaling::{BusyAggregator, Policy, Settings};

const YAML: &str = "config.yaml";

/// `a=1 b=2`, with `~` for a space.
fn keys(pairs: &str) -> Keys {
    let pairs = pairs
        .split_whitespace()
        .filter_map(|pair| pair.split_once('='));
    pairs
        .map(|(key, value)| (key.into(), value.replace('~', " ")))
        .collect()
}

fn load(name: &str, text: &str) -> Result<WeirConfig, ConfigError> {
    WeirConfig::new(Some(&ConfigFile::parse(name, text)?), &[], &[])
}

fn job(config: &WeirConfig, cluster: &str, name: &str, own: &str) -> JobConfig {
    config
        .for_job(&cluster.into(), name, &keys(own), Facts::default())
        .expect("a valid job")
}

fn source(job: &JobConfig, key: &str) -> String {
    let entry = job
        .entries()
        .into_iter()
        .find(|entry| entry.key == key)
        .expect("an entry");
    format!("{} from {}", entry.value, entry.origin)
}

const RULES: &str = "
job.autoscaler.vertex.max-parallelism: 10
restart-strategy: failure-rate
weir.rules:
  wide:
    cluster: prod*
    config: {job.autoscaler.vertex.max-parallelism: 20, restart-strategy.type: fixed-delay}
  narrow:
    job: pay-?
    config: {job.autoscaler.vertex.max-parallelism: 30}
";

#[test]
fn a_job_wins_over_later_rules_over_earlier_rules_over_the_cluster() {
    let config = load(YAML, RULES).unwrap();
    let key = "job.autoscaler.vertex.max-parallelism";
    let max = |cluster, name, own| source(&job(&config, cluster, name, own), key);
    assert_eq!(max("test", "orders", ""), "10 from config.yaml line 2");
    assert_eq!(
        max("prod-eu", "orders", ""),
        "20 from rule wide (config.yaml line 7)"
    );
    assert_eq!(
        max("prod-eu", "pay-1", ""),
        "30 from rule narrow (config.yaml line 10)"
    );
    assert_eq!(
        max("prod-eu", "pay-1", &format!("kubernetes.operator.{key}=40")),
        "40 from job"
    );
}

#[test]
fn rules_are_part_of_the_jobs_level_and_fallback_leaves_it() {
    let config = load(YAML, RULES).unwrap();
    let tuned = job(
        &config,
        "prod",
        "a",
        "restart-strategy.fixed-delay.attempts=7",
    );
    assert_eq!(
        tuned.restart,
        Strategy::FixedDelay {
            attempts: 7,
            delay: Duration::from_secs(1)
        }
    );
    assert_eq!(
        (tuned.restart_level, tuned.warnings()),
        (RestartLevel::Job, &[][..])
    );

    let fallen = job(&config, "prod", "a", "restart-strategy.type=fallback");
    assert_eq!(
        source(&fallen, "restart-strategy.type"),
        "failure-rate from config.yaml line 3"
    );
    assert_eq!(fallen.restart_level, RestartLevel::Cluster);
}

#[test]
fn a_flag_wins_over_the_file_in_any_spelling() {
    let file = ConfigFile::parse(YAML, "restart-strategy.type: bogus").unwrap();
    let sets = [(" restart-strategy ".into(), " none ".into())];
    let config = WeirConfig::new(Some(&file), &sets, &[]).unwrap();
    assert_eq!(
        source(&job(&config, "c", "a", ""), "restart-strategy.type"),
        "none from --set"
    );
}

#[test]
fn the_flink_version_picks_the_generation_of_defaults() {
    let restart = |file: &str, own: &str, flink_version| {
        let facts = Facts {
            checkpointing: Some(true),
            flink_version,
        };
        let job = load(YAML, file)
            .unwrap()
            .for_job(&"c".into(), "a", &keys(own), facts)
            .unwrap();
        job.restart.to_string()
    };
    let older = "fixed-delay (unlimited attempts, each after 1 s)";
    let newer = "exponential-delay (unlimited attempts, from 1 s x1.5 up to 1 min, jitter 0.1, reset after 1 h)";
    assert_eq!(restart("", "", None), older);
    assert_eq!(restart("", "", Some("<unknown>")), older);
    assert_eq!(restart("", "", Some("2.1-SNAPSHOT")), newer);
    assert_eq!(restart("weir.flink-version: 1.20", "", None), newer);
    assert_eq!(
        restart("weir.flink-version: 1.20", "", Some("1.18.1")),
        older
    );
    assert_eq!(
        restart("", "weir.flink-version=1.19", Some("1.18.1")),
        newer
    );
    assert!(restart("restart-strategy: exponential-delay", "", None).contains("x2 up to 5 min"));
}

#[test]
fn keys_by_themselves_set_a_strategy_only_with_a_type() {
    let strategy = |pairs| restart_strategy_in(&keys(pairs), Facts::default()).unwrap();
    assert_eq!(
        strategy("execution.checkpointing.interval=1s restart-strategy.fixed-delay.attempts=3"),
        None
    );
    assert_eq!(
        strategy("restart-strategy=off job.autoscaler.enabled=maybe"),
        Some(Strategy::None)
    );
}

#[test]
fn the_policy_is_lag_unless_a_key_of_flinks_rule_or_the_policy_key_says_otherwise() {
    let chosen = |text: &str| {
        let config = load(YAML, text).unwrap();
        let policy = job(&config, "c", "a", "").scaling.policy;
        (policy, config.warnings().len())
    };
    assert_eq!(
        chosen("job.autoscaler.scale-down.interval: 2 h"),
        (Policy::Lag, 0)
    );
    assert_eq!(
        chosen("weir.autoscaler.policy: utilization"),
        (Policy::Utilization, 0)
    );
    for key in [
        "metrics.window: 5 min",
        "target.utilization: 0.6",
        "target.utilization.boundary: 0.1",
        "utilization.min: 0.2",
        "utilization.max: 0.9",
    ] {
        let tuned = format!("job.autoscaler.{key}\n");
        assert_eq!(chosen(&tuned), (Policy::Utilization, 0));
        assert_eq!(
            chosen(&format!("{tuned}weir.autoscaler.policy: lag")),
            (Policy::Lag, 1)
        );
        assert_eq!(
            chosen(&format!("{tuned}weir.autoscaler.lag-objective: 1 min")),
            (Policy::Utilization, 1)
        );
    }
}

#[test]
fn every_scaling_key_reaches_the_settings_and_another_process() {
    let text = "
job.autoscaler:
  enabled: false
  scaling.enabled: False
  stabilization.interval: 1 s
  metrics: {window: 20 s, busy-time.aggregator: avg}
  target.utilization: 0.5
  utilization: {min: 0.2, max: 0.9}
  scale-up: {grace-period: 3 s, max-factor: 2}
  scale-down.max-factor: 0.25
  vertex: {min-parallelism: 2, max-parallelism: 8, exclude.ids: ['Map, Filter', 00000000000000000000000000000012]}
  excluded.periods: ['* * 1,2 ? * 6#3', 9:00:00-10:00:00]
  catch-up.duration: 4 s
  restart.time: 5 s
  backlog-processing.lag-threshold: 6 s
  memory.gc-pressure.threshold: 0.5
weir.autoscaler: {source-partitions: 12, time-zone: UTC, lag-objective: 7 s, slot-quota: 9}
";
    let job = job(&load(YAML, text).unwrap(), "c", "a", "");
    let mut expected = Settings::default();
    (expected.enabled, expected.scaling_enabled) = (false, false);
    [
        expected.stabilization,
        expected.window,
        expected.scale_down_interval,
    ] = [1, 20, 3].map(Duration::from_secs);
    [expected.catch_up, expected.backlog_threshold] = [4, 6].map(Duration::from_secs);
    [expected.restart_time, expected.lag_objective] =
        [5, 7].map(|secs| Some(Duration::from_secs(secs)));
    (expected.policy, expected.slot_quota, expected.gc_threshold) =
        (Policy::Utilization, Some(9), 0.5);
    expected.busy_aggregator = BusyAggregator::Avg;
    (
        expected.utilization_min,
        expected.utilization_target,
        expected.utilization_max,
    ) = (0.2, 0.5, 0.9);
    (expected.scale_up_max_factor, expected.scale_down_max_factor) = (2.0, Some(0.25));
    (
        expected.min_parallelism,
        expected.max_parallelism,
        expected.source_partitions,
    ) = (2, 8, Some(12));
    expected.excluded_vertices = ["Map, Filter", "00000000000000000000000000000012"]
        .map(String::from)
        .into();
    expected.excluded_periods = ["* * 1,2 ? * 6#3", "9:00:00-10:00:00"]
        .map(|text| text.parse().unwrap())
        .into();
    assert_eq!(job.scaling, expected);
    assert_eq!(scaling_settings(&job.scaling_keys()).unwrap(), expected);
}

#[test]
fn clusters_come_from_the_file_and_from_flags() {
    let file = ConfigFile::parse(
        YAML,
        "weir.elastic: true\nweir.clusters.eu.prod: {url: 'https://eu', elastic: false}",
    )
    .unwrap();
    let flags = [
        "localhost:8081",
        "http://proxy/flink/us/#/overview",
        "b=http://[::1]:8081",
    ]
    .map(String::from);
    let config = WeirConfig::new(Some(&file), &[], &flags).unwrap();
    let clusters: Vec<_> = config
        .clusters
        .iter()
        .map(|(id, cluster)| (id.as_str(), cluster.url.as_str(), cluster.elastic))
        .collect();
    assert_eq!(
        clusters,
        [
            ("b", "http://[::1]:8081/", true),
            ("eu.prod", "https://eu/", false),
            ("localhost:8081", "http://localhost:8081/", true),
            ("proxy:80-flink-us", "http://proxy/flink/us/", true),
        ]
    );
    assert!(WeirConfig::new(None, &[], &["a=h:1".into(), "a=h:2".into()]).is_err());
}

#[test]
fn updating_a_job_acts_on_every_spelling_and_drops_foreign_keys() {
    let mut stored =
        keys("restart-strategy=none job.autoscaler.utilization.target=0.5 weir.stateless=true");
    let set = keys("restart-strategy.type=fixed-delay restart-strategy=off s3.secret-key=hunter2");
    let warnings = update_job_keys(
        &mut stored,
        &set,
        &["job.autoscaler.target.utilization".into()],
    );
    assert_eq!(
        stored,
        keys("restart-strategy.type=fixed-delay weir.stateless=true")
    );
    assert_eq!(warnings.len(), 1);
}
