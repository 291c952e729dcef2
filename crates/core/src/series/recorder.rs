//! Turns a job's polls into points, and holds them until they are worth a write.

use super::{COARSE, Chunks, Codes, FINE, Mean, Point};
use crate::observation::{Counters, Reading, Sample};
use crate::scaling::{Assessment, JobView};
use crate::time::Time;

/// The most that a crash loses. It spans two fine chunks at most.
const SAVE_EVERY_S: i64 = 600;
const FINE_IN_COARSE: i64 = COARSE.step_s / FINE.step_s;

/// What has arrived at the sources in one run, by the tasks' own clock.
#[derive(Clone, Copy, Debug)]
struct Arrived {
    running_since: Time,
    clock_ms: f64,
    records: f64,
    backlog: Option<f64>,
}

impl Arrived {
    fn of(job: &JobView, sample: &Sample) -> Option<Self> {
        let mut sources: Vec<&Counters> = Vec::new();
        for source in job.graph.vertices().iter().filter(|v| v.is_source()) {
            match sample.vertices.get(&source.id)? {
                Reading::Counters(counters) => sources.push(counters),
                Reading::Finished => {}
                Reading::Unknown => return None,
            }
        }
        let pending = sources.iter().filter_map(|source| source.pending_records);
        let backlog = pending.map(|records| records as f64).reduce(|a, b| a + b);
        let read: f64 = sources.iter().map(|source| source.records_in as f64).sum();
        let clock = sources.iter().find_map(|source| source.times);
        Some(Self {
            running_since: sample.running_since,
            clock_ms: clock.map_or(sample.uptime.as_secs_f64() * 1000.0, |t| t.clock_ms()),
            records: read + backlog.unwrap_or(0.0),
            backlog,
        })
    }

    /// A source that has only now reported its backlog did not receive all of it just now.
    fn rate_since(self, before: Self) -> Option<f64> {
        let is_comparable = self.running_since == before.running_since
            && self.backlog.is_some() == before.backlog.is_some();
        let seconds = (self.clock_ms - before.clock_ms) / 1000.0;
        (is_comparable && seconds >= 0.001).then(|| (self.records - before.records) / seconds)
    }
}

/// The part of one job's series that has not been saved: about a kilobyte at most.
#[derive(Clone, Debug)]
pub struct Recorder {
    /// Spreads the saves of many jobs over time.
    offset_s: i64,
    arrived: Option<Arrived>,
    /// The fine steps from `first_step` on. The last is the one that `open` is the mean of.
    first_step: i64,
    unsaved: Vec<Codes>,
    open: Mean,
}

impl Recorder {
    /// Recorders with consecutive `turn`s save at different times.
    pub fn new(turn: usize) -> Self {
        Self {
            offset_s: (turn as i64 * FINE.step_s) % SAVE_EVERY_S,
            arrived: None,
            first_step: 0,
            unsaved: Vec::new(),
            open: Mean::default(),
        }
    }

    /// Whether what it holds has to be [taken](Self::take) before a poll at `now` is recorded.
    pub fn is_due(&self, now: Time) -> bool {
        let round = |step: i64| (step * FINE.step_s + self.offset_s).div_euclid(SAVE_EVERY_S);
        let step = FINE.step_at(now);
        let clock_went_back = step + 1 < self.first_step + self.unsaved.len() as i64;
        !self.unsaved.is_empty() && (round(step) != round(self.first_step) || clock_went_back)
    }

    pub fn record(&mut self, job: &JobView, assessment: &Assessment, now: Time) {
        let arrived = job.sample.and_then(|sample| Arrived::of(job, sample));
        let before = self.arrived;
        self.arrived = arrived.or(before);
        let is_sized = !job.parallelism.is_empty();
        let point = Point {
            arrivals: (arrived.zip(before)).and_then(|(now, before)| now.rate_since(before)),
            capacity: capacity(job, assessment),
            forecast: assessment.forecast,
            lag_s: assessment.lag.map(|lag| lag.as_secs_f64()),
            backlog: arrived.and_then(|arrived| arrived.backlog),
            slots: is_sized.then(|| job.graph.slots(job.parallelism).into()),
            tasks: is_sized.then(|| job.parallelism.values().copied().map(f64::from).sum()),
        };
        self.add(point, now);
    }

    fn add(&mut self, point: Point, now: Time) {
        let step = FINE.step_at(now);
        if self.unsaved.is_empty() || self.is_due(now) {
            self.first_step = step;
            self.unsaved.clear();
        }
        let index = (step - self.first_step) as usize;
        if index >= self.unsaved.len() {
            self.open = Mean::default();
            self.unsaved.resize(index + 1, Codes::default());
        }
        self.open.add(point);
        self.unsaved[index] = self.open.encode();
    }

    /// The places of the chunks that [`Self::merge_into`] changes.
    pub fn places(&self) -> Vec<u8> {
        let ends = [self.steps().next(), self.steps().next_back()];
        let places = |(step, _): (i64, Codes)| {
            let coarse = step.div_euclid(FINE_IN_COARSE);
            [FINE.locate(step).0, COARSE.locate(coarse).0]
        };
        ends.into_iter().flatten().flat_map(places).collect()
    }

