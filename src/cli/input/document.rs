//! One object from a file.

use std::rc::Rc;

use serde_json::Value;
use serde_json::value::RawValue;

use super::file::{Fault, File, Place};
use super::relevance::is_known;
use super::tree::Tree;
use super::wrapper::{Origin, Wrapped};
use crate::api::Finding;
use crate::cache::{Kind, Object};
use crate::model::k8s::{NetworkPolicy, Pod};
use crate::model::kuberay::{OperatorLabel, WorkloadKind};
use crate::webhook::{ExamineError, Manifest};

/// An object of a kind that raymesh knows.
pub struct Document {
    file: Rc<File>,
    tree: Rc<Tree>,
    api_version: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    json: Box<RawValue>,
    /// Set for an object that is inside another.
    origin: Option<Origin>,
}

impl Document {
    /// Reads an object, or returns `None` for a kind that raymesh does not know. `namespace` is the default
    /// for an object that names none.
    pub(super) fn read(
        file: &Rc<File>,
        tree: &Rc<Tree>,
        namespace: &str,
    ) -> Result<Option<Self>, Fault> {
        let api_version = tree.str_at("apiVersion").unwrap_or_default();
        let kind = tree.str_at("kind").unwrap_or_default();
        if let Some((field, cause)) = misspelt_ray_type(api_version, kind) {
            return Err(file.fault(tree.span_of(field), &cause));
        }
        if !is_known(api_version, kind) {
            return Ok(None);
        }
        let text = |path| tree.str_at(path).filter(|text| !text.is_empty());
        let json = serde_json::value::to_raw_value(&tree.to_json())
            .map_err(|error| file.fault(tree.span.clone(), &error.to_string()))?;
        Ok(Some(Self {
            file: Rc::clone(file),
            tree: Rc::clone(tree),
            api_version: api_version.to_owned(),
            kind: kind.to_owned(),
            namespace: text("metadata.namespace").unwrap_or(namespace).to_owned(),
            name: tree.name().to_owned(),
            json,
            origin: None,
        }))
    }

    pub(super) fn unwrap(
        file: &Rc<File>,
        Wrapped { object, origin }: Wrapped,
        namespace: &str,
    ) -> Result<Option<Self>, Fault> {
        let document = Self::read(file, &object, namespace)
            .map_err(|fault| fault.inside(&origin.kind, &origin.name))?;
        Ok(document.map(|document| Self {
            origin: Some(origin),
            ..document
        }))
    }

    /// A finding on this object, as one on the object that the file has at its top level.
    pub fn as_written(&self, finding: Finding) -> Finding {
        let Some(origin) = &self.origin else {
            return finding;
        };
        Finding {
            kind: origin.kind.clone(),
            name: origin.name.clone(),
            path: origin.path_of(&finding.path),
            ..finding
        }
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
        self.tree.str_at(path).is_some()
    }

    /// The position of a field in the file, or of its nearest parent if the field is absent.
    pub fn place_of(&self, path: &str) -> Place {
        self.file.place(self.tree.span_of(path))
    }

    pub fn fault_of(&self, error: &ExamineError) -> Fault {
        match error {
            ExamineError::DecodeError(error) => {
                let path = error.path.trim_start_matches('.');
                let cause = error.cause.as_ref().map(describe).unwrap_or_default();
                self.fault(path, &format!("{path}: {cause}"))
            }
            ExamineError::Unavailable(error) => self.fault("", &error.to_string()),
        }
    }

    fn fault(&self, path: &str, cause: &str) -> Fault {
        let fault = self.file.fault(self.tree.span_of(path), cause);
        match &self.origin {
            Some(origin) => fault.inside(&origin.kind, &origin.name),
            None => fault,
        }
    }

    /// The kinds whose watches would deliver this object.
    pub(super) fn kinds(&self) -> impl Iterator<Item = Kind> {
        let kind = Kind::of(&self.api_version, &self.kind);
        let label = |key: &str| self.tree.str_at(&format!("metadata.labels[{key}]"));
        let operator = if kind == Some(Kind::Pod) {
            OperatorLabel::of(label)
        } else {
            None
        };
        kind.into_iter().chain(operator.map(Kind::Operator))
    }

