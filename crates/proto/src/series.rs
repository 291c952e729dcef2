//! A job's recorded series.

use weir_core::series::{Point, Series};
use weir_core::time::Time;

use crate::{v1, wire};

impl From<Series> for v1::Series {
    fn from(series: Series) -> Self {
        let narrow = |value: Option<f64>| value.map(|value| value as f32);
        let point = |(at, point): (Time, Point)| v1::Point {
            time: Some(wire::timestamp(at)),
            arrivals: narrow(point.arrivals),
            capacity: narrow(point.capacity),
            forecast: narrow(point.forecast),
            lag_seconds: narrow(point.lag_s),
            backlog: narrow(point.backlog),
            slots: narrow(point.slots),
            tasks: narrow(point.tasks),
        };
        Self {
            step: Some(wire::span(series.step)),
            points: series.points.into_iter().map(point).collect(),
        }
    }
}
