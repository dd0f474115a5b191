//! Generates `docs/values.md` from the comments in the chart's `values.yaml`.

use std::collections::BTreeSet;

use rig::generated::{assert_current, repository_file};
use rig::objects::manifest;

const INTRODUCTION: &str = "# Chart values

<!-- Generated from deploy/values.yaml by `make generate`. -->

[Install](install.md) shows how these values are used. The chart refuses a value that is not listed here. The values
for Pods also apply to the Job that runs at removal, except for the host's network and the spread constraints.

| Value | Default | Meaning |
|---|---|---|
";

/// Returns the name and the description of each value, which is a key that has a comment above it.
fn described_values() -> Vec<(String, String)> {
    let file = std::fs::read_to_string(repository_file("deploy/values.yaml")).unwrap();
    let (mut values, mut comment, mut section) = (Vec::new(), Vec::new(), "");
    for line in file.lines() {
        if let Some(words) = line.trim_start().strip_prefix("# ") {
            comment.push(words);
        } else if let Some((key, _)) = line.split_once(':') {
            let nested = key.strip_prefix("  ").map(|key| format!("{section}.{key}"));
            if nested.is_none() {
                section = key;
            }
            if !comment.is_empty() {
                values.push((
                    nested.unwrap_or(key.to_owned()),
                    std::mem::take(&mut comment).join(" "),
                ));
            }
        }
    }
    values
}

#[test]
fn the_page_of_values_is_current() {
    let defaults = manifest("deploy/values.yaml");
    let row = |(name, meaning): &(String, String)| {
        let default = defaults
            .pointer(&format!("/{}", name.replace('.', "/")))
            .unwrap();
        format!("| `{name}` | `{default}` | {meaning} |\n")
    };
    let rows = Vec::from_iter(described_values().iter().map(row)).concat();
    assert_current("docs/values.md", &format!("{INTRODUCTION}{rows}"));
}

#[test]
fn every_value_that_the_schema_allows_is_described() {
    let described = BTreeSet::from_iter(described_values().into_iter().map(|(name, _)| name));
    let mut allowed = BTreeSet::new();
    // Helm itself passes `global` to a chart that is another's dependency.
    let schema = manifest("deploy/values.schema.json");
    for (name, value) in schema["properties"]
        .as_object()
        .unwrap()
        .iter()
        .filter(|(name, _)| *name != "global")
    {
        match value["properties"].as_object() {
            Some(fields) if !described.contains(name) => {
                allowed.extend(fields.keys().map(|field| format!("{name}.{field}")));
            }
            _ => allowed.extend([name.clone()]),
        }
    }
    assert_eq!(described, allowed);
}
