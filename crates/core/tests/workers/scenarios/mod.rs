//! One promise a test, on a bus that loses nothing.

mod checkpoints;
mod leases;
mod restarts;
mod scheduling;

use weir_core::id::JobId;
use weir_core::reason::Reason;
use weir_core::regions::Pattern;
use weir_core::workers::{EdgeSpec, JobSettings, Spec, State, VertexSpec};

use crate::world::World;

/// It finishes after `lasts` milliseconds, or runs for ever.
pub(crate) fn vertex(id: &str, parallelism: u32, lasts: Option<u32>) -> VertexSpec {
    VertexSpec {
        id: id.into(),
        parallelism,
        max_parallelism: None,
        partitions: None,
        stateful: true,
        command: ["run".to_owned()]
            .into_iter()
            .chain(lasts.map(|millis| millis.to_string()))
            .collect(),
        environment: Default::default(),
        directory: String::new(),
    }
}

fn a_to_b(parallelism: u32, pattern: Pattern, lasts: [Option<u32>; 2]) -> Spec {
    Spec {
        vertices: vec![
            vertex("a", parallelism, lasts[0]),
            vertex("b", parallelism, lasts[1]),
        ],
        edges: vec![EdgeSpec {
            from: "a".into(),
            to: "b".into(),
            pattern,
            exchange: None,
        }],
    }
}

/// Two regions, `a:0 b:0` and `a:1 b:1`.
fn pipeline(slots: &[u32], settings: JobSettings) -> (World, JobId) {
    let mut world = World::new(0, slots);
    let job = world.submit("job", a_to_b(2, Pattern::Pointwise, [None; 2]), settings);
    world.run_until(&job, State::Running);
    (world, job)
}

/// The attempts that really run, in the order of their tasks.
fn attempts(world: &World, job: &JobId) -> Vec<u64> {
    world
        .processes(job)
        .iter()
        .map(|(attempt, _)| attempt.number)
        .collect()
}

fn codes(world: &World) -> Vec<String> {
    world
        .events
        .iter()
        .map(|(_, why)| Reason::of(why).code)
        .collect()
}
