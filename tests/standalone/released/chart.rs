//! Each released chart value reaches the rendered objects, and the server works with what it is given.

use std::path::Path;

use rig::generated::repository_file;
use rig::objects::{items, label, text, yaml};
use rig::{Raymesh, tools};
use serde_json::{Value, json};

use super::{RELEASES, released};
use crate::golden;

fn render(chart: &Path, values: &Value) -> Result<String, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(file.path(), values.to_string()).unwrap();
    let (chart, file) = (chart.to_str().unwrap(), file.path().to_str().unwrap());
    tools::helm(&[
        "template",
        "raymesh",
        chart,
        "--namespace=raymesh-system",
        "--values",
        file,
    ])
}

/// The JSON pointer of every value that is not a map.
fn leaves(value: &Value, pointer: &str) -> Vec<String> {
    let Some(map) = value.as_object() else {
        return vec![pointer.to_owned()];
    };
    map.iter()
        .flat_map(|(key, inner)| leaves(inner, &format!("{pointer}/{}", key.replace('/', "~1"))))
        .collect()
}

/// Returns the level that a server with the rendered Deployment's arguments gives a cluster with sidecars.
fn level_under(rendered: &str) -> String {
    let objects: Vec<Value> = rendered.split("\n---\n").map(yaml).collect();
    let deployment = objects
        .iter()
        .find(|object| object["kind"] == "Deployment")
        .unwrap();
    let arguments = items(&deployment["spec"]["template"]["spec"]["containers"][0]["args"]);
    let mut flags: Vec<&str> = arguments[1..].iter().map(text).collect();
    // The test's own server has other addresses, and none of the Pod's files.
    flags.retain(|flag| !flag.contains("listen=") && !flag.contains("=/tls/"));

    let labels = json!({"istio-injection": "enabled", "team": "ml"});
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "ml", "labels": labels}});
    let raymesh = Raymesh::standalone_with(&[namespace, golden::cluster()], &flags);
    label(
        &raymesh.mutate(&golden::pod("headgroup")).object,
        "raymesh.dev/level",
    )
    .to_owned()
}

#[test]
fn each_value_has_an_effect() {
    let chart = repository_file("deploy");
    for (release, level) in RELEASES.into_iter().zip(["mtls", "plain"]) {
        let all = released(release, "values-changed.yaml");
        let with_all = render(&chart, &all).unwrap();
        assert_eq!(level_under(&with_all), level);
        for pointer in leaves(&all, "") {
            let mut others = all.clone();
            let removal = json!([{"op": "remove", "path": pointer}]);
            json_patch::patch(
                &mut others,
                &serde_json::from_value::<json_patch::Patch>(removal).unwrap(),
            )
            .unwrap();
            assert!(
                render(&chart, &others).as_ref() != Ok(&with_all),
                "{pointer} changes nothing"
            );
        }
    }
}

/// `helm upgrade --reuse-values` renders the new templates with the old chart's defaults, so a new
/// value is absent.
#[test]
fn reuse_values_works_from_the_last_release_and_names_what_the_first_lacks() {
    let copy = tempfile::tempdir().unwrap();
    let chart = repository_file("deploy");
    for entry in walkdir::WalkDir::new(&chart) {
        let entry = entry.unwrap();
        let target = copy.path().join(entry.path().strip_prefix(&chart).unwrap());
        if entry.file_type().is_dir() {
            std::fs::create_dir_all(target).unwrap();
        } else if entry.path() != chart.join("values.yaml") {
            std::fs::copy(entry.path(), target).unwrap();
        }
    }

    let mut values = released("v2", "values.yaml");
    let reused = render(copy.path(), &values).unwrap();
    assert_eq!(reused, render(&chart, &json!({})).unwrap());
    assert_eq!(level_under(&reused), "mtls");
    values["preferL7"] = true.into();
    assert_eq!(level_under(&render(copy.path(), &values).unwrap()), "l7");

    let refusal = render(copy.path(), &released("v1", "values.yaml")).unwrap_err();
    assert!(refusal.contains("authorizationPolicies"), "{refusal}");
}
