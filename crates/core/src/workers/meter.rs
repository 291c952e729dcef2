//! Turns the tasks' reports into the samples that the autoscaler reads.

use std::collections::BTreeMap;
use std::time::Duration;

use super::protocol::{Heartbeat, Metrics};
use crate::id::{JobId, VertexId};
use crate::observation::{Counters, Reading, Sample, Skew, Times};
use crate::time::Time;

/// Counters that no heartbeat has repeated for this long say nothing of the present.
const STALE_AFTER: Duration = Duration::from_secs(5);
const FORGET_AFTER: Duration = Duration::from_mins(1);

/// A running job, as the coordinator describes it.
#[derive(Clone, Debug)]
pub struct Layout {
    /// When it last came to be running.
    pub since: Time,
    /// Each vertex with its parallelism, and whether all its tasks have finished.
    pub vertices: Vec<(VertexId, u32, bool)>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Gauge {
    attempt: u64,
    heard: Time,
    latest: Option<Metrics>,
    /// Where its counters stood when the run began.
    base: Metrics,
}

/// A stretch in which no task restarts. A sample counts from its start, as Flink's do, although
/// the tasks of other regions may have been running for longer.
#[derive(Clone, Copy, Debug)]
struct Run {
    of_layout: Time,
    began: Time,
}

#[derive(Clone, Debug, Default)]
struct Gauges {
    run: Option<Run>,
    by_task: BTreeMap<(VertexId, u32), Gauge>,
}

#[derive(Clone, Debug, Default)]
pub struct Meter {
    jobs: BTreeMap<JobId, Gauges>,
}

impl Meter {
    pub fn heartbeat(&mut self, heartbeat: Heartbeat, now: Time) {
        for report in heartbeat
            .reports
            .into_iter()
            .filter(|report| report.end.is_none())
        {
            let (job, attempt) = (self.jobs.entry(report.job).or_default(), report.attempt);
            let gauge = job
                .by_task
                .entry((attempt.vertex, attempt.subtask))
                .or_default();
            if attempt.number > gauge.attempt {
                *gauge = Gauge {
                    attempt: attempt.number,
                    ..Gauge::default()
                };
                job.run = None;
            }
            let clock = |metrics: Option<Metrics>| metrics.map(|metrics| metrics.times.clock_ms());
            if attempt.number == gauge.attempt && clock(report.metrics) >= clock(gauge.latest) {
                (gauge.heard, gauge.latest) = (now, report.metrics);
            }
        }
    }

    pub fn sample(&mut self, job: &JobId, layout: &Layout, now: Time) -> Sample {
        let gauges = self.jobs.entry(job.clone()).or_default();
        let run = gauges
            .run
            .filter(|run| run.of_layout == layout.since)
            .unwrap_or_else(|| {
                gauges
                    .by_task
                    .values_mut()
                    .for_each(|gauge| gauge.base = gauge.latest.unwrap_or_default());
                Run {
                    of_layout: layout.since,
                    began: now,
                }
            });
        gauges.run = Some(run);
        let readings = layout.vertices.iter().map(|(id, parallelism, finished)| {
            let tasks = gauges
                .by_task
                .range((id.clone(), 0)..(id.clone(), *parallelism));
            let known: Vec<_> = tasks.filter_map(|(_, gauge)| gauge.in_run(now)).collect();
            let reading = match known.len() {
                _ if *finished => Reading::Finished,
                tasks if tasks == *parallelism as usize => Reading::Counters(combine(&known)),
                _ => Reading::Unknown,
            };
            (id.clone(), reading)
        });
        Sample {
            running_since: run.began,
            uptime: now.since(run.began),
            gc_share: None,
            vertices: readings.collect(),
        }
    }

