//! Parses YAML and JSON into trees.
//!
//! The trees are built from the events of serde-saphyr's parser, because its deserializer does not read
//! scalars as kubectl does: to it, the commit hash `12e4567` is infinity and `oFF` is a boolean.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use serde_json::value::RawValue;
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle, ScanError};

use super::scalar;
use super::tree::{Content, Field, Span, Tree};

const MAX_DEPTH: usize = 100;

/// How much a file may grow when its aliases are expanded, in approximate bytes of memory.
const MAX_ALIAS_BYTES: usize = 32 << 20;

/// What a value counts towards that limit, apart from its text.
const BYTES_PER_VALUE: usize = 32;

/// The parser's anchor id for a value without an anchor.
const NO_ANCHOR: usize = 0;

/// The fields that may hold a template placeholder without stopping the rest of the file from being checked.
const COUNTS: [&str; 4] = ["replicas", "minReplicas", "maxReplicas", "numOfHosts"];

pub struct Error {
    pub span: Span,
    pub cause: String,
}

/// The documents of a file, without the empty ones.
pub fn documents(text: &str) -> Result<Vec<Rc<Tree>>, Error> {
    let mut builder = Builder::default();
    match split_json_stream(text) {
        Some(values) => {
            for (offset, json) in values {
                builder.parse(offset, json)?;
            }
        }
        None => builder.parse(0, text)?,
    }
    Ok(builder.documents)
}

/// Splits JSON objects or arrays that follow one another, as `jq` writes them, since that is not YAML.
/// Returns each with its offset, or `None` for any other text.
fn split_json_stream(text: &str) -> Option<Vec<(usize, &str)>> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
    let mut values = Vec::new();
    while let Some(value) = stream.next() {
        let json = value.ok()?.get();
        if !json.starts_with(['{', '[']) {
            return None;
        }
        values.push((stream.byte_offset() - json.len(), json));
    }
    Some(values)
}

#[derive(Default)]
struct Builder {
    documents: Vec<Rc<Tree>>,
    /// The lists and maps that have started and not yet ended, outermost first.
    stack: Vec<Collection>,
    anchors: HashMap<usize, (Rc<Tree>, Size)>,
    alias_bytes: usize,
}

/// The size of a tree with its aliases expanded.
#[derive(Clone, Copy)]
struct Size {
    depth: usize,
    bytes: usize,
}

struct Collection {
    span: Span,
    anchor: usize,
    is_map: bool,
    /// In a map, keys and values alternate.
    children: Vec<Rc<Tree>>,
    size: Size,
}

impl Builder {
    /// Parses `text`, which starts at `offset` in its file.
    fn parse(&mut self, offset: usize, text: &str) -> Result<(), Error> {
        for event in Parser::new_from_str(text) {
            let (event, span) = event.map_err(|error| syntax_error(&error, offset, text))?;
            let span = span.byte_range().unwrap_or_default();
            let span = offset + span.start..offset + span.end;
            self.handle(event, span.clone())
                .map_err(|cause| Error { span, cause })?;
        }
        Ok(())
    }

    fn handle(&mut self, event: Event, span: Span) -> Result<(), String> {
        match event {
            Event::SequenceStart(_, anchor, _) | Event::MappingStart(_, anchor, _) => {
                self.check_depth(1)?;
                let is_map = matches!(event, Event::MappingStart(..));
                let size = Size {
                    depth: 1,
                    bytes: BYTES_PER_VALUE,
                };
                self.stack.push(Collection {
                    span,
                    anchor,
                    is_map,
                    children: Vec::new(),
                    size,
                });
            }
            Event::SequenceEnd | Event::MappingEnd => self.end_collection()?,
            Event::Scalar(text, style, anchor, tag) => {
                let is_string = match tag {
                    Some(tag) => {
                        !matches!(tag.core_suffix(), Some("null" | "bool" | "int" | "float"))
                    }
                    None => style != ScalarStyle::Plain,
                };
                let value = if is_string {
                    text.as_ref().into()
                } else {
                    scalar::resolve(&text)
                };
                let size = Size {
                    depth: 0,
                    bytes: BYTES_PER_VALUE + text.len(),
                };
                self.add(
                    Rc::new(Tree {
                        span,
                        content: Content::Scalar(value),
                    }),
                    size,
                    anchor,
                );
            }
            Event::Alias(anchor) => self.add_alias(anchor)?,
            _ => {}
        }
        Ok(())
    }

