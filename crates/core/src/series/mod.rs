//! A job's traffic and size over time, for charts and backtests. No decision rests on it.
//!
//! A series is two rings of chunks, a fine one and a coarse one. A new chunk takes the place of
//! the oldest, so a job's series stops growing without anything being deleted.

mod recorder;

use std::collections::BTreeMap;
use std::time::Duration;

pub use recorder::Recorder;

use crate::coded;
use crate::time::Time;

/// Three hours, and the chunk being filled.
const FINE: Ring = Ring {
    step_s: 10,
    chunks: 19,
    first_place: 0,
};
/// Eight days and a bit, so that a whole week has a day before it to learn from.
const COARSE: Ring = Ring {
    step_s: 300,
    chunks: 40,
    first_place: FINE.chunks,
};
const POINTS_A_CHUNK: i64 = 60;

const FIELDS: usize = 7;
type Codes = [u16; FIELDS];

/// Chunks by their place in the rings.
pub type Chunks = BTreeMap<u8, Vec<u8>>;

/// The means over one step. What was not measured is absent.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Point {
    /// Records a second that arrived at the sources, read or not.
    pub arrivals: Option<f64>,
    /// The arrivals that the job could keep up with.
    pub capacity: Option<f64>,
    /// The arrivals that the autoscaler expected.
    pub forecast: Option<f64>,
    pub lag_s: Option<f64>,
    pub backlog: Option<f64>,
    pub slots: Option<f64>,
    /// The sum of the vertices' parallelism.
    pub tasks: Option<f64>,
}

impl Point {
    fn fields(self) -> [Option<f64>; FIELDS] {
        [
            self.arrivals,
            self.capacity,
            self.forecast,
            self.lag_s,
            self.backlog,
            self.slots,
            self.tasks,
        ]
    }

    fn of(
        [arrivals, capacity, forecast, lag_s, backlog, slots, tasks]: [Option<f64>; FIELDS],
    ) -> Self {
        Self {
            arrivals,
            capacity,
            forecast,
            lag_s,
            backlog,
            slots,
            tasks,
        }
    }

    fn encode(self) -> Codes {
        self.fields().map(coded::encode)
    }

    fn decode(codes: Codes) -> Self {
        Self::of(codes.map(coded::decode_round))
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Mean([(f32, f32); FIELDS]);

impl Mean {
    fn add(&mut self, point: Point) {
        for ((sum, count), value) in self.0.iter_mut().zip(point.fields()) {
            if let Some(value) = value {
                *sum += value as f32;
                *count += 1.0;
            }
        }
    }

    fn encode(self) -> Codes {
        let mean = |(sum, count): (f32, f32)| (count > 0.0).then(|| f64::from(sum / count));
        Point::of(self.0.map(mean)).encode()
    }
}

#[derive(Clone, Copy)]
struct Ring {
    step_s: i64,
    chunks: i64,
    first_place: i64,
}

/// A chunk is its number, and then its points.
const NUMBER_BYTES: usize = size_of::<i64>();
const POINT_BYTES: usize = size_of::<Codes>();
pub const CHUNK_BYTES: usize = NUMBER_BYTES + POINTS_A_CHUNK as usize * POINT_BYTES;

impl Ring {
    fn step_at(self, time: Time) -> i64 {
        time.as_millis().div_euclid(self.step_s * 1000)
    }

    /// The place of a step's chunk, the chunk's number, and the step's offset in it.
    fn locate(self, step: i64) -> (u8, [u8; NUMBER_BYTES], usize) {
        let number = step.div_euclid(POINTS_A_CHUNK);
        let place = self.first_place + number.rem_euclid(self.chunks);
        let offset = NUMBER_BYTES + step.rem_euclid(POINTS_A_CHUNK) as usize * POINT_BYTES;
        (place as u8, number.to_le_bytes(), offset)
    }

    fn get(self, chunks: &Chunks, step: i64) -> Option<Point> {
        let (place, number, offset) = self.locate(step);
        let chunk = chunks.get(&place).filter(|chunk| is_chunk(chunk, number))?;
        let (pairs, _) = chunk[offset..].as_chunks();
        let codes: Codes = std::array::from_fn(|field| u16::from_le_bytes(pairs[field]));
        (codes != Codes::default()).then(|| Point::decode(codes))
    }

    fn set(self, chunks: &mut Chunks, step: i64, codes: Codes) {
        let (place, number, offset) = self.locate(step);
        let chunk = chunks.entry(place).or_default();
        if !is_chunk(chunk, number) {
            *chunk = number.to_vec();
            chunk.resize(CHUNK_BYTES, 0);
        }
        chunk[offset..][..POINT_BYTES].copy_from_slice(codes.map(u16::to_le_bytes).as_flattened());
    }

    /// How far back it is sure to reach.
    fn span(self) -> Duration {
        Duration::from_secs((self.step_s * POINTS_A_CHUNK * (self.chunks - 1)).unsigned_abs())
    }

    fn read(self, chunks: &Chunks, span: Duration, now: Time) -> Series {
        let steps = self.step_at(now - span.min(self.span()))..=self.step_at(now);
        let point = |step| Some((Time::from_secs(step * self.step_s), self.get(chunks, step)?));
        Series {
            step: Duration::from_secs(self.step_s.unsigned_abs()),
            points: steps.filter_map(point).collect(),
        }
    }
}

fn is_chunk(chunk: &[u8], number: [u8; NUMBER_BYTES]) -> bool {
    chunk.len() == CHUNK_BYTES && chunk.starts_with(&number)
}

#[derive(Clone, Debug, PartialEq)]
pub struct Series {
    pub step: Duration,
    /// By the start of their step, oldest first. Steps without a poll are left out.
    pub points: Vec<(Time, Point)>,
}

impl Series {
    /// The last `span`, in the finest steps that hold all that was recorded of it.
    pub fn read(chunks: &Chunks, span: Duration, now: Time) -> Self {
        let coarse = COARSE.read(chunks, span, now);
        let is_young = |(first, _): &(Time, Point)| *first >= now - FINE.span();
        if span <= FINE.span() || coarse.points.first().is_none_or(is_young) {
            FINE.read(chunks, span, now)
        } else {
            coarse
        }
    }
}
