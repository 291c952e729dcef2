use std::time::Duration;

use super::rig::*;
use crate::coordination::*;
use crate::observation::{Retention, RunState};

const TIMEOUT: Duration = Duration::from_mins(11);

pub(super) fn version(jar: &str) -> JobSpec {
    let flink = [
        NO_FLINK_RESTARTS,
        ("execution.checkpointing.dir", "file:/ck"),
    ];
    let mut spec = spec("orders", &fixed_delay("1000", "1 s"), &flink);
    spec.flink.jar_sha256 = jar.to_owned();
    spec
}

impl Rig {
    pub(super) fn try_submit(&mut self, spec: JobSpec) -> Result<(), CommandError> {
        self.command(|fleet, at| fleet.submit(spec, &StartFrom::Newest, at).map(drop))
    }

    /// How the last operation on `orders` stands, and the code of the reason for that.
    pub(super) fn outcome(&self) -> (Outcome, String) {
        let status = self.status(&Self::id("orders"));
        let last = status.operations.last().unwrap().clone();
        (last.outcome, last.reason.unwrap_or_default().code)
    }

    /// The jar of each live run, and what the run started from.
    pub(super) fn live(&self) -> Vec<(&str, Option<&str>)> {
        let live = self.runs.iter().filter(|run| run.listed.state.is_live());
        live.map(|run| (&*run.jar, run.from.as_deref())).collect()
    }

    pub(super) fn savepoint_of(&self, run: usize) -> Option<&str> {
        self.runs[run]
            .savepoints
            .values()
            .last()
            .map(|path| &**path)
    }

    pub(super) fn jars(&self) -> Vec<&str> {
        self.fleet.jobs_after("").flat_map(Job::jars).collect()
    }
}

/// `v1` has been replaced by `jar`, which has yet to checkpoint.
fn upgraded_to(jar: &str) -> Rig {
    let mut rig = Rig::new(&[]);
    let id = rig.submit(version("v1"));
    rig.propose(&id, size(2, 5));
    rig.poll();
    rig.try_submit(version(jar)).unwrap();
    rig
}

#[test]
fn a_new_version_starts_from_a_savepoint_at_the_learned_size() {
    let mut rig = upgraded_to("v2");
    rig.wait(3 * POLL);
    assert_eq!(rig.live(), [("v2", rig.savepoint_of(0))]);
    assert!(
        rig.savepoint_of(0)
            .unwrap()
            .starts_with("file:/ck/savepoints/")
    );
    assert_eq!(rig.runs[1].parallelism, size(2, 5));
    assert_eq!(
        (rig.outcome().0, rig.jars()),
        (Outcome::Pending, vec!["v2", "v1"])
    );
    rig.last_run().checkpoint();
    rig.poll();
    assert_eq!(
        (rig.outcome(), rig.jars()),
        ((Outcome::Succeeded, "proved".into()), vec!["v2"])
    );
}

#[test]
fn vertices_that_match_keep_their_size() {
    let mut rig = upgraded_to(REWIRED_JAR);
    let fitted = [("read".into(), 2), ("rework".into(), 1)].into();
    assert_eq!(rig.runs[1].parallelism, fitted);
    rig.wait(3 * POLL);
    let status = rig.status(&Rig::id("orders"));
    assert_eq!(
        (status.state, status.mode, status.parallelism),
        (JobState::Running, Mode::Managed, &fitted)
    );
    rig.last_run().fail(Some("none"), 0);
    rig.wait(3 * POLL);
    assert_eq!(
        (&*rig.runs[2].jar, &rig.runs[2].parallelism),
        ("v1", &size(2, 5))
    );
}

#[test]
fn the_old_version_comes_back_from_the_same_savepoint() {
    type Trouble = fn(&mut Rig);
    let troubles: [(&str, Trouble); 3] = [
        (THROWING_JAR, |_| ()),
        ("v2", |rig| rig.last_run().fail(Some("none"), 0)),
        ("v2", |rig| rig.wait(TIMEOUT)),
    ];
    for (jar, trouble) in troubles {
        let mut rig = upgraded_to(jar);
        trouble(&mut rig);
        rig.wait(3 * POLL);
        assert_eq!(rig.live(), [("v1", rig.savepoint_of(0))]);
        assert_eq!(rig.outcome(), (Outcome::Failed, "rolled_back".into()));
    }
}

