//! Job files.

use weir_core::job_file::{FlinkJob, JobFile, NameError, Runtime, check_name};

fn error(text: &str) -> String {
    JobFile::parse("job.yaml", text)
        .expect_err("a refusal")
        .to_string()
}

#[test]
fn scalars_keep_their_spelling() {
    let text = "\
name: 007
config:
  weir.flink-version: 1.20
  job.autoscaler: {target.utilization: 0.50}
flink:
  cluster: prod
  jar: orders.jar
  entry-class: com.example.Orders
  parallelism: 4
  args: [1.10, no, 007, '', ' a ']
  configuration:
    execution: {checkpointing.interval: 10 s}
    pipeline.classpaths: [a, b]
";
    let file = JobFile::parse("job.yaml", text).unwrap();
    assert_eq!(file.name, "007");
    assert_eq!(file.config["weir.flink-version"], "1.20");
    assert_eq!(file.config["job.autoscaler.utilization.target"], "0.50");
    assert_eq!(
        file.origins["job.autoscaler.utilization.target"].to_string(),
        "job.yaml line 4"
    );
    let configuration = [
        ("execution.checkpointing.interval", "10 s"),
        ("pipeline.classpaths", "a;b"),
    ];
    let expected = FlinkJob {
        cluster: Some("prod".into()),
        jar: "orders.jar".into(),
        entry_class: Some("com.example.Orders".into()),
        parallelism: Some(4),
        args: ["1.10", "no", "007", "", " a "].map(String::from).into(),
        configuration: configuration
            .map(|(key, value)| (key.into(), value.into()))
            .into(),
    };
    assert_eq!(expected.checkpointing(), Some(true));
    assert_eq!(file.runtime, Runtime::Flink(expected));
}

#[test]
fn mistakes_are_named_with_their_line() {
    for (text, expected) in [
        (
            "name: a\nflink:\n  jar: a.jar\n  entryClass: A",
            "line 4: `flink` has no field `entryClass`; the nearest is `entry-class`",
        ),
        (
            "name: a\nconfg: {}",
            "line 2: a job file has no field `confg`; the nearest is `config`",
        ),
        ("name: a", "a job file needs `flink`"),
        ("flink: {jar: a.jar}", "a job file needs `name`"),
        ("name: a\nflink: {args: []}", "line 2: `flink` needs `jar`"),
        (
            "name: a\nflink: {jar: a.jar, parallelism: 0}",
            "`parallelism` must be a whole number from 1 to 32768",
        ),
        (
            "name: a\nflink: {jar: a.jar, args: --topic a}",
            "`args` must be a list",
        ),
        (
            "name: a\nconfig:\n  weir.stateless:",
            "line 3: `weir.stateless` has no value",
        ),
        (
            "name: \"a\\nb\"",
            "line 1: a name cannot hold a control character",
        ),
        ("name:\u{a0}a\nflink: {}", "line 1 has a no-break space"),
        ("", "a job file is a map"),
    ] {
        assert!(error(text).contains(expected), "{}", error(text));
    }
}

#[test]
fn keys_in_the_wrong_part_are_named() {
    let text = "name: a\nconfig: {s3.secret-key: hunter2}\nflink: {jar: a.jar, configuration: {job.autoscaler.enabled: false}}";
    let file = JobFile::parse("job.yaml", text).unwrap();
    let keys: Vec<_> = file
        .warnings
        .iter()
        .map(|warning| warning.key.as_str())
        .collect();
    assert_eq!(keys, ["s3.secret-key", "job.autoscaler.enabled"]);
    assert!(!format!("{file:?}").contains("hunter2"));
}

#[test]
fn nearly_any_text_is_a_name() {
    for name in ["주문 처리", "a.b >*", "a/b", &"x".repeat(256)] {
        assert_eq!(check_name(name), Ok(()));
    }
    assert_eq!(check_name(""), Err(NameError::Empty));
    assert_eq!(check_name(&"한".repeat(86)), Err(NameError::TooLong(258)));
    assert_eq!(check_name("a\u{1b}[2J"), Err(NameError::ControlCharacter));
}

#[test]
fn a_configuration_file_with_a_name_key_is_no_job_file() {
    assert!(!JobFile::is_job_file("conf/config.yaml", "name: team"));
    assert!(JobFile::is_job_file(
        "conf/config.yaml",
        "name: a\nflink: {}"
    ));
    assert!(JobFile::is_job_file("orders.yaml", "name: a\nflnk: {}"));
    assert!(JobFile::is_job_file("orders.yaml", "flink: {jar: a.jar}"));
    assert!(!JobFile::is_job_file("prod.yaml", "weir.manage: true"));
}
