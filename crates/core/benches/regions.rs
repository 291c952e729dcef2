//! Times building regions and one restart query on six large graphs.
//!
//! Run with `cargo bench -p weir-core --bench regions`.

use std::hint::black_box;

use weir_core::id::VertexId;
use weir_core::regions::Exchange::{self, Blocking, Pipelined};
use weir_core::regions::Pattern::{self, AllToAll, Pointwise};
use weir_core::regions::{FailoverStrategy, Regions, Task, Topology, TopologyError};

const SAMPLES: usize = 101;

/// A chain of vertices whose edges take the given kinds in turn.
fn chain(
    length: usize,
    width: u32,
    kinds: &[(Pattern, Exchange)],
) -> Result<Regions, TopologyError> {
    let ids: Vec<VertexId> = (0..length).map(|at| format!("v{at}").into()).collect();
    let edges = ids.windows(2).zip(kinds.iter().cycle());
    let edges = edges.map(|(ends, &(pattern, exchange))| (&ends[0], &ends[1], pattern, exchange));
    Topology::new(ids.iter().map(|id| (id.clone(), width)), edges).map(Regions::new)
}

fn restart(regions: &Regions, failed: Task) -> Vec<Task> {
    let touched = regions.to_restart(FailoverStrategy::Region, [failed], |_, _| black_box(false));
    regions.tasks_in(&touched).collect()
}

#[expect(clippy::disallowed_methods, reason = "a benchmark reads the clock")]
fn median_ms<T>(run: impl Fn() -> T) -> f64 {
    let mut samples = [0.0; SAMPLES].map(|_| {
        let start = std::time::Instant::now();
        black_box(run());
        start.elapsed().as_secs_f64() * 1000.0
    });
    samples.sort_by(f64::total_cmp);
    samples[SAMPLES / 2]
}

fn main() -> Result<(), TopologyError> {
    let alternating = [(AllToAll, Blocking), (Pointwise, Pipelined)];
    let graphs: [(_, _, _, &[_]); 6] = [
        ("all-to-all pipelined", 2, 4_000, &[(AllToAll, Pipelined)]),
        ("all-to-all pipelined", 2, 16_000, &[(AllToAll, Pipelined)]),
        ("all-to-all blocking", 2, 4_000, &[(AllToAll, Blocking)]),
        ("all-to-all blocking", 2, 16_000, &[(AllToAll, Blocking)]),
        ("pointwise pipelined", 10, 10_000, &[(Pointwise, Pipelined)]),
        ("alternating", 10, 10_000, &alternating),
    ];
    println!(
        "| Graph | Regions | Build, ms | First vertex fails, ms (tasks) | Last vertex fails, ms (tasks) |"
    );
    println!("|---|--:|--:|--:|--:|");
    for (name, length, width, kinds) in graphs {
        let regions = chain(length, width, kinds)?;
        let build = median_ms(|| chain(length, width, kinds));
        let [first, last] = [0, length - 1].map(|vertex| {
            let failed = regions.topology().tasks_of(vertex).start;
            let took = median_ms(|| restart(&regions, black_box(failed)));
            format!("{took:.4} ({})", restart(&regions, failed).len())
        });
        let count = regions.all().len();
        println!("| {length} x {width} {name} | {count} | {build:.3} | {first} | {last} |");
    }
    Ok(())
}
