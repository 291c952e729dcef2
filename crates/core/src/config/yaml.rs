//! YAML as a tree that keeps each scalar's spelling and line.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use granit_parser::{Event, Parser, ScalarStyle, ScanError, Span};

use super::{ConfigError, printable};

/// Aliases and long parent keys can make a small file stand for a vast one.
const MAX_EXPANDED_BYTES: usize = 16 << 20;
const MAX_DEPTH: usize = 64;
/// What a node costs besides its text.
const NODE_BYTES: usize = 16;

#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub line: usize,
    pub shape: Shape,
    /// With aliases expanded.
    bytes: usize,
    depth: usize,
}

#[derive(Clone, Debug)]
pub(crate) enum Shape {
    Null,
    /// Only a `plain` scalar can be a number or a boolean.
    Scalar {
        text: Rc<str>,
        plain: bool,
    },
    List(Rc<[Node]>),
    Map(Rc<[Field]>),
}

#[derive(Clone, Debug)]
pub(crate) struct Field {
    pub key: Rc<str>,
    pub line: usize,
    pub value: Node,
    /// YAML allows it, and Flink does not.
    pub tab_after_colon: bool,
}

impl Node {
    pub(crate) fn text(&self) -> Option<&str> {
        match &self.shape {
            Shape::Scalar { text, .. } => Some(text),
            _ => None,
        }
    }

    /// The items, if this is a list of scalars.
    pub(crate) fn texts(&self) -> Option<Vec<String>> {
        match &self.shape {
            Shape::List(items) => items
                .iter()
                .map(|item| item.text().map(str::to_owned))
                .collect(),
            _ => None,
        }
    }

    /// A scalar's text, or a collection on one line.
    pub(crate) fn to_text(&self) -> String {
        self.text().map_or_else(|| self.to_flow(), str::to_owned)
    }

    fn to_flow(&self) -> String {
        match &self.shape {
            Shape::Null => "null".to_owned(),
            Shape::Scalar { text, .. } => flow_scalar(text),
            Shape::List(items) => flow_list(items.iter().map(Self::to_flow)),
            Shape::Map(fields) => {
                let pair = |field: &Field| {
                    format!("{}: {}", flow_scalar(&field.key), field.value.to_flow())
                };
                format!(
                    "{{{}}}",
                    fields.iter().map(pair).collect::<Vec<_>>().join(", ")
                )
            }
        }
    }
}

pub(super) fn flow_list(items: impl Iterator<Item = String>) -> String {
    format!("[{}]", items.collect::<Vec<_>>().join(", "))
}

/// Quotes a list's item if it would not be read back as itself.
pub(super) fn flow_scalar(text: &str) -> String {
    let plain = text.starts_with(|c: char| c.is_alphanumeric() || "/_.".contains(c))
        && !text.contains([',', '[', ']', '{', '}', '#'])
        && !text.contains(": ")
        && !text.ends_with(':');
    if plain {
        text.to_owned()
    } else {
        format!("'{}'", text.replace('\'', "''"))
    }
}

/// Reads one document. No error repeats a value, since that may be a secret.
pub(crate) fn parse(file: &Arc<str>, text: &str) -> Result<Node, ConfigError> {
    let text = text.trim_start_matches('\u{feff}');
    let mut builder = Builder {
        file,
        text,
        open: Vec::new(),
        anchors: BTreeMap::new(),
        root: None,
    };
    for event in Parser::new_from_str(text) {
        let (event, span) = event.map_err(|error| not_yaml(file, text, &error))?;
        builder.accept(event, span)?;
    }
    Ok(builder.root.unwrap_or(leaf(1, Shape::Null, 0)))
}

fn not_yaml(file: &Arc<str>, text: &str, error: &ScanError) -> ConfigError {
    let line = error.marker().line();
    let mut problem = format!("not valid YAML: {}", error.info());
    // Text pasted from a web page has these, and nobody can see them.
    if let Some(index) = text
        .lines()
        .take(line)
        .position(|line| line.contains(":\u{a0}"))
    {
        problem += &format!("; line {} has a no-break space after a colon", index + 1);
    }
    ConfigError::at_line(file, line, problem)
}

/// Reads a value that stands by itself.
pub(super) fn parse_fragment(text: &str) -> Option<Node> {
    parse(&"".into(), text).ok()
}

/// The fields below `fields` that are not maps, in order, with their keys joined by dots.
pub(crate) fn flatten(file: &Arc<str>, fields: &[Field]) -> Result<Vec<Field>, ConfigError> {
    fn walk(
        prefix: &str,
        tab: bool,
        fields: &[Field],
        flat: &mut Vec<Field>,
        room: &mut usize,
    ) -> Result<(), usize> {
        // What `<<` merges in goes first, so that the map's own keys win.
        let (merged, own): (Vec<_>, Vec<_>) = fields.iter().partition(|field| &*field.key == "<<");
        for field in merged.into_iter().chain(own) {
            let key = format!("{prefix}{}", field.key.trim());
            *room = room.checked_sub(key.len()).ok_or(field.line)?;
            let tab_after_colon = tab || field.tab_after_colon;
            match (&field.value.shape, &*field.key == "<<") {
                (Shape::Map(inner), true) => walk(prefix, tab_after_colon, inner, flat, room)?,
                (Shape::Map(inner), false) => {
                    walk(&format!("{key}."), tab_after_colon, inner, flat, room)?
                }
                (Shape::List(sources), true) => {
                    for source in sources.iter().rev() {
                        if let Shape::Map(inner) = &source.shape {
                            walk(prefix, tab_after_colon, inner, flat, room)?;
                        }
                    }
                }
                _ => flat.push(Field {
                    key: key.into(),
                    tab_after_colon,
                    ..field.clone()
                }),
            }
        }
        Ok(())
    }
    let (mut flat, mut room) = (Vec::new(), MAX_EXPANDED_BYTES);
    walk("", false, fields, &mut flat, &mut room).map_err(|line| too_large(file, line))?;
    Ok(flat)
}

