//! The manual and the example say what the code does.

use std::path::Path;
use std::time::Duration;
use std::{env, fs};

use weir_core::config::{ConfigFile, Facts, Origin, WeirConfig, reference};
use weir_core::job_file::JobFile;
use weir_core::scaling::Settings;

const MANUAL: &str = include_str!("../../../docs/configuration.md");
const END_OF_PROSE: &str = "--test config_reference -->\n\n";

#[test]
fn the_reference_is_up_to_date() {
    let (prose, listed) = MANUAL.split_once(END_OF_PROSE).unwrap();
    if env::var_os("WEIR_UPDATE_DOCS").is_some() {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/configuration.md");
        fs::write(path, format!("{prose}{END_OF_PROSE}{}", reference())).unwrap();
    } else {
        assert!(
            listed == reference(),
            "run this test with WEIR_UPDATE_DOCS=1"
        );
    }
}

#[test]
fn the_manuals_examples_are_valid() {
    let blocks: Vec<_> = MANUAL.split("```yaml\n").skip(1).collect();
    assert!(blocks.len() >= 3);
    for block in blocks {
        let (text, _) = block.split_once("```").unwrap();
        let warnings = if JobFile::is_job_file("example.yaml", text) {
            JobFile::parse("example.yaml", text).unwrap().warnings
        } else {
            let file = ConfigFile::parse("example.yaml", text).unwrap();
            WeirConfig::new(Some(&file), &[], &[])
                .unwrap()
                .warnings()
                .to_vec()
        };
        assert_eq!(warnings, [], "{text}");
    }
}

#[test]
fn setting_a_key_to_its_listed_default_changes_nothing() {
    for strategy in ["fixed-delay", "failure-rate", "exponential-delay"] {
        let effective = |mut sets: Vec<(String, String)>| {
            sets.push(("restart-strategy.type".into(), strategy.into()));
            // Setting some keys chooses a policy, whatever their value.
            sets.push(("weir.autoscaler.policy".into(), "lag".into()));
            let config = WeirConfig::new(None, &sets, &[]).unwrap();
            let job = config.cluster_default(Facts::default()).unwrap();
            let process = (
                config.poll_interval,
                config.namespace,
                config.manage,
                config.on_call,
                job.health,
            );
            (process, job.scaling, job.restart, job.stateless)
        };
        let listed: Vec<_> = reference()
            .lines()
            .filter_map(|row| {
                let cells: Vec<_> = row
                    .strip_prefix("| `")?
                    .split(" | ")
                    .map(|cell| cell.trim_matches('`'))
                    .collect();
                (!cells[1].is_empty() && !cells[0].contains("NAME"))
                    .then(|| (cells[0].to_owned(), cells[1].to_owned()))
            })
            .collect();
        assert!(listed.len() > 30);
        assert_eq!(effective(listed), effective(Vec::new()));
        assert_eq!(effective(Vec::new()).1, Settings::default());
    }
}

#[test]
fn the_utilization_example_sets_target_band_and_window() {
    let file = ConfigFile::parse(
        "utilization.yaml",
        include_str!("../../../examples/utilization.yaml"),
    )
    .unwrap();
    let config = WeirConfig::new(Some(&file), &[], &[]).unwrap();
    assert_eq!(config.warnings(), []);
    let job = config.cluster_default(Facts::default()).unwrap();
    let band = (
        job.scaling.utilization_min,
        job.scaling.utilization_target,
        job.scaling.utilization_max,
    );
    assert_eq!(band, (0.6, 0.7, 0.8));
    assert_eq!(job.scaling.window, Duration::from_mins(10));
    let set = job
        .entries()
        .into_iter()
        .filter(|entry| entry.origin != Origin::Default);
    assert_eq!(set.count(), 4);
}
