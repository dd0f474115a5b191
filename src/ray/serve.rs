//! Ray Serve's ports, which no flag names.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::manifest::RayServiceSpec;
use super::switches::random_ports_switch;
use super::{Node, Role};
use crate::k8s::{Scalar, Service};

/// What a RayService says of Serve. Its RayClusters do not repeat it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ServeSettings {
    http_port: Option<u16>,
    grpc_port: Option<u16>,
    /// From an application's `runtime_env`.
    pub random_ports_switch: Option<&'static str>,
    /// The user's `serveService`.
    pub service: Option<Service>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ServeConfig {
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
    pub fn of(spec: &RayServiceSpec) -> Self {
        // KubeRay itself reports a config that cannot be read.
        let config: ServeConfig = serde_saphyr::from_str(&spec.serve_config_v2).unwrap_or_default();
        // Read apart, so that an application of an odd shape does not hide the ports.
        let Applications { applications } = serde_saphyr::from_str(&spec.serve_config_v2).unwrap_or_default();
        Self {
            random_ports_switch: applications.iter().find_map(|application| {
                random_ports_switch(|name| application.runtime_env.env_vars.get(name).map(Scalar::to_string))
            }),
            http_port: config.http_options.and_then(|options| options.port),
            grpc_port: config
                .grpc_options
                .and_then(|options| options.port.or(Role::ServeGrpc.default_port())),
            service: spec.serve_service.clone(),
        }
    }

    /// The ports on which Serve may listen on `node`: by its config, then by name, then by number.
    pub fn ports_on(&self, node: &Node) -> Vec<(Role, u16)> {
        let rays = || node.declared_ports.iter().filter(|port| port.is_rays);
        let named =
            |names: &[&str]| rays().find(|port| names.contains(&port.name.as_str())).map(|port| port.number);
        let is_a_sidecars =
            |number| node.declared_ports.iter().any(|port| port.number == number && !port.is_rays);

        let grpc = self.grpc_port.or(named(&["serve-grpc", "grpc-serve"]));
        let http = self.http_port.or(named(&["serve", "serve-http", "http-serve"]));
        // Any cluster may start the HTTP proxy. The gRPC one runs only when it is configured, and
        // its number is a common one, so there has to be a sign of it.
        let http = http.or(Role::ServeHttp.default_port().filter(|&port| !is_a_sidecars(port)));
        let grpc = grpc.or(Role::ServeGrpc.default_port().filter(|&number| {
            rays().any(|port| port.number == number && (port.name.is_empty() || port.name.contains("grpc")))
        }));
        let http = http.filter(|&port| self.grpc_port != Some(port));
        let grpc = grpc.filter(|&port| http != Some(port));
        [(Role::ServeHttp, http), (Role::ServeGrpc, grpc)]
            .into_iter()
            .filter_map(|(role, port)| Some((role, port?)))
            .collect()
    }
}