#[test]
fn a_checkpoint_that_no_poll_saw_prevents_a_rollback() {
    let mut rig = upgraded_to("v2");
    let checkpoint = rig.last_run().checkpoint();
    rig.last_run().lose_slots();
    rig.last_run().fail(None, 1);
    rig.folder = Answer::Found(Some(checkpoint.clone()));
    rig.wait(3 * POLL);
    assert_eq!(rig.live(), [("v2", Some(&*checkpoint))]);
    assert_eq!(rig.outcome().0, Outcome::Succeeded);
}

#[test]
fn nothing_rolls_back_while_it_is_unknown_whether_the_new_version_checkpointed() {
    let mut rig = upgraded_to("v2");
    rig.last_run().checkpoint();
    rig.last_run().lose_slots();
    rig.wait(TIMEOUT + 3 * POLL);
    assert_eq!(rig.live(), []);
    assert_eq!(
        rig.outcome(),
        (Outcome::Failed, "restore_point_unknown".into())
    );
}

#[test]
fn a_checkpoint_that_comes_while_weir_is_away_from_a_rollback_is_found() {
    let mut rig = Rig::new(&[("weir.upgrade.timeout", "1 min")]);
    let on_cluster_folder = |jar: &str| {
        let mut spec = version(jar);
        spec.flink.configuration.clear();
        spec
    };
    rig.submit(on_cluster_folder("v1"));
    rig.try_submit(on_cluster_folder("v2")).unwrap();
    rig.crash_in_next_call = true;
    while rig.live().len() == 1 {
        rig.poll();
    }
    // What Flink shows if the run checkpointed and lost its slots just before the cancellation.
    let checkpoint = rig.last_run().checkpoint();
    rig.last_run().lose_slots();
    rig.last_run().listed.state = RunState::Cancelled;
    rig.folder = Answer::Found(Some(checkpoint.clone()));
    rig.wait(3 * POLL);
    assert_eq!(rig.live(), [("v2", Some(&*checkpoint))]);
}

#[test]
fn a_checkpoint_that_flink_deleted_prevents_a_rollback() {
    let mut rig = upgraded_to("v2");
    let run = rig.last_run();
    (run.checkpoints.retention, run.checkpoints.latest) = (Retention::Never, None);
    run.fail(Some("none"), 0);
    rig.wait(3 * POLL);
    assert_eq!(rig.live(), []);
    assert_eq!(rig.status(&Rig::id("orders")).state, JobState::Failed);
}

#[test]
fn a_failed_savepoint_leaves_the_old_version_running() {
    for (fault, code, recorded) in [
        (SavepointFault::Fails, "savepoint_failed", 0),
        (SavepointFault::StopIgnored, "stop_failed", 1),
    ] {
        let mut rig = Rig::new(&[]);
        let id = rig.submit(version("v1"));
        rig.savepoint_fault = Some(fault);
        rig.try_submit(version("v2")).unwrap();
        rig.wait(3 * POLL);
        assert_eq!((rig.live(), rig.jars()), (vec![("v1", None)], vec!["v1"]));
        assert_eq!(rig.outcome(), (Outcome::Failed, code.into()));
        assert_eq!(rig.status(&id).savepoints.len(), recorded);
    }
}

#[test]
fn a_savepoint_counts_although_the_job_failed_as_it_stopped() {
    for crash in [false, true] {
        let mut rig = Rig::new(&[]);
        let id = rig.submit(version("v1"));
        (rig.savepoint_fault, rig.crash_in_next_call) = (Some(SavepointFault::StopFailsJob), crash);
        rig.try_submit(version("v2")).unwrap();
        rig.wait(3 * POLL);
        assert_eq!(rig.live(), [("v2", rig.savepoint_of(0))]);
        assert_eq!(rig.status(&id).savepoints.len(), 1);
    }
}

