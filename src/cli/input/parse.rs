//! Parses YAML and JSON into trees.
//!
//! The trees are built from the events of serde-saphyr's parser, because its deserializer does not read
//! scalars as kubectl does: to it, the commit hash `12e4567` is infinity and `oFF` is a boolean.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use serde_saphyr::granit_parser::{ErrorKind, Event, Options, Parser, ScanError};

use super::json::{self, NO_ANCHOR};
use super::scalar;
use super::tree::{Content, Field, Span, Tree};

const MAX_DEPTH: usize = 100;

/// How much a file may grow when its aliases are expanded, in approximate bytes of memory.
const MAX_ALIAS_BYTES: usize = 32 << 20;

/// What a value counts towards that limit, apart from its text.
const BYTES_PER_VALUE: usize = 32;

/// The most comments in a file that may lack a space before their `#`. Each has the file parsed once more.
const MAX_UNSPACED_COMMENTS: usize = 100;

/// The fields that may hold a template placeholder without stopping the rest of the file from being checked.
const COUNTS: [&str; 4] = ["replicas", "minReplicas", "maxReplicas", "numOfHosts"];

pub struct Error {
    pub span: Span,
    pub cause: String,
    /// Whether the cause is a comment with no space before it, which starts at `span`.
    is_unspaced_comment: bool,
}

impl Error {
    fn new(span: Span, cause: String) -> Self {
        Self {
            span,
            cause,
            is_unspaced_comment: false,
        }
    }
}

/// The documents of a file, without the empty ones.
pub fn documents(text: &str) -> Result<Vec<Rc<Tree>>, Error> {
    if json::is_json(text) {
        return json_documents(text);
    }
    // kubectl allows `"a"# note`, and the parser has no option for it. Only the parser can tell such a comment
    // from text, so each one that it reports is overwritten with spaces, which keeps every position.
    let mut text = Cow::Borrowed(text);
    for _ in 0..MAX_UNSPACED_COMMENTS {
        match yaml_documents(&text) {
            Err(error) if error.is_unspaced_comment => {
                let Some((before, rest)) = text.split_at_checked(error.span.start) else {
                    return Err(error);
                };
                let (comment, after) = rest.split_at(rest.find('\n').unwrap_or(rest.len()));
                text = [before, &" ".repeat(comment.len()), after].concat().into();
            }
            outcome => return outcome,
        }
    }
    yaml_documents(&text)
}

fn json_documents(text: &str) -> Result<Vec<Rc<Tree>>, Error> {
    let mut builder = Builder::default();
    let mut position = 0;
    while let Some(span) = json::next_token(text, position) {
        position = span.end;
        json::event(text.get(span.clone()).unwrap_or_default())
            .and_then(|event| builder.handle(event, span.clone()))
            .map_err(|cause| Error::new(span, cause))?;
    }
    Ok(builder.documents)
}

fn yaml_documents(text: &str) -> Result<Vec<Rc<Tree>>, Error> {
    let mut builder = Builder::default();
    // If it reported comments, the parser would refuse a long run of them.
    let mut options = Options::default();
    options.set_emit_comments(false);
    for event in Parser::new_from_str_with_options(text, options) {
        let (event, span) = event.map_err(|error| syntax_error(&error, text))?;
        let span = span.byte_range().unwrap_or_default();
        builder
            .handle(event, span.clone())
            .map_err(|cause| Error::new(span, cause))?;
    }
    Ok(builder.documents)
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
    /// The indices of the children that are the merge key `<<`, in order.
    merge_keys: Vec<usize>,
    size: Size,
}

impl Builder {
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
                    merge_keys: Vec::new(),
                    size,
                });
            }
            Event::SequenceEnd | Event::MappingEnd => self.end_collection()?,
            Event::Scalar(text, style, anchor, tag) => {
                if scalar::is_merge_key(&text, style, tag.as_deref())
                    && let Some(parent) = self.stack.last_mut()
                {
                    parent.merge_keys.push(parent.children.len());
                }
                let value = scalar::value(&text, style, tag.as_deref())?;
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
            Content::Map(fields(&collection)?)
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

fn syntax_error(error: &ScanError, text: &str) -> Error {
    // The parser gives some positions only in characters.
    let before: String = text.chars().take(error.marker().index()).collect();
    let at = before.len();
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
    if before
        .lines()
        .any(|line| line.trim_start().starts_with("//"))
    {
        cause += "; neither JSON nor YAML has comments that start with //";
    }
    Error {
        span: at..at,
        cause,
        is_unspaced_comment: *error.kind() == ErrorKind::CommentNotSeparated,
    }
}

/// Builds a map's fields. Of two equal keys the later wins. As in kubectl, and against YAML's specification,
/// that holds even if the later one comes from `<<`.
fn fields(map: &Collection) -> Result<BTreeMap<String, Field>, &'static str> {
    let mut fields = BTreeMap::new();
    for (pair, [key, value]) in map.children.as_chunks().0.iter().enumerate() {
        let Content::Scalar(name) = &key.content else {
            return Err(
                "a key here is a list or a map; if this is a template, check what Helm or its own \
                tool makes of it, and leave it out with --exclude",
            );
        };
        if map.merge_keys.binary_search(&(2 * pair)).is_ok() {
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