    fn end_collection(&mut self) -> Result<(), String> {
        let collection = self
            .stack
            .pop()
            .ok_or("something ends that did not begin")?;
        let is_count = self.stack.last().is_some_and(Collection::expects_count);
        let content = if is_count && collection.is_placeholder() {
            Content::Scalar("{{ }}".into())
        } else if collection.is_map {
            Content::Map(fields(&collection.children)?)
        } else {
            Content::List(collection.children)
        };
        self.add(
            Rc::new(Tree {
                span: collection.span,
                content,
            }),
            collection.size,
            collection.anchor,
        );
        Ok(())
    }

    fn add_alias(&mut self, anchor: usize) -> Result<(), String> {
        let (tree, size) = self
            .anchors
            .get(&anchor)
            .ok_or("this alias is inside its own anchor")?
            .clone();
        self.alias_bytes += size.bytes;
        if self.alias_bytes > MAX_ALIAS_BYTES {
            return Err(format!(
                "its aliases expand to more than the limit of {} MiB",
                MAX_ALIAS_BYTES >> 20
            ));
        }
        self.check_depth(size.depth)?;
        self.add(tree, size, NO_ANCHOR);
        Ok(())
    }

    /// Adds a finished value to the innermost collection, or as a document if there is none.
    fn add(&mut self, tree: Rc<Tree>, size: Size, anchor: usize) {
        if anchor != NO_ANCHOR {
            self.anchors.insert(anchor, (Rc::clone(&tree), size));
        }
        if let Some(parent) = self.stack.last_mut() {
            parent.children.push(tree);
            parent.size.depth = parent.size.depth.max(size.depth + 1);
            parent.size.bytes = parent.size.bytes.saturating_add(size.bytes);
        } else if !tree.is_null() {
            self.documents.push(tree);
        }
    }

    /// Checks that a value of this depth fits into the innermost collection.
    fn check_depth(&self, depth: usize) -> Result<(), String> {
        if self.stack.len() + depth > MAX_DEPTH {
            return Err(format!("it is nested deeper than the limit of {MAX_DEPTH}"));
        }
        Ok(())
    }
}

impl Collection {
    fn expects_key(&self) -> bool {
        self.is_map && self.children.len().is_multiple_of(2)
    }

    /// Whether the next child is the value of one of [`COUNTS`].
    fn expects_count(&self) -> bool {
        if !self.is_map || self.expects_key() {
            return false;
        }
        let key = self.children.last().and_then(|key| key.as_str());
        key.is_some_and(|key| COUNTS.contains(&key))
    }

    /// Whether this is a template's `{{ workers }}`, which YAML parses as a map whose key is a map.
    fn is_placeholder(&self) -> bool {
        self.is_map
            && self
                .children
                .first()
                .is_some_and(|key| matches!(key.content, Content::Map(_)))
    }
}

fn syntax_error(error: &ScanError, offset: usize, text: &str) -> Error {
    // The parser gives some positions only in characters.
    let before: String = text.chars().take(error.marker().index()).collect();
    let at = offset + before.len();
    let mut cause = error.info();
    // Text copied from a web page has these, and the parser fails only on the line after one.
    if before
        .rsplit('\n')
        .take(2)
        .any(|line| line.contains('\u{a0}'))
    {
        cause +=
            "; this line or the one before has a no-break space, so replace it with a plain space";
    }
    Error {
        span: at..at,
        cause,
    }
}

/// Builds a map's fields. Of two equal keys the later wins. As in kubectl, and against YAML's specification,
/// that holds even if the later one comes from `<<`.
fn fields(keys_and_values: &[Rc<Tree>]) -> Result<BTreeMap<String, Field>, &'static str> {
    let mut fields = BTreeMap::new();
    for [key, value] in keys_and_values.as_chunks().0 {
        let Content::Scalar(name) = &key.content else {
            return Err(
                "a key here is a list or a map; if this is a template, check what Helm or its own \
                tool makes of it, and leave it out with --exclude",
            );
        };
        if name == "<<" {
            merge(&mut fields, value)?;
            continue;
        }
        let name = match name.as_str() {
            Some(name) => name.to_owned(),
            None => name.to_string(),
        };
        fields.insert(
            name,
            Field {
                key_span: key.span.clone(),
                value: Rc::clone(value),
            },
        );
    }
    Ok(fields)
}

/// Applies `<<`, whose value is a map or a list of maps. In a list, the earlier map wins.
fn merge(fields: &mut BTreeMap<String, Field>, value: &Rc<Tree>) -> Result<(), &'static str> {
    for source in value
        .as_list()
        .unwrap_or(std::slice::from_ref(value))
        .iter()
        .rev()
    {
        let Content::Map(merged) = &source.content else {
            return Err("only a map can be merged with <<");
        };
        fields.extend(merged.clone());
    }
    Ok(())
}