    /// Adds what is unsaved to `chunks`, which hold at least what is stored at [`Self::places`].
    pub fn merge_into(&self, chunks: &mut Chunks) {
        let mut coarse_steps = Vec::new();
        for (step, codes) in self.steps() {
            FINE.set(chunks, step, codes);
            coarse_steps.push(step.div_euclid(FINE_IN_COARSE));
        }
        coarse_steps.dedup();
        for coarse in coarse_steps {
            let mut mean = Mean::default();
            (0..FINE_IN_COARSE)
                .filter_map(|part| FINE.get(chunks, coarse * FINE_IN_COARSE + part))
                .for_each(|point| mean.add(point));
            COARSE.set(chunks, coarse, mean.encode());
        }
    }

    /// As [`Self::merge_into`], and forgets what it added.
    pub fn take(&mut self, chunks: &mut Chunks) {
        self.merge_into(chunks);
        self.unsaved.clear();
    }

    fn steps(&self) -> impl DoubleEndedIterator<Item = (i64, Codes)> {
        let numbered = self.unsaved.iter().enumerate();
        numbered.map(|(index, &codes)| (self.first_step + index as i64, codes))
    }
}

/// The arrivals at which the first vertex would be fully busy.
fn capacity(job: &JobView, assessment: &Assessment) -> Option<f64> {
    let pairs = job.graph.vertices().iter().zip(&assessment.vertices);
    let sources = pairs.filter(|(vertex, _)| vertex.is_source());
    let arrivals: f64 = sources.filter_map(|(_, source)| source.demand).sum();
    let loaded = assessment.vertices.iter().filter_map(|vertex| {
        Some(vertex.capacity? / vertex.demand.filter(|&demand| demand > 0.0)? * arrivals)
    });
    loaded.reduce(f64::min)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::series::Series;

    const START_S: i64 = 1_800_000_000;
    const DAY_S: i64 = 86_400;

    /// Records a poll every `every` seconds, whose arrivals are the minutes since the start.
    fn recorded(seconds: std::ops::Range<i64>, every: usize, stored: &mut Chunks) -> usize {
        let (mut recorder, mut saves) = (Recorder::new(7), 0);
        let mut save = |recorder: &mut Recorder| {
            let kept = |place| Some((place, stored.get(&place)?.clone()));
            let mut chunks = recorder.places().into_iter().filter_map(kept).collect();
            recorder.take(&mut chunks);
            stored.extend(chunks);
            saves += 1;
        };
        for second in seconds.step_by(every) {
            let now = Time::from_secs(START_S + second);
            if recorder.is_due(now) {
                save(&mut recorder);
            }
            let point = Point {
                arrivals: Some((second / 60) as f64),
                slots: Some(12.0),
                ..Point::default()
            };
            recorder.add(point, now);
        }
        save(&mut recorder);
        saves
    }

    fn read(stored: &Chunks, span_s: i64, at_s: i64) -> Series {
        let span = Duration::from_secs(span_s.unsigned_abs());
        Series::read(stored, span, Time::from_secs(START_S + at_s))
    }

    #[test]
    fn a_series_stops_growing_and_keeps_eight_days() {
        let mut stored = Chunks::new();
        let saves = recorded(0..10 * DAY_S, 60, &mut stored);
        assert_eq!(saves, 10 * 144 + 1);
        assert!(stored.values().map(Vec::len).sum::<usize>() < 51_000);

        let all = read(&stored, 30 * DAY_S, 10 * DAY_S - 1);
        assert_eq!(all.step, Duration::from_mins(5));
        assert!(all.points.len() > 8 * 288);
        for (at, point) in all.points {
            let middle = (at.as_millis() / 1000 - START_S) as f64 / 60.0 + 2.0;
            assert!(
                (point.arrivals.unwrap() / middle - 1.0).abs() < 1e-3,
                "{at}"
            );
            assert_eq!((point.slots, point.lag_s), (Some(12.0), None));
        }
        let lately = read(&stored, 3 * 3600, 10 * DAY_S - 1);
        assert_eq!((lately.step.as_secs(), lately.points.len()), (10, 180));
    }

    #[test]
    fn a_young_job_is_read_in_fine_steps_and_an_outage_is_a_gap() {
        let mut stored = Chunks::new();
        recorded(0..100, 1, &mut stored);
        recorded(200..230, 1, &mut stored);
        let series = read(&stored, 8 * DAY_S, 230);
        let seconds = |(at, _): &(Time, Point)| at.as_millis() / 1000 - START_S;
        let times: Vec<_> = series.points.iter().map(seconds).collect();
        assert_eq!(
            times,
            [0, 10, 20, 30, 40, 50, 60, 70, 80, 90, 200, 210, 220]
        );
    }

    #[test]
    fn a_chunk_left_from_an_earlier_round_is_not_read_as_new() {
        let mut stored = Chunks::new();
        recorded(0..DAY_S, 600, &mut stored);
        assert_eq!(read(&stored, 8 * DAY_S, 20 * DAY_S).points, []);
    }

    #[test]
    fn a_clock_that_steps_back_calls_for_a_save() {
        let mut recorder = Recorder::new(0);
        recorder.add(Point::default(), Time::from_secs(START_S + 50));
        assert!(!recorder.is_due(Time::from_secs(START_S + 55)));
        assert!(recorder.is_due(Time::from_secs(START_S + 45)));
    }
}
