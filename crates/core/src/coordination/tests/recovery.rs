use std::time::Duration;

use super::rig::*;
use crate::coordination::*;
use crate::id::JobId;
use crate::observation::{Retention, RunState};

const MINUTE: Duration = Duration::from_mins(1);

/// A running job that Weir resubmits three times, each after a second.
fn recoverable() -> (Rig, JobId) {
    let mut rig = Rig::new(&[]);
    let id = rig.submit(spec(
        "orders",
        &fixed_delay("3", "1 s"),
        &[NO_FLINK_RESTARTS],
    ));
    (rig, id)
}

#[test]
fn a_failed_job_comes_back_from_its_newest_checkpoint_at_its_rescaled_size() {
    let (mut rig, id) = recoverable();
    rig.propose(&id, size(2, 5));
    rig.poll();
    let newest = rig.last_run().checkpoint();
    rig.last_run().fail(Some("none"), 0);
    rig.wait(MINUTE);
    assert_eq!(rig.runs.len(), 2);
    assert_eq!(
        (&rig.runs[1].from, &rig.runs[1].parallelism),
        (&Some(newest), &size(2, 5))
    );
    assert_eq!(rig.standing(&id), (JobState::Running, "recovered".into()));
    assert_eq!(
        rig.fleet.jobs_after("").count(),
        1,
        "the failed run is not taken for another job"
    );
}

#[test]
fn a_crash_of_weir_during_a_submission_starts_no_second_run() {
    let (mut rig, id) = recoverable();
    rig.last_run().fail(Some("none"), 0);
    rig.crash_in_next_call = true;
    rig.wait(MINUTE);
    assert_eq!(
        (
            rig.runs.len(),
            rig.status(&id).state,
            rig.status(&id).attempts
        ),
        (2, JobState::Running, 1)
    );
}

#[test]
fn a_backoff_deadline_survives_a_crash_of_weir() {
    let mut rig = Rig::new(&[]);
    let id = rig.submit(spec(
        "orders",
        &fixed_delay("3", "10 min"),
        &[NO_FLINK_RESTARTS],
    ));
    rig.last_run().fail(Some("none"), 0);
    rig.poll();
    let deadline = rig.status(&id).next_attempt.unwrap();
    rig.wait(5 * MINUTE);
    rig.crash_weir();
    rig.wait(deadline.since(rig.now) - POLL);
    assert_eq!(rig.runs.len(), 1);
    rig.poll();
    assert_eq!(rig.runs.len(), 2);
}

#[test]
fn a_job_past_its_attempts_stays_failed() {
    let (mut rig, id) = recoverable();
    for _ in 0..4 {
        rig.last_run().fail(Some("none"), 0);
        rig.wait(MINUTE);
        rig.crash_weir();
    }
    rig.wait(MINUTE);
    assert_eq!(
        (rig.runs.len(), rig.standing(&id)),
        (4, (JobState::Failed, "budget_spent".into()))
    );
}

#[test]
fn a_strategy_handed_to_flink_is_spent_when_flink_gives_up() {
    for (cluster, job) in [
        (&[][..], &fixed_delay("2", "1 s")[..]),
        (&fixed_delay("2", "1 s"), &[]),
    ] {
        let mut rig = Rig::new(cluster);
        let id = rig.submit(spec("orders", job, &[]));
        assert_eq!(
            rig.runs[0].configuration["restart-strategy.fixed-delay.attempts"],
            "2"
        );
        rig.last_run().fail(Some("fixed-delay"), 2);
        rig.wait(MINUTE);
        assert_eq!(
            (rig.runs.len(), rig.standing(&id)),
            (1, (JobState::Failed, "budget_spent".into()))
        );
    }
}

#[test]
fn a_run_that_ends_for_another_reason_passes_on_what_is_left_of_the_budget() {
    let mut rig = Rig::new(&[]);
    rig.submit(spec("orders", &fixed_delay("5", "1 s"), &[]));
    rig.last_run().fail(None, 2);
    rig.wait(MINUTE);
    assert_eq!(
        rig.runs[1].configuration["restart-strategy.fixed-delay.attempts"],
        "2"
    );
}

#[test]
fn none_in_the_flink_configuration_alone_is_final() {
    let mut rig = Rig::new(&fixed_delay("9", "1 s"));
    let id = rig.submit(spec("orders", &[], &[NO_FLINK_RESTARTS]));
    rig.last_run().fail(Some("none"), 0);
    rig.wait(MINUTE);
    assert_eq!(
        (rig.runs.len(), rig.status(&id).state),
        (1, JobState::Failed)
    );
}

#[test]
fn with_no_strategy_anywhere_only_a_checkpointed_job_is_resubmitted() {
    for (interval, runs) in [(Some(POLL), 2), (None, 1)] {
        let mut rig = Rig::new(&[]);
        rig.command(|fleet, at| fleet.submit(spec("orders", &[], &[]), &StartFrom::Newest, at))
            .unwrap();
        rig.last_run().checkpoints.interval = interval;
        rig.poll();
        rig.last_run().fail(Some("none"), 0);
        rig.wait(MINUTE);
        assert_eq!(rig.runs.len(), runs);
    }
}

