//! Reads manifests from files, folders and standard input.

mod file;
mod tree;

use std::path::{Path, PathBuf};
use std::rc::Rc;

use serde_json::Value;
use serde_json::value::RawValue;
use walkdir::WalkDir;

use self::file::File;
pub use self::file::{Fault, Place};
use self::tree::Tree;
use crate::admission::{ExamineError, Manifest};
use crate::index::{Index, Key, Kind};
use crate::ray::{Operator, WorkloadKind};

/// One object of a kind that raymesh knows.
pub struct Document {
    file: Rc<File>,
    tree: Rc<Tree>,
    api_version: String,
    pub kind: String,
    namespace: String,
    pub name: String,
    json: Box<RawValue>,
}

#[derive(Default)]
pub struct Input {
    pub documents: Vec<Document>,
    pub faults: Vec<Fault>,
}

impl Input {
    pub fn read(paths: &[PathBuf]) -> Self {
        let mut input = Self::default();
        for path in paths {
            if !path.is_dir() {
                input.add_file(path);
                continue;
            }
            let is_hidden = |entry: &walkdir::DirEntry| {
                entry.depth() > 0 && entry.file_name().as_encoded_bytes().starts_with(b".")
            };
            for entry in
                WalkDir::new(path).sort_by_file_name().into_iter().filter_entry(|entry| !is_hidden(entry))
            {
                match entry {
                    Ok(entry) if is_a_manifest(entry.path()) => input.add_file(entry.path()),
                    Ok(_) => {}
                    Err(error) => input.faults.push(Fault {
                        file: path.display().to_string(),
                        place: None,
                        cause: error.to_string(),
                    }),
                }
            }
        }
        input
    }

    fn add_file(&mut self, path: &Path) {
        let outcome = File::read(path).map(Rc::new).and_then(|file| {
            let trees = tree::parse(&file.text).map_err(|error| file.fault(error.span, &error.cause))?;
            trees.iter().try_for_each(|tree| self.add_tree(&file, tree))
        });
        self.faults.extend(outcome.err());
    }

    fn add_tree(&mut self, file: &Rc<File>, tree: &Rc<Tree>) -> Result<(), Fault> {
        if tree.is_text() {
            return Err(file.fault(tree.span.clone(), "expected a Kubernetes object, and found plain text"));
        }
        let text = |path| tree.text_at(path).unwrap_or_default().to_owned();
        let (api_version, kind) = (text("apiVersion"), text("kind"));
        let list = if kind.ends_with("List") { tree.child("items") } else { Some(tree) };
        if let Some(items) = list.and_then(|list| list.items()) {
            // Other tools' files hold lists of all sorts.
            return items
                .iter()
                .filter(|item| !item.is_text())
                .try_for_each(|item| self.add_tree(file, item));
        }
        if let Some((field, cause)) = mistyped(&api_version, &kind) {
            return Err(file.fault(tree.locate(field), &cause));
        }
        if Kind::of(&api_version, &kind).is_none()
            && !api_version.starts_with("ray.io/")
            && (api_version.as_str(), kind.as_str()) != ("batch/v1", "Job")
        {
            return Ok(());
        }
        let namespace = Some(text("metadata.namespace"))
            .filter(|name| !name.is_empty())
            .unwrap_or_else(|| "default".to_owned());
        let json = serde_json::value::to_raw_value(&tree.value())
            .map_err(|error| file.fault(tree.span.clone(), &error.to_string()))?;
        let name = Some(text("metadata.name"))
            .filter(|name| !name.is_empty())
            .unwrap_or_else(|| text("metadata.generateName"));
        self.documents.push(Document {
            file: Rc::clone(file),
            tree: Rc::clone(tree),
            api_version,
            kind,
            namespace,
            name,
            json,
        });
        Ok(())
    }

    /// The documents as facts. One that does not fit its kind becomes a fault.
    pub fn index(&mut self) -> Index {
        let mut index = Index::default();
        for (position, document) in self.documents.iter().enumerate() {
            // Under `generateName`, two objects may have the same prefix.
            let name = if document.tree.text_at("metadata.name").is_some() {
                document.name.clone()
            } else {
                format!("{}{position}", document.name)
            };
            let is_operator = document.kind == "Pod"
                && document.tree.text_at(&format!("metadata.labels[{}]", Operator::LABEL.0)).is_some();
            for kind in Kind::of(&document.api_version, &document.kind)
                .into_iter()
                .chain(is_operator.then_some(Kind::Operator))
            {
                match kind.decode(&document.with_namespace()) {
                    Ok(object) if document.is_a_fact(kind) => {
                        index.set(kind, &Key::new(&document.namespace, &name), object);
                    }
                    Ok(_) => {}
                    // Checking it will say at which field.
                    Err(_)
                        if matches!(
                            kind,
                            Kind::Pod | Kind::Service | Kind::RayCluster | Kind::RayService
                        ) => {}
                    Err(error) => {
                        self.faults.push(document.file.fault(document.tree.locate("kind"), &cause(&error)));
                    }
                }
            }
        }
        index
    }

    /// For a caller that cannot go on without every file.
    pub fn complete_index(mut self) -> Result<Index, Fault> {
        let index = self.index();
        let mut undecodable = self.documents.iter().filter_map(|document| {
            let error = Kind::of(&document.api_version, &document.kind)?.decode(document.json.get()).err()?;
            Some(document.file.fault(document.tree.locate("kind"), &cause(&error)))
        });
        self.faults.into_iter().next().or(undecodable.next()).map_or(Ok(index), Err)
    }
}

impl Document {
    pub fn manifest(&self) -> Manifest<'_> {
        Manifest { api_version: &self.api_version, kind: &self.kind, json: &self.json }
    }

    /// The field, or the nearest of its parents that is written.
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

    /// A head that is only on its way in would otherwise count as one that ran before raymesh.
    fn is_a_fact(&self, kind: Kind) -> bool {
        kind != Kind::Pod
            || ["metadata.uid", "status.phase", "spec.hostname"]
                .iter()
                .any(|path| self.tree.text_at(path).is_some())
    }

    fn with_namespace(&self) -> String {
        let mut value = self.tree.value();
        if let Some(Value::Object(metadata)) = value.get_mut("metadata") {
            metadata.insert("namespace".to_owned(), self.namespace.as_str().into());
        }
        value.to_string()
    }
}

/// The field and the cause, for what is meant as a Ray resource and would be passed over as another kind.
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
        None if is_rays && !kind.is_ascii() => {
            Some(("kind", format!("the kind `{kind}` has letters that are not ASCII")))
        }
        _ => None,
    }
}

fn is_a_manifest(path: &Path) -> bool {
    path.is_file()
        && path.extension().is_some_and(|extension| {
            ["yaml", "yml", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known))
        })
}

/// serde's position is in JSON that the user never saw.
fn cause(error: &serde_json::Error) -> String {
    let message = error.to_string();
    let message = message.rsplit_once(" at line ").map_or(message.as_str(), |(message, _)| message);
    let hint = if message.ends_with("expected a string") { "; put it in quotes" } else { "" };
    format!("{message}{hint}")
}
