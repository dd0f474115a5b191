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
            builder.add_line(
                None,
                pattern.strip_prefix("./").map_or(pattern.clone(), |rest| format!("/{rest}")).as_str(),
            )?;
        }
        builder.build().map(Self)
    }

    /// Whether an entry is excluded. A pattern with a slash may match either the path as given or the path
    /// relative to `folder`.
    fn contain(&self, entry: &DirEntry, folder: &Path) -> bool {
        let paths = [entry.path()].into_iter().chain(entry.path().strip_prefix(folder));
        paths.map(|path| self.0.matched(path, is_folder(entry))).any(|verdict| verdict.is_ignore())
    }
}

/// The YAML and JSON files under `folder`, sorted by name. Each comes once, however many symlinks lead to it.
pub fn manifests(
    folder: &Path,
    exclusions: &Exclusions,
) -> impl Iterator<Item = Result<PathBuf, ignore::Error>> {
    let real_folder = folder.canonicalize().unwrap_or_default();
    let is_in_a_repository = real_folder.ancestors().any(|ancestor| ancestor.join(".git").exists());
    let (root, exclusions, seen) = (folder.to_owned(), exclusions.clone(), Mutex::new(HashSet::new()));
    let is_wanted = move |entry: &DirEntry| {
        (is_folder(entry) || has_a_manifests_name(entry.path()))
            && !exclusions.contain(entry, &root)
            && entry.path().canonicalize().map_or(true, |real| seen.lock().insert(real))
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
        Ok(entry) => entry.file_type()?.is_file().then(|| Ok(entry.into_path())),
        Err(error) => is_a_failure_to_read(&error).then_some(Err(error)),
    })
}

fn is_folder(entry: &DirEntry) -> bool {
    entry.file_type().is_some_and(|kind| kind.is_dir())
}

fn has_a_manifests_name(path: &Path) -> bool {
    path.extension().is_some_and(|extension| {
        ["yaml", "yml", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known))
    })
}

/// Whether an error of the walk may hide a manifest. A dangling symlink, a symlink loop and a pattern that git
/// would also skip hide none.
fn is_a_failure_to_read(error: &ignore::Error) -> bool {
    let of_bad_links = [Errno::NOENT, Errno::NOTDIR, Errno::LOOP].map(Errno::kind);
    error.io_error().is_some_and(|error| !of_bad_links.contains(&error.kind()))
}

/// Whether this is a Helm chart's template or values file, and so not a plain manifest.
pub fn is_helms(path: &Path, text: &str) -> bool {
    let is_in_a_chart = |path: &Path| path.with_file_name("Chart.yaml").is_file();
    let has_values_name = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"values"));
    let is_among_templates = || {
        let path = path.canonicalize().unwrap_or_default();
        path.ancestors().any(|folder| folder.ends_with("templates") && is_in_a_chart(folder))
    };
    (has_values_name && is_in_a_chart(path)) || (text.contains("{{") && is_among_templates())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_link_that_leads_nowhere_is_skipped_in_silence() {
        let is_reported = |code: Errno| is_a_failure_to_read(&ignore::Error::Io(code.into()));
        assert!([Errno::ACCESS, Errno::IO, Errno::MFILE].into_iter().all(is_reported));
        assert!(![Errno::NOENT, Errno::LOOP].into_iter().any(is_reported));
    }
}
