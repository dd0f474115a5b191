//! The environment variables that turn features of Ray on.

use get_size2::GetSize;

use crate::model::k8s::PortSet;

const THROUGHPUT_OPTIMIZED: &str = "RAY_SERVE_THROUGHPUT_OPTIMIZED";
const HAPROXY: &str = "RAY_SERVE_ENABLE_HA_PROXY";
const DIRECT_INGRESS: &str = "RAY_SERVE_ENABLE_DIRECT_INGRESS";

const RANDOM_PORTS_SWITCHES: [&str; 5] = [
    THROUGHPUT_OPTIMIZED,
    "RAY_SERVE_USE_GRPC_BY_DEFAULT",
    "RAY_SERVE_PROXY_USE_GRPC",
    HAPROXY,
    DIRECT_INGRESS,
];

/// What Serve's variables, in a container or in a runtime environment, mean for its ports.
#[derive(Clone, Debug, Default, PartialEq, Eq, GetSize)]
pub struct ServeSwitches {
    /// A variable that is on, and makes replicas listen on ports that no Service can declare.
    pub random_ports: Option<&'static str>,
    /// The ports that replicas and the fallback proxy may bind, outside the ephemeral range.
    pub ingress_ports: PortSet,
    pub haproxy_metrics_port: Option<u16>,
}

impl ServeSwitches {
    pub fn read<T: AsRef<str>>(env: impl Fn(&str) -> Option<T>) -> Self {
        let is_set = |name| env(name).is_some_and(|value| is_on(value.as_ref()));
        let Some(random_ports) = RANDOM_PORTS_SWITCHES.into_iter().find(|name| is_set(name)) else {
            return Self::default();
        };
        let port = |name: &str, default: u16| {
            env(&format!("RAY_SERVE_{name}_PORT"))
                .and_then(|value| value.as_ref().parse().ok())
                .unwrap_or(default)
        };
        let mut switches = Self {
            random_ports: Some(random_ports),
            ..Self::default()
        };
        // Either of the first two variables also enables direct ingress.
        if [THROUGHPUT_OPTIMIZED, HAPROXY, DIRECT_INGRESS]
            .into_iter()
            .any(is_set)
        {
            switches.ingress_ports = PortSet::from_iter([
                port("DIRECT_INGRESS_MIN_HTTP", 30000)..=port("DIRECT_INGRESS_MAX_HTTP", 31000),
                port("DIRECT_INGRESS_MIN_GRPC", 31500)..=port("DIRECT_INGRESS_MAX_GRPC", 32500),
            ]);
        }
        if is_set(HAPROXY) {
            switches.ingress_ports.extend([
                port("FALLBACK_PROXY_HTTP", 8500),
                port("FALLBACK_PROXY_GRPC", 9500),
            ]);
            switches.haproxy_metrics_port =
                Some(port("HAPROXY_METRICS", 9101)).filter(|&port| port != 0);
        }
        switches
    }
}

/// Whether Ray parses this value of a boolean variable as true.
pub fn is_on(value: &str) -> bool {
    value == "1" || value.eq_ignore_ascii_case("true")
}
