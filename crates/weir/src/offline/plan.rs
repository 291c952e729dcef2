//! `weir plan`: the autoscaler as a filter, from observations to decisions.

use std::collections::BTreeMap;

use anyhow::{Context, bail};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use weir_core::config::{Facts, Keys, WeirConfig};
use weir_core::graph::{Graph, Input, Parallelism, Ship, Vertex};
use weir_core::id::VertexId;
use weir_core::observation::{Counters, Reading, Sample, Skew, Times};
use weir_core::reason::Reason;
use weir_core::scaling::{JobView, Room, Scaler, Settings};
use weir_core::time::Time;

use super::filter::Filter;
use crate::config_args::ConfigArgs;
use crate::output;

const LONGEST_LINE: u64 = 16 << 20;

pub(crate) fn run(args: &ConfigArgs) -> anyhow::Result<()> {
    let config = args.load(&[])?;
    let (mut filter, mut line, mut job) = (Filter::new(), Vec::new(), None);
    while filter.read(&mut line, LONGEST_LINE)? {
        let reply = if line.len() as u64 == LONGEST_LINE && !line.ends_with(b"\n") {
            filter.skip_rest_of_line()?;
            Err(anyhow::anyhow!(
                "the line is longer than {} MiB",
                LONGEST_LINE >> 20
            ))
        } else {
            answer(&line, &mut job, &config)
        };
        filter.reply(&reply.unwrap_or_else(|error| Reply {
            error: Some(format!("{error:#}")),
            ..Reply::default()
        }))?;
    }
    Ok(filter.finish()?)
}

fn answer(line: &[u8], job: &mut Option<Job>, config: &WeirConfig) -> anyhow::Result<Reply> {
    let (text, _, _) = encoding_rs::UTF_8.decode(line);
    // Nearly every line is an observation, so only the others are built as a tree.
    let observation = match serde_json::from_str(&text) {
        Ok(observation @ ObservationLine { job: None, .. }) => observation,
        _ => {
            let mut line: Value = serde_json::from_str(&text).context("the line is not JSON")?;
            if let Some(described) = line.get_mut("job") {
                // If this job is refused, its observations must not reach the one before it.
                *job = None;
                let described = serde_json::from_value(described.take());
                *job = Some(Job::new(described.context("cannot read the job")?, config)?);
                return Ok(Reply::default());
            }
            serde_json::from_value(line).context("cannot read the observation")?
        }
    };
    let job = job
        .as_mut()
        .context("an observation needs a valid `job` line before it")?;
    job.assess(&observation)
}

#[derive(Default, Serialize)]
struct Reply {
    #[serde(skip_serializing_if = "Option::is_none")]
    parallelism: Option<Parallelism>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<Reason>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

struct Job {
    graph: Graph,
    settings: Settings,
    scaler: Scaler,
}

impl Job {
    fn new(job: JobLine, config: &WeirConfig) -> anyhow::Result<Self> {
        let as_text = |(key, value)| match value {
            Value::String(text) => (key, text),
            other => (key, other.to_string()),
        };
        let keys: Keys = job.config.into_iter().map(as_text).collect();
        let config = config.for_job(&"default".into(), &job.name, &keys, Facts::default())?;
        output::warn(config.warnings());
        if job.vertices.is_empty() {
            bail!("the job has no vertices");
        }
        Ok(Self {
            graph: Graph::new(job.vertices.into_iter().map(Vertex::from).collect())?,
            settings: config.scaling,
            scaler: Scaler::default(),
        })
    }

    fn assess(&mut self, line: &ObservationLine) -> anyhow::Result<Reply> {
        let now = unix_time(line.time);
        let sample = (line.state == "RUNNING")
            .then(|| self.sample(line))
            .transpose()?;
        let sizes = (line.vertices.iter()).map(|(id, vertex)| (id.clone(), vertex.parallelism));
        let view = JobView {
            graph: &self.graph,
            parallelism: &sizes.collect(),
            sample: sample.as_ref(),
            settings: &self.settings,
            room: Room::Elastic,
        };
        let assessment = self.scaler.assess(&view, now);
        Ok(Reply {
            parallelism: assessment.proposal,
            reason: Some(assessment.reason),
            error: None,
        })
    }