fn too_large(file: &Arc<str>, line: usize) -> ConfigError {
    let problem = format!(
        "the file expands to over {} MiB or {MAX_DEPTH} levels",
        MAX_EXPANDED_BYTES >> 20
    );
    ConfigError::at_line(file, line, problem)
}

fn leaf(line: usize, shape: Shape, text_bytes: usize) -> Node {
    Node {
        line,
        shape,
        bytes: NODE_BYTES + text_bytes,
        depth: 0,
    }
}

/// A collection whose end has not been read yet. A map's children alternate key and value.
struct Open {
    line: usize,
    anchor: usize,
    children: Vec<(Node, Span)>,
}

struct Builder<'a> {
    file: &'a Arc<str>,
    text: &'a str,
    open: Vec<Open>,
    anchors: BTreeMap<usize, Node>,
    root: Option<Node>,
}

impl Builder<'_> {
    fn accept(&mut self, event: Event<'_>, span: Span) -> Result<(), ConfigError> {
        let line = span.start.line();
        let (node, anchor) = match event {
            Event::Scalar {
                value,
                style,
                anchor_id,
                tag,
                ..
            } => {
                let plain = matches!(style, ScalarStyle::Plain { .. })
                    && !tag.is_some_and(|tag| tag.is_yaml_core_schema_tag("str"));
                let shape = match &*value {
                    "" | "~" | "null" | "Null" | "NULL" if plain => Shape::Null,
                    text => Shape::Scalar {
                        text: text.into(),
                        plain,
                    },
                };
                (leaf(line, shape, value.len()), anchor_id)
            }
            Event::Alias { anchor_id, .. } => {
                let node = self.anchors.get(&anchor_id).cloned();
                (
                    node.ok_or_else(|| self.error(line, "an alias stands inside its own anchor"))?,
                    0,
                )
            }
            Event::SequenceStart { anchor_id, .. } | Event::MappingStart { anchor_id, .. } => {
                self.open.push(Open {
                    line,
                    anchor: anchor_id,
                    children: Vec::new(),
                });
                return Ok(());
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let Some(open) = self.open.pop() else {
                    return Ok(());
                };
                (
                    self.close(&open, matches!(event, Event::MappingEnd { .. }))?,
                    open.anchor,
                )
            }
            Event::DocumentStart { .. } if self.root.is_some() => {
                return Err(self.error(
                    line,
                    "a second document starts here, and the file must hold only one",
                ));
            }
            _ => return Ok(()),
        };
        if anchor != 0 {
            self.anchors.insert(anchor, node.clone());
        }
        match self.open.last_mut() {
            Some(parent) => parent.children.push((node, span)),
            None => self.root = Some(node),
        }
        Ok(())
    }

    fn close(&self, open: &Open, is_map: bool) -> Result<Node, ConfigError> {
        let children = open.children.iter().map(|(node, _)| node);
        let bytes = children
            .clone()
            .fold(NODE_BYTES, |sum, node| sum.saturating_add(node.bytes));
        let depth = 1 + children.clone().map(|node| node.depth).max().unwrap_or(0);
        if bytes > MAX_EXPANDED_BYTES || depth > MAX_DEPTH {
            return Err(too_large(self.file, open.line));
        }
        let shape = if is_map {
            Shape::Map(self.fields(&open.children)?.into())
        } else {
            Shape::List(children.cloned().collect())
        };
        Ok(Node {
            line: open.line,
            shape,
            bytes,
            depth,
        })
    }

    fn fields(&self, children: &[(Node, Span)]) -> Result<Vec<Field>, ConfigError> {
        let mut seen = BTreeSet::new();
        let mut fields = Vec::new();
        for [(key, span), (value, _)] in children.as_chunks().0 {
            let line = span.start.line();
            let Shape::Scalar { text: key, .. } = &key.shape else {
                return Err(self.error(line, "a key must be text"));
            };
            if !seen.insert(key) {
                return Err(self.error(line, format!("`{}` is given twice", printable(key))));
            }
            let after_key = span.end.byte_offset().and_then(|end| self.text.get(end..));
            fields.push(Field {
                key: Rc::clone(key),
                line,
                value: value.clone(),
                tab_after_colon: after_key.is_some_and(|rest| rest.starts_with(":\t")),
            });
        }
        Ok(fields)
    }

    fn error(&self, line: usize, problem: impl Into<String>) -> ConfigError {
        ConfigError::at_line(self.file, line, problem)
    }
}
