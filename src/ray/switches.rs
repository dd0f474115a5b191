//! The environment variables that turn features of Ray on.

const RANDOM_PORTS_SWITCHES: [&str; 4] = [
    "RAY_SERVE_THROUGHPUT_OPTIMIZED",
    "RAY_SERVE_USE_GRPC_BY_DEFAULT",
    "RAY_SERVE_PROXY_USE_GRPC",
    "RAY_SERVE_ENABLE_HA_PROXY",
];

/// A variable that is on, and makes Serve's replicas listen on random ports.
pub(super) fn random_ports_switch<T: AsRef<str>>(env: impl Fn(&str) -> Option<T>) -> Option<&'static str> {
    RANDOM_PORTS_SWITCHES.into_iter().find(|name| env(name).is_some_and(|value| is_on(value.as_ref())))
}

/// Whether Ray takes this value of a switch for on.
pub(super) fn is_on(value: &str) -> bool {
    value == "1" || value.eq_ignore_ascii_case("true")
}
