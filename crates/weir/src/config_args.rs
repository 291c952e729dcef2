//! `--config` and `--set`, which give the cluster default.

use std::path::{Path, PathBuf};

use weir_core::config::{ConfigFile, WeirConfig};

use crate::{output, text_file};

#[derive(Clone, clap::Args)]
pub(crate) struct ConfigArgs {
    /// Weir's settings, or a Flink config.yaml or flink-conf.yaml that holds them
    #[arg(long, value_name = "FILE")]
    pub(crate) config: Option<PathBuf>,
    /// A setting, which wins over the file
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_value)]
    pub(crate) set: Vec<(String, String)>,
}

pub(crate) fn key_value(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE")?;
    Ok((key.trim().to_owned(), value.trim().to_owned()))
}

impl ConfigArgs {
    pub(crate) fn file(&self) -> anyhow::Result<Option<ConfigFile>> {
        let Some(path) = &self.config else {
            return Ok(None);
        };
        Ok(Some(ConfigFile::parse(
            &path.to_string_lossy(),
            &text_file::read(path)?,
        )?))
    }

    /// Whether `target` means a file, and not a live job.
    pub(crate) fn is_for_a_file(&self, target: &str) -> bool {
        let path = Path::new(target);
        path.exists() && !path.is_dir()
            || path
                .extension()
                .is_some_and(|extension| extension == "yaml" || extension == "yml")
            || self.config.is_some()
            || !self.set.is_empty()
    }

    /// Reads and checks the settings, and prints their warnings.
    pub(crate) fn load(&self, flink_flags: &[String]) -> anyhow::Result<WeirConfig> {
        let config = WeirConfig::new(self.file()?.as_ref(), &self.set, flink_flags)?;
        output::warn(config.warnings());
        Ok(config)
    }
}
