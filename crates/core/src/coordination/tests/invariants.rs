use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::rig::*;
use crate::coordination::*;
use crate::observation::RunState;

#[derive(Clone, Debug)]
enum Happening {
    Poll,
    Checkpoint,
    Fail,
    FailWaitingForSlots,
    Propose(u32),
    Restart,
    CrashWeir,
    CrashWeirInCall,
    Outage(bool),
    MainThrows(bool),
}

fn happening() -> impl Strategy<Value = Happening> {
    use Happening::*;
    let plain = prop::sample::select(vec![
        Checkpoint,
        Fail,
        FailWaitingForSlots,
        Restart,
        CrashWeir,
        CrashWeirInCall,
    ]);
    prop_oneof![
        6 => Just(Poll),
        6 => plain,
        1 => (1..8_u32).prop_map(Propose),
        1 => any::<bool>().prop_map(Outage),
        1 => any::<bool>().prop_map(MainThrows),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn one_run_lives_at_a_time_and_each_starts_from_the_newest_checkpoint(happenings in prop::collection::vec(happening(), 0..60)) {
        let mut rig = Rig::new(&[]);
        let id = rig.submit(spec("orders", &fixed_delay("1000", "15 s"), &[NO_FLINK_RESTARTS, ("execution.checkpointing.dir", "file:/ck")]));
        let mut newest = rig.last_run().checkpoint();
        let calm = [Happening::Outage(false), Happening::MainThrows(false)].into_iter().chain(vec![Happening::Poll; 20]);
        for happening in happenings.into_iter().chain(calm) {
            let (runs, running) = (rig.runs.len(), rig.last_run().listed.state == RunState::Running);
            rig.folder = Answer::Found(Some(newest.clone()).filter(|path| path.contains(rig.last_run().listed.id.as_str())));
            match happening {
                Happening::Poll => rig.poll(),
                Happening::Checkpoint if running => newest = rig.last_run().checkpoint(),
                Happening::Fail if running => rig.last_run().fail(Some("none"), 0),
                Happening::FailWaitingForSlots if running => {
                    rig.last_run().lose_slots();
                    rig.last_run().fail(None, 1);
                }
                Happening::Propose(work) => rig.propose(&id, size(1, work)),
                Happening::Restart => drop(rig.command(|fleet, at| fleet.restart(&id, &StartFrom::Newest, Consent::default(), at))),
                Happening::CrashWeir => rig.crash_weir(),
                Happening::CrashWeirInCall => rig.crash_in_next_call = true,
                Happening::Outage(down) => rig.reachable = !down,
                Happening::MainThrows(throws) => rig.refuses_jars = throws,
                _ => {}
            }
            prop_assert!(rig.runs.iter().filter(|run| run.listed.state.is_live()).count() <= 1);
            for run in &rig.runs[runs..] {
                prop_assert_eq!(run.from.as_ref(), Some(&newest));
            }
        }
        rig.wait(Duration::from_mins(1));
        let (state, code) = rig.standing(&id);
        prop_assert!(state == JobState::Running || code == "submission_refused", "{state}: {}", rig.status(&id).reason);
    }
}
