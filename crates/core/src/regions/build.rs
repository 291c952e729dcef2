//! Finds the regions of a topology.

use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;
use petgraph::unionfind::UnionFind;

use super::{Edge, Exchange, Pattern, Task, Topology};

/// A region's number. Regions are in the order of their first tasks.
pub type Region = u32;

/// The sets of tasks that start and restart together.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Regions {
    topology: Topology,
    region_of: Vec<Region>,
    /// All tasks, by region and then in order.
    members: Vec<Task>,
    /// Where each region begins in `members`, and then where the last one ends.
    starts: Vec<u32>,
}

impl Regions {
    pub fn new(topology: Topology) -> Self {
        let mut joined = join_pipelined(&topology);
        merge_cycles(&topology, &mut joined);

        let tasks = topology.tasks().len();
        let mut region_of_root = vec![Region::MAX; tasks];
        let mut region_of = Vec::with_capacity(tasks);
        let mut starts = vec![0];
        for task in topology.tasks() {
            let region = &mut region_of_root[joined.find_mut(task) as usize];
            if *region == Region::MAX {
                *region = starts.len() as Region - 1;
                starts.push(0);
            }
            starts[*region as usize + 1] += 1;
            region_of.push(*region);
        }
        for region in 1..starts.len() {
            starts[region] += starts[region - 1];
        }
        let mut next = starts.clone();
        let mut members = vec![0; tasks];
        for (task, &region) in topology.tasks().zip(&region_of) {
            members[next[region as usize] as usize] = task;
            next[region as usize] += 1;
        }
        Self {
            topology,
            region_of,
            members,
            starts,
        }
    }

    pub fn topology(&self) -> &Topology {
        &self.topology
    }

    pub fn all(&self) -> std::ops::Range<Region> {
        0..self.starts.len() as Region - 1
    }

    pub fn of(&self, task: Task) -> Region {
        self.region_of[task as usize]
    }

    /// In ascending order, and never empty.
    pub fn tasks(&self, region: Region) -> &[Task] {
        let region = region as usize;
        &self.members[self.starts[region] as usize..self.starts[region + 1] as usize]
    }

    /// For each vertex, whether its pipeline waits for its own output, directly or through others.
    /// Such a region cannot start all at once.
    pub(crate) fn self_dependent(&self) -> Vec<bool> {
        let pipelines = pipelines(&self.topology);
        let links = edges(&self.topology, Exchange::Blocking)
            .map(|edge| (pipelines[edge.from], pipelines[edge.to]));
        let mut dependent = vec![false; pipelines.len()];
        let loops = links.clone().filter(|(from, to)| from == to);
        for pipeline in cycles(links).flatten().chain(loops.map(|(from, _)| from)) {
            dependent[pipeline as usize] = true;
        }
        pipelines.iter().map(|&at| dependent[at as usize]).collect()
    }
}

fn edges(topology: &Topology, exchange: Exchange) -> impl Iterator<Item = &Edge> + Clone {
    let all = topology.edges().iter();
    all.filter(move |edge| edge.exchange == exchange)
}

/// Each pair of tasks that a pointwise edge connects.
fn pairs(topology: &Topology, edge: &Edge) -> impl Iterator<Item = (Task, Task)> {
    (0..)
        .zip(topology.tasks_of(edge.to))
        .flat_map(|(subtask, consumer)| {
            let producers = topology.producers(edge, subtask);
            producers.map(move |producer| (producer, consumer))
        })
}

fn join_pipelined(topology: &Topology) -> UnionFind<Task> {
    let mut joined = UnionFind::new(topology.tasks().len());
    for edge in edges(topology, Exchange::Pipelined) {
        match edge.pattern {
            Pattern::Pointwise => pairs(topology, edge).for_each(|(producer, consumer)| {
                joined.union(producer, consumer);
            }),
            Pattern::AllToAll => {
                let producers = topology.tasks_of(edge.from);
                let first = producers.start;
                for task in producers.chain(topology.tasks_of(edge.to)) {
                    joined.union(first, task);
                }
            }
        }
    }
    joined
}

/// Labels each vertex with its pipeline: the vertices that pipelined edges join.
fn pipelines(topology: &Topology) -> Vec<u32> {
    let mut joined = UnionFind::new(topology.ids().len());
    for edge in edges(topology, Exchange::Pipelined) {
        joined.union(edge.from as u32, edge.to as u32);
    }
    joined.into_labeling()
}

/// Merges regions that wait for each other. As in Flink, only the blocking edges within one
/// pipeline count, so a cycle that leaves the pipeline stays.
fn merge_cycles(topology: &Topology, joined: &mut UnionFind<Task>) {
    let pipelines = pipelines(topology);
    let tasks = topology.tasks();
    let mut links = Vec::new();
    // An all-to-all edge runs through a node of its own, numbered after the tasks.
    let mut hub = tasks.end;
    for edge in edges(topology, Exchange::Blocking) {
        if pipelines[edge.from] != pipelines[edge.to] {
            continue;
        }
        let root = |task| joined.find(task);
        match edge.pattern {
            Pattern::Pointwise => {
                links.extend(pairs(topology, edge).map(|(from, to)| (root(from), root(to))));
            }
            Pattern::AllToAll => {
                links.extend(topology.tasks_of(edge.from).map(|from| (root(from), hub)));
                links.extend(topology.tasks_of(edge.to).map(|to| (hub, root(to))));
                hub += 1;
            }
        }
    }
    for mut cycle in cycles(links) {
        cycle.retain(|node| tasks.contains(node));
        for pair in cycle.windows(2) {
            joined.union(pair[0], pair[1]);
        }
    }
}

/// The sets of two or more nodes that can all reach each other.
fn cycles<L: IntoIterator<Item = (u32, u32)>>(links: L) -> impl Iterator<Item = Vec<u32>> {
    // Unlike petgraph's Tarjan, this does not recurse, so a long chain cannot overflow the stack.
    kosaraju_scc(&DiGraph::<(), ()>::from_edges(links))
        .into_iter()
        .filter(|nodes| nodes.len() > 1)
        .map(|nodes| nodes.iter().map(|node| node.index() as u32).collect())
}
