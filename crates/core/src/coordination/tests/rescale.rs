use std::time::Duration;

use super::rig::*;
use crate::coordination::*;
use crate::id::JobId;
use crate::reason::Reason;

fn held_by(rig: &Rig, id: &JobId) -> String {
    rig.history(id).last().unwrap().facts.to_map()["held_by"]["code"]
        .as_str()
        .unwrap()
        .to_owned()
}

#[test]
fn a_rescale_is_done_only_once_it_has_been_read_back() {
    let mut rig = Rig::new(&[]);
    let id = rig.submit(spec("orders", &[], &[]));
    rig.propose(&id, size(2, 4));
    assert_eq!(rig.status(&id).state, JobState::Rescaling);
    rig.poll();
    assert_eq!(
        (rig.standing(&id), rig.status(&id).slots),
        ((JobState::Running, "rescaled".into()), 4)
    );
}

#[test]
fn a_rescale_that_flink_does_not_apply_is_taken_back() {
    let mut rig = Rig::new(&[]);
    let id = rig.submit(spec("orders", &[], &[]));
    rig.rescales = false;
    rig.propose(&id, size(2, 4));
    rig.wait(Duration::from_mins(12));
    assert!(matches!(rig.calls.last(), Some(Call::Rescale { to, .. }) if *to == size(1, 1)));
    assert_eq!(
        rig.standing(&id),
        (JobState::Running, "rescale_withdrawn".into())
    );
}

#[test]
fn a_job_that_weir_may_not_rescale_gets_advice_and_the_reason() {
    type Spoil = fn(&mut FlinkRun);
    let cases: [(&str, &str, Spoil); 4] = [
        ("false", "only_advised", |_| ()),
        ("true", "not_adaptive", |run| run.adaptive = false),
        ("true", "not_checkpointed", |run| {
            run.checkpoints.interval = None
        }),
        ("true", "no_checkpoint_yet", |run| {
            (run.checkpoints.any, run.checkpoints.latest) = (false, None)
        }),
    ];
    for (manage, reason, spoil) in cases {
        let mut rig = Rig::new(&[("weir.manage", manage)]);
        spoil(rig.deploy("orders"));
        rig.poll();
        let id = Rig::id("orders");
        rig.propose(&id, size(2, 2));
        let entries = rig.history(&id).len();
        rig.propose(&id, size(2, 2));
        assert_eq!(
            (held_by(&rig, &id), rig.history(&id).len(), rig.calls.len()),
            (reason.into(), entries, 0)
        );
    }
}

#[test]
fn a_checkpoint_that_was_just_replaced_holds_no_rescale_back() {
    let mut rig = Rig::new(&[]);
    let id = rig.submit(spec("orders", &[], &[]));
    rig.last_run().checkpoints.latest = None;
    rig.poll();
    assert!(rig.status(&id).restore_point.is_some());
    rig.propose(&id, size(2, 2));
    assert_eq!(rig.runs[0].parallelism, size(2, 2));
}

#[test]
fn a_stateless_job_is_rescaled_without_checkpoints() {
    let mut rig = Rig::new(&[("weir.manage", "true"), ("weir.stateless", "true")]);
    rig.deploy("orders").checkpoints.interval = None;
    rig.poll();
    rig.propose(&Rig::id("orders"), size(2, 2));
    assert_eq!(rig.runs[0].parallelism, size(2, 2));
}

#[test]
fn two_jobs_cannot_grow_into_the_same_slots() {
    let mut rig = Rig::new(&[]);
    let ids = ["a", "b"].map(|name| rig.submit(spec(name, &[], &[])));
    rig.rescales = false;
    rig.propose(&ids[0], size(1, 5));
    for _ in 0..2 {
        rig.propose(&ids[1], size(1, 5));
        assert_eq!(held_by(&rig, &ids[1]), "no_slots");
        rig.poll();
    }
}

#[test]
fn a_job_that_is_recovering_keeps_its_slots() {
    let mut rig = Rig::new(&[]);
    let other = rig.submit(spec("other", &[], &[]));
    let failing = rig.submit(spec(
        "failing",
        &fixed_delay("3", "10 min"),
        &[NO_FLINK_RESTARTS],
    ));
    rig.propose(&failing, size(4, 6));
    rig.poll();
    rig.last_run().fail(Some("none"), 0);
    rig.poll();
    rig.propose(&other, size(1, 3));
    assert_eq!(held_by(&rig, &other), "no_slots");
}

#[test]
fn an_elastic_cluster_is_asked_for_more_than_it_has() {
    let mut rig = Rig::new(&[("weir.elastic", "true")]);
    let id = rig.submit(spec("orders", &[], &[]));
    rig.propose(&id, size(4, 16));
    assert_eq!(rig.runs[0].parallelism, size(4, 16));
}

#[test]
fn a_proposal_that_events_have_overtaken_does_nothing() {
    let mut rig = Rig::new(&[]);
    let id = rig.submit(spec("orders", &[], &[]));
    let fresh = Proposal {
        run: rig.status(&id).run.clone(),
        from: size(1, 1),
        to: size(2, 2),
        because: Reason::default(),
        made: rig.now,
    };
    let stale = [
        Proposal {
            run: "another".into(),
            ..fresh.clone()
        },
        Proposal {
            from: size(3, 3),
            ..fresh.clone()
        },
        Proposal {
            made: rig.now - Duration::from_mins(5),
            ..fresh.clone()
        },
    ];
    for proposal in &stale {
        rig.command(|fleet, at| fleet.propose(&id, proposal, at));
    }
    rig.crash_weir();
    rig.command(|fleet, at| fleet.propose(&id, &fresh, at));
    assert_eq!(
        rig.runs[0].parallelism,
        size(1, 1),
        "not even a fresh one counts before Flink has been asked"
    );
}
