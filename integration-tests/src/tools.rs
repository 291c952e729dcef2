//! The programs that tests need. `scripts/get` finds or fetches them.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// The root of the repository.
pub fn root() -> &'static Path {
    let manifest = Path::new(env!("CARGO_MANIFEST_DIR"));
    manifest.parent().expect("the tests lie in the workspace")
}

pub fn example_jar() -> PathBuf {
    get(&["example-jar"])
}

pub fn flink(version: &str) -> PathBuf {
    get(&["flink", version])
}

pub fn grpcurl() -> PathBuf {
    get(&["grpcurl"])
}

pub fn java() -> PathBuf {
    get(&["java"])
}

/// A folder of jars.
pub fn kafka() -> PathBuf {
    get(&["kafka"])
}

pub fn kafka_example_jar() -> PathBuf {
    get(&["kafka-example-jar"])
}

pub fn current_nats_server() -> PathBuf {
    get(&["nats-server-current"])
}

pub fn nats_server() -> PathBuf {
    get(&["nats-server"])
}

/// A Python that has the examples' packages.
pub fn python() -> PathBuf {
    get(&["python"])
}

pub fn get(tool: &[&str]) -> PathBuf {
    let mut script = Command::new(root().join("scripts/get"));
    let output = script.args(tool).stderr(Stdio::inherit()).output();
    let output = output.expect("scripts/get runs");
    assert!(output.status.success(), "could not get {tool:?}");
    String::from_utf8_lossy(&output.stdout).trim_end().into()
}
