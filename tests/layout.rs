//! The imports of `src/` run one way, as `docs/architecture.md` says.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

const CORE: [&str; 3] = ["model", "api", "mesh"];
const AROUND_THE_CORE: [&str; 6] = ["cache", "webhook", "controller", "verify", "server", "cli"];
const MODEL: [&str; 4] = ["k8s", "istio", "ray", "kuberay"];
const MESH: [&str; 11] = [
    "snapshot",
    "report",
    "objects",
    "mode",
    "ports",
    "names",
    "peers",
    "lifecycle",
    "tuning",
    "access",
    "cluster",
];

/// The most files in one folder, besides its `mod.rs` and its tests.
const MOST_FILES: usize = 12;

fn source() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

fn is_test(path: &Path) -> bool {
    path.file_stem().is_some_and(|stem| stem == "tests")
}

fn folders() -> Vec<PathBuf> {
    let entries = WalkDir::new(source()).min_depth(1).into_iter();
    let entries =
        entries.filter_entry(|entry| entry.file_type().is_dir() && !is_test(entry.path()));
    entries.map(|entry| entry.unwrap().into_path()).collect()
}

/// The code of a file or of a folder, without its comments and its tests.
fn code(path: &Path) -> String {
    let mut code = String::new();
    for entry in WalkDir::new(path)
        .into_iter()
        .filter_entry(|entry| !is_test(entry.path()))
    {
        let path = entry.unwrap().into_path();
        if path.extension().is_some_and(|extension| extension == "rs") {
            let text = fs::read_to_string(path).unwrap();
            let product = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
            code.extend(
                product
                    .split_inclusive('\n')
                    .filter(|line| !line.trim_start().starts_with("//")),
            );
        }
    }
    code
}

fn module_code(folder: &Path, name: &str) -> String {
    let as_folder = folder.join(name);
    code(&if as_folder.is_dir() {
        as_folder
    } else {
        as_folder.with_extension("rs")
    })
}

fn first_word(text: &str) -> &str {
    text.trim_start()
        .split(|c: char| !c.is_alphanumeric() && c != '_')
        .next()
        .unwrap()
}

/// The names that follow a path's `prefix`, alone or in braces.
fn names_after<'a>(code: &'a str, prefix: &str) -> Vec<&'a str> {
    let mut names = Vec::new();
    for rest in code.split(prefix).skip(1) {
        match rest.strip_prefix('{') {
            Some(list) => names.extend(list.split('}').next().unwrap().split(',').map(first_word)),
            None => names.push(first_word(rest)),
        }
    }
    names.retain(|name| !name.is_empty());
    names
}

#[test]
fn a_folder_imports_only_from_those_before_it() {
    let top = [&CORE[..], &AROUND_THE_CORE].concat();
    for (parent, prefix, order) in [
        ("", "crate::", &top[..]),
        ("model", "crate::model::", &MODEL),
        ("mesh", "crate::mesh::", &MESH),
    ] {
        let parent = source().join(parent);
        let present = folders()
            .into_iter()
            .filter(|folder| folder.parent() == Some(&parent));
        assert_eq!(present.count(), order.len(), "{}", parent.display());
        for (position, folder) in order.iter().enumerate() {
            for imported in names_after(&module_code(&parent, folder), prefix) {
                assert!(
                    order[..=position].contains(&imported),
                    "{folder} imports {imported}"
                );
            }
        }
    }
}

#[test]
fn the_core_has_no_io_no_clock_and_no_client() {
    for folder in CORE {
        let code = module_code(&source(), folder);
        for word in [
            "async ",
            "tokio::",
            "kube::Client",
            "std::fs",
            "std::io",
            "Instant",
            "::now(",
        ] {
            assert!(!code.contains(word), "{folder} has {word}");
        }
    }
}

#[test]
fn no_folder_has_more_than_a_dozen_files() {
    for folder in folders() {
        let paths = fs::read_dir(&folder)
            .unwrap()
            .map(|entry| entry.unwrap().path());
        let count = paths
            .filter(|path| path.is_file() && !is_test(path) && !path.ends_with("mod.rs"))
            .count();
        assert!(count <= MOST_FILES, "{} has {count}", folder.display());
    }
}

/// For each module of a folder, the others that it imports. `mod` stands for the folder's own file.
fn imports_within(folder: &Path) -> BTreeMap<String, BTreeSet<String>> {
    let own = code(&folder.join("mod.rs"));
    let modules: BTreeSet<&str> = names_after(&own, "mod ")
        .into_iter()
        .filter(|&name| name != "tests")
        .collect();
    let defining = |name: &str| {
        let exports = |module: &str| names_after(&own, &format!("use {module}::")).contains(&name);
        modules
            .iter()
            .copied()
            .find(|&module| module == name || exports(module))
            .unwrap_or("mod")
            .to_owned()
    };
    let relative = folder.strip_prefix(source()).unwrap().to_str().unwrap();
    let from_the_root = format!("crate::{}::", relative.replace('/', "::"));

    let mut imports = BTreeMap::new();
    for &module in &modules {
        let code = module_code(folder, module);
        let mut names = names_after(&code, &from_the_root);
        if !folder.join(module).is_dir() {
            names.extend(names_after(&code, "super::"));
        }
        let others = names
            .into_iter()
            .map(defining)
            .filter(|other| other != module);
        imports.insert(module.to_owned(), others.collect());
    }
    imports.insert(
        "mod".to_owned(),
        modules.into_iter().map(str::to_owned).collect(),
    );
    imports
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    for folder in folders() {
        // Modules that import nothing that is left are taken away, until none is left or only circles are.
        let mut left = imports_within(&folder);
        while let Some(leaf) = left
            .iter()
            .find(|(_, imports)| imports.iter().all(|other| !left.contains_key(other)))
        {
            let name = leaf.0.clone();
            left.remove(&name);
        }
        assert!(
            left.is_empty(),
            "{} has a circle among {left:#?}",
            folder.display()
        );
    }
}
