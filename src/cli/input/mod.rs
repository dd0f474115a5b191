//! Reads manifests from files, folders and standard input.

mod document;
mod file;
mod folder;
mod json;
mod list;
mod parse;
mod relevance;
mod scalar;
mod skipped;
mod tree;
mod wrapper;

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use anyhow::Context;

pub use self::document::Document;
pub use self::file::{Fault, Place};
use self::file::{File, RawFile};
use self::folder::Exclusions;
use self::relevance::Relevance;
use self::skipped::Skipped;
use self::tree::Tree;
use self::wrapper::Contents;
use crate::cache::{Index, Key, Kind};
use crate::webhook::PodsByCluster;

pub const DEFAULT_NAMESPACE: &str = "default";

#[derive(clap::Args)]
#[group(id = "input")]
pub struct Options {
    /// Files, folders, or - for standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,

    /// In folders, leave out what matches this pattern, written as in .gitignore. It may be repeated
    #[arg(long, env = "RAYMESH_EXCLUDE", value_name = "PATTERN")]
    exclude: Vec<String>,

    /// The namespace of objects that name none, as for kubectl apply [default: default]
    #[arg(long, short, env = "RAYMESH_NAMESPACE", value_name = "NS")]
    pub namespace: Option<String>,
}

impl Options {
    pub fn of_paths(paths: Vec<PathBuf>) -> Self {
        Self {
            paths,
            exclude: Vec::new(),
            namespace: None,
        }
    }
}

#[derive(Default)]
pub struct Input {
    pub documents: Vec<Document>,
    faults: Vec<Fault>,
    skipped: Skipped,
}

impl Input {
    pub fn read(options: &Options) -> anyhow::Result<Self> {
        let exclusions = Exclusions::new(&options.exclude).context("cannot read --exclude")?;
        let namespace = options.namespace.as_deref().unwrap_or(DEFAULT_NAMESPACE);
        let mut input = Self::default();
        for path in &options.paths {
            if path.is_dir() {
                input.add_folder(path, &exclusions, namespace);
            } else if let Err(fault) = input.add_named_file(path, namespace) {
                input.faults.push(fault);
            }
        }
        Ok(input)
    }

    fn add_folder(&mut self, folder: &Path, exclusions: &Exclusions, namespace: &str) {
        for found in folder::manifests(folder, exclusions) {
            let result = match found {
                Ok(path) => self.add_found_file(&path, namespace),
                Err(error) => Err(Fault::without_place(folder.display().to_string(), &error)),
            };
            if let Err(fault) = result {
                self.faults.push(fault);
            }
        }
    }

    fn add_named_file(&mut self, path: &Path, namespace: &str) -> Result<(), Fault> {
        let is_skippable = false;
        self.add_file(File::new(RawFile::read(path)?, is_skippable)?, namespace)
    }

    /// Adds a file that was found in a folder. The user did not name it, so invalid text or a parse error
    /// fails the run only if the file is about Ray or Istio.
    fn add_found_file(&mut self, path: &Path, namespace: &str) -> Result<(), Fault> {
        let raw = RawFile::read(path)?;
        let relevance = Relevance::of(&raw.text);
        if folder::is_helm_file(path, &raw.text) {
            self.skipped.helm_files += 1;
            if relevance == Relevance::RayOrIstio {
                self.skipped.helm_files_about_ray_or_istio += 1;
            }
            return Ok(());
        }
        let count = |input: &Self| input.documents.len() + input.faults.len();
        let count_before = count(self);
        if relevance != Relevance::Unrelated {
            let is_skippable = relevance != Relevance::RayOrIstio;
            self.add_file(File::new(raw, is_skippable)?, namespace)?;
        }
        if count(self) == count_before {
            self.skipped.unrelated += 1;
        }
        Ok(())
    }

    fn add_file(&mut self, file: File, namespace: &str) -> Result<(), Fault> {
        let trees =
            parse::documents(&file.text).map_err(|error| file.fault(error.span, &error.cause))?;
        let file = Rc::new(file);
        for tree in &trees {
            if tree.is_scalar() {
                return Err(file.fault(
                    tree.span.clone(),
                    "expected a Kubernetes object, and found plain text",
                ));
            }
            self.add_objects(&file, tree, namespace)?;
        }
        Ok(())
    }

