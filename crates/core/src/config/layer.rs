//! The known keys of one place, such as a file or a job, under their current names.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::kind::{FromValue, Value};
use super::lookup::{self, Known, Meaning};
use super::table::{self, Group};
use super::{Concern, ConfigError, Entry, Keys, Origin, Warning};

/// A key and its value as somebody wrote them.
#[derive(Clone, Debug)]
pub(super) struct Written<'a> {
    pub key: &'a str,
    pub value: &'a str,
    pub origin: Origin,
}

impl<'a> Written<'a> {
    pub(super) fn new(key: &'a str, value: &'a str, origin: Origin) -> Self {
        Self {
            key: key.trim(),
            value: value.trim(),
            origin,
        }
    }

    pub(super) fn all(keys: &'a Keys, origin: Origin) -> impl Iterator<Item = Self> {
        keys.iter()
            .map(move |(key, value)| Self::new(key, value, origin.clone()))
    }

    pub(super) fn invalid(&self, problem: impl Into<String>) -> ConfigError {
        ConfigError::invalid(&self.origin, self.key, self.value, problem)
    }

    pub(super) fn warning(&self, concern: Concern) -> Warning {
        Warning::new(&self.origin, self.key, concern)
    }

    pub(super) fn entry(&self) -> Entry {
        Entry::new(
            self.key,
            &lookup::shown_value(self.key, self.value),
            &self.origin,
        )
    }
}

#[derive(Debug)]
pub(super) struct Setting {
    pub known: Known,
    spelling: String,
    pub text: String,
    pub origin: Origin,
    /// A bad value is an error only once it is needed: Flink reads no other strategy's keys.
    value: Result<Value, String>,
}

impl Setting {
    pub(super) fn invalid(&self, problem: impl Into<String>) -> ConfigError {
        ConfigError::invalid(&self.origin, &self.spelling, &self.text, problem)
    }

    pub(super) fn no_effect(&self, why: impl Into<String>) -> Warning {
        Warning::no_effect(&self.origin, &self.spelling, why)
    }

    /// The value, in or out of range.
    pub(super) fn parsed(&self) -> Result<&Value, ConfigError> {
        self.value.as_ref().map_err(|problem| self.invalid(problem))
    }

    fn checked(&self) -> Result<&Value, ConfigError> {
        let (kind, value) = (self.known.key.kind, self.parsed()?);
        if kind.admits(value) {
            Ok(value)
        } else {
            Err(self.invalid(kind.expectation()))
        }
    }
}

/// Whose keys a layer holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Owner {
    Process,
    Job,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Layer(BTreeMap<&'static str, Arc<Setting>>);

impl Layer {
    pub(super) fn read<'a>(
        keys: impl IntoIterator<Item = Written<'a>>,
        owner: Owner,
        warnings: &mut Vec<Warning>,
    ) -> Self {
        let mut layer = Self::default();
        for written in keys {
            let concern = match lookup::meaning(written.key) {
                Meaning::Known(Known {
                    group: Group::Process | Group::Named,
                    ..
                }) if owner == Owner::Job => {
                    Concern::NoEffect("it is a setting of Weir as a whole, not of a job".to_owned())
                }
                Meaning::Known(known) => {
                    warnings.extend(layer.insert(known, written));
                    continue;
                }
                Meaning::Foreign => continue,
                Meaning::Unsupported | Meaning::Plugin => Concern::Unsupported,
                Meaning::Unknown => Concern::Unknown,
            };
            warnings.push(written.warning(concern));
        }
        layer
    }

    /// Returns a warning if two spellings of the key disagree.
    fn insert(&mut self, known: Known, written: Written<'_>) -> Option<Warning> {
        let new = Arc::new(Setting {
            known,
            spelling: written.key.to_owned(),
            text: written.value.to_owned(),
            origin: written.origin,
            value: known.key.kind.parse(written.value),
        });
        let old = self.0.insert(known.key.name, Arc::clone(&new))?;
        let (winner, loser) = if old.known.rank < known.rank {
            (old, new)
        } else {
            (new, old)
        };
        let warning = (winner.text != loser.text).then(|| {
            loser.no_effect(format!(
                "`{}` ({}) overrides it",
                winner.spelling, winner.origin
            ))
        });
        self.0.insert(known.key.name, winner);
        warning
    }

    /// Lays `upper` over this layer, key by key.
    pub(super) fn cover(&mut self, upper: &Self) {
        self.0.extend(
            upper
                .0
                .iter()
                .map(|(name, setting)| (*name, Arc::clone(setting))),
        );
    }

    pub(super) fn setting(&self, name: &str) -> Option<&Setting> {
        debug_assert!(
            table::all().any(|(_, key)| key.name == name),
            "{name} is not in the table"
        );
        self.0.get(name).map(Arc::as_ref)
    }

    pub(super) fn group(&self, group: Group) -> impl Iterator<Item = &Setting> {
        self.0
            .values()
            .map(Arc::as_ref)
            .filter(move |setting| setting.known.group == group)
    }

    pub(super) fn get<T: FromValue>(&self, name: &str) -> Result<Option<T>, ConfigError> {
        let value = self.setting(name).map(Setting::checked).transpose()?;
        Ok(value.and_then(T::from_value))
    }

    /// Overwrites `field` if the key is set.
    pub(super) fn fill<T: FromValue>(&self, name: &str, field: &mut T) -> Result<(), ConfigError> {
        if let Some(value) = self.get(name)? {
            *field = value;
        }
        Ok(())
    }

    /// An error for keys whose values conflict. It blames the first of `names` that a job set, or
    /// else the first that is set at all: the defaults agree with each other.
    pub(super) fn conflict(&self, names: &[&str], problem: String) -> ConfigError {
        let set = names.iter().filter_map(|name| self.setting(name));
        match set.min_by_key(|setting| setting.origin != Origin::Job) {
            Some(setting) => setting.invalid(problem),
            None => ConfigError::Malformed {
                origin: Origin::Default,
                problem,
            },
        }
    }

    /// Every key of a group, with its default where it is not set.
    pub(super) fn entries(&self, group: Group) -> impl Iterator<Item = Entry> {
        let keys = table::all().filter(move |(of, _)| *of == group);
        keys.map(|(_, key)| match self.setting(key.name) {
            Some(setting) => Entry::new(
                key.name,
                &lookup::shown_value(key.name, &setting.text),
                &setting.origin,
            ),
            None => Entry::new(key.name, key.default, &Origin::Default),
        })
    }
}
