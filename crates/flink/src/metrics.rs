//! Flink's metric endpoints, which answer from a cache.

use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};
use weir_core::id::{FlinkJobId, VertexId};
use weir_core::observation::Skew;

use crate::error::Error;
use crate::http::Http;

pub(crate) const BUSY: &str = "accumulateBusyTimeMs";
pub(crate) const BACKPRESSURED: &str = "accumulateBackPressuredTimeMs";
pub(crate) const IDLE: &str = "accumulateIdleTimeMs";
pub(crate) const RECORDS_OUT: &str = "numRecordsOut";

/// One metric over all subtasks of a vertex.
#[derive(Debug, Deserialize)]
pub(crate) struct Aggregate {
    pub(crate) id: String,
    #[serde(default, deserialize_with = "figure")]
    pub(crate) sum: Option<f64>,
    #[serde(default, deserialize_with = "figure")]
    pub(crate) avg: Option<f64>,
    #[serde(default, deserialize_with = "figure")]
    pub(crate) max: Option<f64>,
}

impl Aggregate {
    /// Whether exactly this many subtasks reported it, as far as the figures tell.
    pub(crate) fn covers(&self, subtasks: u32) -> bool {
        match (self.sum, self.avg) {
            (Some(sum), Some(avg)) if avg > 0.0 => (sum / avg).round() == f64::from(subtasks),
            _ => true,
        }
    }

    pub(crate) fn skew(&self) -> Option<Skew> {
        Some(Skew {
            busiest_ms: self.max?,
            average_ms: self.avg?,
        })
    }
}

/// Reads a number, which Flink may also give as the text `"NaN"`.
pub(crate) fn figure<'de, D: Deserializer<'de>>(input: D) -> Result<Option<f64>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Figure {
        Number(f64),
        Other(IgnoredAny),
    }
    Ok(match Figure::deserialize(input)? {
        Figure::Number(number) => Some(number),
        Figure::Other(_) => None,
    })
}

/// The named metrics of a vertex: none at all if one name is unknown. With no names, every name
/// that the vertex has, without values.
pub(crate) async fn of_vertex(
    http: &Http,
    run: &FlinkJobId,
    vertex: &VertexId,
    names: &[&str],
) -> Result<Vec<Aggregate>, Error> {
    let (run, vertex) = (run.as_str(), vertex.as_str());
    let path = ["jobs", run, "vertices", vertex, "subtasks", "metrics"];
    let list = names.join(",");
    let query = (!names.is_empty()).then_some(("get", list.as_str()));
    Ok(http.ask(&path, query.as_slice()).await??)
}

pub(crate) async fn of_job(
    http: &Http,
    run: &FlinkJobId,
    name: &str,
) -> Result<Option<String>, Error> {
    #[derive(Deserialize)]
    struct Metric {
        value: Option<String>,
    }
    let path = ["jobs", run.as_str(), "metrics"];
    let mut metrics: Vec<Metric> = http.ask(&path, &[("get", name)]).await??;
    Ok(metrics.pop().and_then(|metric| metric.value))
}
