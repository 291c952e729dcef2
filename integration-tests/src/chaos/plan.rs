//! The faults of one round. They follow from the seed alone.

use std::collections::BTreeMap;
use std::time::Duration;

use rand::RngExt;
use rand::rngs::StdRng;

const GAP_MS: std::ops::Range<u64> = 100..700;
/// Most faults are short, or Weir would hardly ever be in the middle of a restart when one strikes.
const SHORT_MS: std::ops::Range<u64> = 50..800;
/// On both sides of a lease's term.
const LONG_MS: std::ops::Range<u64> = 2_500..5_000;
/// Replicas are promised to hold with one node away, and a node needs time to catch up.
const NATS_REST_MS: u64 = 12_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fault {
    Kill,
    /// A kill, after which the disk is empty.
    Wipe,
    Pause,
    Cut,
}

pub(super) enum Act {
    Strike(String, Fault),
    Heal(String, Fault),
}

/// In order of time. Faults overlap, but not on one node.
pub(super) fn round(random: &mut StdRng, nodes: &[String], faults: usize) -> Vec<(Duration, Act)> {
    let (mut acts, mut now) = (Vec::new(), 0);
    let mut free_at: BTreeMap<&str, u64> = BTreeMap::new();
    while acts.len() < 2 * faults {
        let name = &nodes[random.random_range(0..nodes.len())];
        let is_nats = name.starts_with("nats");
        let free_at = free_at.entry(if is_nats { "nats" } else { name });
        let free_at = free_at.or_default();
        if *free_at > now {
            now += 10;
            continue;
        }
        let fault = [Fault::Kill, Fault::Wipe, Fault::Pause, Fault::Cut][random.random_range(0..4)];
        let is_long = random.random_ratio(1, 4);
        let end = now + random.random_range(if is_long { LONG_MS } else { SHORT_MS });
        *free_at = end + if is_nats { NATS_REST_MS } else { 1 };
        let at = Duration::from_millis;
        acts.push((at(now), Act::Strike(name.clone(), fault)));
        acts.push((at(end), Act::Heal(name.clone(), fault)));
        now += random.random_range(GAP_MS);
    }
    acts.sort_by_key(|(at, _)| *at);
    acts
}
