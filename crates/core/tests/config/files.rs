//! Reading files, tidy or not.

use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use weir_core::config::{ConfigFile, WeirConfig, format_duration, parse_duration};
use weir_core::job_file::JobFile;

use crate::{YAML, keys, load};

const LEGACY: &str = "flink-conf.yaml";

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
