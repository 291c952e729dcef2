//! A configuration file as flat keys.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::layer::Written;
use super::{ConfigError, Keys, Origin, Warning, legacy, lookup, standard};

#[derive(Clone, Debug)]
pub(super) struct Line {
    pub key: String,
    pub value: String,
    pub number: usize,
}

/// Holds only the values of Weir's own keys. The others, which may be secrets, end in the parser.
#[derive(Clone, Debug)]
pub struct ConfigFile {
    name: Arc<str>,
    /// In the file's order, with each key once.
    lines: Vec<Line>,
    warnings: Vec<Warning>,
}

impl ConfigFile {
    /// As in Flink, the name decides the format: `flink-conf.yaml` is the legacy one, and any other
    /// is YAML 1.2. `file_name` may be a path. Values are checked by [`super::WeirConfig::new`].
    pub fn parse(file_name: &str, text: &str) -> Result<Self, ConfigError> {
        let name: Arc<str> = file_name.into();
        let mut warnings = Vec::new();
        let all = if Self::is_legacy(file_name) {
            legacy::read(&name, text, &mut warnings)
        } else {
            standard::read(&name, text)?
        };

        let (mut lines, mut places) = (Vec::<Line>::new(), BTreeMap::new());
        for mut line in all {
            line.value = lookup::kept_value(&line.key, &line.value).to_owned();
            let place = *places.entry(line.key.clone()).or_insert(lines.len());
            let Some(earlier) = lines.get_mut(place) else {
                lines.push(line);
                continue;
            };
            if earlier.value != line.value && !lookup::is_foreign(&line.key) {
                let origin = Origin::File {
                    name: Arc::clone(&name),
                    line: earlier.number,
                };
                warnings.push(Warning::no_effect(
                    &origin,
                    &line.key,
                    format!("line {} sets it again", line.number),
                ));
            }
            *earlier = line;
        }
        Ok(Self {
            name,
            lines,
            warnings,
        })
    }

    /// Whether a file of this name or path has the legacy format.
    pub fn is_legacy(file_name: &str) -> bool {
        file_name.rsplit(['/', '\\']).next() == Some("flink-conf.yaml")
    }

    /// Every key as it is spelt in the file. A value that may be a secret is `******`.
    pub fn keys(&self) -> Keys {
        let shown = |line: &Line| {
            (
                line.key.clone(),
                lookup::shown_value(&line.key, &line.value),
            )
        };
        self.lines.iter().map(shown).collect()
    }

    /// Warnings about the file's form. [`super::WeirConfig::warnings`] includes them.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    pub(super) fn written(&self) -> impl Iterator<Item = Written<'_>> {
        self.lines.iter().map(|line| {
            let origin = Origin::File {
                name: Arc::clone(&self.name),
                line: line.number,
            };
            Written::new(&line.key, &line.value, origin)
        })
    }
}
