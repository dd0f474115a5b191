//! `make demo`: what raymesh does to an unedited RayCluster.

use rig::generated::repository_file;
use rig::objects::{condition, flags, hostname, name, protocols, text};
use rig::{ControlPlane, Kind, KubeRay, Raymesh, Relay, Sandbox, pretend_running, until};
use serde_json::{Value, json};

const MANIFEST: &str = "examples/raycluster.yaml";

fn main() {
    Sandbox::program(|sandbox| {
        println!(
            "Starting etcd, kube-apiserver and kube-controller-manager in a network namespace of their own"
        );
        let plane = ControlPlane::start(sandbox);
        println!(
            "Starting the KubeRay operator, {}, and raymesh",
            KubeRay::V1_8.version
        );
        KubeRay::V1_8.install_crds(&plane);
        let _operator = KubeRay::V1_8.start(&plane);
        Raymesh::install_crd(&plane);
        let raymesh = Raymesh::start(&plane, "raymesh", &[]);
        Relay::install(&plane, &[&raymesh]);

        println!(
            "No Istio runs here, so the namespace asks for a level: l7, at which raymesh does the most"
        );
        let api = plane.namespace("demo", json!({"annotations": {"raymesh.dev/level": "l7"}}));
        println!("\n$ kubectl apply -f {MANIFEST}");
        print!(
            "{}",
            plane.kubectl(&[
                "apply",
                "-n",
                "demo",
                "-f",
                repository_file(MANIFEST).to_str().unwrap()
            ])
        );

        let mut pods = until(
            "KubeRay's Pods",
            || api.list(Kind::POD, ""),
            |pods| pods.len() == 3,
        );
        pods.sort_by_key(|pod| (hostname(pod) != "head", hostname(pod).to_owned()));
        pods.iter().for_each(print_pod);

        for (index, pod) in pods.iter().enumerate() {
            pretend_running(&api, pod, &format!("10.244.0.{}", index + 10));
        }
        let is_ready = |mesh: &Value| {
            condition(mesh, "Ready")["status"] == "True" && mesh["status"]["nodes"]["ready"] == 3
        };
        let mesh = until(
            "the status",
            || api.get(Kind::RAY_MESH, "example"),
            is_ready,
        );
        api.list(Kind::SERVICE, "").iter().for_each(print_service);

        println!(
            "\nNo kubelet runs here either, so the demo gave the Pods addresses and marked them ready"
        );
        println!("\n$ kubectl get raymesh");
        print!("{}", plane.kubectl(&["get", "-n", "demo", "raymesh"]));
        println!(
            "\nLevel {}, because {}.",
            text(&mesh["status"]["level"]),
            text(&mesh["status"]["levelReason"])
        );
    });
}

fn print_pod(pod: &Value) {
    println!("\nPod {}", name(pod));
    println!(
        "  hostname {}, subdomain {}",
        hostname(pod),
        text(&pod["spec"]["subdomain"])
    );
    for (flag, value) in flags(pod)
        .iter()
        .filter(|(flag, _)| flag.ends_with("-port") || *flag == "node-ip-address")
    {
        println!("  --{flag}={value}");
    }
}

/// Ports in a row with one protocol share a line.
fn print_service(service: &Value) {
    println!("\nService {}", name(service));
    let ports: Vec<(u16, String)> = protocols(service).into_iter().collect();
    for run in ports.chunk_by(|one, next| one.0 + 1 == next.0 && one.1 == next.1) {
        let ((first, protocol), (last, _)) = (&run[0], &run[run.len() - 1]);
        let ports = if first == last {
            first.to_string()
        } else {
            format!("{first}-{last}")
        };
        println!("  {ports:<12} {protocol}");
    }
}