    fn sample(&self, line: &ObservationLine) -> anyhow::Result<Sample> {
        let running_since = line
            .running_since
            .context("a running job needs `running_since`")?;
        let running_since = unix_time(running_since);
        let reading = |vertex: &Vertex| {
            let id = &vertex.id;
            let seen =
                (line.vertices.get(id)).with_context(|| format!("vertex `{id}` is missing"))?;
            let most = vertex.max_parallelism;
            if !(1..=most).contains(&seen.parallelism) {
                bail!("the parallelism of vertex `{id}` must be from 1 to {most}");
            }
            Ok((
                id.clone(),
                seen.counters().map_or(Reading::Unknown, Reading::Counters),
            ))
        };
        Ok(Sample {
            running_since,
            uptime: unix_time(line.time).since(running_since),
            gc_share: line.gc_share,
            vertices: self
                .graph
                .vertices()
                .iter()
                .map(reading)
                .collect::<Result<_, _>>()?,
        })
    }
}

fn unix_time(seconds: f64) -> Time {
    Time::from_millis((seconds * 1000.0) as i64)
}

#[derive(Deserialize)]
struct JobLine {
    #[serde(default)]
    name: String,
    #[serde(default)]
    config: BTreeMap<String, Value>,
    vertices: Vec<VertexLine>,
}

#[derive(Deserialize)]
struct VertexLine {
    id: VertexId,
    name: Option<String>,
    max_parallelism: u32,
    partitions: Option<u32>,
    slot_group: Option<String>,
    #[serde(default)]
    inputs: Vec<InputLine>,
}

#[derive(Deserialize)]
struct InputLine {
    from: VertexId,
    ship: Ship,
}

impl From<VertexLine> for Vertex {
    fn from(line: VertexLine) -> Self {
        let input = |InputLine { from, ship }| Input {
            from,
            ship,
            blocking: false,
        };
        Self {
            name: line.name.unwrap_or_else(|| line.id.to_string()),
            id: line.id,
            max_parallelism: line.max_parallelism,
            partitions: line.partitions,
            slot_group: line.slot_group,
            inputs: line.inputs.into_iter().map(input).collect(),
        }
    }
}

#[derive(Deserialize)]
struct ObservationLine {
    /// A line that has one is no observation, whatever else it holds.
    job: Option<IgnoredAny>,
    time: f64,
    state: String,
    running_since: Option<f64>,
    gc_share: Option<f64>,
    #[serde(default)]
    vertices: BTreeMap<VertexId, ReadingLine>,
}

#[derive(Deserialize)]
struct ReadingLine {
    parallelism: u32,
    records_in: Option<u64>,
    records_out: Option<u64>,
    pending_records: Option<u64>,
    busy_ms: Option<Aggregate>,
    backpressured_ms: Option<Aggregate>,
    idle_ms: Option<Aggregate>,
}

#[derive(Clone, Copy, Deserialize)]
struct Aggregate {
    avg: f64,
    max: Option<f64>,
}

impl ReadingLine {
    /// Nothing if the reading is incomplete.
    fn counters(&self) -> Option<Counters> {
        let mut counters = Counters {
            records_in: self.records_in?,
            records_out: self.records_out?,
            pending_records: self.pending_records,
            ..Counters::default()
        };
        if let Some(busy) = self.busy_ms {
            counters.times = Some(Times {
                busy_ms: busy.avg,
                backpressured_ms: self.backpressured_ms?.avg,
                idle_ms: self.idle_ms?.avg,
            });
            counters.skew = busy.max.map(|busiest_ms| Skew {
                busiest_ms,
                average_ms: busy.avg,
            });
        }
        Some(counters)
    }
}
