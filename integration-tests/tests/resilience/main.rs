//! Weir's own safety: who may call it, and what it survives. None of these needs Flink.

mod access;
mod backup;
mod cluster;
mod standbys;
mod storage;

use std::fs;

use serde_json::json;
use weir_integration_tests::process::free_port;
use weir_integration_tests::weir::{Weir, WeirBuilder};

/// With a cluster that never answers, so that a submitted job just waits.
fn with_silent_cluster() -> WeirBuilder {
    let cluster = format!("idle=http://127.0.0.1:{}", free_port());
    Weir::builder().arg("--flink").arg(cluster)
}

/// Writes the file of a Flink job with a jar of its own, and returns its path.
fn job_file(weir: &Weir, name: &str, args: &[&str]) -> String {
    let folder = tempfile::tempdir_in(weir.dir()).expect("a folder").keep();
    fs::write(folder.join("job.jar"), format!("PK {name}")).expect("the jar is written");
    let job = json!({ "name": name, "flink": { "jar": "job.jar", "args": args } });
    let file = folder.join("job.yaml");
    fs::write(&file, job.to_string()).expect("the file is written");
    file.display().to_string()
}

async fn submit(weir: &Weir, name: &str) {
    let file = job_file(weir, name, &[]);
    weir.run(&["submit", &file, "--no-wait"]).await;
}
