//! The file that describes a job.

mod fields;
mod flink;
mod workers;

use std::collections::BTreeMap;
use std::sync::Arc;

use fields::Fields;
pub use flink::FlinkJob;
pub(crate) use flink::MAX_PARALLELISM;

use crate::config::yaml::{self, Shape};
use crate::config::{self, ConfigError, ConfigFile, Keys, Origin, Warning};

pub const MAX_NAME_BYTES: usize = 256;
/// Flink itself takes 100 MB unless `rest.server.max-content-length` is raised.
pub const MAX_JAR_BYTES: u64 = 1 << 30;

#[derive(Clone, Debug, PartialEq)]
pub struct JobFile {
    pub name: String,
    /// Weir's settings for the job. [`config::WeirConfig::for_job`] checks their values.
    pub config: Keys,
    /// Where each key of `config` stands in the file.
    pub origins: BTreeMap<String, Origin>,
    pub runtime: Runtime,
    /// Keys that stand in the wrong part of the file.
    pub warnings: Vec<Warning>,
}

/// What runs the job.
#[derive(Clone, Debug, PartialEq)]
pub enum Runtime {
    Flink(FlinkJob),
    /// Directories are relative to the job file.
    Workers(crate::workers::Spec),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NameError {
    #[error("a name cannot be empty")]
    Empty,
    #[error("a name has at most {MAX_NAME_BYTES} bytes, and this one has {0}")]
    TooLong(usize),
    #[error("a name cannot hold a control character, such as a tab or a line break")]
    ControlCharacter,
}

pub fn check_name(name: &str) -> Result<(), NameError> {
    if name.trim().is_empty() {
        Err(NameError::Empty)
    } else if name.len() > MAX_NAME_BYTES {
        Err(NameError::TooLong(name.len()))
    } else if name.contains(char::is_control) {
        Err(NameError::ControlCharacter)
    } else {
        Ok(())
    }
}

impl JobFile {
    /// `file_name` is for messages.
    pub fn parse(file_name: &str, text: &str) -> Result<Self, ConfigError> {
        let file: Arc<str> = file_name.into();
        let root = yaml::parse(&file, text)?;
        let fields = Fields::of(
            &file,
            "a job file",
            &root,
            &["name", "config", "flink", "vertices", "edges"],
        )?;

        let name = fields.required("name", Fields::text)?;
        check_name(&name).map_err(|error| fields.error("name", error.to_string()))?;

        let (mut config, mut warnings) = (Keys::new(), Vec::new());
        let settings = fields.flat("config")?;
        let origins: BTreeMap<_, _> = settings
            .iter()
            .map(|field| {
                let origin = Origin::File {
                    name: Arc::clone(&file),
                    line: field.line,
                };
                (config::canonical_key(&field.key).to_owned(), origin)
            })
            .collect();
        let written = settings
            .iter()
            .map(|field| (field.key.to_string(), field.value.to_text()));
        for foreign in config::update_job_keys(&mut config, &written.collect(), &[]) {
            let why = "it is not a setting of Weir's; Flink's own go under `flink.configuration`";
            let origin = origins.get(&foreign.key).unwrap_or(&foreign.origin);
            warnings.push(Warning::no_effect(origin, &foreign.key, why));
        }

        let for_workers = fields.node("vertices")?.or(fields.node("edges")?);
        let runtime = match (fields.node("flink")?, for_workers) {
            (Some(flink), None) => Runtime::Flink(FlinkJob::read(&file, flink, &mut warnings)?),
            (None, Some(_)) => Runtime::Workers(workers::read(&file, &fields)?),
            _ => {
                let problem = "a job file needs `flink`, or else `vertices` and their `edges`";
                return Err(fields.error("flink", problem.to_owned()));
            }
        };
        Ok(Self {
            name,
            config,
            origins,
            runtime,
            warnings,
        })
    }

    /// Whether a file is meant as a job file, and not as a configuration file.
    pub fn is_job_file(file_name: &str, text: &str) -> bool {
        let root = yaml::parse(&file_name.into(), text).map(|root| root.shape);
        let Ok(Shape::Map(fields)) = root else {
            return false;
        };
        let has = |name: &str| fields.iter().any(|field| &*field.key == name);
        // Flink's own files may hold any key.
        if ConfigFile::is_legacy(file_name) || file_name.ends_with("config.yaml") {
            has("name") && (has("flink") || has("vertices"))
        } else {
            has("name") || has("flink")
        }
    }
}
