//! Real istiod and its injector, with pilot-agent and upstream Envoy as the sidecar.

use std::process::Command;

use serde_json::{Value, json};

use crate::objects::{items, text};
use crate::process::{self, clean};
use crate::{ControlPlane, Image, Kind, Node, Size, envoy, eventually, tools};

const ISTIO: &str = "istio-20260827124520";
const CRDS: &str = "istio-crds-20260827124520";
const ENVOY: &str = "envoy-1.40.2";

pub struct Istio;

impl Istio {
    /// `settings` are arguments of `istioctl --set`. The sidecars are Istio's stock ones if the node has room.
    pub fn install(node: &Node, settings: &[&str]) {
        node.import(&Image::of_program(
            "localhost/pilot:rig",
            &tools::program(ISTIO, "pilot-discovery"),
        ));
        let template = std::fs::read(tools::file(ISTIO, "envoy_bootstrap.json")).unwrap();
        node.import(&Image {
            user: String::new(),
            files: vec![("var/lib/istio/envoy/envoy_bootstrap_tmpl.json", template)],
            ..Image::of_program(
                "localhost/proxyv2:rig",
                &tools::program(ISTIO, "pilot-agent"),
            )
        });

        let plane = &node.plane;
        let api = plane.namespace("istio-system", json!({}));
        plane.apply("istio-system", &Self::manifests(node, settings));
        node.ready_pods(&api, "app=istiod", 1);

        let probe = json!({
            "metadata": {"name": "probe", "labels": {"sidecar.istio.io/inject": "true"}},
            "spec": {"containers": [{"name": "probe", "image": "none"}]},
        });
        eventually("the injector", || {
            let pod = plane.api.call("POST", Kind::POD, "?dryRun=All", &probe)?;
            pod.to_string()
                .contains("istio-proxy")
                .then_some(())
                .ok_or("no sidecar".to_owned())
        });
    }

    /// For scenarios in which no istiod runs.
    pub fn install_crds(plane: &ControlPlane) {
        let crds = tools::file(CRDS, "crds.yaml");
        let kinds = [
            Kind::DESTINATION_RULE,
            Kind::VIRTUAL_SERVICE,
            Kind::ENVOY_FILTER,
            Kind::PEER_AUTHENTICATION,
            Kind::AUTHORIZATION_POLICY,
        ];
        plane.install_crds(crds.to_str().unwrap(), &kinds);
    }

    fn manifests(node: &Node, settings: &[&str]) -> String {
        let plane = &node.plane;
        // The package's `bin/envoy` is a Python wrapper.
        let envoy = tools::file(ENVOY, "lib/python3.11/site-packages/envoy/_bin/envoy");
        let mut generate = Self::istioctl(plane);
        generate.args([
            "manifest",
            "generate",
            "--filename",
            &plane
                .sandbox
                .write("istio.yaml", include_str!("../config/istio.yaml")),
        ]);
        if node.size == Size::Actual {
            let small = include_str!("../config/small-sidecars.yaml");
            generate.args(["--filename", &plane.sandbox.write("small.yaml", small)]);
        }
        generate.arg(format!(
            "--set=meshConfig.defaultConfig.binaryPath={}",
            envoy.display()
        ));
        process::output(generate.args(settings.iter().map(|setting| format!("--set={setting}"))))
            .unwrap()
    }

    /// A page of istiod's monitoring port, such as `metrics`.
    pub fn monitoring(node: &Node, path: &str) -> String {
        let istiod = node
            .plane
            .api
            .within("istio-system")
            .list(Kind::POD, "app=istiod")
            .remove(0);
        node.exec(
            &istiod,
            "discovery",
            &["wget", "-qO-", &format!("http://127.0.0.1:15014/{path}")],
        )
        .unwrap()
    }

    pub fn istioctl(plane: &ControlPlane) -> Command {
        let mut istioctl = clean(tools::program(ISTIO, "istioctl"));
        istioctl
            .env("KUBECONFIG", plane.kubeconfig("admin"))
            .env("HOME", plane.sandbox.folder());
        istioctl
    }
}

/// One Pod's Envoy.
pub struct Sidecar<'a> {
    pub node: &'a Node<'a>,
    pub pod: &'a Value,
}

