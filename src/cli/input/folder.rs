//! Finds the files in a folder that may be manifests.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use ignore::{DirEntry, WalkBuilder};
use parking_lot::Mutex;
use rustix::io::Errno;

/// The patterns of `--exclude`.
#[derive(Clone)]
pub struct Exclusions(Gitignore);

impl Exclusions {
    pub fn new(patterns: &[String]) -> Result<Self, ignore::Error> {
        let mut builder = GitignoreBuilder::new(".");
        for pattern in patterns {
            // `.gitignore` anchors a pattern with `/`, where a shell's user writes `./`.
            match pattern.strip_prefix("./") {
                Some(rest) => builder.add_line(None, &format!("/{rest}"))?,
                None => builder.add_line(None, pattern)?,
            };
        }
        builder.build().map(Self)
    }

    /// Whether an entry is excluded. A pattern with a slash may match either the path as given or the path
    /// relative to `folder`.
    fn matches(&self, entry: &DirEntry, folder: &Path) -> bool {
        let matches = |path: &Path| self.0.matched(path, is_folder(entry)).is_ignore();
        matches(entry.path()) || entry.path().strip_prefix(folder).is_ok_and(matches)
    }
}

/// The YAML and JSON files under `folder`, sorted by name. Each comes once, however many symlinks lead to it.
pub fn manifests(
    folder: &Path,
    exclusions: &Exclusions,
) -> impl Iterator<Item = Result<PathBuf, ignore::Error>> {
    let real_folder = folder.canonicalize().unwrap_or_default();
    let is_in_a_repository = real_folder
        .ancestors()
        .any(|ancestor| ancestor.join(".git").exists());
    let (root, exclusions, seen) = (
        folder.to_owned(),
        exclusions.clone(),
        Mutex::new(HashSet::new()),
    );
    let is_wanted = move |entry: &DirEntry| {
        if !is_folder(entry) && !has_manifest_extension(entry.path()) {
            return false;
        }
        if exclusions.matches(entry, &root) {
            return false;
        }
        match entry.path().canonicalize() {
            Ok(real_path) => seen.lock().insert(real_path),
            // Reading the entry will report the cause.
            Err(_) => true,
        }
    };
    // Only the repository's own `.gitignore` files count, so that every machine checks the same files.
    let walk = WalkBuilder::new(folder)
        .standard_filters(false)
        .hidden(true)
        .git_ignore(true)
        .require_git(is_in_a_repository)
        .parents(is_in_a_repository)
        .follow_links(true)
        .sort_by_file_name(Ord::cmp)
        .filter_entry(is_wanted)
        .build();
    walk.filter_map(|entry| match entry {
        Ok(entry) if entry.file_type()?.is_file() => Some(Ok(entry.into_path())),
        Err(error) if may_hide_a_manifest(&error) => Some(Err(error)),
        Ok(_) | Err(_) => None,
    })
}

fn is_folder(entry: &DirEntry) -> bool {
    entry.file_type().is_some_and(|kind| kind.is_dir())
}

fn has_manifest_extension(path: &Path) -> bool {
    path.extension().is_some_and(|extension| {
        ["yaml", "yml", "json"]
            .iter()
            .any(|known| extension.eq_ignore_ascii_case(known))
    })
}

/// Whether an error of the walk may hide a manifest. A dangling symlink, a symlink loop and a pattern that git
/// would also skip hide none.
fn may_hide_a_manifest(error: &ignore::Error) -> bool {
    let broken_link_errors = [Errno::NOENT, Errno::NOTDIR, Errno::LOOP].map(Errno::kind);
    error
        .io_error()
        .is_some_and(|error| !broken_link_errors.contains(&error.kind()))
}

/// Whether this is a Helm chart's template or values file, and so not a plain manifest.
pub fn is_helm_file(path: &Path, text: &str) -> bool {
    let is_in_a_chart = |path: &Path| path.with_file_name("Chart.yaml").is_file();
    let has_values_name = path
        .file_name()
        .is_some_and(|name| name.as_encoded_bytes().starts_with(b"values"));
    let is_among_templates = || {
        let path = path.canonicalize().unwrap_or_default();
        path.ancestors()
            .any(|folder| folder.ends_with("templates") && is_in_a_chart(folder))
    };
    (has_values_name && is_in_a_chart(path)) || (text.contains("{{") && is_among_templates())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_link_that_leads_nowhere_is_skipped_in_silence() {
        let is_reported = |code: Errno| may_hide_a_manifest(&ignore::Error::Io(code.into()));
        assert!(
            [Errno::ACCESS, Errno::IO, Errno::MFILE]
                .into_iter()
                .all(is_reported)
        );
        assert!(![Errno::NOENT, Errno::LOOP].into_iter().any(is_reported));
    }
}
