use super::*;

const ROUTE: Route = Route {
    gateway: 1,
    stream: 1,
};

/// One worker behind one gateway, in steps of 100 ms.
struct Rig {
    detector: Detector,
    id: WorkerId,
    now: Time,
    sequence: u64,
}

impl Rig {
    fn new() -> Self {
        let now = Time::from_secs(1000);
        let detector = Detector::new(LeaseSettings::default(), Memory::default(), now);
        let id = WorkerId {
            name: "w".to_owned(),
            incarnation: 7,
        };
        Self {
            detector,
            id,
            now,
            sequence: 0,
        }
    }

    fn beat(&mut self) -> Option<Reply> {
        self.sequence += 1;
        let heartbeat = Heartbeat {
            sequence: self.sequence,
            slots: 1,
            reports: vec![],
            leaving: false,
            early: false,
        };
        self.detector
            .heartbeat(&self.id, ROUTE, &heartbeat, self.now)
    }

    fn pass(&mut self, millis: i64, with_pulses: bool) {
        for _ in 0..millis / 100 {
            self.now = self.now + Duration::from_millis(100);
            if with_pulses && self.now.as_millis() % 200 == 0 {
                self.detector.pulse(ROUTE.gateway, self.now);
            }
            self.detector.tick(self.now);
        }
    }

    fn after_beats(intervals: &[i64]) -> Self {
        let mut rig = Self::new();
        for &interval in intervals.iter().cycle().take(200) {
            rig.pass(interval, true);
            rig.beat();
        }
        rig
    }

    fn standing(&mut self) -> Standing {
        self.detector.roster().members[0].standing
    }

    fn millis_until(&mut self, reached: fn(Standing) -> bool) -> i64 {
        let steps = (1..1000).find(|_| {
            self.pass(100, true);
            reached(self.standing())
        });
        steps.unwrap() * 100
    }
}

#[test]
fn a_silent_worker_is_suspected_within_three_seconds_and_lost_only_after_its_lease() {
    let mut rig = Rig::after_beats(&[500]);
    let suspected = rig.millis_until(Standing::is_suspect);
    assert!((1600..=3000).contains(&suspected), "{suspected}");
    assert_eq!(suspected + rig.millis_until(Standing::is_lost), 10_500);
    assert!(matches!(
        rig.standing(),
        Standing::Lost {
            cause: LossCause::Silent,
            ..
        }
    ));
}

#[test]
fn an_irregular_worker_is_given_longer() {
    let regular = Rig::after_beats(&[500]).millis_until(Standing::is_suspect);
    let irregular = Rig::after_beats(&[500, 500, 1500]).millis_until(Standing::is_suspect);
    assert!(irregular > regular + 1000, "{irregular} against {regular}");
}

#[test]
fn a_closed_stream_makes_a_suspect_until_the_next_heartbeat() {
    let mut rig = Rig::after_beats(&[500]);
    rig.detector
        .closed(&rig.id, Route { stream: 2, ..ROUTE }, rig.now);
    assert_eq!(rig.standing(), Standing::Trusted);
    rig.detector.closed(&rig.id, ROUTE, rig.now);
    assert_eq!(rig.standing(), Standing::Disconnected);
    rig.beat();
    assert_eq!(rig.standing(), Standing::Trusted);
}

#[test]
fn no_worker_is_lost_while_weir_hears_nothing_and_none_is_blamed_afterwards() {
    let mut rig = Rig::after_beats(&[500]);
    rig.pass(60_000, false);
    assert_eq!(rig.standing(), Standing::Unheard);
    assert!(rig.millis_until(Standing::is_lost) >= 1800);
    assert!(matches!(
        rig.standing(),
        Standing::Lost {
            cause: LossCause::Outage,
            ..
        }
    ));
}

#[test]
fn a_lost_worker_gets_no_lease_even_from_the_next_detector() {
    let mut rig = Rig::after_beats(&[500]);
    rig.detector.stopped(&rig.id, StopCause::Died, rig.now);
    let memory = rig.detector.take_memory().unwrap();
    rig.detector = Detector::new(LeaseSettings::default(), memory, rig.now);
    assert_eq!(rig.beat(), Some(Reply::Dismissal));
}

#[test]
fn a_roster_is_complete_only_once_the_longest_earlier_lease_has_run_out() {
    let mut rig = Rig::new();
    let memory = Memory {
        lease: Duration::from_mins(1),
        ..Memory::default()
    };
    rig.detector = Detector::new(LeaseSettings::default(), memory, rig.now);
    rig.pass(60_400, true);
    assert!(!rig.detector.roster().complete);
    rig.pass(100, true);
    assert!(rig.detector.roster().complete);
}
