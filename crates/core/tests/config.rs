//! Layers, warnings and errors of the configuration.

use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use weir_core::config::{
    ConfigError, ConfigFile, Facts, JobConfig, Keys, RestartLevel, WeirConfig, format_duration,
    parse_duration, restart_strategy_in, scaling_settings, update_job_keys,
};
use weir_core::job_file::JobFile;
use weir_core::restart::Strategy as Restart;
use weir_core::scaling::{BusyAggregator, Settings};

const LEGACY: &str = "flink-conf.yaml";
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
        Restart::FixedDelay {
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
        Some(Restart::None)
    );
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
weir.autoscaler: {source-partitions: 12, time-zone: UTC}
";
    let job = job(&load(YAML, text).unwrap(), "c", "a", "");
    let mut expected = Settings::default();
    (expected.enabled, expected.scaling_enabled) = (false, false);
    [
        expected.stabilization,
        expected.window,
        expected.scale_down_interval,
    ] = [1, 20, 3].map(Duration::from_secs);
    [
        expected.catch_up,
        expected.restart_time,
        expected.backlog_threshold,
    ] = [4, 5, 6].map(Duration::from_secs);
    expected.busy_aggregator = BusyAggregator::Avg;
    (
        expected.utilization_min,
        expected.utilization_target,
        expected.utilization_max,
    ) = (0.2, 0.5, 0.9);
    (expected.scale_up_max_factor, expected.scale_down_max_factor) = (2.0, 0.25);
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
            "weir.poll-interval: 1 h",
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
fn foreign_values_cause_no_error_and_are_not_kept() {
    let text = "\
s3.secret-key: hunter2
env.java.opts.all: -Dpassword=hunter2
kubernetes.tolerations: [{key: hunter2}]
job.autoscaler.metrics.custom-evaluator.mine.token: hunter2
weir.rules.a.config.s3.secret-key: hunter2
weir.rules.a.job: x
";
    let untidy =
        format!("{text}jaas: \"hunter2\n  hunter2=:x\nhunter2\nempty:\ns3.secret-key: hunter2\n");
    for (name, text) in [(YAML, text), (LEGACY, &untidy)] {
        let file = ConfigFile::parse(name, text).unwrap();
        let config = WeirConfig::new(Some(&file), &[], &[]).unwrap();
        assert_eq!(file.keys()["s3.secret-key"], "******");
        assert!(!format!("{file:?} {config:?}").contains("hunter2"));
    }
}

#[test]
fn a_legacy_file_is_read_as_it_was_meant() {
    let text = "\
env.java.opts:
  restart-strategy.type = fixed-delay
job.autoscaler.excluded.periods: * * * ? * 6#3 # third Friday
weir:
  rules:
    a:
      job: '*'
      config:
        restart-strategy.type: none
restart-strategy.fixed-delay.attempts 3
";
    let file = ConfigFile::parse(LEGACY, text).unwrap();
    let meant = "restart-strategy.type=fixed-delay job.autoscaler.excluded.periods=*~*~*~?~*~6#3 \
                 weir.rules.a.job=* weir.rules.a.config.restart-strategy.type=none";
    assert_eq!(file.keys(), keys(meant));
    let lines: Vec<_> = file
        .warnings()
        .iter()
        .map(|warning| warning.origin.to_string())
        .collect();
    assert_eq!(
        lines,
        [2, 3, 10].map(|line| format!("{LEGACY} line {line}"))
    );
}

#[test]
fn merged_maps_are_read_and_runaway_aliases_are_refused() {
    let file = ConfigFile::parse(
        YAML,
        "base: &b {stateless: true, manage: true}\nweir: {manage: false, <<: *b}",
    )
    .unwrap();
    assert_eq!(
        (
            &*file.keys()["weir.stateless"],
            &*file.keys()["weir.manage"]
        ),
        ("true", "false")
    );

    let doubling: String = (1..40)
        .map(|n| format!("k{n}: &k{n} [*k{0}, *k{0}]\n", n - 1))
        .collect();
    let error = ConfigFile::parse(YAML, &format!("k0: &k0 x\n{doubling}")).unwrap_err();
    assert!(error.to_string().contains("expands to over"), "{error}");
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

const PIECES: [&str; 24] = [
    "\n",
    "\n  ",
    "\t",
    ": ",
    ":",
    "=",
    "#",
    "- ",
    "\"",
    "'",
    "[",
    "]",
    "{",
    "}",
    ", ",
    "&a ",
    "*a",
    "é",
    "1",
    "restart-strategy",
    "weir.rules.a",
    "weir.clusters.a.url",
    "job.autoscaler.excluded.periods",
    "name",
];

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_text_panics_and_no_legacy_file_is_refused(pieces in prop::collection::vec(prop::sample::select(&PIECES[..]), 0..16)) {
        let text = pieces.concat();
        prop_assert!(ConfigFile::parse(LEGACY, &text).is_ok());
        let _ = (load(LEGACY, &text), load(YAML, &text), JobFile::parse(YAML, &text));
    }

    #[test]
    fn a_written_duration_is_read_back(count in 0..100_000_u64, unit in prop::sample::select(&[1_u64, 1000, 60_000, 86_400_000][..])) {
        let duration = Duration::from_millis(count * unit);
        prop_assert_eq!(parse_duration(&format_duration(duration)), Ok(duration));
    }
}
