//! YAML and JSON as a tree that remembers where each part was written.
//!
//! Scalars are read as kubectl reads them, by YAML 1.1, in which `off` is a boolean. The tree is built from
//! the events of serde-saphyr's parser, because its deserializer reads scalars differently: to it, the commit
//! hash `12e4567` is infinity and `oFF` is a boolean.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::rc::Rc;

use serde_json::Value;
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle};

const MAX_DEPTH: usize = 100;

/// The fields that may hold a template placeholder without stopping the rest of the file from being checked.
const COUNTS: [&str; 4] = ["replicas", "minReplicas", "maxReplicas", "numOfHosts"];

/// How much a file may grow when its aliases are expanded, in approximate bytes of memory.
const MAX_EXPANSION: usize = 32 << 20;

#[derive(Debug)]
pub struct Tree {
    pub span: Range<usize>,
    shape: Shape,
    depth: usize,
    weight: usize,
}

#[derive(Debug)]
enum Shape {
    Scalar(Value),
    List(Vec<Rc<Tree>>),
    Map(Entries),
}

/// A map's values, each with the position of its key.
type Entries = BTreeMap<String, (Range<usize>, Rc<Tree>)>;

pub struct Error {
    pub span: Range<usize>,
    pub cause: String,
}

/// The documents of a file, without the empty ones.
pub fn parse(text: &str) -> Result<Vec<Rc<Tree>>, Error> {
    let mut builder = Builder::default();
    // `jq` writes one JSON value after another, which is not YAML.
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<&serde_json::value::RawValue>();
    let mut pieces = Vec::new();
    while let Some(value) = values.next() {
        match value {
            Ok(json) if json.get().starts_with(['{', '[']) => {
                pieces.push((values.byte_offset() - json.get().len(), json.get()));
            }
            _ => return builder.read(0, text).map(|()| builder.documents),
        }
    }
    pieces.into_iter().try_for_each(|(offset, json)| builder.read(offset, json))?;
    Ok(builder.documents)
}

#[derive(Default)]
struct Builder {
    documents: Vec<Rc<Tree>>,
    /// The lists and maps that have started and not yet ended, outermost first.
    open: Vec<Open>,
    anchors: HashMap<usize, Rc<Tree>>,
    expansion: usize,
}

struct Open {
    span: Range<usize>,
    anchor: usize,
    /// In a map, keys and values alternate.
    children: Vec<Rc<Tree>>,
    is_map: bool,
}

impl Builder {
    fn read(&mut self, offset: usize, text: &str) -> Result<(), Error> {
        for event in Parser::new_from_str(text) {
            let (event, span) = event.map_err(|error| {
                let at = offset
                    + error.marker().byte_offset().unwrap_or_else(|| {
                        text.chars().take(error.marker().index()).map(char::len_utf8).sum()
                    });
                Error { span: at..at, cause: error.info() }
            })?;
            let span =
                span.byte_range().map_or(offset..offset, |span| offset + span.start..offset + span.end);
            self.take(event, span.clone()).map_err(|cause| Error { span, cause })?;
        }
        Ok(())
    }