/// One line of a sidecar's access log. A field that does not apply is empty.
#[derive(Debug)]
pub struct AccessLog {
    pub cluster: String,
    pub upstream: String,
    pub path: String,
    pub client_identity: String,
    pub server_identity: String,
    pub flags: String,
}

impl Sidecar<'_> {
    #[track_caller]
    pub fn admin(&self, path: &str) -> String {
        self.try_admin(path).unwrap()
    }

    pub(crate) fn try_admin(&self, path: &str) -> Result<String, String> {
        self.node.exec(
            self.pod,
            "istio-proxy",
            &[
                "wget",
                "--quiet",
                "--output-document=-",
                &format!("http://127.0.0.1:15000/{path}"),
            ],
        )
    }

    /// The sum of the counters whose names match a regular expression. Envoy makes one when it first counts.
    pub fn counter(&self, pattern: &str) -> u64 {
        let stats = self.admin(&format!("stats?filter={pattern}"));
        stats
            .lines()
            .filter_map(|line| line.rsplit(' ').next()?.parse::<u64>().ok())
            .sum()
    }

    /// TCP connections that left in plaintext. Unlike the access log, this counts those still open.
    /// The cluster's own counter will not do: it also has what comes in on an undeclared port.
    pub fn passthrough_connections(&self) -> u64 {
        self.counter("^tcp.PassthroughCluster.downstream_cx_total")
    }

    pub fn peer_chain_connections(&self) -> u64 {
        self.counter("^tcp.ray-peers.downstream_cx_total")
    }

    /// The connections and requests that an AuthorizationPolicy refused.
    pub fn policy_denials(&self) -> u64 {
        self.counter("rbac.denied$")
    }

    /// The listener `virtualOutbound`, as it is in force.
    pub fn outbound_listener(&self) -> Value {
        self.listener("virtualOutbound")
    }

    /// `null` if the sidecar has no such listener in force.
    fn listener(&self, name: &str) -> Value {
        let dump = self.admin(&format!(
            "config_dump?resource=dynamic_listeners&name_regex={name}"
        ));
        serde_json::from_str::<Value>(&dump).unwrap()["configs"][0]["active_state"]["listener"]
            .clone()
    }

    pub fn peer_addresses(&self) -> Vec<String> {
        envoy::peer_addresses(&self.outbound_listener())
    }

    /// The addresses whose calls the wildcard listener of this port gives to a peer chain.
    pub fn reclaimed_for(&self, port: &str) -> Vec<String> {
        envoy::peer_addresses(&self.listener(&format!("0.0.0.0_{port}")))
    }

    pub fn rejected_listener_updates(&self) -> u64 {
        self.counter("^listener_manager.lds.update_rejected")
    }

    /// Counts the listeners and filter chains that are warming or draining. A drain closes their connections.
    pub fn listeners_in_transition(&self) -> u64 {
        let stats = self.admin("stats?filter=^listener_manager.total_");
        let gauge = |name: &str| -> u64 {
            let prefix = format!("listener_manager.total_{name}: ");
            let value = stats.lines().find_map(|line| line.strip_prefix(&prefix));
            value
                .unwrap_or_else(|| panic!("{name} is not among {stats}"))
                .parse()
                .unwrap()
        };
        gauge("listeners_warming") + gauge("listeners_draining") + gauge("filter_chains_draining")
    }

    pub fn listeners(&self) -> Vec<String> {
        let listeners: Value = serde_json::from_str(&self.admin("listeners?format=json")).unwrap();
        items(&listeners["listener_statuses"])
            .iter()
            .map(|listener| text(&listener["name"]).to_owned())
            .collect()
    }

    pub fn access_log(&self) -> Vec<AccessLog> {
        let log = self.node.logs(self.pod, "istio-proxy");
        let lines = log
            .lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok());
        lines
            .map(|line| {
                let field = |name: &str| text(&line[name]).to_owned();
                AccessLog {
                    cluster: field("cluster"),
                    upstream: field("upstream"),
                    path: field("path"),
                    client_identity: field("client_identity"),
                    server_identity: field("server_identity"),
                    flags: field("flags"),
                }
            })
            .collect()
    }
}
