//! What a replica exports, against what was released and what the dashboard and the alerts ask for.

use std::collections::{BTreeMap, BTreeSet};

use rig::objects::{items, manifest, text};
use rig::{Kind, KubeRay, Raymesh, Sandbox, until};
use serde_json::{Value, json};

use crate::scene::{Scene, cluster, controlled_by, run_pods, with_sidecars};

/// The label names of each series in a scrape.
fn series(scrape: &str) -> BTreeMap<&str, BTreeSet<&str>> {
    let mut series: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for line in scrape.lines().filter(|line| !line.starts_with('#')) {
        let (name, rest) = line.split_once(['{', ' ']).unwrap();
        let labels = rest
            .split(',')
            .filter_map(|pair| Some(pair.split_once('=')?.0));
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
        until(
            "its series",
            || raymesh.metric(&["raymesh_cluster_not_ready"]),
            |count| *count > 0.0,
        );

        let (_, scrape) = raymesh.admin("/metrics");
        assert_released_metrics(&scrape);
        assert_queries_name_series(&scrape);

        drop(plane);
        a_pod_that_needs_a_read_is_postponed(&raymesh);
    });
}

#[test]
fn the_leader_alone_exports_a_series_for_each_cluster_while_it_is_not_ready() {
    Sandbox::test(|sandbox| {
        let mut scene = Scene::with_istio(sandbox, &[]);
        let api = &scene.api;
        api.create(Kind::RAY_CLUSTER, &with_sidecars(cluster("healthy", 0)));
        api.create(Kind::RAY_CLUSTER, &cluster("plaintext", 0));
        await_not_ready(
            &scene.replicas,
            &[("healthy", "HeadNotReady"), ("plaintext", "NoSidecar")],
        );
        run_pods(api, "healthy", 1);
        await_not_ready(&scene.replicas, &[("plaintext", "NoSidecar")]);

        let leader = scene
            .replicas
            .iter()
            .position(|replica| replica.metric(&["raymesh_leader"]) > 0.0);
        scene.replicas.remove(leader.unwrap());
        await_not_ready(&scene.replicas, &[("plaintext", "NoSidecar")]);
        api.delete(Kind::RAY_CLUSTER, "plaintext");
        await_not_ready(&scene.replicas, &[]);
    });
}

/// Waits until the replicas together export exactly these clusters of `ml`, with these reasons, each once.
#[track_caller]
fn await_not_ready(replicas: &[Raymesh], clusters: &[(&str, &str)]) {
    let expected = Vec::from_iter(clusters.iter().map(|(name, reason)| {
        format!(r#"raymesh_cluster_not_ready{{name="{name}",namespace="ml",reason="{reason}"}} 1"#)
    }));
    let exported = || {
        let scrapes: String = replicas
            .iter()
            .map(|replica| replica.admin("/metrics").1)
            .collect();
        let series = scrapes
            .lines()
            .filter(|line| line.starts_with("raymesh_cluster_not_ready"));
        Vec::from_iter(series.map(str::to_owned))
    };
    until("the series", exported, |series| *series == expected);
}

fn assert_released_metrics(scrape: &str) {
    let exported = series(scrape);
    let releases =
        ["v1", "v2"].map(|release| manifest(&format!("tests/released/{release}/metrics.yaml")));
    for (name, released) in releases
        .iter()
        .flat_map(|metrics| metrics.as_object().unwrap())
    {
        let type_ = text(&released["type"]);
        assert!(
            scrape.contains(&format!("# TYPE {name} {type_}\n")),
            "{name} is no {type_}:\n{scrape}"
        );
        let sample = if type_ == "histogram" {
            format!("{name}_count")
        } else {
            name.clone()
        };
        let labels: BTreeSet<&str> = items(&released["labels"]).iter().map(text).collect();
        assert_eq!(exported[sample.as_str()], labels, "{name}");
    }
}

fn assert_queries_name_series(scrape: &str) {
    let exported = series(scrape);
    let (dashboard, alerts) = (
        manifest("deploy/files/dashboard.json"),
        manifest("deploy/files/alerts.yaml"),
    );
    let targets = items(&dashboard["panels"])
        .iter()
        .flat_map(|panel| items(&panel["targets"]));
    let rules = items(&alerts["groups"])
        .iter()
        .flat_map(|group| items(&group["rules"]));
    let queries: Vec<&str> = targets
        .chain(rules)
        .map(|holder| text(&holder["expr"]))
        .collect();
    assert!(
        queries.len() >= 11 && queries[0].contains("raymesh_cluster_not_ready"),
        "{queries:?}"
    );
    for query in queries {
        let words = query.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let names: Vec<&str> = words.filter(|word| word.starts_with("raymesh_")).collect();
        assert!(
            !names.is_empty() && names.iter().all(|name| exported.contains_key(name)),
            "{query}"
        );
    }
}

/// The API server is gone, and the cache has never seen this Pod's RayCluster. An alert reads the count.
fn a_pod_that_needs_a_read_is_postponed(raymesh: &Raymesh) {
    let unseen = json!({"metadata": {"name": "unseen", "uid": "another-uid"}});
    let mut pod = manifest("examples/review.json")["request"]["object"].take();
    pod["metadata"]["namespace"] = "ml".into();
    pod["metadata"]["labels"]["ray.io/cluster"] = "unseen".into();
    pod["metadata"]["ownerReferences"] = json!([controlled_by(&unseen)]);

    let response = raymesh
        .review("/mutate", "Pod", &pod, &Value::Null)
        .response;
    assert!(
        response["allowed"] == false && response["status"]["code"] == 503,
        "{response}"
    );
    assert_eq!(
        raymesh.metric(&["raymesh_admissions_total", "outcome=\"postponed\""]),
        1.0
    );
}
