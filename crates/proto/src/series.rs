//! A job's recorded series, and what has been learned about it.

use weir_core::scaling::{Profile, VertexProfile};
use weir_core::series::{Point, Series};
use weir_core::time::Time;

use crate::{Invalid, v1, wire};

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

impl From<Profile> for v1::Profile {
    fn from(profile: Profile) -> Self {
        let vertex = |vertex: VertexProfile| v1::VertexProfile {
            id: vertex.id.to_string(),
            records_in: vertex.records_in,
            records_out: vertex.records_out,
            cost_seconds: vertex.cost_s,
            contention: vertex.contention,
            hot_share: vertex.hot_share,
        };
        Self {
            vertices: profile.vertices.into_iter().map(vertex).collect(),
            downtime: profile.downtime.map(wire::span),
            delay: profile.delay.map(wire::span),
        }
    }
}

impl TryFrom<v1::Profile> for Profile {
    type Error = Invalid;

    fn try_from(profile: v1::Profile) -> Result<Self, Invalid> {
        let vertex = |vertex: v1::VertexProfile| VertexProfile {
            id: vertex.id.into(),
            records_in: vertex.records_in,
            records_out: vertex.records_out,
            cost_s: vertex.cost_seconds,
            contention: vertex.contention,
            hot_share: vertex.hot_share,
        };
        Ok(Self {
            vertices: profile.vertices.into_iter().map(vertex).collect(),
            downtime: profile.downtime.map(wire::duration).transpose()?,
            delay: profile.delay.map(wire::duration).transpose()?,
        })
    }
}
