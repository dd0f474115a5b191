use std::sync::Arc;

use crate::mesh::cluster::ClusterPlan;
use crate::mesh::snapshot::{Snapshot, Source};
use crate::scenario::{OWNED, Scenario};

fn with_head_service(name: &str) -> String {
    format!(
        "spec: {{headGroupSpec: {{headService: {{metadata: {{name: '{name}'}}, spec: {{clusterIP: None}}}}}}}}"
    )
}

fn headless(name: &str, owners: &str) -> String {
    format!(
        "{{apiVersion: v1, kind: Service, metadata: {{name: {name}, ownerReferences: {owners}}}, spec: {{clusterIP: None}}}}"
    )
}

fn hosts(scenario: &Scenario, source: Source) -> String {
    let cluster_plan = ClusterPlan::new(
        Snapshot {
            source,
            ..scenario.snapshot()
        },
        &Arc::default(),
    );
    cluster_plan
        .hosts
        .into_iter()
        .map(|host| host.service)
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn a_host_is_a_service_of_the_clusters_own() {
    // The head Service's name, a Service that exists, and the hosts of a stored cluster and of a
    // manifest.
    for (name, existing, stored, in_manifest) in [
        ("db", None, "ray-mesh", "ray-mesh db"),
        (
            "db",
            Some(headless("db", OWNED)),
            "ray-mesh db",
            "ray-mesh db",
        ),
        ("db", Some(headless("db", "[]")), "ray-mesh", "ray-mesh"),
        ("db", Some(headless("ray-mesh", "[]")), "", "db"),
        ("*", None, "ray-mesh", "ray-mesh"),
        ("db.other", None, "ray-mesh", "ray-mesh"),
        ("ray-mesh", None, "", "ray-mesh"),
    ] {
        let mut scenario = Scenario::new(&with_head_service(name));
        if let Some(service) = &existing {
            scenario.apply(service);
        }
        assert_eq!(
            hosts(&scenario, Source::Live),
            stored,
            "{name} {existing:?}"
        );
        assert_eq!(
            hosts(&scenario, Source::Request),
            in_manifest,
            "{name} {existing:?}"
        );
    }
}

#[test]
fn a_running_head_service_keeps_its_rules_when_the_spec_renames_it() {
    let mut scenario = Scenario::new("");
    scenario.start().edit(&with_head_service("renamed"));
    assert_eq!(hosts(&scenario, Source::Live), "ray-mesh ray-head-svc");
}

#[test]
fn only_an_exact_host_or_the_clusters_own_namespace_displaces_its_routes() {
    for (namespace, host, expected) in [
        ("other", "*.cluster.local", 2),
        ("other", "ray-mesh.ml.svc.cluster.local", 1),
        ("ml", "*.cluster.local", 0),
    ] {
        let mut scenario = Scenario::new("");
        scenario.start().apply(&format!(
            "{{apiVersion: networking.istio.io/v1, kind: VirtualService, metadata: {{name: theirs, namespace: {namespace}}}, spec: {{hosts: ['{host}']}}}}"
        ));
        let routes = scenario
            .manifests()
            .into_iter()
            .filter(|object| object["kind"] == "VirtualService");
        assert_eq!(routes.count(), expected, "{namespace} {host}");
    }
}
