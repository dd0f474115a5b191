//! Finds what `scripts/install-tools.sh` installed.

use std::env;
use std::path::PathBuf;

use crate::process;

pub const KUBERNETES: &str = "kubernetes-1.34.3";
pub(crate) const HELM: &str = "helm-3.19.0";
pub(crate) const NODE: &str = "node-1.34.3";

/// A file of a tool, such as `bin/etcd`. A missing tool fails the test.
pub fn file(tool: &str, path: &str) -> PathBuf {
    let file = root().join(tool).join(path);
    assert!(
        file.exists(),
        "{} is missing: run `scripts/install-tools.sh {tool}`",
        file.display()
    );
    file
}

pub(crate) fn root() -> PathBuf {
    let cache = env::var_os("XDG_CACHE_HOME")
        .map_or_else(|| env::home_dir().unwrap().join(".cache"), PathBuf::from);
    env::var_os("RAYMESH_TOOLS").map_or_else(|| cache.join("raymesh"), PathBuf::from)
}

pub fn program(tool: &str, name: &str) -> PathBuf {
    file(tool, &format!("bin/{name}"))
}

/// Its standard output, or else all that it printed.
pub fn helm(arguments: &[&str]) -> Result<String, String> {
    // Without a home it keeps its caches in the current folder, which is the checkout.
    let home = tempfile::tempdir().unwrap();
    process::output(
        process::clean(program(HELM, "helm"))
            .env("HOME", home.path())
            .args(arguments),
    )
}
