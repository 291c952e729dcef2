use super::rig::*;
use crate::coordination::*;
use crate::observation::Retention;

const PLAIN: Consent = Consent {
    force: false,
    discard_state: false,
};

fn all(parallelism: u32) -> RescaleRequest {
    RescaleRequest {
        all: Some(parallelism),
        ..RescaleRequest::default()
    }
}

fn refusal<T: std::fmt::Debug>(outcome: Result<T, CommandError>) -> String {
    outcome.unwrap_err().to_string()
}

#[test]
fn submitting_again_starts_nothing_and_may_change_the_config() {
    let mut rig = Rig::new(&[]);
    let id = rig.submit(spec("orders", &[], &[]));
    let entries = rig.history(&id).len();
    rig.submit(spec("orders", &[], &[]));
    assert_eq!(rig.history(&id).len(), entries);
    rig.submit(spec("orders", &[("weir.stateless", "true")], &[]));
    assert_eq!(
        (rig.runs.len(), rig.fleet.settings(&id).unwrap().stateless),
        (1, true)
    );
}

#[test]
fn a_cancelled_job_that_is_submitted_again_goes_on_from_its_checkpoint() {
    let mut rig = Rig::new(&[]);
    let id = rig.submit(spec("orders", &[], &[]));
    let newest = rig.last_run().checkpoint();
    rig.command(|fleet, at| fleet.cancel(&id, PLAIN, at))
        .unwrap();
    rig.poll();
    assert!(
        refusal(rig.command(|fleet, at| fleet.restart(&id, &StartFrom::Newest, PLAIN, at)))
            .contains("cancelled")
    );
    rig.submit(spec("orders", &[], &[("changed", "yes")]));
    assert_eq!(rig.runs[1].from, Some(newest));
}

#[test]
fn a_restore_path_in_the_configuration_applies_to_the_first_run_alone() {
    let mut rig = Rig::new(&[]);
    rig.submit(spec(
        "orders",
        &[],
        &[("execution.savepoint.path", "s3://old")],
    ));
    let newest = rig.last_run().checkpoint();
    rig.last_run().fail(Some("none"), 0);
    rig.wait(3 * POLL);
    assert_eq!(
        [&rig.runs[0].from, &rig.runs[1].from],
        [&Some("s3://old".to_owned()), &Some(newest)]
    );
    assert!(
        !rig.runs[1]
            .configuration
            .contains_key("execution.savepoint.path")
    );
}

#[test]
fn a_cancel_that_would_delete_the_checkpoint_needs_consent() {
    let (mut rig, id) = (Rig::new(&[("weir.manage", "true")]), Rig::id("orders"));
    rig.deploy("orders").checkpoints.retention = Retention::AfterFailure;
    rig.poll();
    assert!(
        refusal(rig.command(|fleet, at| fleet.cancel(&id, PLAIN, at))).contains("--discard-state")
    );
    rig.command(|fleet, at| {
        fleet.cancel(
            &id,
            Consent {
                discard_state: true,
                ..PLAIN
            },
            at,
        )
    })
    .unwrap();
    rig.poll();
    assert_eq!(
        (rig.status(&id).state, rig.status(&id).restore_point),
        (JobState::Cancelled, None)
    );
    let submit = |from| {
        move |fleet: &mut Fleet, at: &Moment| fleet.submit(spec("orders", &[], &[]), &from, at)
    };
    assert!(refusal(rig.command(submit(StartFrom::Newest))).contains("--without-state"));
    rig.command(submit(StartFrom::Empty)).unwrap();
    assert_eq!(rig.runs.len(), 2);
}

#[test]
fn a_restart_waits_for_the_old_run_and_gives_a_fresh_budget() {
    let mut rig = Rig::new(&[]);
    let id = rig.submit(spec(
        "orders",
        &fixed_delay("1", "1 s"),
        &[NO_FLINK_RESTARTS],
    ));
    rig.last_run().fail(Some("none"), 0);
    rig.wait(3 * POLL);
    let newest = rig.last_run().checkpoint();
    rig.command(|fleet, at| fleet.restart(&id, &StartFrom::Newest, PLAIN, at))
        .unwrap();
    assert_eq!(rig.runs.len(), 2);
    rig.wait(2 * POLL);
    assert_eq!(
        (&rig.runs[2].from, rig.status(&id).attempts),
        (&Some(newest), 0)
    );
}