    /// The object as a Pod. `None` for another kind, and for a Pod that cannot be decoded, which is reported
    /// when the Pod is checked.
    pub(super) fn pod(&self) -> Option<Pod> {
        if self.kind != "Pod" {
            return None;
        }
        let mut pod: Pod = serde_json::from_str(self.json.get()).ok()?;
        pod.metadata.namespace.clone_from(&self.namespace);
        Some(pod)
    }

    /// Decodes the object to the trimmed form that the cache stores.
    pub(super) fn decode(&self, kind: Kind) -> Result<Option<Object>, Fault> {
        let mut value = self.tree.to_json();
        if let Some(Value::Object(metadata)) = value.get_mut("metadata") {
            metadata.insert("namespace".to_owned(), self.namespace.as_str().into());
        }
        kind.decode(&value.to_string())
            .map_err(|error| self.fault("kind", &describe(&error)))
    }

    pub(super) fn is_network_policy(&self) -> bool {
        (self.api_version.as_str(), self.kind.as_str()) == NetworkPolicy::TYPE
    }

    pub(super) fn network_policy(&self) -> Result<NetworkPolicy, Fault> {
        let mut policy: NetworkPolicy = serde_json::from_str(self.json.get())
            .map_err(|error| self.fault("kind", &describe(&error)))?;
        policy.metadata.namespace.clone_from(&self.namespace);
        Ok(policy)
    }

    /// Whether the object belongs in the index. A Pod does only if it seems to exist already, since a head
    /// that is yet to be admitted would count as one that started before raymesh.
    pub(super) fn belongs_in_index(&self, kind: Kind) -> bool {
        kind != Kind::Pod
            || [
                "metadata.uid",
                "status.phase",
                "spec.hostname",
                "metadata.labels[raymesh.dev/level]",
            ]
            .iter()
            .any(|path| self.has(path))
    }
}

/// Detects a Ray resource with a misspelt or missing `kind` or `apiVersion`, which would otherwise be skipped
/// as another kind. Returns the field and the error message.
fn misspelt_ray_type(api_version: &str, kind: &str) -> Option<(&'static str, String)> {
    let is_ray_group = letters(api_version).starts_with("rayio");
    // Another group may have a kind with a similar name, such as CronJob.
    let max_typos = if is_ray_group { 2 } else { 0 };
    let is_similar =
        |known: &&str| strsim::osa_distance(&letters(known), &letters(kind)) <= max_typos;
    let mut known_kinds = WorkloadKind::ALL.into_iter().map(WorkloadKind::name);
    let Some(intended) = known_kinds.find(is_similar) else {
        if is_ray_group && kind.is_empty() {
            return Some(("apiVersion", "this Ray resource has no kind".to_owned()));
        }
        if is_ray_group && !kind.is_ascii() {
            return Some((
                "kind",
                format!("the kind `{kind}` has letters that are not ASCII"),
            ));
        }
        return None;
    };
    if api_version.is_empty() {
        return Some(("kind", format!("this {intended} has no apiVersion")));
    }
    if is_ray_group && kind != intended {
        return Some((
            "kind",
            format!("there is no kind `{kind}`; did you mean {intended}?"),
        ));
    }
    let is_known_version = ["ray.io/v1", "ray.io/v1alpha1"].contains(&api_version);
    if (is_ray_group || !api_version.is_ascii()) && !is_known_version {
        let cause = format!("there is no apiVersion `{api_version}`; did you mean ray.io/v1?");
        return Some(("apiVersion", cause));
    }
    None
}

/// The ASCII letters of a text, in lower case.
fn letters(text: &str) -> String {
    text.chars()
        .filter(char::is_ascii_alphabetic)
        .collect::<String>()
        .to_lowercase()
}

/// serde's message without its position, which refers to intermediate JSON and not to the user's file.
fn describe(error: &serde_json::Error) -> String {
    let message = error.to_string();
    let message = match message.rsplit_once(" at line ") {
        Some((message, _position)) => message,
        None => &message,
    };
    let hint = if message.ends_with("expected a string") {
        "; put it in quotes"
    } else if message.contains("string \"$") {
        "; if this is a placeholder, check what `envsubst` makes of the file"
    } else if message.starts_with("invalid type: string") && message.ends_with("expected i64") {
        "; write a whole number without quotes"
    } else {
        ""
    };
    format!("{message}{hint}")
}
