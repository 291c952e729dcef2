//! `weir config show FILE` and `weir what-if`, through the binary.

use std::fs::{self, File};
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

const RESTARTS: &str = include_str!("../../core/tests/fixtures/conformance/restart.jsonl");
const FILES: &str = include_str!("../../core/tests/fixtures/conformance/config-files.jsonl");

struct Run {
    ok: bool,
    stdout: String,
    stderr: String,
}

impl Run {
    /// Whether a line of the output is `row`, with its padding squeezed out.
    fn has_row(&self, row: &str) -> bool {
        self.stdout
            .lines()
            .any(|line| line.split_whitespace().eq(row.split(' ')))
    }
}

/// Runs `weir ARGS` in a folder of `files`, of which the first is also standard input.
fn weir(args: &str, files: &[(&str, &[u8])]) -> Run {
    let folder = TempDir::new().expect("a folder");
    let mut command = Command::new(env!("CARGO_BIN_EXE_weir"));
    for (name, bytes) in files.iter().rev() {
        let path = folder.path().join(name);
        fs::write(&path, bytes).expect("a written file");
        command.stdin(File::open(path).expect("a readable file"));
    }
    let output = command
        .args(args.split(' '))
        .current_dir(&folder)
        .output()
        .expect("weir runs");
    Run {
        ok: output.status.success(),
        stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
        stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
    }
}

fn json_lines(text: &str) -> Vec<Value> {
    text.lines()
        .map(|line| serde_json::from_str(line).expect("JSON"))
        .collect()
}

const CLUSTER: &[u8] = b"\
s3.secret-key: hunter2
job.autoscaler.target.utilization: 0.6
job.autoscaler.metrics.windw: 1 min
weir.rules.big: {job: ord*, config: {job.autoscaler.vertex.min-parallelism: 4}}
weir.clusters.prod.url: https://me:hunter2@flink
";

const JOB: &[u8] = b"\
name: orders
config:
  job.autoscaler.metrics.window: 2 min
flink:
  jar: orders.jar
  configuration:
    restart-strategy: fixed-delay
    s3.secret-key: hunter2
";

#[test]
fn show_gives_values_with_their_source_and_warns_on_standard_error() {
    let files = [("config.yaml", CLUSTER)];
    let run = weir("config show config.yaml --set weir.manage=true", &files);
    assert!(run.ok, "{}", run.stderr);
    assert!(
        run.has_row("job.autoscaler.utilization.target 0.6 config.yaml line 2"),
        "{}",
        run.stdout
    );
    assert!(run.has_row("job.autoscaler.utilization.max 0.9 default"));
    assert!(run.has_row("weir.manage true --set"));
    assert!(
        run.stderr
            .starts_with("warning: config.yaml line 3: `job.autoscaler.metrics.windw`")
    );

    let as_json = weir("config show config.yaml --output json", &files);
    assert_eq!(
        json_lines(&as_json.stdout)[0]["keys"]["s3.secret-key"],
        "******"
    );
    assert!(
        ![run.stdout, run.stderr, as_json.stdout]
            .concat()
            .contains("hunter2")
    );
}

#[test]
fn show_lays_a_job_file_over_the_cluster_default() {
    let files = [("job.yaml", JOB), ("config.yaml", CLUSTER)];
    let run = weir("config show job.yaml --config config.yaml", &files);
    assert!(
        run.has_row("job.autoscaler.metrics.window 2 min job.yaml line 3"),
        "{}",
        run.stdout
    );
    assert!(run.has_row("job.autoscaler.vertex.min-parallelism 4 rule big (config.yaml line 4)"));
    assert!(run.has_row("restart-strategy.type fixed-delay job"));
    assert!(!run.stdout.contains("hunter2"));

    let run = weir(
        "config show job.yaml --config slow.yaml",
        &[
            ("job.yaml", JOB),
            ("slow.yaml", b"weir.poll-interval: 5 min"),
        ],
    );
    assert!(
        !run.ok && run.stderr.starts_with("error: job.yaml line 3: "),
        "{}",
        run.stderr
    );
}

