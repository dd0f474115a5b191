//! What a replica exports, against what was released and what the dashboard and the alerts ask for.

use std::collections::{BTreeMap, BTreeSet};

use rig::objects::{items, manifest, text};
use rig::{Kind, KubeRay, Raymesh, Sandbox};
use serde_json::{Value, json};

use crate::scene::{cluster, controlled_by, existing};

/// The label names of each series in a scrape.
fn series(scrape: &str) -> BTreeMap<&str, BTreeSet<&str>> {
    let mut series: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for line in scrape.lines().filter(|line| !line.starts_with('#')) {
        let (name, rest) = line.split_once(['{', ' ']).unwrap();
        let labels = rest.split(',').filter_map(|pair| Some(pair.split_once('=')?.0));
        series.entry(name).or_default().extend(labels);
    }
    series
}

#[test]
fn released_metrics_remain_and_every_query_names_one_that_is_exported() {
    Sandbox::test(|sandbox| {
        let plane = KubeRay::V1_8.control_plane(sandbox);
        Raymesh::install_crd(&plane);
        let api = plane.mesh_namespace("ml");
        let raymesh = Raymesh::start(&plane, "raymesh", &[]);

        // A series with labels appears only once something has been counted.
        let mut misspelt = cluster("example", 0);
        misspelt["metadata"]["annotations"] = json!({"raymesh.dev/levle": "mtls"});
        let stored = api.create(Kind::RAY_CLUSTER, &misspelt);
        raymesh.review("/validate", "RayCluster", &stored, &Value::Null);
        existing(&api, Kind::RAY_MESH, "example");

        let (_, scrape) = raymesh.admin("/metrics");
        assert_released_metrics(&scrape);
        assert_queries_name_series(&scrape);

        drop(plane);
        a_pod_that_needs_a_read_is_postponed(&raymesh);
    });
}

fn assert_released_metrics(scrape: &str) {
    let exported = series(scrape);
    for (name, released) in manifest("tests/released/v1/metrics.yaml").as_object().unwrap() {
        let type_ = text(&released["type"]);
        assert!(scrape.contains(&format!("# TYPE {name} {type_}\n")), "{name} is no {type_}:\n{scrape}");
        let sample = if type_ == "histogram" { format!("{name}_count") } else { name.clone() };
        let labels: BTreeSet<&str> = items(&released["labels"]).iter().map(text).collect();
        assert_eq!(exported[sample.as_str()], labels, "{name}");
    }
}

fn assert_queries_name_series(scrape: &str) {
    let exported = series(scrape);
    let (dashboard, alerts) = (manifest("deploy/files/dashboard.json"), manifest("deploy/files/alerts.yaml"));
    let targets = items(&dashboard["panels"]).iter().flat_map(|panel| items(&panel["targets"]));
    let rules = items(&alerts["groups"]).iter().flat_map(|group| items(&group["rules"]));
    let queries: Vec<&str> = targets.chain(rules).map(|holder| text(&holder["expr"])).collect();
    assert!(queries.len() >= 11, "{queries:?}");
    for query in queries {
        let words = query.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let names: Vec<&str> = words.filter(|word| word.starts_with("raymesh_")).collect();
        assert!(!names.is_empty() && names.iter().all(|name| exported.contains_key(name)), "{query}");
    }
}

/// The API server is gone, and the cache has never seen this Pod's RayCluster. An alert reads the count.
fn a_pod_that_needs_a_read_is_postponed(raymesh: &Raymesh) {
    let unseen = json!({"metadata": {"name": "unseen", "uid": "another-uid"}});
    let mut pod = manifest("examples/review.json")["request"]["object"].take();
    pod["metadata"]["namespace"] = "ml".into();
    pod["metadata"]["labels"]["ray.io/cluster"] = "unseen".into();
    pod["metadata"]["ownerReferences"] = json!([controlled_by(&unseen)]);

    let response = raymesh.review("/mutate", "Pod", &pod, &Value::Null).response;
    assert!(response["allowed"] == false && response["status"]["code"] == 503, "{response}");
    assert_eq!(raymesh.metric(&["raymesh_admissions_total", "outcome=\"postponed\""]), 1.0);
}