#[test]
fn a_finished_or_cancelled_job_is_never_revived() {
    for (ended, state) in [
        (RunState::Finished, JobState::Finished),
        (RunState::Cancelled, JobState::Cancelled),
    ] {
        let (mut rig, id) = recoverable();
        rig.last_run().listed.state = ended;
        rig.poll();
        rig.runs.clear();
        rig.crash_weir();
        rig.wait(5 * MINUTE);
        assert_eq!((rig.runs.len(), rig.status(&id).state), (0, state));
    }
}

#[test]
fn a_job_whose_checkpoint_was_deleted_is_not_started_empty() {
    let (mut rig, id) = recoverable();
    rig.last_run().checkpoints.retention = Retention::Never;
    rig.poll();
    assert_eq!(
        rig.status(&id).cannot_recover.unwrap().code,
        "checkpoint_not_retained"
    );
    rig.last_run().checkpoints.latest = None;
    rig.last_run().fail(Some("none"), 0);
    rig.wait(MINUTE);
    assert_eq!(
        (rig.runs.len(), rig.standing(&id)),
        (1, (JobState::Failed, "not_recovered".into()))
    );
}

#[test]
fn a_run_that_failed_waiting_for_slots_is_looked_up_in_its_folder() {
    for readable in [true, false] {
        let (mut rig, id) = recoverable();
        let unseen = rig.last_run().checkpoint();
        if readable {
            rig.folder = Answer::Found(Some(unseen.clone()));
        }
        rig.last_run().lose_slots();
        rig.poll();
        rig.last_run().fail(None, 1);
        rig.wait(MINUTE);
        if readable {
            assert_eq!(rig.runs[1].from, Some(unseen));
        } else {
            assert_eq!(
                (rig.runs.len(), rig.standing(&id)),
                (1, (JobState::Failed, "restore_point_unknown".into()))
            );
        }
    }
}

#[test]
fn a_run_that_fails_before_its_first_checkpoint_goes_back_to_where_it_started() {
    let (mut rig, _) = recoverable();
    rig.last_run().fail(Some("none"), 0);
    rig.wait(2 * POLL);
    rig.last_run().lose_slots();
    rig.last_run().fail(None, 0);
    rig.wait(MINUTE);
    assert!(rig.runs[2].from.is_some());
    assert_eq!(rig.runs[2].from, rig.runs[1].from);
}

#[test]
fn a_refused_resubmission_is_one_more_failure() {
    let (mut rig, id) = recoverable();
    let newest = rig.last_run().checkpoint();
    rig.last_run().fail(Some("none"), 0);
    rig.refuses_jars = true;
    rig.wait(2 * POLL);
    rig.refuses_jars = false;
    rig.wait(MINUTE);
    assert_eq!(
        (&rig.runs[1].from, rig.status(&id).attempts),
        (&Some(newest), 2)
    );
}

#[test]
fn nothing_is_started_on_a_cluster_that_does_not_answer() {
    let (mut rig, id) = recoverable();
    rig.last_run().fail(Some("none"), 0);
    rig.poll();
    rig.reachable = false;
    let calls = rig.calls.len();
    rig.wait(10 * MINUTE);
    assert_eq!(
        (rig.calls.len(), rig.status(&id).state),
        (calls, JobState::Unreachable)
    );
    rig.reachable = true;
    rig.wait(MINUTE);
    assert_eq!(
        (rig.runs.len(), rig.status(&id).state),
        (2, JobState::Running)
    );
}

#[test]
fn a_job_that_vanishes_is_lost_until_it_is_listed_again() {
    let (mut rig, id) = recoverable();
    let run = rig.runs.pop().unwrap();
    rig.wait(5 * MINUTE);
    assert_eq!((rig.runs.len(), rig.status(&id).state), (0, JobState::Lost));
    rig.runs.push(run);
    rig.poll();
    assert_eq!(rig.status(&id).state, JobState::Running);
}

#[test]
fn an_advised_job_is_not_resubmitted() {
    let (mut rig, id) = recoverable();
    rig.last_run().fail(Some("none"), 0);
    rig.poll();
    rig.command(|fleet, at| fleet.set_mode(&id, Mode::Advised, at))
        .unwrap();
    rig.wait(MINUTE);
    assert_eq!(
        (rig.runs.len(), rig.standing(&id)),
        (1, (JobState::Failed, "not_started".into()))
    );
    assert!(rig.status(&id).reason.text.contains("only advised"));
}

#[test]
fn jobs_that_fail_together_are_resubmitted_in_turn_without_waiting_for_a_poll() {
    let mut rig = Rig::new(&[("weir.brakes.actions-per-cluster", "1")]);
    for name in ["a", "b", "c", "d"] {
        rig.submit(spec(name, &[], &[]));
    }
    rig.runs.iter_mut().for_each(|run| run.fail(None, 0));
    rig.poll();
    let due = rig.fleet.next_deadline(rig.now).unwrap();
    assert!(
        rig.fleet.busy.is_empty(),
        "no message looks at them meanwhile"
    );
    rig.now = due + std::time::Duration::from_secs(5);
    rig.command(|_, _| ());
    assert_eq!(
        (rig.runs.len(), rig.fleet.next_deadline(rig.now)),
        (8, None)
    );
}