#[test]
fn show_gives_the_keys_that_flink_reads_even_beside_an_invalid_value() {
    for case in json_lines(FILES)
        .iter()
        .filter(|case| case["file_name"] == "config.yaml")
    {
        let run = weir(
            "config show config.yaml --output json",
            &[("config.yaml", case["text"].as_str().unwrap().as_bytes())],
        );
        let shown = json_lines(&run.stdout).pop().unwrap_or_default();
        assert_eq!(shown["keys"], case["expect"], "{}", case["name"]);
        assert_eq!(run.ok, shown["settings"].is_array(), "{}", case["name"]);
    }
}

#[test]
fn a_file_is_read_however_it_was_saved_or_else_the_cause_is_named() {
    let text = "# café\r\nweir.namespace: blue\r\n";
    let utf16: Vec<u8> = format!("\u{feff}{text}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let latin1: Vec<u8> = text.chars().map(|c| c as u8).collect();
    let show = |name: &str, bytes: &[u8]| weir(&format!("config show {name}"), &[(name, bytes)]);
    assert!(show("config.yaml", &utf16).has_row("weir.namespace blue config.yaml line 2"));
    assert!(show("flink-conf.yaml", &latin1).has_row("weir.namespace blue flink-conf.yaml line 2"));
    assert!(
        show("config.yaml", &latin1)
            .stderr
            .contains("config.yaml line 1: not UTF-8")
    );
    assert!(
        show("flink-conf.yaml", &utf16[2..])
            .stderr
            .contains("not UTF-8")
    );
    assert!(
        show("config.yaml", &vec![b'#'; 2 << 20])
            .stderr
            .contains("larger than 1 MiB")
    );
    assert!(
        weir("config show absent.yaml", &[])
            .stderr
            .contains("cannot read absent.yaml")
    );
}

#[test]
fn what_if_explains_each_failure() {
    let run = weir(
        "what-if restart --set restart-strategy=exponential-delay --failures 0,400ms,1min,2h,121min,122min \
         --set restart-strategy.exponential-delay.attempts-before-reset-backoff=2",
        &[],
    );
    for row in [
        "0 s restart 1 s attempt 1",
        "400 ms restart 600 ms joins attempt 1, which is still waiting",
        "1 min restart 2 s attempt 2",
        "2 h restart 1 s attempt 1: the job ran long enough to reset the backoff",
        "122 min fail exponential-delay allows 2 attempts until the job has run for 1 h, and none is left",
    ] {
        assert!(run.has_row(row), "{}{}", run.stdout, run.stderr);
    }
    let run = weir(
        "what-if restart job.yaml --output json",
        &[("job.yaml", JOB)],
    );
    assert_eq!(
        json_lines(&run.stdout)[0]["decisions"][1],
        json!({"action": "fail"})
    );
    assert!(!weir("what-if restart --failures 2s,1s", &[]).ok);
}

#[test]
fn what_if_replays_flinks_vectors() {
    let run = weir(
        "what-if restart --jsonl --set weir.flink-version=1.20",
        &[("cases", RESTARTS.as_bytes())],
    );
    let expected: Vec<_> = json_lines(RESTARTS)
        .iter()
        .map(|case| json!({"decisions": case["expect"]}))
        .collect();
    assert_eq!(json_lines(&run.stdout), expected);
}

#[test]
fn what_if_carries_on_after_a_bad_case() {
    let cases = r#"not json
{"config":{"restart-strategy.type":"bogus"},"failures_ms":[0]}
{"config":{},"failures_ms":[2,1]}

{"config":{"execution.checkpointing.interval":"1 s"},"failures_ms":[0,5000]}
{"config":{"execution.checkpointing.interval":1000,"weir.flink-version":"2.0"},"jitter_forced_to_zero":true,"failures_ms":[0,5000]}"#;
    let run = weir(
        "what-if restart --jsonl cases",
        &[("empty", b""), ("cases", cases.as_bytes())],
    );
    let lines = json_lines(&run.stdout);
    assert!(
        run.ok && lines.len() == 5 && lines[..3].iter().all(|line| line["error"].is_string()),
        "{}",
        run.stdout
    );
    assert_eq!(lines[3]["decisions"][1]["delay_ms"], 1000);
    assert_eq!(lines[4]["decisions"][1]["delay_ms"], 1500);
}

const FAILOVERS: &str = include_str!("../../core/tests/fixtures/conformance/failover.jsonl");
const STAGES: &[u8] = b"\
name: stages
config: {execution.runtime-mode: batch}
vertices:
  - {id: read, parallelism: 2}
  - {id: map, parallelism: 2}
  - {id: reduce, parallelism: 3}
edges:
  - {from: read, to: map, pattern: pointwise, exchange: pipelined}
  - {from: map, to: reduce, pattern: all-to-all}
";

#[test]
fn what_if_failover_answers_each_case_as_flink_does_and_goes_on_after_a_bad_one() {
    let cases = format!("{{\"failed\": 3}}\n{FAILOVERS}");
    let run = weir("what-if failover --jsonl", &[("cases", cases.as_bytes())]);
    let answers = json_lines(&run.stdout);
    assert!(answers[0]["error"].as_str().unwrap().starts_with("line 1"));
    let expected: Vec<_> = json_lines(FAILOVERS)
        .iter()
        .map(|case| case["expect"].clone())
        .collect();
    assert_eq!(answers[1..], expected);
}

#[test]
fn what_if_failover_shows_the_regions_and_what_each_failure_restarts() {
    let what_if = |args: &str| {
        weir(
            &format!("what-if failover job.yaml{args}"),
            &[("job.yaml", STAGES)],
        )
    };
    for (args, row) in [
        ("", "1 read:1, map:1"),
        ("", "map:0 5 of 7 4 read:0, map:0, reduce:0-2"),
        (" --task reduce:2", "reduce:2 1 of 7 1 reduce:2"),
        (
            " --task reduce:2 --lost map:1",
            "reduce:2 5 of 7 4 read:1, map:1, reduce:0-2",
        ),
        (
            " --set execution.runtime-mode=streaming",
            "0 read:0-1, map:0-1, reduce:0-2",
        ),
        (
            " --set jobmanager.execution.failover-strategy=FULL",
            "reduce:0 7 of 7 5 read:0-1, map:0-1, reduce:0-2",
        ),
    ] {
        let run = what_if(args);
        assert!(run.has_row(row), "{args}: {}{}", run.stdout, run.stderr);
    }
    let failures = &json_lines(&what_if(" --task reduce:1 -o json").stdout)[0]["failures"];
    assert_eq!(
        *failures,
        json!([{"failed": "reduce:1", "restart": ["reduce:1"]}])
    );
    assert!(what_if(" --task map:2").stderr.contains("no task `map:2`"));
}

#[test]
fn a_mistake_in_a_worker_jobs_file_is_named() {
    let stages = String::from_utf8_lossy(STAGES);
    for (right, wrong, named) in [
        (
            "to: reduce",
            "to: reduse",
            "`reduse`, which is not a vertex",
        ),
        ("to: reduce", "to: read", "cycle"),
        ("id: map", "id: read", "`map`, which is not a vertex"),
        (
            "parallelism: 3",
            "paralelism: 3",
            "the nearest is `parallelism`",
        ),
        ("parallelism: 3", "parallelism: 0", "a whole number from 1"),
        (
            "parallelism: 3",
            "command: ./reduce --all",
            "`command` must be a list",
        ),
        ("all-to-all", "keyed", "`pointwise` or `all-to-all`"),
        ("batch", "bounded", "execution.runtime-mode"),
        (
            "edges:",
            "flink: {jar: a.jar}\nedges:",
            "needs `flink`, or else `vertices`",
        ),
    ] {
        let run = weir(
            "what-if failover job.yaml",
            &[("job.yaml", stages.replace(right, wrong).as_bytes())],
        );
        assert!(
            !run.ok && run.stderr.contains(named),
            "{wrong}: {}",
            run.stderr
        );
    }
}

#[test]
fn a_worker_jobs_key_has_no_effect_on_a_flink_job() {
    let job = b"name: a\nconfig: {weir.tasks.idempotent: true}\nflink: {jar: a.jar}";
    let run = weir("config show job.yaml", &[("job.yaml", job)]);
    assert!(
        run.stderr.contains("only for worker jobs"),
        "{}",
        run.stderr
    );
    assert!(run.ok && !run.stdout.contains("idempotent"));
}
