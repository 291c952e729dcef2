//! Waiting on conditions.

use std::fmt::Debug;
use std::time::{Duration, Instant};

/// Long enough for a loaded machine. Only a failing test waits this long.
pub const DEADLINE: Duration = Duration::from_secs(180);
const BETWEEN_TRIES: Duration = Duration::from_millis(250);

/// What a condition returns: a `bool`, an `Option` or a `Result`.
pub trait Outcome {
    type Value;

    /// The value, or what to show if the condition never holds.
    fn met(self) -> Result<Self::Value, String>;
}

impl Outcome for bool {
    type Value = ();

    fn met(self) -> Result<(), String> {
        self.then_some(()).ok_or_else(|| "false".to_owned())
    }
}

impl<T> Outcome for Option<T> {
    type Value = T;

    fn met(self) -> Result<T, String> {
        self.ok_or_else(|| "nothing".to_owned())
    }
}

impl<T, E: Debug> Outcome for Result<T, E> {
    type Value = T;

    fn met(self) -> Result<T, String> {
        self.map_err(|error| format!("{error:#?}"))
    }
}

/// Tries the condition until it holds, and panics with its last outcome after [`DEADLINE`].
pub async fn eventually<O: Outcome>(
    description: &str,
    mut condition: impl AsyncFnMut() -> O,
) -> O::Value {
    let start = Instant::now();
    loop {
        match condition().await.met() {
            Ok(value) => return value,
            Err(last) if start.elapsed() > DEADLINE => {
                panic!("waited {DEADLINE:?} until {description}; last saw {last}")
            }
            Err(_) => tokio::time::sleep(BETWEEN_TRIES).await,
        }
    }
}
