//! The checks, against the programs whose rules they claim to know.

use std::process::Command;

use rig::objects::{items, name, text};
use rig::verdicts::codes;
use rig::{Dns, Istio, Kind, Node, Raymesh, Sandbox, Size, tools, until};
use serde_json::{Value, json};

use crate::scene::{NEWEST_RAY, annotated, at_l7, cluster};

/// Port flags, the error that `check` gives them, and what Ray says of them.
const PORT_FLAGS: [(&str, &str, &str); 15] = [
    (
        "node-manager-port=7001 object-manager-port=7001",
        "RM003",
        "used by other components",
    ),
    (
        "object-manager-port=8265",
        "RM003",
        "used by other components",
    ),
    (
        "worker-port-list=11000,11000",
        "RM003",
        "used by other components",
    ),
    (
        "object-manager-port=12345",
        "RM004",
        "used by other components",
    ),
    (
        "object-manager-port=10101 min-worker-port=10002 max-worker-port=10101",
        "RM004",
        "used by other components",
    ),
    (
        "min-worker-port=10001 max-worker-port=10101",
        "RM004",
        "used by other components",
    ),
    (
        "min-worker-port=11000 max-worker-port=11000",
        "RM006",
        "must be higher",
    ),
    ("min-worker-port=20000", "RM006", "must be higher"),
    (
        "min-worker-port=80 max-worker-port=1100",
        "RM005",
        "between 1024 and 65535",
    ),
    ("worker-port-list=11000-11005", "RM005", "comma-separated"),
    ("port=6379", "RM008", "--port"),
    ("dashboard-grpc-port=6384", "RM008", "No such option"),
    ("metrics-agent-port=52400", "RM008", "No such option"),
    (
        "object-manager-port=10102 min-worker-port=10002 max-worker-port=10101",
        "",
        "",
    ),
    (
        "object-manager-port=12345 worker-port-list=11000,11002",
        "",
        "",
    ),
];

/// At level `off`, so that Ray gets these flags and no others.
#[test]
fn ray_refuses_what_check_calls_an_error() {
    Sandbox::test(|sandbox| {
        // Without this file Ray asks the clouds' metadata addresses where it runs.
        sandbox.write("ray_bootstrap_config.yaml", "{}");
        let ray_start = |flags: &[String]| {
            let mut ray = Command::new(tools::program(&format!("ray-{NEWEST_RAY}"), "ray"));
            ray.env_clear()
                .env("HOME", sandbox.folder())
                .env("RAY_USAGE_STATS_ENABLED", "0")
                .env("RAY_AUTH_MODE", "disabled");
            // Its daemons inherit these streams, so a pipe would never close.
            let log = std::fs::File::create(sandbox.folder().join("ray.log")).unwrap();
            ray.args([
                "start",
                "--node-ip-address=127.0.0.1",
                "--num-cpus=0",
                "--object-store-memory=80000000",
            ])
            .args(flags);
            let has_started = ray
                .stdout(log.try_clone().unwrap())
                .stderr(log)
                .status()
                .unwrap()
                .success();
            (
                has_started,
                std::fs::read_to_string(sandbox.folder().join("ray.log")).unwrap(),
            )
        };
        let temporary = tempfile::tempdir().unwrap();
        let (has_started, log) = ray_start(&[
            "--head".into(),
            "--include-dashboard=false".into(),
            format!("--temp-dir={}", temporary.path().display()),
        ]);
        assert!(has_started, "{log}");

        for (params, code, complaint) in PORT_FLAGS {
            let mut manifest = annotated(cluster(), "level", "off");
            let pairs = params.split(' ').filter_map(|pair| pair.split_once('='));
            manifest["spec"]["workerGroupSpecs"][0]["rayStartParams"] =
                pairs.map(|(name, value)| (name, json!(value))).collect();
            let mut errors = Raymesh::check(&[manifest]).findings();
            errors.retain(|finding| finding["severity"] == "error");
            assert_eq!(codes(&errors).join(" "), code, "{params}");

            let flags: Vec<String> = ["address=127.0.0.1:6379"]
                .into_iter()
                .chain(params.split(' '))
                .map(|flag| format!("--{flag}"))
                .collect();
            let (has_started, log) = ray_start(&flags);
            assert!(
                has_started == code.is_empty() && log.contains(complaint),
                "{params}: {log}"
            );
        }
    });
}

#[test]
fn istiod_selects_the_same_protocols() {
    let names = [
        "dashboard",
        "http",
        "http-web",
        "http2-x",
        "grpc-x",
        "grpc-webhook",
        "agent-grpc",
        "redis",
        "tls-x",
        "httpx",
        "h2c",
    ];
    let words = [
        "tcp",
        "HTTP",
        "http-foo",
        "http1",
        "grpc",
        "GRPC-Web",
        "https",
        "h2c",
        "kubernetes.io/h2c",
        "kubernetes.io/H2C",
        "kubernetes.io/ws",
        "kubernetes.io/wss",
        "raymesh.dev/auto",
    ];
    let by_name = names.map(|name| json!({"name": name}));
    let ports: Vec<Value> = by_name
        .into_iter()
        .chain(words.map(|word| json!({"name": "grpc-x", "appProtocol": word})))
        .collect();
    let service = |index: usize, number: u16| {
        let mut port = ports[index].clone();
        port["port"] = number.into();
        json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": format!("row-{index}")}, "spec": {"selector": {"ray.io/cluster": "demo"}, "ports": [port]}})
    };

    Sandbox::node_test(|sandbox| {
        let node = Node::start(sandbox, Dns::Uncached, Size::Actual);
        Istio::install(&node, &[]);
        for index in 0..ports.len() {
            node.plane.api.create(Kind::SERVICE, &service(index, 8265));
        }
        let registry = || Istio::monitoring(&node, "debug/registryz");
        let registry: Value =
            serde_json::from_str(&until("istiod to know them", registry, |known| {
                known.contains(&format!("row-{}.", ports.len() - 1))
            }))
            .unwrap();

        for (index, port) in ports.iter().enumerate() {
            let row = service(index, 8265);
            let entry = items(&registry)
                .iter()
                .find(|entry| text(&entry["hostname"]).starts_with(&format!("{}.", name(&row))))
                .unwrap();
            // What each class means for the dashboard, which speaks HTTP/1.1, and for Ray Client, which speaks gRPC.
            let expected = match text(&entry["ports"][0]["protocol"]) {
                "HTTP" => ["", "RM011"],
                "HTTP2" | "GRPC" | "GRPC-Web" => ["RM011", ""],
                "UnsupportedProtocol" => ["", ""],
                _ => ["RM054", "RM054"],
            };
            let found = [8265, 10001].map(|number| {
                codes(&Raymesh::check(&[at_l7(cluster()), service(index, number)]).findings())
                    .join(" ")
            });
            assert_eq!(found, expected, "{port}: {}", entry["ports"]);
        }
    });
}
