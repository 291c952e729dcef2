//! Reading one source vertex.

use std::collections::BTreeMap;
use std::time::Duration;

use url::form_urlencoded::byte_serialize;
use weir_core::id::FlinkJobId;
use weir_core::observation::{Counters, Reading};
use weir_core::time::Time;

use crate::details::{CLOCK_SLACK_MS, VertexDetails};
use crate::error::Error;
use crate::http::Http;
use crate::metrics::{self, Aggregate, BACKPRESSURED, BUSY, IDLE, RECORDS_OUT};
use crate::source_names::SourceNames;

/// Topics gain partitions, and Kafka's reader registers its backlog gauge only once it has read.
const LONGEST_BETWEEN_LOOKS: Duration = Duration::from_secs(300);
/// Flink refuses a request line of about 4,090 bytes. The rest is left for the path and the clock.
const LONGEST_NAME_LIST: usize = 3000;
const CLOCK: [&str; 3] = [BUSY, BACKPRESSURED, IDLE];

type Values = BTreeMap<String, Aggregate>;

#[derive(Debug, Default)]
pub(crate) struct Source {
    names: SourceNames,
    /// When to list the names again. Absent means at once.
    next_look: Option<Time>,
    /// The vertex's clock at the last look.
    looked_at_ms: Option<f64>,
    partitions: Option<u32>,
}

impl Source {
    pub(crate) fn partitions(&self) -> Option<u32> {
        self.partitions
    }

    pub(crate) fn look_again(&mut self) {
        self.next_look = None;
    }

    pub(crate) async fn read(
        &mut self,
        http: &Http,
        run: &FlinkJobId,
        vertex: &VertexDetails,
        now: Time,
    ) -> Result<Reading, Error> {
        let clock = vertex.own_times().map(|times| times.clock_ms());
        let same_sample = clock.is_some() && clock == self.looked_at_ms;
        if !same_sample && self.next_look.is_none_or(|due| now >= due) {
            let listed = metrics::of_vertex(http, run, &vertex.id, &[]).await?;
            let names = SourceNames::new(listed.iter().map(|metric| metric.id.as_str()));
            self.learn(names, vertex.age(), now);
            self.looked_at_ms = clock;
        }
        let mut values = Values::new();
        for batch in batches(&self.names) {
            let answer = metrics::of_vertex(http, run, &vertex.id, &batch).await?;
            if answer.is_empty() {
                self.look_again();
                return Ok(Reading::Unknown);
            }
            for metric in answer {
                let sum = metric.sum;
                // Each batch repeats the clock, which shows a refresh between two of them.
                let before = values.insert(metric.id.clone(), metric);
                if before.is_some_and(|before| before.sum != sum) {
                    return Ok(Reading::Unknown);
                }
            }
        }
        Ok(counters(&self.names, &values, vertex).map_or(Reading::Unknown, Reading::Counters))
    }

    /// Readers get their partitions one by one, so a count holds only once two looks agree.
    fn learn(&mut self, names: SourceNames, age: Duration, now: Time) {
        let settled = names == self.names;
        if settled || self.partitions.is_some() && names.partitions > self.partitions {
            self.partitions = names.partitions;
        }
        self.next_look = settled.then(|| now + age.min(LONGEST_BETWEEN_LOOKS));
        self.names = names;
    }
}

/// The names to ask for, in as few requests as fit.
fn batches(names: &SourceNames) -> Vec<Vec<&str>> {
    let operator_names = [&names.records_in, &names.records_out, &names.backlog];
    let mut batches = Vec::new();
    let mut batch = [&CLOCK[..], &[RECORDS_OUT]].concat();
    let mut length = 0;
    for name in operator_names.into_iter().flatten() {
        let encoded = byte_serialize(name.as_bytes()).map(str::len).sum::<usize>() + "%2C".len();
        if length + encoded > LONGEST_NAME_LIST {
            batches.push(std::mem::replace(&mut batch, CLOCK.to_vec()));
            length = 0;
        }
        batch.push(name);
        length += encoded;
    }
    batches.push(batch);
    batches
}

fn counters(names: &SourceNames, values: &Values, vertex: &VertexDetails) -> Option<Counters> {
    let sum = |name: &str| values.get(name)?.sum;
    let total = |names: &[String]| {
        let counts = names.iter().map(|name| sum(name).filter(|&n| n >= 0.0));
        let total: Option<f64> = counts.sum();
        total.filter(|_| !names.is_empty()).map(|n| n as u64)
    };
    let subtasks = vertex.parallelism();
    let covered = |name| values.get(name).is_some_and(|m| m.covers(subtasks));
    if !(covered(IDLE) && covered(RECORDS_OUT)) {
        return None;
    }
    let times = match sum(BUSY) {
        Some(busy) => Some(vertex.times(busy, sum(BACKPRESSURED)?, sum(IDLE)?)?),
        None if names.legacy => None,
        // The cache was filled while the task initialised.
        None => return None,
    };
    // The graph is cached too, so a clock that went back belongs to an attempt it has yet to show.
    if let (Some(times), Some(earlier)) = (times, vertex.own_times())
        && times.clock_ms() + CLOCK_SLACK_MS < earlier.clock_ms()
    {
        return None;
    }
    // Some readers never count their input, so what they emit stands in for it.
    let read = total(&names.records_in).filter(|&records| records > 0);
    Some(Counters {
        records_in: read.or_else(|| total(&names.records_out))?,
        records_out: sum(RECORDS_OUT)? as u64,
        times,
        skew: values.get(BUSY).and_then(Aggregate::skew),
        pending_records: total(&names.backlog),
    })
}
