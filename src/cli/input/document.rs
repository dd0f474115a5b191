//! One object from a file.

use std::rc::Rc;

use serde_json::Value;
use serde_json::value::RawValue;

use super::file::{Fault, File, Place};
use super::tree::Tree;
use crate::admission::{ExamineError, Manifest};
use crate::index::{Kind, Object};
use crate::k8s::Pod;
use crate::ray::{OperatorLabel, WorkloadKind};

/// An object of a kind that raymesh knows.
pub struct Document {
    file: Rc<File>,
    tree: Rc<Tree>,
    api_version: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    json: Box<RawValue>,
}

impl Document {
    /// Reads an object, or returns `None` for a kind that raymesh does not know. `namespace` is the default
    /// for an object that names none.
    pub(super) fn read(file: &Rc<File>, tree: &Rc<Tree>, namespace: &str) -> Result<Option<Self>, Fault> {
        let text = |path| tree.text_at(path).filter(|text| !text.is_empty());
        let (api_version, kind) = (text("apiVersion").unwrap_or_default(), text("kind").unwrap_or_default());
        if let Some((field, cause)) = mistyped(api_version, kind) {
            return Err(file.fault(tree.locate(field), &cause));
        }
        if Kind::of(api_version, kind).is_none()
            && !api_version.starts_with("ray.io/")
            && (api_version, kind) != ("batch/v1", "Job")
        {
            return Ok(None);
        }
        let json = serde_json::value::to_raw_value(&tree.value())
            .map_err(|error| file.fault(tree.span.clone(), &error.to_string()))?;
        Ok(Some(Self {
            file: Rc::clone(file),
            tree: Rc::clone(tree),
            api_version: api_version.to_owned(),
            kind: kind.to_owned(),
            namespace: text("metadata.namespace").unwrap_or(namespace).to_owned(),
            name: text("metadata.name").or(text("metadata.generateName")).unwrap_or_default().to_owned(),
            json,
        }))
    }

    pub fn manifest(&self) -> Manifest<'_> {
        Manifest {
            api_version: &self.api_version,
            kind: &self.kind,
            namespace: &self.namespace,
            json: &self.json,
        }
    }

    pub fn has(&self, path: &str) -> bool {
        self.tree.text_at(path).is_some()
    }

    /// The position of a field in the file, or of its nearest parent if the field is absent.
    pub fn place_of(&self, path: &str) -> Place {
        self.file.place(self.tree.locate(path))
    }

    pub fn fault_of(&self, error: &ExamineError) -> Fault {
        match error {
            ExamineError::DecodeError(odd) => {
                let path = odd.path.trim_start_matches('.');
                self.file.fault(
                    self.tree.locate(path),
                    &format!("{path}: {}", odd.cause.as_ref().map(cause).unwrap_or_default()),
                )
            }
            ExamineError::Unavailable(error) => self.file.fault(self.tree.span.clone(), &error.to_string()),
        }
    }

    /// The kinds whose watches would deliver this object.
    pub(super) fn kinds(&self) -> impl Iterator<Item = Kind> {
        let kind = Kind::of(&self.api_version, &self.kind);
        let label = |key: &str| self.tree.text_at(&format!("metadata.labels[{key}]"));
        let operator = OperatorLabel::of(label).filter(|_| kind == Some(Kind::Pod));
        kind.into_iter().chain(operator.map(Kind::Operator))
    }

    /// The object as a Pod. `None` for another kind, and for a Pod that cannot be decoded, which is reported
    /// when the Pod is checked.
    pub(super) fn pod(&self) -> Option<Pod> {
        let mut pod: Pod = (self.kind == "Pod").then(|| serde_json::from_str(self.json.get()).ok())??;
        pod.metadata.namespace.clone_from(&self.namespace);
        Some(pod)
    }

    /// Decodes the object to the trimmed form that the cache stores.
    pub(super) fn decode(&self, kind: Kind) -> Result<Option<Object>, Fault> {
        let mut value = self.tree.value();
        if let Some(Value::Object(metadata)) = value.get_mut("metadata") {
            metadata.insert("namespace".to_owned(), self.namespace.as_str().into());
        }
        kind.decode(&value.to_string())
            .map_err(|error| self.file.fault(self.tree.locate("kind"), &cause(&error)))
    }

    /// Whether the object belongs in the index. A Pod does only if it seems to exist already, since a head
    /// that is yet to be admitted would count as one that started before raymesh.
    pub(super) fn is_a_fact(&self, kind: Kind) -> bool {
        kind != Kind::Pod
            || ["metadata.uid", "status.phase", "spec.hostname"].iter().any(|path| self.has(path))
    }
}

/// Detects a Ray resource with a misspelt or missing `kind` or `apiVersion`, which would otherwise be skipped
/// as another kind. Returns the field and the error message.
fn mistyped(api_version: &str, kind: &str) -> Option<(&'static str, String)> {
    let letters =
        |text: &str| text.chars().filter(char::is_ascii_alphabetic).collect::<String>().to_lowercase();
    let meant =
        WorkloadKind::ALL.into_iter().map(WorkloadKind::name).find(|known| letters(known) == letters(kind));
    let is_rays = letters(api_version).starts_with("rayio");
    match meant {
        Some(meant) if api_version.is_empty() => Some(("kind", format!("this {meant} has no apiVersion"))),
        Some(meant) if is_rays && kind != meant => {
            Some(("kind", format!("there is no kind `{kind}`; did you mean {meant}?")))
        }
        Some(_)
            if (is_rays || !api_version.is_ascii())
                && !["ray.io/v1", "ray.io/v1alpha1"].contains(&api_version) =>
        {
            Some(("apiVersion", format!("there is no apiVersion `{api_version}`; did you mean ray.io/v1?")))
        }
        None if is_rays && kind.is_empty() => {
            Some(("apiVersion", "this Ray resource has no kind".to_owned()))
        }
        None if is_rays && !kind.is_ascii() => {
            Some(("kind", format!("the kind `{kind}` has letters that are not ASCII")))
        }
        _ => None,
    }
}

/// serde's message without its position, which refers to intermediate JSON and not to the user's file.
fn cause(error: &serde_json::Error) -> String {
    let message = error.to_string();
    let message = message.rsplit_once(" at line ").map_or(message.as_str(), |(message, _)| message);
    let hint = if message.ends_with("expected a string") {
        "; put it in quotes"
    } else if message.contains("string \"$") {
        "; if this is a placeholder, check what `envsubst` makes of the file"
    } else {
        ""
    };
    format!("{message}{hint}")
}
