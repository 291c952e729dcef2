//! Flink's `flink-conf.yaml`, which looks like YAML and is read line by line.
//!
//! Flink refuses no such file, so neither does this reader. Where Flink would silently misread one
//! of Weir's keys, the key is read as it was meant, with a warning.

use std::sync::Arc;

use super::file::Line;
use super::kind::Kind;
use super::yaml::{self, Shape};
use super::{Concern, Origin, Warning, lookup};

/// Longer paths are no keys of Weir's, and repeating them for each child would take much memory.
const MAX_PARENT_BYTES: usize = 512;

pub(super) fn read(file: &Arc<str>, text: &str, warnings: &mut Vec<Warning>) -> Vec<Line> {
    let mut reader = Reader {
        file,
        warnings,
        lines: Vec::new(),
        parents: Vec::new(),
    };
    for (index, line) in text.replace("\r\n", "\n").split(['\n', '\r']).enumerate() {
        reader.read_line(index + 1, line);
    }
    reader.close_parents(|_| true);
    reader.lines
}

/// A key with nothing after its colon, which later lines may continue.
struct Parent {
    indent: usize,
    key: String,
    number: usize,
    items: Vec<String>,
    has_children: bool,
}

struct Reader<'a> {
    file: &'a Arc<str>,
    warnings: &'a mut Vec<Warning>,
    lines: Vec<Line>,
    parents: Vec<Parent>,
}

impl Reader<'_> {
    fn read_line(&mut self, number: usize, line: &str) {
        let unmarked = line.trim_start_matches('\u{feff}');
        let content = unmarked.trim();
        if content.is_empty() || content.starts_with('#') {
            return;
        }
        let indent = unmarked.len() - unmarked.trim_start().len();
        if let Some(item) = content.strip_prefix("- ")
            && let Some(parent) = self.parents.last_mut()
        {
            let item = item.trim();
            parent.items.push(
                unquoted(item).unwrap_or_else(|| without_comment(&parent.key, item).to_owned()),
            );
            return;
        }
        self.close_parents(|parent| parent.indent >= indent);

        let Some((written, separator, rest)) = split(content) else {
            let word = content.split_whitespace().next().unwrap_or_default();
            let concern = Concern::NoEffect("the line is not of the form `key: value`".to_owned());
            return self.warn(number, word, concern);
        };
        let own = written.trim_matches(['"', '\'']);
        let key = self.full_key(own);
        let quoted = unquoted(rest);
        let plain = without_comment(&key, rest);
        if plain.is_empty() {
            self.parents.push(Parent {
                indent,
                key,
                number,
                items: Vec::new(),
                has_children: false,
            });
            return;
        }

        let misreading = if unmarked.len() < line.len() {
            Some("takes the byte order mark for part of the key")
        } else if separator != ": " {
            Some("skips a line that lacks a colon and a space after the key")
        } else if key != own {
            Some("ignores nesting in flink-conf.yaml")
        } else if own != written || quoted.is_some() {
            Some("keeps the quotes in flink-conf.yaml")
        } else if plain.contains('#') {
            Some("cuts the line at its `#`")
        } else {
            None
        };
        match inline_map(self.file, &key, plain) {
            Some(pairs) => {
                for (inner, value) in pairs {
                    self.add(
                        number,
                        format!("{key}.{inner}"),
                        value,
                        Some("ignores nesting in flink-conf.yaml"),
                    );
                }
            }
            None => self.add(
                number,
                key,
                quoted.unwrap_or_else(|| plain.to_owned()),
                misreading,
            ),
        }
    }

    /// The key under its parents, unless it is one of Weir's that is only indented by accident.
    fn full_key(&mut self, own: &str) -> String {
        let Some(parent) = self
            .parents
            .last_mut()
            .filter(|parent| parent.key.len() <= MAX_PARENT_BYTES)
        else {
            return own.to_owned();
        };
        let nested = format!("{}.{own}", parent.key);
        let in_rule = parent.key.starts_with(lookup::RULES);
        if !in_rule && lookup::kind_of(&nested).is_none() && !lookup::is_foreign(own) {
            return own.to_owned();
        }
        parent.has_children = true;
        nested
    }

    fn close_parents(&mut self, ends: impl Fn(&Parent) -> bool) {
        while let Some(parent) = self.parents.pop_if(|parent| ends(parent)) {
            if !parent.items.is_empty() {
                let list = yaml::flow_list(parent.items.iter().map(|item| yaml::flow_scalar(item)));
                self.add(
                    parent.number,
                    parent.key,
                    list,
                    Some("skips the items of a list in flink-conf.yaml"),
                );
            } else if !parent.has_children {
                self.warn(
                    parent.number,
                    &parent.key,
                    Concern::NoEffect("it has no value".to_owned()),
                );
            }
        }
    }

    fn add(&mut self, number: usize, key: String, value: String, misreading: Option<&'static str>) {
        // Flink never reads `weir.` keys, so it cannot misread them.
        if let Some(why) = misreading.filter(|_| !key.starts_with("weir.")) {
            self.warn(number, &key, Concern::FlinkMisreads(why));
        }
        self.lines.push(Line { key, value, number });
    }

    fn warn(&mut self, line: usize, key: &str, concern: Concern) {
        if !lookup::is_foreign(key) {
            let origin = Origin::File {
                name: Arc::clone(self.file),
                line,
            };
            self.warnings.push(Warning::new(&origin, key, concern));
        }
    }
}