    fn take(&mut self, event: Event, span: Range<usize>) -> Result<(), String> {
        let (tree, anchor) = match event {
            Event::SequenceStart(_, anchor, _) | Event::MappingStart(_, anchor, _) => {
                let is_map = matches!(event, Event::MappingStart(..));
                self.open.push(Open { span, anchor, children: Vec::new(), is_map });
                return self.check_depth(0);
            }
            Event::SequenceEnd | Event::MappingEnd => {
                let open = self.open.pop().ok_or("something ends that did not begin")?;
                let anchor = open.anchor;
                let placeholder = self.is_at_a_count().then(|| open.as_placeholder()).flatten();
                (placeholder.map_or_else(|| open.close(), Ok)?, anchor)
            }
            Event::Scalar(text, style, anchor, tag) => {
                let is_key = self.open.last().is_some_and(|open| open.is_map && open.children.len() % 2 == 0);
                let is_plain = style == ScalarStyle::Plain
                    && !is_key
                    && !tag.is_some_and(|tag| tag.is_yaml_core_schema_tag("str"));
                let value = if is_plain { plain_scalar(&text) } else { text.as_ref().into() };
                (
                    Rc::new(Tree { span, shape: Shape::Scalar(value), depth: 0, weight: text.len() + 32 }),
                    anchor,
                )
            }
            Event::Alias(anchor) => {
                let tree = Rc::clone(self.anchors.get(&anchor).ok_or("this alias is inside its own anchor")?);
                self.expansion += tree.weight;
                if self.expansion > MAX_EXPANSION {
                    return Err(format!(
                        "its aliases expand to more than the limit of {} MiB",
                        MAX_EXPANSION >> 20
                    ));
                }
                self.check_depth(tree.depth)?;
                (tree, 0)
            }
            _ => return Ok(()),
        };
        if anchor != 0 {
            self.anchors.insert(anchor, Rc::clone(&tree));
        }
        match self.open.last_mut() {
            Some(parent) => parent.children.push(tree),
            None if tree.is_null() => {}
            None => self.documents.push(tree),
        }
        Ok(())
    }

    /// Whether the next value is one of a group's counts.
    fn is_at_a_count(&self) -> bool {
        let parent = self.open.last().filter(|open| open.is_map && open.children.len() % 2 == 1);
        parent.and_then(|parent| parent.children.last()?.text_at("")).is_some_and(|key| COUNTS.contains(&key))
    }

    fn check_depth(&self, below: usize) -> Result<(), String> {
        if self.open.len() + below > MAX_DEPTH {
            Err(format!("it is nested deeper than the limit of {MAX_DEPTH}"))
        } else {
            Ok(())
        }
    }
}

impl Open {
    /// Converts a template's `{{ workers }}`, which YAML parses as a map whose key is a map, to a string.
    fn as_placeholder(&self) -> Option<Rc<Tree>> {
        let is_one = self.is_map && matches!(self.children.first()?.shape, Shape::Map(_));
        let shape = Shape::Scalar("{{ }}".into());
        is_one.then(|| Rc::new(Tree { span: self.span.clone(), shape, depth: 0, weight: 32 }))
    }

    fn close(self) -> Result<Rc<Tree>, String> {
        let depth = 1 + self.children.iter().map(|child| child.depth).max().unwrap_or_default();
        let weight = self.children.iter().map(|child| child.weight).fold(32, usize::saturating_add);
        let shape =
            if self.is_map { Shape::Map(entries(&self.children)?) } else { Shape::List(self.children) };
        Ok(Rc::new(Tree { span: self.span, shape, depth, weight }))
    }
}

/// Builds a map's entries. Of two equal keys the later wins, and an explicit key overrides a merged one.
fn entries(children: &[Rc<Tree>]) -> Result<Entries, String> {
    let mut entries = BTreeMap::new();
    for [key, value] in children.as_chunks().0 {
        match &key.shape {
            Shape::Scalar(Value::String(name)) if name == "<<" => {
                for source in value.items().unwrap_or(std::slice::from_ref(value)) {
                    let Shape::Map(merged) = &source.shape else { return Err("only a map can be merged with <<".to_owned()) };
                    for (name, entry) in merged {
                        entries.entry(name.clone()).or_insert_with(|| entry.clone());
                    }
                }
            }
            Shape::Scalar(name) => {
                let name = name.as_str().map_or(name.to_string(), str::to_owned);
                entries.insert(name, (key.span.clone(), Rc::clone(value)));
            }
            _ => return Err("a key here is a list or a map; if this is a template, check what Helm or its own tool makes of it, and leave it out with --exclude".to_owned()),
        }
    }
    Ok(entries)
}

