//! `examples/podmonitor.yaml`, with the real Prometheus operator and Prometheus.

use std::collections::BTreeSet;

use rig::objects::{items, text};
use rig::{Image, Process, Sandbox, clean, eventually, tools};
use serde_json::{Value, json};

use crate::scene::{Scene, Setup, annotated, cluster, named};

const OPERATOR: &str = "prometheus-operator-0.92.1";
const RELOADER_IMAGE: &str = "localhost/prometheus-config-reloader:rig";

#[test]
fn prometheus_scrapes_closed_clusters_at_both_levels() {
    Sandbox::node_test(|sandbox| {
        let scene = Scene::start(sandbox, &Setup::default());
        scene.install_raymesh(&[]);
        let _operator = start_operator(sandbox, &scene);
        let monitoring = scene.node.plane.namespace("monitoring", json!({}));
        scene.apply_example("podmonitor.yaml");
        let mut expected = BTreeSet::new();
        for level in ["l7", "mtls"] {
            scene.launch(&named(
                level,
                annotated(annotated(cluster(), "level", level), "access", "namespace"),
            ));
            scene.await_condition(level, "Isolated", "Namespace");
            expected.extend(
                ["head 8080", "head 44217", "head 44227", "worker 8080"]
                    .map(|target| format!("{level} {target}")),
            );
        }

        let prometheus = scene
            .node
            .ready_pods(&monitoring, "prometheus=ray", 1)
            .remove(0);
        eventually("every target to be up, with samples", || {
            let query = "http://localhost:9090/api/v1/query?query=scrape_samples_scraped>0";
            let answer = scene
                .node
                .exec(&prometheus, "prometheus", &["wget", "-qO-", query])?;
            let answer: Value = serde_json::from_str(&answer).unwrap();
            let scraped =
                BTreeSet::from_iter(items(&answer["data"]["result"]).iter().map(|series| {
                    let label = |name: &str| text(&series["metric"][name]);
                    let kind = if label("pod").contains("-head") {
                        "head"
                    } else {
                        "worker"
                    };
                    format!(
                        "{} {kind} {}",
                        label("ray_io_cluster"),
                        label("instance").rsplit(':').next().unwrap()
                    )
                }));
            if scraped == expected {
                Ok(())
            } else {
                Err(format!("{scraped:?}"))
            }
        });
    });
}

fn start_operator(sandbox: &Sandbox, scene: &Scene) -> Process {
    let (node, plane) = (&scene.node, &scene.node.plane);
    let kinds = [
        "podmonitors",
        "probes",
        "prometheuses",
        "prometheusrules",
        "servicemonitors",
    ];
    for crd in
        kinds.map(|kind| tools::file(OPERATOR, &format!("crds/monitoring.coreos.com_{kind}.yaml")))
    {
        plane.kubectl(&["create", "--filename", crd.to_str().unwrap()]);
    }
    plane.kubectl(&[
        "wait",
        "--for=condition=Established",
        "--timeout=5m",
        "crd",
        "--all",
    ]);

    node.import(&Image::of_program(
        "localhost/prometheus:v3.12.0",
        &tools::program(OPERATOR, "prometheus"),
    ));
    // The operator runs this program by its path in the official image.
    let reloader = tools::program(OPERATOR, "prometheus-config-reloader");
    node.import(&Image {
        files: vec![(
            "bin/prometheus-config-reloader",
            std::fs::read(&reloader).unwrap(),
        )],
        ..Image::of_program(RELOADER_IMAGE, &reloader)
    });
    let mut operator = clean(tools::program(OPERATOR, "operator"));
    operator.env("KUBECONFIG", plane.kubeconfig("admin")).args([
        "--web.listen-address=127.0.0.1:0",
        "--prometheus-default-base-image=localhost/prometheus",
        &format!("--prometheus-config-reloader={RELOADER_IMAGE}"),
    ]);
    Process::start(sandbox.folder(), "prometheus-operator", &mut operator)
}
