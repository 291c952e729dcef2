//! Typed access to one map of a job file.

use std::sync::Arc;

use crate::config::yaml::{self, Field, Node, Shape};
use crate::config::{ConfigError, nearest, printable};

pub(super) struct Fields<'a> {
    file: &'a Arc<str>,
    /// What the map is, for messages.
    what: &'a str,
    line: usize,
    fields: &'a [Field],
}

impl<'a> Fields<'a> {
    /// Refuses anything but a map whose keys are all `allowed`.
    pub(super) fn of(
        file: &'a Arc<str>,
        what: &'a str,
        node: &'a Node,
        allowed: &[&str],
    ) -> Result<Self, ConfigError> {
        let list = || allowed.join("`, `");
        let Shape::Map(fields) = &node.shape else {
            return Err(ConfigError::at_line(
                file,
                node.line,
                format!("{what} is a map with the fields `{}`", list()),
            ));
        };
        if let Some(unknown) = fields.iter().find(|field| !allowed.contains(&&*field.key)) {
            let problem = format!(
                "{what} has no field `{}`; the nearest is `{}` (it takes `{}`)",
                printable(&unknown.key),
                nearest(&unknown.key, allowed).unwrap_or(&""),
                list(),
            );
            return Err(ConfigError::at_line(file, unknown.line, problem));
        }
        Ok(Self {
            file,
            what,
            line: node.line,
            fields,
        })
    }

    fn field(&self, name: &str) -> Option<&'a Field> {
        self.fields.iter().find(|field| &*field.key == name)
    }

    /// An error on the line of the field `name`, or else on the map's.
    pub(super) fn error(&self, name: &str, problem: String) -> ConfigError {
        let line = self.field(name).map_or(self.line, |field| field.line);
        ConfigError::at_line(self.file, line, problem)
    }

    pub(super) fn required<T>(
        &self,
        name: &str,
        read: impl Fn(&Self, &str) -> Result<Option<T>, ConfigError>,
    ) -> Result<T, ConfigError> {
        read(self, name)?.ok_or_else(|| self.error(name, format!("{} needs `{name}`", self.what)))
    }

    /// Reads a field with `read`. A field with no value counts as absent.
    fn read<T>(
        &self,
        name: &str,
        expected: &str,
        read: impl Fn(&'a Node) -> Option<T>,
    ) -> Result<Option<T>, ConfigError> {
        let node = self.field(name).map(|field| &field.value);
        node.filter(|node| !matches!(node.shape, Shape::Null))
            .map(|node| {
                read(node).ok_or_else(|| self.error(name, format!("`{name}` must be {expected}")))
            })
            .transpose()
    }

    pub(super) fn node(&self, name: &str) -> Result<Option<&'a Node>, ConfigError> {
        self.read(name, "present", Some)
    }

    pub(super) fn text(&self, name: &str) -> Result<Option<String>, ConfigError> {
        self.read(name, "text that is not empty", |node| {
            node.text()
                .map(str::trim)
                .filter(|text| !text.is_empty())
                .map(str::to_owned)
        })
    }

    pub(super) fn count(&self, name: &str, max: u32) -> Result<Option<u32>, ConfigError> {
        self.read(name, &format!("a whole number from 1 to {max}"), |node| {
            node.text()?
                .trim()
                .parse()
                .ok()
                .filter(|count| (1..=max).contains(count))
        })
    }

    pub(super) fn texts(&self, name: &str) -> Result<Vec<String>, ConfigError> {
        let expected = "a list of text, such as `[--topic, orders]`; quote an item that is empty, `null` or holds `: `";
        Ok(self.read(name, expected, Node::texts)?.unwrap_or_default())
    }

    /// A map of settings, nested or flat, as fields with dotted keys.
    pub(super) fn flat(&self, name: &str) -> Result<Vec<Field>, ConfigError> {
        let map = self.read(name, "a map of `key: value`", |node| match &node.shape {
            Shape::Map(fields) => Some(&**fields),
            _ => None,
        })?;
        let flat = yaml::flatten(self.file, map.unwrap_or_default())?;
        match flat
            .iter()
            .find(|field| matches!(field.value.shape, Shape::Null))
        {
            Some(empty) => Err(ConfigError::at_line(
                self.file,
                empty.line,
                format!("`{}` has no value", printable(&empty.key)),
            )),
            None => Ok(flat),
        }
    }

    pub(super) fn list(&self, name: &str) -> Result<&'a [Node], ConfigError> {
        let items = self.read(name, "a list", |node| match &node.shape {
            Shape::List(items) => Some(&**items),
            _ => None,
        })?;
        Ok(items.unwrap_or_default())
    }

    /// One of a few words, in any case.
    pub(super) fn choice<T: Copy>(
        &self,
        name: &str,
        choices: &[(&str, T)],
    ) -> Result<Option<T>, ConfigError> {
        let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
        self.read(name, &format!("`{}`", words.join("` or `")), |node| {
            let text = node.text()?.trim();
            let chosen = choices
                .iter()
                .find(|(word, _)| word.eq_ignore_ascii_case(text));
            chosen.map(|(_, value)| *value)
        })
    }
}