fn plain_scalar(text: &str) -> Value {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => return Value::Null,
        "true" | "True" | "TRUE" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "y" | "Y" => {
            return true.into();
        }
        "false" | "False" | "FALSE" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "n" | "N" => {
            return false.into();
        }
        _ if !text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) => return text.into(),
        _ => {}
    }
    let digits = text.replace('_', "");
    let integer = match (digits.strip_prefix("0x"), digits.strip_prefix("0o").or(digits.strip_prefix('0'))) {
        (Some(hex), _) => i64::from_str_radix(hex, 16),
        (_, Some(octal)) if !octal.is_empty() => i64::from_str_radix(octal, 8),
        _ => digits.parse(),
    };
    let float = || digits.parse().ok().and_then(serde_json::Number::from_f64).map(Value::Number);
    integer.ok().map(Value::from).or_else(float).unwrap_or_else(|| text.into())
}

impl Tree {
    fn is_null(&self) -> bool {
        matches!(self.shape, Shape::Scalar(Value::Null))
    }

    pub fn is_text(&self) -> bool {
        matches!(self.shape, Shape::Scalar(_))
    }

    pub fn items(&self) -> Option<&[Rc<Self>]> {
        if let Shape::List(items) = &self.shape { Some(items) } else { None }
    }

    pub fn child(&self, key: &str) -> Option<&Rc<Self>> {
        if let Shape::Map(entries) = &self.shape { entries.get(key).map(|(_, child)| child) } else { None }
    }

    pub fn text_at(&self, path: &str) -> Option<&str> {
        match self.follow(path) {
            (Self { shape: Shape::Scalar(value), .. }, _, "") => value.as_str(),
            _ => None,
        }
    }

    /// The position of the field at `path`, or of its nearest parent if the field is absent.
    pub fn locate(&self, path: &str) -> Range<usize> {
        self.follow(path).1
    }

    /// Follows a path such as `a.b[0][c.d]` as far as it exists. Returns the node reached, its position, and
    /// the rest of the path.
    fn follow<'a>(&self, mut path: &'a str) -> (&Self, Range<usize>, &'a str) {
        let (mut here, mut place) = (self, self.span.clone());
        while !path.is_empty() {
            let plain = path.trim_start_matches('.');
            let (step, rest) = match plain.strip_prefix('[') {
                Some(bracketed) => bracketed.split_once(']').unwrap_or((bracketed, "")),
                None => plain.split_at(plain.find(['.', '[']).unwrap_or(plain.len())),
            };
            let next = match &here.shape {
                // serde's paths do not escape dots in a key, so also try the whole rest as one key.
                Shape::Map(entries) => {
                    let entry = entries
                        .get(step)
                        .map(|entry| (entry, rest))
                        .or(entries.get(plain).map(|entry| (entry, "")));
                    entry.map(|((key, child), rest)| {
                        (
                            child,
                            key.start..if child.is_text() && child.span.end > key.end {
                                child.span.end
                            } else {
                                key.end
                            },
                            rest,
                        )
                    })
                }
                Shape::List(items) => step
                    .parse()
                    .ok()
                    .and_then(|index: usize| items.get(index))
                    .map(|item| (item, item.span.clone(), rest)),
                Shape::Scalar(_) => None,
            };
            let Some((child, childs_place, rest)) = next else { break };
            (here, place, path) = (child, childs_place, rest);
        }
        (here, place, path)
    }

    /// Converts the tree to JSON. It drops fields that are `null`, as the API server does.
    pub fn value(&self) -> Value {
        match &self.shape {
            Shape::Scalar(value) => value.clone(),
            Shape::List(items) => items.iter().map(|item| item.value()).collect(),
            Shape::Map(entries) => entries
                .iter()
                .filter(|(_, (_, child))| !child.is_null())
                .map(|(key, (_, child))| (key.clone(), child.value()))
                .collect(),
        }
    }
}
