//! Finds Ray workloads inside objects of other kinds, such as an `AppWrapper`.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::rc::Rc;

use super::relevance::{HEAD_GROUP, is_known};
use super::tree::{Content, Field, Tree};
use crate::model::kuberay::WorkloadKind;

/// The kind that a spec is of, by the path from there to the head's group.
const SPECS: [(&str, WorkloadKind); 3] = [
    ("", WorkloadKind::RayCluster),
    ("rayClusterSpec", WorkloadKind::RayJob),
    ("rayClusterConfig", WorkloadKind::RayService),
];

/// An object that another holds, and where.
pub struct Wrapped {
    /// The object as it would be applied. Its parts keep their places in the file.
    pub object: Rc<Tree>,
    pub origin: Origin,
}

pub struct Origin {
    /// The wrapper's kind and name.
    pub kind: String,
    pub name: String,
    path: String,
    /// Whether the wrapper has only the object's spec at that path.
    is_bare_spec: bool,
}

#[derive(Default)]
pub struct Contents {
    pub objects: Vec<Wrapped>,
    /// The paths of the Ray workloads that cannot be checked, because they are text or are yet to be
    /// rendered.
    pub unchecked: Vec<String>,
    has_ray: bool,
}

impl Origin {
    /// The path in the wrapper of a field of the wrapped object.
    pub fn path_of(&self, field: &str) -> String {
        if self.is_bare_spec {
            format!(
                "{}{}",
                self.path,
                field.strip_prefix("spec").unwrap_or_default()
            )
        } else {
            format!("{}.{field}", self.path)
        }
    }
}

impl Contents {
    /// The Ray workloads in an object, with the objects beside them, since a Service or a policy there
    /// can change their verdict.
    pub fn of(wrapper: &Tree) -> Self {
        let mut contents = Self::default();
        // A CRD's examples and defaults are not workloads.
        if wrapper.str_at("apiVersion").is_some()
            && !matches!(
                wrapper.str_at("kind"),
                None | Some("CustomResourceDefinition")
            )
        {
            contents.search_children(wrapper, wrapper, &mut String::new());
        }
        if !contents.has_ray {
            contents.objects.clear();
        }
        contents
    }

    fn search_children(&mut self, wrapper: &Tree, tree: &Tree, path: &mut String) {
        let length = path.len();
        match &tree.content {
            Content::Scalar(_) => {}
            Content::List(items) => {
                for (index, item) in items.iter().enumerate() {
                    _ = write!(path, "[{index}]");
                    self.search(wrapper, item, path);
                    path.truncate(length);
                }
            }
            Content::Map(fields) => {
                for (key, field) in fields {
                    _ = match key.as_str() {
                        // These hold only copies, such as kubectl's of what it last applied.
                        "metadata" | "status" => continue,
                        _ if key.contains(['.', '/']) => write!(path, "[{key}]"),
                        _ if length == 0 => write!(path, "{key}"),
                        _ => write!(path, ".{key}"),
                    };
                    self.search(wrapper, &field.value, path);
                    path.truncate(length);
                }
            }
        }
    }

    fn search(&mut self, wrapper: &Tree, tree: &Rc<Tree>, path: &mut String) {
        if let Some(text) = tree.as_str() {
            if text.contains(HEAD_GROUP) && text.contains("containers") {
                self.unchecked.push(path.clone());
            }
            return;
        }
        let Some((api_version, kind)) = type_of(tree) else {
            return self.search_children(wrapper, tree, path);
        };
        let is_ray = api_version.starts_with("ray.io/");
        if has_placeholder(tree) {
            self.unchecked.extend(is_ray.then(|| path.clone()));
            return;
        }
        self.has_ray |= is_ray;
        self.objects.push(Wrapped {
            object: as_applied(wrapper, tree, api_version, kind),
            origin: Origin {
                kind: wrapper.str_at("kind").unwrap_or_default().to_owned(),
                name: wrapper.name().to_owned(),
                path: path.clone(),
                is_bare_spec: tree.get("spec").is_none(),
            },
        });
    }
}

/// The `apiVersion` and `kind` of a whole object that raymesh knows, or of the Ray resource that a
/// template or a bare spec describes. A reference to an object has no spec, and a schema no containers.
fn type_of(tree: &Tree) -> Option<(&str, &str)> {
    let spec = tree.get("spec");
    if let (Some(api_version), Some(kind)) = (tree.str_at("apiVersion"), tree.str_at("kind")) {
        return (spec.is_some() && is_known(api_version, kind)).then_some((api_version, kind));
    }
    let spec = spec.unwrap_or(tree);
    SPECS.into_iter().find_map(|(path, kind)| {
        let head = spec.get(path)?.get(HEAD_GROUP)?;
        head.get("template.spec.containers")?.as_list()?;
        Some(("ray.io/v1", kind.name()))
    })
}

/// Whether the wrapper's controller has yet to fill in a `{{ value }}`.
fn has_placeholder(tree: &Tree) -> bool {
    match &tree.content {
        Content::Scalar(_) => tree.as_str().is_some_and(|text| text.contains("{{")),
        Content::List(items) => items.iter().any(|item| has_placeholder(item)),
        Content::Map(fields) => fields.values().any(|field| has_placeholder(&field.value)),
    }
}

/// A whole object made of `tree`. Unless that says otherwise, it is in its wrapper's namespace and is
/// named after it.
fn as_applied(wrapper: &Tree, tree: &Rc<Tree>, api_version: &str, kind: &str) -> Rc<Tree> {
    let fields_at = |path| match tree.get(path).map(|found| &found.content) {
        Some(Content::Map(fields)) => fields.clone(),
        _ => BTreeMap::new(),
    };
    let made = |content| {
        Rc::new(Tree {
            span: tree.span.clone(),
            content,
        })
    };
    let field = |value| Field {
        key_span: tree.span.clone(),
        value,
    };
    let text = |text: &str| field(made(Content::Scalar(text.into())));

    let mut metadata = fields_at("metadata");
    let prefix = text(&format!("{}-", wrapper.name()));
    metadata.entry("generateName".to_owned()).or_insert(prefix);
    if let Some(namespace) = wrapper.str_at("metadata.namespace") {
        metadata
            .entry("namespace".to_owned())
            .or_insert(text(namespace));
    }
    let spec = fields_at("").remove("spec");
    let object = [
        ("apiVersion", text(api_version)),
        ("kind", text(kind)),
        ("metadata", field(made(Content::Map(metadata)))),
        ("spec", spec.unwrap_or_else(|| field(Rc::clone(tree)))),
    ];
    made(Content::Map(
        object.map(|(key, field)| (key.to_owned(), field)).into(),
    ))
}
