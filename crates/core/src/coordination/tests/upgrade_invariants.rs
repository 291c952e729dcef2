use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::rig::*;
use super::upgrades::version;
use crate::coordination::*;
use crate::observation::RunState;

#[derive(Clone, Debug)]
enum Happening {
    Poll,
    Checkpoint,
    Fail,
    FailWaitingForSlots,
    Submit(&'static str),
    Savepoint,
    Suspend,
    Resume,
    Propose(u32),
    Timeout,
    Fault(Option<SavepointFault>),
    /// Flink keeps the outcome of a savepoint for five minutes.
    ForgetTriggers,
    CrashWeir,
    CrashWeirInCall,
    Outage(bool),
}

fn happening() -> impl Strategy<Value = Happening> {
    use Happening::*;
    use SavepointFault::*;
    let jar = prop::sample::select(vec!["v1", "v2", REWIRED_JAR, THROWING_JAR]);
    let fault = prop::sample::select(vec![
        None,
        None,
        None,
        Some(Slow),
        Some(Fails),
        Some(StopFailsJob),
        Some(StopIgnored),
    ]);
    let rare = vec![
        Fail,
        FailWaitingForSlots,
        Savepoint,
        Suspend,
        Resume,
        Propose(3),
        Timeout,
        ForgetTriggers,
        Outage(true),
        Outage(false),
        Outage(false),
    ];
    prop_oneof![
        6 => Just(Poll),
        4 => jar.prop_map(Submit),
        5 => prop::sample::select(vec![Checkpoint, CrashWeir, CrashWeirInCall]),
        1 => fault.prop_map(Fault),
        5 => prop::sample::select(rare),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 192, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn whatever_befalls_an_upgrade_one_version_runs_and_from_the_newest_state(happenings in prop::collection::vec(happening(), 0..50)) {
        use Happening::*;
        let mut rig = Rig::new(&[("weir.upgrade.timeout", "2 min")]);
        let id = rig.submit(version("v1"));
        let newest_of = |run: &FlinkRun| run.checkpoints.latest.as_ref().and_then(|latest| latest.path.clone());
        // What each run had when it lost its slots, after which Flink reports nothing.
        let mut hidden = std::collections::BTreeMap::new();
        let calm = [Outage(false), Fault(None), Poll, Poll, Poll, Resume, Poll, Poll, Resume].into_iter().chain(vec![Poll; 6]).chain([Checkpoint, Poll, Poll]);
        for happening in happenings.into_iter().chain(calm) {
            let (last, running) = (rig.runs.len() - 1, rig.last_run().listed.state == RunState::Running);
            let on_disk = hidden.get(&last).cloned().flatten();
            rig.folder = Answer::Found(on_disk.filter(|path: &String| path.contains(rig.runs[last].listed.id.as_str())));
            match happening {
                Poll => rig.poll(),
                Checkpoint if running => drop(rig.last_run().checkpoint()),
                Fail if running => rig.last_run().fail(Some("none"), 0),
                FailWaitingForSlots if running && rig.last_run().savepoints.is_empty() => {
                    hidden.insert(last, newest_of(rig.last_run()));
                    rig.last_run().lose_slots();
                    rig.last_run().fail(None, 1);
                }
                Submit(jar) => drop(rig.try_submit(version(jar))),
                Savepoint => drop(rig.command(|fleet, at| fleet.savepoint(&id, None, at))),
                Suspend => drop(rig.command(|fleet, at| fleet.suspend(&id, None, Consent::default(), at))),
                Resume => drop(rig.command(|fleet, at| fleet.resume(&id, at))),
                Propose(work) => rig.propose(&id, size(1, work)),
                Timeout => rig.now = rig.now + Duration::from_mins(2),
                Fault(fault) => rig.savepoint_fault = fault,
                ForgetTriggers if !running => rig.last_run().savepoints.clear(),
                CrashWeir => rig.crash_weir(),
                CrashWeirInCall => rig.crash_in_next_call = true,
                Outage(down) => rig.reachable = !down,
                _ => {}
            }
            prop_assert!(rig.live().len() <= 1);
            for index in last + 1..rig.runs.len() {
                let newest = hidden.get(&(index - 1)).cloned().unwrap_or_else(|| newest_of(&rig.runs[index - 1]));
                prop_assert_eq!(&rig.runs[index].from, &newest);
            }
        }
        let status = rig.status(&id);
        prop_assert_eq!((status.state, status.mode), (JobState::Running, Mode::Managed), "{}", status.reason);
        prop_assert_eq!(status.operations.pending(), None);
        prop_assert_eq!(rig.jars(), [rig.live()[0].0]);
    }
}
