use std::sync::Arc;

use super::rig::*;
use crate::config::WeirConfig;
use crate::coordination::*;

fn config(settings: &[(&str, &str)], clusters: &[&str]) -> Arc<WeirConfig> {
    let settings: Vec<_> = keys(settings).into_iter().collect();
    let clusters: Vec<_> = clusters
        .iter()
        .map(|name| format!("{name}={name}:8081"))
        .collect();
    Arc::new(WeirConfig::new(None, &settings, &clusters).unwrap())
}

#[test]
fn a_removed_clusters_jobs_wait_for_it_to_come_back() {
    let mut rig = Rig::new(&[]);
    let id = rig.submit(spec("orders", &[], &[]));
    let without = config(&[], &[]);
    assert!(rig.fleet.check_config(&without, false).is_err());
    rig.fleet.check_config(&without, true).unwrap();
    rig.fleet.reconfigure(without);
    let newest = rig.last_run().checkpoint();
    rig.last_run().fail(Some("none"), 0);
    rig.wait(6 * POLL);
    assert_eq!(
        (rig.runs.len(), rig.status(&id).state),
        (1, JobState::Unreachable)
    );

    rig.fleet.reconfigure(config(&[], &["c"]));
    rig.wait(6 * POLL);
    assert_eq!(rig.runs[1].from, Some(newest));
}

#[test]
fn a_late_poll_does_not_bring_forgotten_jobs_back() {
    let mut rig = Rig::new(&[]);
    rig.deploy("orders");
    rig.poll();
    rig.fleet.check_config(&config(&[], &[]), false).unwrap();
    rig.fleet.reconfigure(config(&[], &[]));
    rig.fleet.forget_jobs_on(&"c".into());
    rig.poll();
    assert_eq!(rig.fleet.cluster_statuses(rig.now).count(), 0);
}

#[test]
fn a_config_that_breaks_a_job_or_the_namespace_is_refused() {
    let mut rig = Rig::new(&[]);
    rig.submit(spec(
        "orders",
        &[("job.autoscaler.metrics.window", "1 min")],
        &[],
    ));
    for (setting, named) in [
        (("weir.poll-interval", "2 min"), "c/orders"),
        (("weir.namespace", "other"), "weir.namespace"),
    ] {
        let refusal = rig
            .fleet
            .check_config(&config(&[setting], &["c"]), true)
            .unwrap_err();
        assert!(refusal.to_string().contains(named), "{refusal}");
    }
}