    /// Drops the tasks that nobody reports any more.
    pub fn forget_silent(&mut self, now: Time) {
        self.jobs.retain(|_, job| {
            job.by_task
                .retain(|_, gauge| now.since(gauge.heard) < FORGET_AFTER);
            !job.by_task.is_empty()
        });
    }
}

impl Gauge {
    fn in_run(&self, now: Time) -> Option<Metrics> {
        let (latest, base) = (
            self.latest
                .filter(|_| now.since(self.heard) < STALE_AFTER)?,
            self.base,
        );
        // Tasks that do not measure their time cannot be sized.
        (latest.times.clock_ms() > 0.0).then_some(Metrics {
            records_in: latest.records_in.checked_sub(base.records_in)?,
            records_out: latest.records_out.checked_sub(base.records_out)?,
            times: Times {
                busy_ms: latest.times.busy_ms - base.times.busy_ms,
                backpressured_ms: latest.times.backpressured_ms - base.times.backpressured_ms,
                idle_ms: latest.times.idle_ms - base.times.idle_ms,
            },
            backlog: latest.backlog,
        })
    }
}

fn combine(tasks: &[Metrics]) -> Counters {
    let total = |count: fn(&Metrics) -> u64| tasks.iter().map(count).fold(0, u64::saturating_add);
    let mean = |time: fn(&Times) -> f64| {
        tasks.iter().map(|task| time(&task.times)).sum::<f64>() / tasks.len() as f64
    };
    let times = Times {
        busy_ms: mean(|times| times.busy_ms),
        backpressured_ms: mean(|times| times.backpressured_ms),
        idle_ms: mean(|times| times.idle_ms),
    };
    let busiest_ms = tasks
        .iter()
        .map(|task| task.times.busy_ms)
        .fold(0.0, f64::max);
    Counters {
        records_in: total(|task| task.records_in),
        records_out: total(|task| task.records_out),
        times: Some(times),
        skew: Some(Skew {
            busiest_ms,
            average_ms: times.busy_ms,
        }),
        pending_records: tasks
            .iter()
            .try_fold(0_u64, |sum, task| Some(sum.saturating_add(task.backlog?))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workers::protocol::{Attempt, Report};

    /// Each task is a subtask, its attempt, and the seconds that it has run, a quarter of them busy.
    fn beat(meter: &mut Meter, tasks: &[(u32, u64, u64)], at: i64) {
        let report = |&(subtask, number, seconds): &(u32, u64, u64)| {
            let ms = seconds as f64 * 1000.0;
            let times = Times {
                busy_ms: ms / 4.0,
                backpressured_ms: 0.0,
                idle_ms: ms * 0.75,
            };
            Report {
                job: "j".into(),
                attempt: Attempt {
                    vertex: "v".into(),
                    subtask,
                    number,
                },
                end: None,
                metrics: Some(Metrics {
                    records_in: seconds * 10,
                    records_out: 0,
                    times,
                    backlog: Some(7),
                }),
                checkpoint: None,
            }
        };
        let reports = tasks.iter().map(report).collect();
        let heartbeat = Heartbeat {
            sequence: 1,
            slots: 2,
            reports,
            leaving: false,
            early: false,
        };
        meter.heartbeat(heartbeat, Time::from_secs(at));
    }

    /// When the run began, and the records, mean busy time and backlog if they are known.
    fn read(meter: &mut Meter, at: i64) -> (i64, Option<(u64, f64, Option<u64>)>) {
        let layout = Layout {
            since: Time::default(),
            vertices: vec![("v".into(), 2, false)],
        };
        let sample = meter.sample(&"j".into(), &layout, Time::from_secs(at));
        let counters = match &sample.vertices["v"] {
            Reading::Counters(read) => Some((
                read.records_in,
                read.times.unwrap().busy_ms,
                read.pending_records,
            )),
            _ => None,
        };
        (sample.running_since.as_millis() / 1000, counters)
    }

    #[test]
    fn a_restarted_region_starts_a_new_run_and_its_old_attempt_is_ignored() {
        let mut meter = Meter::default();
        beat(&mut meter, &[(0, 1, 100), (1, 1, 100)], 100);
        assert_eq!(read(&mut meter, 100), (100, Some((0, 0.0, Some(14)))));
        beat(&mut meter, &[(0, 1, 110), (1, 2, 2)], 110);
        assert_eq!(read(&mut meter, 110).0, 110);
        beat(&mut meter, &[(0, 1, 118), (1, 2, 10), (1, 1, 118)], 118);
        assert_eq!(read(&mut meter, 118), (110, Some((160, 2000.0, Some(14)))));
    }

    #[test]
    fn a_missing_or_stale_subtask_makes_its_vertex_unknown() {
        let mut meter = Meter::default();
        beat(&mut meter, &[(0, 1, 1)], 1);
        assert_eq!(read(&mut meter, 1).1, None);
        beat(&mut meter, &[(0, 1, 2), (1, 1, 1)], 2);
        assert!(read(&mut meter, 2).1.is_some());
        beat(&mut meter, &[(0, 1, 9)], 9);
        assert_eq!(read(&mut meter, 9).1, None);
    }
}
