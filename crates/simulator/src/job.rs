//! What a job can take at each size.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::time::Duration;

use anyhow::{Context, ensure};
use weir_core::graph::{Graph, Input, Parallelism, Ship, Vertex};
use weir_core::scaling::{Profile, Settings, VertexProfile};

/// Without a measured rate, a job is taken to need this many subtasks at its peak.
const SUBTASKS_AT_PEAK: f64 = 24.0;
/// A source only fetches and parses.
const SOURCE_SPEEDUP: f64 = 5.0;
/// For a job whose restarts have not been measured.
const USUAL_DOWNTIME: Duration = Duration::from_secs(30);
/// Flink's default number of key groups, for jobs of up to 85 subtasks.
const LEAST_KEY_GROUPS: u32 = 128;
const MOST_KEY_GROUPS: u32 = 1 << 15;

#[derive(Clone, Debug)]
pub struct Job {
    pub(crate) graph: Graph,
    /// In the order of the graph.
    pub(crate) stages: Vec<Stage>,
    /// How long it runs on after a proposal.
    pub delay: Duration,
    /// How long a rescale stops it.
    pub downtime: Duration,
}

#[derive(Clone, Debug)]
pub(crate) struct Stage {
    /// Its records are those for each record that arrives at the job.
    pub profile: VertexProfile,
    /// The partitions or key groups that are dealt out whole to its subtasks.
    pieces: Option<u32>,
}

/// Seconds of work for each record that arrives at the job.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Work {
    pub average: f64,
    pub busiest: f64,
}

impl Stage {
    pub(crate) fn work(&self, parallelism: u32) -> Work {
        let (profile, subtasks) = (&self.profile, f64::from(parallelism));
        let all = profile.records_in * profile.cost_s * subtasks.powf(profile.contention);
        let dealt = self.pieces.map_or(1.0 / subtasks, |pieces| {
            f64::from(pieces.div_ceil(parallelism)) / f64::from(pieces)
        });
        Work {
            average: all / subtasks,
            busiest: all * (profile.hot_share + (1.0 - profile.hot_share) * dealt),
        }
    }
}

/// A job of a source and one keyed operator, which share their slots.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sketch {
    /// Records a second that one subtask of the operator takes.
    pub subtask_rate: Option<f64>,
    pub partitions: Option<NonZeroU32>,
    pub key_groups: Option<NonZeroU32>,
}

impl Job {
    pub fn new(graph: Graph, profile: &Profile) -> anyhow::Result<Self> {
        let measured: BTreeMap<_, _> = profile.vertices.iter().map(|v| (&v.id, v)).collect();
        let sources = graph.vertices().iter().filter(|vertex| vertex.is_source());
        let arrivals: f64 = (sources.filter_map(|source| measured.get(&source.id)))
            .map(|source| source.records_in)
            .sum();
        let is_loaded = profile
            .vertices
            .iter()
            .any(|v| v.records_in * v.cost_s > 0.0);
        ensure!(
            arrivals > 0.0 && is_loaded,
            "the job has not been measured under load"
        );
        let stage = |vertex: &Vertex| {
            let found = measured.get(&vertex.id).copied().cloned();
            let found =
                found.with_context(|| format!("`{}` has not been measured", vertex.name))?;
            let key_groups = vertex.is_keyed().then_some(vertex.max_parallelism);
            anyhow::Ok(Stage {
                profile: VertexProfile {
                    records_in: found.records_in / arrivals,
                    records_out: found.records_out / arrivals,
                    ..found
                },
                pieces: key_groups.or(vertex.partitions),
            })
        };
        Ok(Self {
            stages: graph
                .vertices()
                .iter()
                .map(stage)
                .collect::<Result<_, _>>()?,
            graph,
            delay: profile.delay.unwrap_or_default(),
            downtime: profile.downtime.unwrap_or(USUAL_DOWNTIME),
        })
    }

