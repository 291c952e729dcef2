//! Names that must not be mixed up.

use std::borrow::Borrow;
use std::fmt;

use serde::{Deserialize, Serialize};

macro_rules! text_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(String);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl From<String> for $name {
            fn from(text: String) -> Self {
                Self(text)
            }
        }

        impl From<&str> for $name {
            fn from(text: &str) -> Self {
                Self(text.to_owned())
            }
        }

        impl Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

text_id! {
    /// The name of a cluster. It never holds a `/`.
    ClusterId
}

text_id! {
    /// One vertex of a job graph. For Flink, 32 hex digits that survive a resubmission.
    VertexId
}

text_id! {
    /// Flink's id for one run of a job: 32 hex digits.
    FlinkJobId
}

text_id! {
    /// Weir's id for a job, `cluster/name`. It outlives the job's Flink ids.
    JobId
}

impl JobId {
    pub fn new(cluster: &ClusterId, name: &str) -> Self {
        Self(format!("{cluster}/{name}"))
    }

    pub fn cluster(&self) -> ClusterId {
        self.0.split('/').next().unwrap_or_default().into()
    }
}