#[test]
fn an_advised_job_is_touched_only_by_force() {
    let (mut rig, id) = (Rig::new(&[]), Rig::id("orders"));
    rig.deploy("orders");
    rig.poll();
    assert!(
        refusal(rig.command(|fleet, at| fleet.rescale(&id, &all(2), PLAIN, at)))
            .contains("--force")
    );
    assert!(refusal(rig.command(|fleet, at| fleet.cancel(&id, PLAIN, at))).contains("--force"));
    assert!(rig.calls.is_empty());
    rig.command(|fleet, at| {
        fleet.rescale(
            &id,
            &all(2),
            Consent {
                force: true,
                ..PLAIN
            },
            at,
        )
    })
    .unwrap();
    assert_eq!(rig.runs[0].parallelism, size(2, 2));
}

#[test]
fn a_manual_size_keeps_to_the_ceilings_and_the_slots() {
    let mut rig = Rig::new(&[]);
    let id = rig.submit(spec("orders", &[], &[]));
    let one = |vertex: &str, parallelism| RescaleRequest {
        vertices: [(vertex.to_owned(), parallelism)].into(),
        all: None,
    };
    for (request, problem) in [
        (one("read", 5), "its partition count"),
        (one("work", 17), "its max parallelism"),
        (one("work", 0), "at least 1"),
        (one("wrok", 2), "no vertex is called `wrok`"),
        (all(12), "TaskManagers wanted: 1"),
    ] {
        let refusal = refusal(rig.command(|fleet, at| fleet.rescale(&id, &request, PLAIN, at)));
        assert!(refusal.contains(problem), "{refusal}");
    }
    rig.command(|fleet, at| fleet.rescale(&id, &all(6), PLAIN, at))
        .unwrap();
    assert_eq!(rig.runs[0].parallelism, size(4, 6));
}

#[test]
fn a_job_that_never_checkpoints_is_cancelled_only_with_consent_or_if_stateless() {
    for stateless in ["false", "true"] {
        let mut rig = Rig::new(&[("weir.manage", "true"), ("weir.stateless", stateless)]);
        rig.deploy("orders").checkpoints.interval = None;
        rig.poll();
        let cancelled = rig.command(|fleet, at| fleet.cancel(&Rig::id("orders"), PLAIN, at));
        assert_eq!(cancelled.is_ok().to_string(), stateless);
    }
}

#[test]
fn settings_too_large_for_a_record_are_refused() {
    let mut rig = Rig::new(&[]);
    let id = rig.submit(spec("orders", &[], &[]));
    let set = keys(&[("job.autoscaler.vertex.exclude.ids", &"abc;".repeat(10_000))]);
    let refusal = refusal(rig.command(|fleet, at| fleet.set_config(&id, &set, &[], false, at)));
    assert!(refusal.contains("the limit is"), "{refusal}");
}

#[test]
fn an_invalid_setting_changes_nothing() {
    let mut rig = Rig::new(&[]);
    let id = rig.submit(spec("orders", &[], &[]));
    let set = keys(&[
        ("weir.stateless", "true"),
        ("job.autoscaler.utilization.target", "7"),
    ]);
    assert!(
        rig.command(|fleet, at| fleet.set_config(&id, &set, &[], false, at))
            .is_err()
    );
    assert!(!rig.fleet.settings(&id).unwrap().stateless);
}

#[test]
fn a_misspelt_name_gets_a_suggestion() {
    let mut rig = Rig::new(&[]);
    rig.submit(spec("orders", &[], &[]));
    assert!(refusal(rig.fleet.resolve("ordres")).contains("did you mean `orders`"));
}

#[test]
fn the_start_of_a_failed_job_names_who_asked_even_if_its_checkpoint_has_to_be_sought() {
    for checkpoint_is_known in [true, false] {
        let mut rig = Rig::new(&[]);
        let id = rig.submit(spec("orders", &[NO_FLINK_RESTARTS], &[]));
        rig.folder = Answer::Found(Some(rig.last_run().checkpoint()));
        if !checkpoint_is_known {
            rig.last_run().lose_slots();
        }
        rig.last_run().fail(None, 0);
        rig.poll();
        assert_eq!(rig.status(&id).state, JobState::Failed);
        let before = rig.history(&id).len();
        rig.command(|fleet, at| {
            fleet.restart(&id, &StartFrom::Newest, PLAIN, at).unwrap();
            fleet.attribute("ann");
        });
        let entries = rig.fleet.job(&id).unwrap().history();
        let named: Vec<_> = entries[before..]
            .iter()
            .map(|it| (it.reason.code.as_str(), it.asked_by.as_deref()))
            .collect();
        assert!(named.contains(&("submitted", Some("ann"))), "{named:?}");
    }
}
