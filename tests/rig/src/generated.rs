//! Files in the repository that are made by a program.

use std::fs;
use std::path::{Path, PathBuf};

/// A path from the repository's root.
pub fn repository_file(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../..")
        .join(path)
}

/// Fails unless the file has these contents. Under `make generate` it writes them instead.
#[track_caller]
pub fn assert_current(path: &str, contents: &str) {
    let file = repository_file(path);
    if std::env::var_os("RAYMESH_REGENERATE").is_some() {
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(&file, contents).unwrap();
    }
    let committed = fs::read_to_string(&file).unwrap_or_default();
    let difference = committed
        .lines()
        .zip(contents.lines())
        .find(|(old, new)| old != new);
    assert!(
        committed == contents,
        "{path} is out of date: run `make generate`. First difference: {difference:#?}"
    );
}
