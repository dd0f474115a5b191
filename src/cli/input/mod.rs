//! Reads manifests from files, folders and standard input.

mod document;
mod file;
mod folder;
mod passed_over;
mod relevance;
mod tree;

use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::Context;

pub use self::document::Document;
use self::file::{Contents, File};
pub use self::file::{Fault, Place};
use self::folder::Exclusions;
use self::passed_over::PassedOver;
use self::relevance::Relevance;
use self::tree::Tree;
use crate::admission::PodsByCluster;
use crate::index::{Index, Key, Kind};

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
        Self { paths, exclude: Vec::new(), namespace: None }
    }
}

#[derive(Default)]
pub struct Input {
    pub documents: Vec<Document>,
    faults: Vec<Fault>,
    passed_over: PassedOver,
}

impl Input {
    pub fn read(options: &Options) -> anyhow::Result<Self> {
        let exclusions = Exclusions::new(&options.exclude).context("cannot read --exclude")?;
        let namespace = options.namespace.as_deref().unwrap_or(DEFAULT_NAMESPACE);
        let mut input = Self::default();
        for path in &options.paths {
            if path.is_dir() {
                for found in folder::manifests(path, &exclusions) {
                    let found = found.map_err(|error| Fault::of_whole(path.display().to_string(), &error));
                    let outcome = found.and_then(|found| input.add_found_file(&found, namespace));
                    input.faults.extend(outcome.err());
                }
            } else {
                let outcome = Contents::read(path)
                    .and_then(|contents| input.add_file(File::new(contents, false)?, namespace));
                input.faults.extend(outcome.err());
            }
        }
        Ok(input)
    }

    /// Adds a file that was found in a folder. The user did not name it, so a parse error fails the run only
    /// if the file is about Ray or Istio.
    fn add_found_file(&mut self, path: &Path, namespace: &str) -> Result<(), Fault> {
        let contents = Contents::read(path)?;
        let relevance = Relevance::of(&contents.text);
        if folder::is_helms(path, &contents.text) {
            self.passed_over.helms += 1;
            self.passed_over.helms_about_ray_or_istio += usize::from(relevance == Relevance::RayOrIstio);
            return Ok(());
        }
        let count_before = self.documents.len();
        if relevance != Relevance::None {
            self.add_file(File::new(contents, relevance == Relevance::Context)?, namespace)?;
        }
        self.passed_over.unrelated += usize::from(self.documents.len() == count_before);
        Ok(())
    }

    fn add_file(&mut self, file: File, namespace: &str) -> Result<(), Fault> {
        let trees = tree::parse(&file.text).map_err(|error| file.fault(error.span, &error.cause))?;
        let file = Rc::new(file);
        trees.iter().try_for_each(|tree| self.add_tree(&file, tree, namespace))
    }

    fn add_tree(&mut self, file: &Rc<File>, tree: &Rc<Tree>, namespace: &str) -> Result<(), Fault> {
        if tree.is_text() {
            return Err(file.fault(tree.span.clone(), "expected a Kubernetes object, and found plain text"));
        }
        let is_a_list = tree.text_at("kind").is_some_and(|kind| kind.ends_with("List"));
        let list = if is_a_list { tree.child("items") } else { Some(tree) };
        if let Some(items) = list.and_then(|list| list.items()) {
            // Skip scalar items, since other tools' files contain lists that are not lists of objects.
            let mut objects = items.iter().filter(|item| !item.is_text());
            return objects.try_for_each(|item| self.add_tree(file, item, namespace));
        }
        self.documents.extend(Document::read(file, tree, namespace)?);
        Ok(())
    }

    pub fn pods(&self) -> PodsByCluster {
        self.documents.iter().filter_map(Document::pod).collect()
    }

    /// Whether the input has a Namespace or an Istio object, whose effect depends on a resource's namespace.
    pub fn has_namespaces_or_policies(&self) -> bool {
        self.documents
            .iter()
            .flat_map(Document::kinds)
            .any(|kind| matches!(kind, Kind::Namespace | Kind::Istio(_)))
    }

    /// Builds an index from the documents. A document that cannot be decoded as its kind becomes a fault.
    pub fn index(&mut self) -> Index {
        let mut index = Index::default();
        index.is_from_files = true;
        for (position, document) in self.documents.iter().enumerate() {
            // Under `generateName`, two objects may have the same prefix.
            let suffix = if document.has("metadata.name") { String::new() } else { position.to_string() };
            let key = Key::new(&document.namespace, &format!("{}{suffix}", document.name));
            for kind in document.kinds() {
                let is_checked_later = matches!(
                    kind,
                    Kind::Pod | Kind::Service | Kind::RayCluster | Kind::RayJob | Kind::RayService
                );
                match document.decode(kind) {
                    Ok(object) if document.is_a_fact(kind) => {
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
        let undecodable = self
            .documents
            .iter()
            .flat_map(|document| document.kinds().filter_map(|kind| document.decode(kind).err()));
        self.faults.into_iter().chain(undecodable).find(|fault| !fault.is_tolerated).map_or(Ok(index), Err)
    }

    /// Returns the faults that fail the run, including the checks' `more`, and a summary of skipped files.
    pub fn finish(self, more: Vec<Fault>) -> (Vec<Fault>, Option<String>) {
        let (tolerated, fatal): (Vec<_>, Vec<_>) =
            self.faults.into_iter().chain(more).partition(|fault| fault.is_tolerated);
        let unreadable = tolerated.into_iter().map(|fault| fault.file).collect();
        (fatal, PassedOver { unreadable, ..self.passed_over }.summary())
    }
}
