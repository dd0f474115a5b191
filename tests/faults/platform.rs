//! The chart under a platform's rules: a pinned image, the host's network, and a roll-out by team.

use rig::objects::{items, name};
use rig::verdicts::codes;
use rig::{Api, Chart, Kind, Sandbox, until};
use serde_json::{Value, json};

use crate::scene::{HOME, Scene, cluster, path};

const VALUES: &str = "
replicas: 1
hostNetwork: true
ports: {webhook: 9443, admin: 9080}
resources: {limits: {memory: 1Gi}}
commonLabels: {owner: platform}
podAnnotations: {example.com/scan: skip}
extraEnv: [{name: RAYMESH_SHUTDOWN_DELAY_SECONDS, value: '1'}]
namespaceSelector: {matchLabels: {team: ml}}
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/os, operator: In, values: [linux]}]}]
";

fn label_team(api: &Api, team: Option<&str>) {
    api.patch(
        Kind::NAMESPACE,
        "ml",
        &json!({"metadata": {"labels": {"team": team}}}),
    );
}

#[test]
fn it_runs_by_digest_on_the_hosts_network_and_only_for_the_selected_namespaces() {
    Sandbox::node_test(|sandbox| {
        let mut scene = Scene::bare(sandbox);
        scene.start_kuberay();
        let (chart, values) = (path("deploy"), sandbox.write("values.yaml", VALUES));
        let image = format!(
            "--set=image.pullPolicy=Never,image.digest={}",
            Chart::image_digest()
        );
        let install = [
            "install",
            "raymesh",
            &chart,
            "--create-namespace",
            "--wait",
            "--values",
            &values,
            &image,
        ];
        let notes = Chart::helm(&scene.node, &install);
        assert!(
            notes.contains("match `team in (ml)`") && notes.contains("raymesh doctor"),
            "{notes}"
        );
        let replica = Chart::replicas(&scene.node, 1).remove(0);
        assert_eq!(replica["status"]["podIP"], replica["status"]["hostIP"]);
        let log = scene
            .node
            .plane
            .kubectl(&["logs", "-n", HOME, name(&replica)]);
        assert!(log.contains(r#""budget_mib":512"#), "{log}");

        // This cluster's port would be denied, and its Pod patched, if raymesh worked in its namespace.
        let other = scene.node.plane.mesh_namespace("other");
        label_team(&scene.api, Some("ml"));
        scene.await_webhook();
        let mut on_envoys_port = cluster("theirs", 0);
        on_envoys_port["spec"]["headGroupSpec"]["rayStartParams"]["node-manager-port"] =
            "15001".into();
        let denial = scene
            .api
            .call("POST", Kind::RAY_CLUSTER, "?dryRun=All", &on_envoys_port)
            .unwrap_err();
        assert!(denial.contains("RM001"), "{denial}");
        other.create(Kind::RAY_CLUSTER, &on_envoys_port);
        let head = until(
            "its head",
            || other.list(Kind::POD, "").pop(),
            Option::is_some,
        )
        .unwrap();
        assert_eq!(head["spec"]["subdomain"], Value::Null);

        // On one node the old replica has to give up its ports before the new one can start.
        Chart::helm(
            &scene.node,
            &[
                "upgrade",
                "raymesh",
                &chart,
                "--reuse-values",
                "--set=logLevel=debug",
                "--wait",
            ],
        );
        let successor = || Chart::replicas(&scene.node, 1).remove(0);
        until(
            "a new replica",
            || name(&successor()).to_owned(),
            |now| now != name(&replica),
        );

        label_team(&scene.api, None);
        let findings =
            || items(&scene.api.get(Kind::RAY_MESH, "load")["status"]["findings"]).to_vec();
        until("the finding", findings, |findings| {
            codes(findings).contains(&"RM094")
        });
        assert!(
            scene.api.get(Kind::SERVICE, "load-mesh").is_object(),
            "running Pods need it"
        );
        let theirs = [
            other.get(Kind::RAY_MESH, "theirs"),
            other.get(Kind::SERVICE, "theirs-mesh"),
        ];
        assert!(theirs.iter().all(Value::is_null), "{theirs:?}");

        scene.api.patch(
            Kind::RAY_CLUSTER,
            "load",
            &json!({"spec": {"suspend": true}}),
        );
        let ours = || {
            [Kind::RAY_MESH, Kind::SERVICE]
                .map(|kind| scene.api.list(kind, "app.kubernetes.io/managed-by=raymesh"))
        };
        until("raymesh to leave the namespace", ours, |lists| {
            lists.iter().all(Vec::is_empty)
        });
    });
}
