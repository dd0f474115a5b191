//! A RayService's Serve settings, and Serve's ports, which no flag of `ray start` sets.

use std::collections::BTreeMap;

use get_size2::GetSize;
use serde::Deserialize;

use super::manifest::RayServiceSpec;
use crate::model::k8s::{Meta, Scalar, Service, Unread, size};
use crate::model::ray::{Mentions, RayNode, Role, ServeSwitches, is_on};

/// The settings of a RayService that are not copied to its RayClusters.
#[derive(Clone, Debug, Default, PartialEq, Eq, GetSize)]
pub struct ServeSettings {
    /// The RayService's own metadata. Its name is empty if the RayService is not known.
    pub meta: Meta,
    http_port: Option<u16>,
    grpc_port: Option<u16>,
    /// From the applications' `runtime_env`.
    pub switches: ServeSwitches,
    /// The software that the RayService names. Field paths are relative to its spec.
    pub mentions: Mentions,
    pub has_proxy_on_head_only: bool,
    /// Whether the user keeps requests away from the head.
    pub excludes_head: bool,
    /// The class of the Gateway that KubeRay makes for an incremental upgrade.
    pub gateway_class: Option<String>,
    /// The user's `serveService`.
    pub service: Option<Service>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ServeConfig {
    proxy_location: Option<String>,
    http_options: Option<ProxyOptions>,
    grpc_options: Option<ProxyOptions>,
}

#[derive(Deserialize)]
struct ProxyOptions {
    port: Option<u16>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Applications {
    applications: Vec<Application>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Application {
    runtime_env: RuntimeEnv,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RuntimeEnv {
    env_vars: BTreeMap<String, Scalar>,
}

impl ServeSettings {
    pub fn of<Cluster: Default>(meta: Meta, spec: &RayServiceSpec<Cluster>) -> Self {
        // KubeRay itself reports a config that cannot be read.
        let config: ServeConfig = serde_saphyr::from_str(&spec.serve_config_v2).unwrap_or_default();
        // The applications are parsed separately, so that a malformed application does not hide the
        // ports.
        let Applications { applications } =
            serde_saphyr::from_str(&spec.serve_config_v2).unwrap_or_default();
        // A switch is on if any application turns it on, and any other variable has its first
        // value.
        let variable = |name: &str| {
            let values = applications
                .iter()
                .filter_map(|application| application.runtime_env.env_vars.get(name));
            values
                .map(Scalar::to_string)
                .min_by_key(|value| !is_on(value))
        };
        let mut mentions = Mentions::default();
        mentions.scan(&spec.serve_config_v2, || "serveConfigV2".to_owned());
        let upgrade = &spec.upgrade_strategy;
        let gateway_class = &upgrade.cluster_upgrade_options.gateway_class_name;
        let has_gateway =
            upgrade.type_.ends_with("IncrementalUpgrade") && !gateway_class.is_empty();
        Self {
            meta: meta.trimmed(),
            switches: ServeSwitches::read(variable),
            mentions,
            has_proxy_on_head_only: config.proxy_location.as_deref() == Some("HeadOnly"),
            excludes_head: spec.exclude_head_pod_from_serve_svc,
            gateway_class: if has_gateway {
                Some(gateway_class.clone())
            } else {
                None
            },
            http_port: config.http_options.and_then(|options| options.port),
            grpc_port: config
                .grpc_options
                .and_then(|options| options.port.or(Role::ServeGrpc.default_port())),
            service: spec.serve_service.clone(),
        }
    }

    /// Drops the `serveService`. The Service that KubeRay makes of it is watched like any other.
    pub fn cut(&mut self, why: Unread, whole_annotations: &[&str]) {
        self.meta.cut(why, whole_annotations);
        self.gateway_class = self
            .gateway_class
            .as_deref()
            .map(|class| size::cut_text(class).to_owned());
        self.service = None;
    }

    /// The HTTP proxy's port, if the config gives one.
    pub fn http_port(&self) -> Option<u16> {
        self.http_port
    }

    /// The ports on which Serve may listen on `node`. Each comes from the Serve config, or else
    /// from a container port's name, or else from its default number.
    pub fn ports_on(&self, node: &RayNode) -> Vec<(Role, u16)> {
        let rays = || node.declared_ports.iter().filter(|port| port.is_rays);
        let named = |names: &[&str]| {
            rays()
                .find(|port| names.contains(&port.name))
                .map(|port| port.number)
        };
        let is_a_sidecars = |number| {
            node.declared_ports
                .iter()
                .any(|port| port.number == number && !port.is_rays)
        };

        let grpc = self.grpc_port.or(named(&["serve-grpc", "grpc-serve"]));
        let http = self
            .http_port
            .or(named(&["serve", "serve-http", "http-serve"]));
        // Any cluster may start the HTTP proxy. The gRPC proxy runs only when it is configured, and
        // its default port is a common number, so it counts only if Ray's container declares that
        // port.
        let http = http.or(Role::ServeHttp
            .default_port()
            .filter(|&port| !is_a_sidecars(port)));
        let grpc = grpc.or(Role::ServeGrpc.default_port().filter(|&number| {
            rays().any(|port| {
                port.number == number && (port.name.is_empty() || port.name.contains("grpc"))
            })
        }));
        let http = http.filter(|&port| self.grpc_port != Some(port));
        let grpc = grpc.filter(|&port| http != Some(port));
        let metrics = node
            .serve_switches
            .haproxy_metrics_port
            .or(self.switches.haproxy_metrics_port);
        [
            (Role::ServeHttp, http),
            (Role::ServeGrpc, grpc),
            (Role::HaproxyMetrics, metrics),
        ]
        .into_iter()
        .filter_map(|(role, port)| Some((role, port?)))
        .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_switch_is_on_if_any_application_turns_it_on() {
        let application = |value| {
            format!("{{runtime_env: {{env_vars: {{RAY_SERVE_USE_GRPC_BY_DEFAULT: '{value}'}}}}}}")
        };
        for (values, expected) in [([0, 1], true), ([1, 0], true), ([0, 0], false)] {
            let serve_config_v2 = format!("applications: [{}]", values.map(application).join(", "));
            let settings = ServeSettings::of(
                Meta::default(),
                &RayServiceSpec::<()> {
                    serve_config_v2,
                    ..RayServiceSpec::default()
                },
            );
            assert_eq!(
                settings.switches.random_ports.is_some(),
                expected,
                "{values:?}"
            );
        }
    }
}
