//! A YAML or JSON value that remembers where each part was written.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use serde_json::{Map, Value};

/// A range of bytes in a file's text.
pub type Span = Range<usize>;

#[derive(Debug)]
pub struct Tree {
    pub span: Span,
    pub content: Content,
}

/// Children are shared, so that an alias costs no copy.
#[derive(Debug)]
pub enum Content {
    Scalar(Value),
    List(Vec<Rc<Tree>>),
    Map(BTreeMap<String, Field>),
}

#[derive(Clone, Debug)]
pub struct Field {
    pub key_span: Span,
    pub value: Rc<Tree>,
}

/// How far a path leads into a tree.
struct Lookup<'tree, 'path> {
    tree: &'tree Tree,
    /// What to underline for `tree`.
    span: Span,
    /// The part of the path that was not followed.
    rest: &'path str,
}

impl Tree {
    pub fn is_null(&self) -> bool {
        matches!(self.content, Content::Scalar(Value::Null))
    }

    pub fn is_scalar(&self) -> bool {
        matches!(self.content, Content::Scalar(_))
    }

    pub fn as_str(&self) -> Option<&str> {
        match &self.content {
            Content::Scalar(value) => value.as_str(),
            _ => None,
        }
    }

    pub fn as_list(&self) -> Option<&[Rc<Self>]> {
        match &self.content {
            Content::List(items) => Some(items),
            _ => None,
        }
    }

    /// The value at a path such as `a.b[0][c.d]`.
    pub fn get(&self, path: &str) -> Option<&Self> {
        let Lookup { tree, rest, .. } = self.look_up(path);
        if rest.is_empty() { Some(tree) } else { None }
    }

    pub fn str_at(&self, path: &str) -> Option<&str> {
        self.get(path)?.as_str()
    }

    /// An object's name, or the prefix from which one will be generated.
    pub fn name(&self) -> &str {
        let text = |path| self.str_at(path).filter(|text| !text.is_empty());
        text("metadata.name")
            .or(text("metadata.generateName"))
            .unwrap_or_default()
    }

    /// The position of the field at `path`, or of its nearest parent if the field is absent.
    pub fn span_of(&self, path: &str) -> Span {
        self.look_up(path).span
    }

    /// Follows a path as far as it exists.
    fn look_up<'path>(&self, path: &'path str) -> Lookup<'_, 'path> {
        let mut lookup = Lookup {
            tree: self,
            span: self.span.clone(),
            rest: path,
        };
        while !lookup.rest.is_empty()
            && let Some(next) = lookup.tree.step(lookup.rest)
        {
            lookup = next;
        }
        lookup
    }

    /// Follows the first key or index of a path.
    fn step<'path>(&self, path: &'path str) -> Option<Lookup<'_, 'path>> {
        let path = path.trim_start_matches('.');
        let (first, rest) = match path.strip_prefix('[') {
            Some(bracketed) => bracketed.split_once(']').unwrap_or((bracketed, "")),
            None => path.split_at(path.find(['.', '[']).unwrap_or(path.len())),
        };
        match &self.content {
            Content::Scalar(_) => None,
            Content::List(items) => {
                let item = items.get(first.parse::<usize>().ok()?)?;
                Some(Lookup {
                    tree: item,
                    span: item.span.clone(),
                    rest,
                })
            }
            Content::Map(fields) => {
                let (field, rest) = match fields.get(first) {
                    Some(field) => (field, rest),
                    // serde's paths do not escape dots in a key, so the whole path may be one key.
                    None => (fields.get(path)?, ""),
                };
                Some(Lookup {
                    tree: &field.value,
                    span: field.span(),
                    rest,
                })
            }
        }
    }

    /// Converts the tree to JSON. It drops fields that are `null`, as the API server does.
    pub fn to_json(&self) -> Value {
        match &self.content {
            Content::Scalar(value) => value.clone(),
            Content::List(items) => items.iter().map(|item| item.to_json()).collect(),
            Content::Map(fields) => {
                let mut object = Map::new();
                for (key, field) in fields {
                    if !field.value.is_null() {
                        object.insert(key.clone(), field.value.to_json());
                    }
                }
                Value::Object(object)
            }
        }
    }
}

impl Field {
    /// Covers the key, and the value if that is a scalar. The value of an alias lies before the key.
    fn span(&self) -> Span {
        if self.value.is_scalar() && self.value.span.end > self.key_span.end {
            self.key_span.start..self.value.span.end
        } else {
            self.key_span.clone()
        }
    }
}
