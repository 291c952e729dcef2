//! What a source's metric names reveal: its counters, its backlog gauges and its partitions.

use std::collections::{BTreeMap, BTreeSet};

#[derive(Debug, Default, PartialEq)]
pub(crate) struct SourceNames {
    /// The record counters of the source operators, without those chained to them.
    pub(crate) records_in: Vec<String>,
    pub(crate) records_out: Vec<String>,
    pub(crate) backlog: Vec<String>,
    /// A `SourceFunction`, which never reports busy time.
    pub(crate) legacy: bool,
    pub(crate) partitions: Option<u32>,
}

impl SourceNames {
    pub(crate) fn new<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        // Flink replaces the dots in an operator's name, so the first dot ends it.
        let mut operators: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
        for (operator, metric) in names.into_iter().filter_map(|name| name.split_once('.')) {
            if operator.starts_with("Source_") {
                operators.entry(operator).or_default().insert(metric);
            }
        }
        let mut found = Self {
            legacy: true,
            partitions: Some(0),
            ..Self::default()
        };
        for (operator, metrics) in &operators {
            let full_name = |metric: &str| format!("{operator}.{metric}");
            let if_present = |metric| metrics.contains(metric).then(|| full_name(metric));
            found.records_in.extend(if_present("numRecordsIn"));
            found.records_out.extend(if_present("numRecordsOut"));
            let backlog = backlog_gauges(metrics);
            found.legacy &= !metrics.contains("numRecordsInErrors");
            let partitions = partitions(metrics, !backlog.is_empty());
            found.partitions = found.partitions.zip(partitions).map(|(a, b)| a.max(b));
            found.backlog.extend(backlog.into_iter().map(full_name));
        }
        found.partitions = found.partitions.filter(|&count| count > 0);
        found
    }
}

/// The operator's own gauge covers everything. Without one, its parts may each have theirs.
fn backlog_gauges<'a>(metrics: &BTreeSet<&'a str>) -> Vec<&'a str> {
    match metrics.get("pendingRecords") {
        Some(total) => vec![total],
        None => {
            let parts = metrics.iter().copied();
            parts.filter(|m| m.ends_with(".pendingRecords")).collect()
        }
    }
}

fn partitions(metrics: &BTreeSet<&str>, reports_backlog: bool) -> Option<u32> {
    let count = |key: fn(&str) -> Option<&str>| {
        let distinct: BTreeSet<_> = metrics.iter().filter_map(|metric| key(metric)).collect();
        u32::try_from(distinct.len()).ok().filter(|&n| n > 0)
    };
    // Files and number ranges are splits too, but Flink makes or hands out more of them for more
    // readers. Only a source that reads a log has a backlog.
    count(kafka_partition)
        .or_else(|| count(pulsar_partition))
        .or_else(|| count(split).filter(|_| reports_backlog))
}

/// `KafkaSourceReader.topic.orders.partition.3.currentOffset`, perhaps after a Kafka cluster's
/// name. The legacy consumer ends it in `currentOffsets`.
fn kafka_partition(metric: &str) -> Option<&str> {
    let partition = metric
        .trim_end_matches('s')
        .strip_suffix(".currentOffset")?;
    let (topic, number) = partition.rsplit_once(".partition.")?;
    (topic.contains("topic.") && number.parse::<u32>().is_ok()).then_some(partition)
}

/// `PulsarConsumer.<topic>-partition-3.<consumer>.numMsgsReceived`
fn pulsar_partition(metric: &str) -> Option<&str> {
    let rest = metric.strip_prefix("PulsarConsumer.")?;
    let (partition, _consumer) = rest.strip_suffix(".numMsgsReceived")?.rsplit_once('.')?;
    partition.contains("-partition-").then_some(partition)
}

/// `split.<id>.watermark.currentWatermark`, in Flink 2.x.
fn split(metric: &str) -> Option<&str> {
    let rest = metric.strip_prefix("split.")?;
    rest.strip_suffix(".watermark.currentWatermark")
}