/// Splits a line into key, separator and the rest.
fn split(content: &str) -> Option<(&str, &'static str, &str)> {
    let code = content.split('#').next().unwrap_or_default();
    let at = |separator: &'static str| {
        let key = &code[..code.find(separator)?];
        Some((
            key.trim(),
            separator,
            content[key.len() + separator.len()..].trim(),
        ))
    };
    let is_one_word =
        |(key, ..): &(&str, &str, &str)| !key.is_empty() && !key.contains([' ', '\t', '=']);
    // Flink skips the other forms. They count only for Weir's keys and for parents, since any other
    // such line may be the tail of a secret, and its front must not be shown as a key.
    let is_meant = |parts: &(&str, &str, &str)| {
        let (key, separator, rest) = *parts;
        let is_parent = separator == ":" && (rest.is_empty() || rest.starts_with('#'));
        is_one_word(parts) && (is_parent || !lookup::is_foreign(key.trim_matches(['"', '\''])))
    };
    at(": ")
        .filter(is_one_word)
        .or_else(|| at(":").filter(is_meant))
        .or_else(|| at("=").filter(is_meant))
}

/// The text inside quotes, if `value` is one quoted string and at most a comment.
fn unquoted(value: &str) -> Option<String> {
    let node = value
        .starts_with(['"', '\''])
        .then(|| yaml::parse_fragment(value))??;
    node.text().map(str::to_owned)
}

/// As in Flink, any `#` starts a comment, but for the one in a cron expression's `6#3`.
fn without_comment<'a>(key: &str, value: &'a str) -> &'a str {
    let in_cron = |index: usize| {
        lookup::kind_of(key) == Some(Kind::Periods)
            && value[..index].ends_with(|c: char| c.is_ascii_alphanumeric())
            && value[index + 1..].starts_with(|c: char| c.is_ascii_digit())
    };
    let comment = value
        .match_indices('#')
        .map(|(index, _)| index)
        .find(|&index| !in_cron(index));
    value[..comment.unwrap_or(value.len())].trim_end()
}

/// The flat pairs of `{a: 1, b: {c: 2}}`, if it holds any of Weir's keys.
fn inline_map(file: &Arc<str>, key: &str, value: &str) -> Option<Vec<(String, String)>> {
    let node = (value.starts_with('{') && key.len() <= MAX_PARENT_BYTES)
        .then(|| yaml::parse_fragment(value))??;
    let Shape::Map(fields) = &node.shape else {
        return None;
    };
    let flat = yaml::flatten(file, fields).ok()?;
    flat.iter()
        .any(|field| !lookup::is_foreign(&format!("{key}.{}", field.key)))
        .then(|| {
            flat.iter()
                .map(|field| (field.key.to_string(), field.value.to_text()))
                .collect()
        })
}
