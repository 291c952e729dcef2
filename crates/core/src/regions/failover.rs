//! Which regions a failure restarts.

use fixedbitset::FixedBitSet;
use serde::{Deserialize, Serialize};

use super::{Exchange, Pattern, Region, Regions, Task};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FailoverStrategy {
    /// Any failure restarts every task.
    Full,
    /// A failure restarts the regions that it touched.
    #[default]
    Region,
}

impl Regions {
    /// The regions to restart once `failed` tasks have failed, in the order they were reached.
    ///
    /// These are the failed tasks' regions, the producer of each lost partition that one of them
    /// reads, and every consumer of any of them. `is_lost` is asked about an edge, by position,
    /// and one of its producers. Regions that have not started are included: the walk passes
    /// through them, and the caller leaves them out.
    pub fn to_restart(
        &self,
        strategy: FailoverStrategy,
        failed: impl IntoIterator<Item = Task>,
        is_lost: impl Fn(usize, Task) -> bool,
    ) -> Vec<Region> {
        if strategy == FailoverStrategy::Full {
            return self.all().collect();
        }
        let topology = self.topology();
        let mut walk = Walk {
            regions: self,
            seen: FixedBitSet::with_capacity(self.all().len()),
            reached: Vec::new(),
        };
        walk.reach(failed);
        // An all-to-all edge looks the same from each of its tasks, so it is crossed once each way.
        let mut crossed_down = FixedBitSet::with_capacity(topology.edges().len());
        let mut crossed_up = crossed_down.clone();
        let mut next = 0;
        while let Some(&region) = walk.reached.get(next) {
            next += 1;
            for &task in self.tasks(region) {
                let (vertex, subtask) = topology.locate(task);
                for (at, edge) in topology.outputs(vertex) {
                    if edge.exchange == Exchange::Blocking
                        && (edge.pattern == Pattern::Pointwise || !crossed_down.put(at))
                    {
                        walk.reach(topology.consumers(edge, subtask));
                    }
                }
                for (at, edge) in topology.inputs(vertex) {
                    if edge.exchange == Exchange::Blocking
                        && (edge.pattern == Pattern::Pointwise || !crossed_up.put(at))
                    {
                        let producers = topology.producers(edge, subtask);
                        walk.reach(producers.filter(|&producer| is_lost(at, producer)));
                    }
                }
            }
        }
        walk.reached
    }

    /// The tasks of some regions, region by region.
    pub fn tasks_in<'a>(&'a self, regions: &'a [Region]) -> impl Iterator<Item = Task> + 'a {
        regions.iter().flat_map(|&at| self.tasks(at)).copied()
    }
}

struct Walk<'a> {
    regions: &'a Regions,
    seen: FixedBitSet,
    reached: Vec<Region>,
}

impl Walk<'_> {
    fn reach(&mut self, tasks: impl IntoIterator<Item = Task>) {
        for task in tasks {
            let region = self.regions.of(task);
            if !self.seen.put(region as usize) {
                self.reached.push(region);
            }
        }
    }
}
