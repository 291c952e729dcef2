//! Weir against results produced by Apache Flink's own classes.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use weir_core::config::{
    ConfigError, ConfigFile, Facts, Keys, WeirConfig, choose_restart, parse_duration,
};
use weir_core::restart::{Budget, Decision, Strategy};
use weir_core::time::{Time, millis};

fn cases<T: DeserializeOwned>(text: &str, count: usize) -> Vec<T> {
    let cases: Vec<T> = text
        .lines()
        .map(|line| serde_json::from_str(line).expect("a case"))
        .collect();
    assert_eq!(cases.len(), count);
    cases
}

#[derive(Deserialize)]
struct RestartCase {
    name: String,
    config: Keys,
    #[serde(default)]
    cluster_config: Keys,
    #[serde(default)]
    failures_ms: Vec<i64>,
    #[serde(default)]
    expect: Vec<Value>,
}

impl RestartCase {
    fn strategy(&self) -> Result<Strategy, ConfigError> {
        let facts = Facts {
            checkpointing: None,
            flink_version: Some("2.3.0"),
        };
        Ok(choose_restart(&self.config, &self.cluster_config, facts)?.strategy)
    }
}

#[test]
fn restarts_are_decided_as_in_flink() {
    for case in cases::<RestartCase>(include_str!("fixtures/conformance/restart.jsonl"), 300) {
        let strategy = case
            .strategy()
            .unwrap_or_else(|error| panic!("{}: {error}", case.name));
        let mut budget = Budget::default();
        let mut decisions = Vec::new();
        for &at in &case.failures_ms {
            let Decision::Restart { delay, new_attempt } =
                budget.on_failure(&strategy, Time::from_millis(at), 0.0)
            else {
                decisions.push(json!({"action": "fail"}));
                break;
            };
            decisions.push(
                json!({"action": "restart", "delay_ms": millis(delay), "new_attempt": new_attempt}),
            );
            // A stored budget carries on where it left off.
            budget = serde_json::from_value(serde_json::to_value(&budget).unwrap()).unwrap();
        }
        assert_eq!(decisions, case.expect, "{}", case.name);

        let respelt = choose_restart(&strategy.to_keys(), &Keys::new(), Facts::default()).unwrap();
        assert_eq!(respelt.strategy, strategy, "{}", case.name);
    }
}

#[test]
fn strategies_that_flink_refuses_are_refused() {
    let cases = cases::<RestartCase>(
        include_str!("fixtures/conformance/restart-refused.jsonl"),
        32,
    );
    let accepted: Vec<_> = cases
        .iter()
        .filter(|case| case.strategy().is_ok())
        .map(|case| &case.name)
        .collect();
    // Spaces around a value do not matter to Weir, and `fallback` is one of its types.
    assert_eq!(
        accepted,
        [
            "type ' fixed-delay'",
            "type 'fallback'",
            "fixed attempts ' 3'"
        ]
    );
}

#[test]
fn durations_are_read_as_in_flink() {
    for case in cases::<Value>(include_str!("fixtures/conformance/durations.jsonl"), 96) {
        let parsed = parse_duration(case["text"].as_str().unwrap())
            .ok()
            .map(millis);
        assert_eq!(parsed, case["ms"].as_i64(), "{case}");
    }
}

#[derive(Deserialize)]
struct FileCase {
    name: String,
    file_name: String,
    text: String,
    expect: Option<Keys>,
}

/// Texts that Flink silently misreads in a `flink-conf.yaml`. Weir reads them as Flink does in a
/// `config.yaml`.
const READ_AS_YAML: [&str; 11] = [
    "nested",
    "mixed",
    "hash-in-quotes",
    "quotes",
    "bom",
    "flat-then-nested-same-key",
    "nested-then-flat-same-key",
    "block-list",
    "flow-map",
    "empty-string",
    "colon-space-in-quoted-value",
];

/// Texts that Flink misreads in a `flink-conf.yaml` and refuses in a `config.yaml`, with the
/// attempts that they mean beside the type fixed-delay.
const READ_AS_MEANT: [(&str, Option<&str>); 5] = [
    ("tab-indent", None),
    ("tab-after-colon", Some("3")),
    ("duplicate-parent", Some("5")),
    ("no-space-after-colon", Some("3")),
    ("no-space-after-colon-only-line", None),
];

#[test]
fn files_are_read_as_in_flink_unless_it_misreads_them() {
    let cases = cases::<FileCase>(include_str!("fixtures/conformance/config-files.jsonl"), 76);
    for case in &cases {
        let text_name = case.name.strip_prefix("legacy-").unwrap_or_default();
        let meant = if READ_AS_YAML.contains(&text_name) {
            let twin = cases
                .iter()
                .find(|twin| twin.name == format!("standard-{text_name}"));
            twin.unwrap().expect.clone()
        } else {
            READ_AS_MEANT
                .iter()
                .find(|(name, _)| *name == text_name)
                .map(|(_, attempts)| {
                    let attempts = attempts.map(|count| {
                        ("restart-strategy.fixed-delay.attempts".into(), count.into())
                    });
                    attempts
                        .into_iter()
                        .chain([("restart-strategy.type".into(), "fixed-delay".into())])
                        .collect()
                })
        };
        let file = ConfigFile::parse(&case.file_name, &case.text);
        let keys = file.as_ref().ok().map(ConfigFile::keys);
        assert_eq!(
            keys.as_ref(),
            meant.as_ref().or(case.expect.as_ref()),
            "{}",
            case.name
        );
        match file {
            Ok(file) if meant.is_some() => {
                assert_ne!(meant, case.expect, "{} is no exception", case.name);
                assert!(!file.warnings().is_empty(), "{} names no line", case.name);
            }
            Ok(_) => {}
            Err(error) => assert!(
                error.to_string().starts_with("config.yaml line "),
                "{error}"
            ),
        }
    }
}

#[test]
fn legacy_values_that_cannot_be_understood_have_their_line_named() {
    let cases = cases::<FileCase>(include_str!("fixtures/conformance/config-files.jsonl"), 76);
    for (name, line) in [("legacy-unclosed-quote", 1), ("legacy-null-values", 3)] {
        let case = cases.iter().find(|case| case.name == name).unwrap();
        let file = ConfigFile::parse(&case.file_name, &case.text).unwrap();
        let error = WeirConfig::new(Some(&file), &[], &[])
            .unwrap_err()
            .to_string();
        assert!(
            error.starts_with(&format!("flink-conf.yaml line {line}: ")),
            "{error}"
        );
    }
}
