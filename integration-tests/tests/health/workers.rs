use serde_json::json;
use weir_integration_tests::workers::probe::Step;
use weir_integration_tests::workers::{ENDLESS_LEASE, Site, pairs};

use crate::incident;

#[tokio::test]
async fn a_pause_outlasts_weir_and_keeps_a_failed_task_stopped() {
    let mut site = Site::start(ENDLESS_LEASE).await;
    let _worker = site.worker("one", 4);
    site.weir.run(&["pause", "--note", "maintenance"]).await;
    site.weir.kill();
    site.weir.start().await;
    site.submit(&pairs(&[])).await;
    let first = site.starts(4).await;
    let job = site.reaches("running").await;
    assert_eq!(job["pause"]["note"], "maintenance");
    let name = job["name"].as_str();

    first["write[1]"].fail();
    let open = incident(&site.weir, name, "RESTARTED", false).await;
    assert!(open["cause"].is_string(), "{open}");
    site.completed_checkpoint("write[0]").await;
    site.completed_checkpoint("write[0]").await;
    assert_eq!(site.steps(Step::Started).len(), 4);

    assert_eq!(site.weir.json(&["unpause"]).await["pauses"], json!([]));
    site.starts(6).await;
    let over = incident(&site.weir, name, "RESTARTED", true).await;
    assert!(over["id"] == open["id"] && over["time_to_recover"].is_string());
}