    pub fn sketch(sketch: Sketch, peak: f64) -> anyhow::Result<Self> {
        let rate = sketch.subtask_rate.unwrap_or(peak / SUBTASKS_AT_PEAK);
        // As Flink chooses for a job that is first started at its peak.
        let roomy = ((1.5 * peak / rate) as u32).clamp(LEAST_KEY_GROUPS, MOST_KEY_GROUPS);
        let key_groups = (sketch.key_groups).map_or(roomy.next_power_of_two(), NonZeroU32::get);
        let vertex = |name: &str, partitions, inputs| Vertex {
            id: name.into(),
            name: name.to_owned(),
            max_parallelism: key_groups.min(MOST_KEY_GROUPS),
            partitions,
            slot_group: Some("default".to_owned()),
            inputs,
        };
        let by_key = Input {
            from: "source".into(),
            ship: Ship::Hash,
            blocking: false,
        };
        let graph = Graph::new(vec![
            vertex("source", sketch.partitions.map(NonZeroU32::get), Vec::new()),
            vertex("process", None, vec![by_key]),
        ])?;
        let measured = |id: &str, rate: f64, records_out| VertexProfile {
            id: id.into(),
            records_in: 1.0,
            records_out,
            cost_s: 1.0 / rate,
            contention: 0.0,
            hot_share: 0.0,
        };
        let profile = Profile {
            vertices: vec![
                measured("source", rate * SOURCE_SPEEDUP, 1.0),
                measured("process", rate, 0.0),
            ],
            ..Profile::default()
        };
        Self::new(graph, &profile)
    }

    /// The arrivals that it keeps up with at a parallelism of 1.
    pub fn subtask_rate(&self) -> f64 {
        self.capacity(&self.uniform(1))
    }

    /// Every vertex at `parallelism`, or as near as it can be.
    pub fn uniform(&self, parallelism: u32) -> Parallelism {
        let size = |v: &Vertex| (v.id.clone(), parallelism.clamp(1, v.max_parallelism));
        self.graph.vertices().iter().map(size).collect()
    }

    pub(crate) fn work(&self, size: &Parallelism) -> Vec<Work> {
        let subtasks = |stage: &Stage| size.get(&stage.profile.id).map_or(1, |&n| n.max(1));
        let work = |stage: &Stage| stage.work(subtasks(stage));
        self.stages.iter().map(work).collect()
    }

    /// The arrivals that it keeps up with.
    pub fn capacity(&self, size: &Parallelism) -> f64 {
        let busiest = self.work(size).into_iter().map(|work| work.busiest);
        1.0 / busiest.fold(0.0, f64::max)
    }

    /// The smallest size that takes `rate`. A vertex that cannot gets the size at which it is best.
    pub fn size_for(&self, rate: f64, settings: &Settings) -> Parallelism {
        let size = |(vertex, stage): (&Vertex, &Stage)| {
            let most = vertex.max_parallelism.min(settings.max_parallelism).max(1);
            let sizes = settings.min_parallelism.clamp(1, most)..=most;
            let busy = |&size: &u32| stage.work(size).busiest * rate;
            let enough = sizes.clone().find(|size| busy(size) <= 1.0 + 1e-9);
            let best = || sizes.min_by(|a, b| busy(a).total_cmp(&busy(b)));
            (vertex.id.clone(), enough.or_else(best).unwrap_or(most))
        };
        let stages = self.graph.vertices().iter().zip(&self.stages);
        stages.map(size).collect()
    }

    /// The slots that one record a second fills, if every subtask is evenly and fully busy.
    pub(crate) fn slots_a_record(&self) -> f64 {
        let mut groups: BTreeMap<_, f64> = BTreeMap::new();
        for (vertex, stage) in self.graph.vertices().iter().zip(&self.stages) {
            let group = vertex.slot_group.as_ref().ok_or(&vertex.id);
            let largest = groups.entry(group).or_default();
            *largest = largest.max(stage.work(1).average);
        }
        groups.into_values().sum()
    }
}
