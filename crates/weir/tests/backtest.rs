//! `weir backtest` on files.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

const MORNING: &str =
    "Time,orders\n2026-03-13 06:00,1 K\n2026-03-13 07:00,1 K\n2026-03-13 08:00,4 K\n";

/// Standard output, or standard error if it failed.
fn backtest(folder: &Path, args: &[&str]) -> Result<String, String> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_weir"));
    command
        .current_dir(folder)
        .env_clear()
        .env("WEIR_DATA_DIR", folder);
    let output = command
        .arg("backtest")
        .args(args)
        .output()
        .expect("weir runs");
    let text = |bytes| String::from_utf8(bytes).expect("it is UTF-8");
    if output.status.success() {
        Ok(text(output.stdout))
    } else {
        Err(text(output.stderr))
    }
}

#[test]
fn a_file_gives_a_table_a_page_and_json() {
    let folder = tempfile::tempdir().unwrap();
    let run = |args: &[&str]| backtest(folder.path(), args).unwrap();
    fs::write(folder.path().join("a.csv"), MORNING).unwrap();
    let table = run(&["a.csv", "--html", "a.html"]);
    let policies: Vec<_> = table
        .lines()
        .skip(5)
        .take(3)
        .filter_map(|line| line.split(' ').next())
        .collect();
    assert_eq!(policies, ["fixed", "utilization", "lag"]);
    assert!(
        fs::read_to_string(folder.path().join("a.html"))
            .unwrap()
            .contains("<svg")
    );

    // As Excel saves "Unicode text".
    let wide = format!(
        "\u{feff}{}",
        MORNING.replace(',', "\t").replace('\n', "\r\n")
    );
    let bytes: Vec<_> = wide.encode_utf16().flat_map(u16::to_le_bytes).collect();
    fs::write(folder.path().join("b.txt"), bytes).unwrap();
    assert_eq!(run(&["b.txt", "--html", "a.html"]), table);

    let options =
        "a.csv -o json --subtask-rate 500 --parallelism 2 --set weir.autoscaler.lag-objective=5min";
    let json: Value = serde_json::from_str(&run(&options.split(' ').collect::<Vec<_>>())).unwrap();
    let (fixed, lag) = (&json["policies"][0], &json["policies"][2]);
    assert_eq!(json["objective_seconds"], 300.0);
    assert_eq!(fixed["slot_hours"], 4.0);
    assert!(
        fixed["late_minutes"].as_f64() > lag["late_minutes"].as_f64(),
        "{json}"
    );
    assert_eq!(lag["steps"][0]["reason"]["code"], "scale_up");
}

#[test]
fn a_mistake_is_named() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(
        folder.path().join("a.csv"),
        MORNING.replace("4 K", "4 \u{1b}[2J"),
    )
    .unwrap();
    for (args, wanted) in [
        (&["a.csv"][..], r"`4 \u{1b}[2J` on line 4 is not a rate"),
        (&["gone.csv"], "cannot read gone.csv"),
        (
            &["orders"],
            "no file called orders, so it is taken for a job: no Weir is up",
        ),
        (&["orders", "--sum"], "leave out the options for a CSV file"),
        (&["a.csv", "--restart-time", "30"], "such as 45s"),
    ] {
        let error = backtest(folder.path(), args).unwrap_err();
        assert!(error.contains(wanted), "{error}");
    }
}
