//! Times, durations, maps and enums on the wire.

use std::collections::BTreeMap;
use std::time::Duration;

use weir_core::graph::Parallelism;
use weir_core::time::{Time, millis};

/// The last millisecond of the year 9999, where protobuf's timestamps end.
const LAST_MILLIS: i64 = 253_402_300_799_999;
/// Ten thousand years, where its durations do.
const LONGEST_MILLIS: i64 = 315_576_000_000_000;

/// A message that decodes but makes no sense.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub String);

pub fn required<T>(field: Option<T>, name: &str) -> Result<T, Invalid> {
    field.ok_or_else(|| Invalid(format!("`{name}` is required")))
}

pub fn timestamp(time: Time) -> prost_types::Timestamp {
    let millis = time.as_millis().clamp(0, LAST_MILLIS);
    prost_types::Timestamp {
        seconds: millis / 1000,
        nanos: (millis % 1000) as i32 * 1_000_000,
    }
}

pub fn time(timestamp: Option<prost_types::Timestamp>) -> Time {
    let prost_types::Timestamp { seconds, nanos } = timestamp.unwrap_or_default();
    Time::from_millis(
        seconds
            .saturating_mul(1000)
            .saturating_add(i64::from(nanos / 1_000_000)),
    )
}

pub fn span(duration: Duration) -> prost_types::Duration {
    let millis = millis(duration).min(LONGEST_MILLIS);
    prost_types::Duration {
        seconds: millis / 1000,
        nanos: (millis % 1000) as i32 * 1_000_000,
    }
}

pub fn duration(span: prost_types::Duration) -> Result<Duration, Invalid> {
    Duration::try_from(span).map_err(|error| Invalid(format!("invalid duration: {error}")))
}

pub fn sizes(parallelism: &Parallelism) -> BTreeMap<String, u32> {
    parallelism
        .iter()
        .map(|(vertex, &subtasks)| (vertex.to_string(), subtasks))
        .collect()
}

pub fn parallelism(sizes: BTreeMap<String, u32>) -> Parallelism {
    sizes
        .into_iter()
        .map(|(vertex, subtasks)| (vertex.into(), subtasks))
        .collect()
}

/// Converts both ways between a core enum and the protobuf enum with the same variants.
macro_rules! same_variants {
    ($core:ty, $wire:ty: $($variant:ident),+) => {
        impl From<$core> for $wire {
            fn from(value: $core) -> Self {
                match value {
                    $(<$core>::$variant => Self::$variant,)+
                }
            }
        }

        impl TryFrom<$wire> for $core {
            type Error = $crate::Invalid;

            fn try_from(value: $wire) -> Result<Self, Self::Error> {
                match value {
                    $(<$wire>::$variant => Ok(Self::$variant),)+
                    <$wire>::Unspecified => Err($crate::Invalid(format!("{} is not allowed", value.as_str_name()))),
                }
            }
        }
    };
}
pub(crate) use same_variants;