    /// Adds one object, or each object of a list. As in kubectl, any object with `items` is a list.
    fn add_objects(
        &mut self,
        file: &Rc<File>,
        tree: &Rc<Tree>,
        namespace: &str,
    ) -> Result<(), Fault> {
        let Some(items) = tree.get("items").unwrap_or(tree).as_list() else {
            match Document::read(file, tree, namespace)? {
                Some(document) => self.documents.push(document),
                None => self.add_wrapped(file, tree, namespace),
            }
            return Ok(());
        };
        for item in items {
            self.add_objects(file, &list::typed_item(tree, item), namespace)?;
        }
        Ok(())
    }

    /// Adds the Ray workloads inside an object of a kind that raymesh does not know.
    fn add_wrapped(&mut self, file: &Rc<File>, wrapper: &Tree, namespace: &str) {
        let contents = Contents::of(wrapper);
        for wrapped in contents.objects {
            match Document::unwrap(file, wrapped, namespace) {
                Ok(document) => self.documents.extend(document),
                Err(fault) => self.faults.push(fault),
            }
        }
        for path in contents.unchecked {
            let cause = format!("{path} is text, or a template that is yet to be rendered");
            let fault = file.fault(wrapper.span_of(&path), &cause);
            let kind = wrapper.str_at("kind").unwrap_or_default();
            self.faults.push(fault.inside(kind, wrapper.name()));
        }
    }

    pub fn pods(&self) -> PodsByCluster {
        self.documents.iter().filter_map(Document::pod).collect()
    }

    /// Whether the input has a Namespace or a policy, whose effect depends on a resource's namespace.
    pub fn has_namespaces_or_policies(&self) -> bool {
        let is_context = |kind| matches!(kind, Kind::Namespace | Kind::Istio(_));
        self.documents
            .iter()
            .any(|document| document.is_network_policy() || document.kinds().any(is_context))
    }

    /// Builds an index from the documents. A document that cannot be decoded as its kind becomes a fault.
    pub fn index(&mut self) -> Index {
        let mut index = Index::default();
        index.source = crate::mesh::snapshot::Source::Files;
        for (position, document) in self.documents.iter().enumerate() {
            // Under `generateName`, two objects may have the same prefix.
            let suffix = if document.has("metadata.name") {
                String::new()
            } else {
                position.to_string()
            };
            let key = Key::new(&document.namespace, &format!("{}{suffix}", document.name));
            if document.is_network_policy() {
                match document.network_policy() {
                    Ok(policy) => _ = index.network_policies.insert(key.clone(), Arc::new(policy)),
                    Err(fault) => self.faults.push(fault),
                }
            }
            for kind in document.kinds() {
                let is_checked_later = matches!(
                    kind,
                    Kind::Pod | Kind::Service | Kind::RayCluster | Kind::RayJob | Kind::RayService
                );
                match document.decode(kind) {
                    Ok(object) if document.belongs_in_index(kind) => {
                        index.set(kind, &key, object);
                    }
                    // For the kinds that are checked later, the check reports the fault, with its field.
                    Err(fault) if !is_checked_later => self.faults.push(fault),
                    Ok(_) | Err(_) => {}
                }
            }
        }
        index
    }

    /// Like [`Self::index`], but returns the first fatal fault, for a caller that needs every file.
    pub fn complete_index(mut self) -> Result<Index, Fault> {
        let index = self.index();
        for document in &self.documents {
            for kind in document.kinds() {
                if let Err(fault) = document.decode(kind) {
                    self.faults.push(fault);
                }
            }
        }
        match self.faults.into_iter().find(|fault| !fault.is_skippable) {
            Some(fault) => Err(fault),
            None => Ok(index),
        }
    }

    /// Returns the faults that fail the run, including the checks' own, and notes on what was skipped.
    pub fn finish(mut self, faults_of_checks: Vec<Fault>) -> (Vec<Fault>, Vec<String>) {
        let (mut fatal, mut notes) = (Vec::new(), Vec::new());
        for fault in self.faults.into_iter().chain(faults_of_checks) {
            if let Some(wrapper) = &fault.wrapper {
                notes.push(format!(
                    "Not checked: a Ray workload in {wrapper}, because raymesh {fault}."
                ));
            } else if fault.is_skippable {
                self.skipped.unreadable.insert(fault.file);
            } else {
                fatal.push(fault);
            }
        }
        notes.extend(self.skipped.summary());
        (fatal, notes)
    }
}
