//! Clusters and configuration change while the five services run as processes of their own.

use std::fs;

use rustix::process::Signal;
use serde_json::json;
use weir_integration_tests::example::ExampleJob;
use weir_integration_tests::flink::{FLINK_1_18, Flink};
use weir_integration_tests::process::free_port;
use weir_integration_tests::wait::eventually;
use weir_integration_tests::weir::{SERVICES, Weir, run_of};

const PASSWORD: &str = "hunter2";
const TARGET: &str = "job.autoscaler.utilization.target";

async fn names(weir: &Weir) -> Vec<String> {
    let listing = weir.json(&["clusters"]).await;
    let clusters = listing["clusters"].as_array().into_iter().flatten();
    clusters
        .filter_map(|cluster| Some(cluster["name"].as_str()?.to_owned()))
        .collect()
}

#[tokio::test]
async fn clusters_and_config_change_with_no_restart_and_outlive_one() {
    let flink = Flink::builder().version(FLINK_1_18).start().await;
    let file = tempfile::Builder::new().suffix(".yaml").tempfile().unwrap();
    let configure = |target: &str| fs::write(file.path(), format!("{TARGET}: {target}\n")).unwrap();
    configure("0.5");
    let weir = Weir::builder()
        .quick()
        .set("job.autoscaler.scaling.enabled", "false");
    let weir = weir.arg("--config").arg(file.path().to_str().unwrap());
    let gone = format!("old=127.0.0.1:{}", free_port());
    let mut weir = weir.arg("--flink").arg(gone).serve().await;

    let url = format!("http://ann:{PASSWORD}@{}", flink.url().authority());
    let mut said = weir.run(&["clusters", "add", "main", &url]).await.stdout;
    said += &weir.refuse(&["clusters", "add", "twin", &url]).await;
    weir.run(&["clusters", "remove", "old"]).await;
    let job = ExampleJob::new("orders");
    let version = |weir: &Weir, parallelism| {
        weir.job_file(&job, json!({}), json!({ "parallelism": parallelism }))
    };
    weir.run(&["submit", "--wait", &version(&weir, 1)]).await;

    let has_target = async |weir: &Weir, target: &str| {
        weir.wait_for("orders", "has the target", |job| {
            job["scaling_config"][TARGET] == target
        })
        .await
    };
    configure("0.6");
    weir.run(&["config", "reload"]).await;
    configure("7");
    let refusal = weir.refuse(&["config", "reload"]).await;
    assert!(
        refusal.contains("the old configuration stays") && refusal.contains("line 1"),
        "{refusal}"
    );
    has_target(&weir, "0.6").await;
    configure("0.8");
    eventually("a hangup has reloaded the file", async || {
        weir.process("gateway").signal(Signal::HUP);
        weir.json(&["explain", "orders"]).await["job"]["scaling_config"][TARGET] == "0.8"
    })
    .await;

    // Each service starts again with flags that name `old` and not `main`.
    weir.kill();
    weir.start().await;
    assert_eq!(names(&weir).await, ["main"]);
    let before = weir.wait_for_state("orders", "running").await;

    assert!(
        weir.refuse(&["clusters", "remove", "main"])
            .await
            .contains("--force")
    );
    weir.run(&["clusters", "remove", "main", "--force"]).await;
    weir.wait_for_state("orders", "unreachable").await;
    weir.run(&["clusters", "add", "main", &url]).await;
    assert_eq!(
        run_of(&weir.wait_for_state("orders", "running").await),
        run_of(&before)
    );
    weir.run(&["submit", "--wait", &version(&weir, 2)]).await;
    assert!(job.starts().len() > 1);

    for command in [
        &["clusters"][..],
        &["jobs"],
        &["events"],
        &["config", "show", "orders"],
    ] {
        said += &weir.run(&[command, &["-o", "json"]].concat()).await.stdout;
    }
    for service in SERVICES {
        said += &weir.process(service).log();
    }
    assert!(!said.contains(PASSWORD));

    weir.run(&["clusters", "remove", "main", "--force", "--forget-jobs"])
        .await;
    assert_eq!(names(&weir).await, [""; 0]);
    assert_eq!(weir.json(&["jobs"]).await["jobs"], json!([]));
}