#[test]
fn a_job_that_runs_to_its_end_meanwhile_is_not_started_empty() {
    let mut rig = Rig::new(&[]);
    let id = rig.submit(version("v1"));
    rig.savepoint_fault = Some(SavepointFault::Slow);
    rig.try_submit(version("v2")).unwrap();
    let run = rig.last_run();
    (run.listed.state, run.checkpoints.latest) = (RunState::Finished, None);
    rig.wait(3 * POLL);
    assert_eq!(
        (rig.runs.len(), rig.status(&id).state),
        (1, JobState::Finished)
    );
    assert_eq!(rig.outcome().0, Outcome::Failed);
}

#[test]
fn the_same_file_again_joins_the_upgrade_and_another_is_refused() {
    let mut rig = Rig::new(&[]);
    let id = rig.submit(version("v1"));
    rig.savepoint_fault = Some(SavepointFault::Slow);
    rig.try_submit(version("v2")).unwrap();
    rig.try_submit(version("v2")).unwrap();
    assert!(rig.try_submit(version("v3")).is_err());
    rig.savepoint_fault = None;
    rig.wait(2 * POLL);
    rig.try_submit(version("v2")).unwrap();
    assert_eq!(
        (
            rig.runs.len(),
            rig.status(&id).operations.last().unwrap().serial
        ),
        (2, 2)
    );
}

#[test]
fn a_fix_replaces_a_version_on_trial_and_falls_back_on_the_last_good_one() {
    let mut rig = upgraded_to("v2");
    rig.poll();
    rig.try_submit(version("v3")).unwrap();
    rig.wait(2 * POLL);
    assert_eq!(rig.live(), [("v3", rig.savepoint_of(0))]);
    rig.wait(TIMEOUT + 3 * POLL);
    assert_eq!(rig.live(), [("v1", rig.savepoint_of(0))]);
}

#[test]
fn a_job_in_a_crash_loop_upgrades_from_its_checkpoint() {
    let mut rig = Rig::new(&[]);
    rig.submit(version("v1"));
    let newest = rig.last_run().checkpoint();
    rig.last_run().listed.state = RunState::Restarting;
    rig.poll();
    rig.try_submit(version("v2")).unwrap();
    rig.poll();
    assert_eq!(rig.live(), [("v2", Some(&*newest))]);
}

#[test]
fn an_upgrade_from_another_state_still_rolls_back_to_its_savepoint() {
    for (start_from, from) in [
        (StartFrom::Empty, None),
        (
            StartFrom::Path("s3://old/chk-1".into()),
            Some("s3://old/chk-1"),
        ),
    ] {
        let mut rig = Rig::new(&[]);
        rig.submit(version("v1"));
        rig.command(|fleet, at| fleet.submit(version("v2"), &start_from, at))
            .unwrap();
        assert_eq!(rig.live(), [("v2", from)]);
        rig.last_run().fail(Some("none"), 0);
        rig.wait(2 * POLL);
        assert_eq!(rig.live(), [("v1", rig.savepoint_of(0))]);
    }
}

#[test]
fn a_version_that_stops_checkpointing_is_rolled_back_unless_the_job_is_stateless() {
    for (stateless, jar) in [("false", "v1"), ("true", "v2")] {
        let mut rig = Rig::new(&[("weir.stateless", stateless)]);
        rig.submit(version("v1"));
        rig.try_submit(version("v2")).unwrap();
        while rig.runs.len() < 2 {
            rig.poll();
        }
        rig.last_run().checkpoints.interval = None;
        rig.wait(TIMEOUT + 3 * POLL);
        assert_eq!(rig.live()[0].0, jar);
    }
}

#[test]
fn a_savepoint_is_never_claimed() {
    let mut rig = Rig::new(&[]);
    rig.submit(version("v1"));
    let (mut claiming, key) = (version("v2"), "execution.state-recovery.claim-mode");
    claiming
        .flink
        .configuration
        .insert(key.into(), "CLAIM".into());
    rig.try_submit(claiming).unwrap();
    assert!(!rig.runs[1].configuration.contains_key(key));
}
