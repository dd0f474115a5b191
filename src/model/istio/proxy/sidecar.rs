//! The settings and the local endpoints of Istio's sidecar.

use crate::model::k8s::Container;

/// The Pod annotation that makes the sidecar an init container, from Istio 1.24.
pub const NATIVE: &str = "sidecar.istio.io/nativeSidecar";

/// The Pod annotation that holds the Pod's own proxy settings.
pub const PROXY_CONFIG: &str = "proxy.istio.io/config";

/// Whether a value of [`PROXY_CONFIG`], in YAML or JSON, makes a classic sidecar the first
/// container.
pub fn holds_the_application(config: &str) -> bool {
    let settings = serde_saphyr::from_str::<serde_json::Value>(config);
    settings
        .is_ok_and(|settings| settings.get("holdApplicationUntilProxyStarts") == Some(&true.into()))
}

/// The pilot-agent's port, on which it answers the probes that the injector has rewritten.
pub const STATUS_PORT: u16 = 15020;

/// The Pod annotation that says whether the injector points the kubelet's probes at
/// [`STATUS_PORT`].
pub const REWRITE_PROBES: &str = "sidecar.istio.io/rewriteAppHTTPProbers";

/// Whether Go's `strconv.ParseBool` parses this as false. Istio and KubeRay parse booleans with it.
pub fn is_false(value: &str) -> bool {
    ["0", "f", "F", "false", "False", "FALSE"].contains(&value)
}

/// The proxy's environment variable for the idle timeout of a connection. The default is one hour.
pub const IDLE_TIMEOUT: &str = "ISTIO_META_IDLE_TIMEOUT";

/// The proxy's variable that keeps it up after SIGTERM for as long as it has connections.
pub const EXIT_WHEN_UNUSED: &str = "EXIT_ON_ZERO_ACTIVE_CONNECTIONS";

/// The proxy's environment variable that marks it as a Ray worker's sidecar, and the metadata key
/// by which an EnvoyFilter patch matches that variable.
pub const RAY_WORKER: &str = "ISTIO_META_RAYMESH_WORKER";
pub const RAY_WORKER_KEY: &str = "RAYMESH_WORKER";

/// The proxy's environment variable that gives it the patches for colliding ports, and the metadata
/// key by which they match it. A sidecar from before those patches lacks it, since adding them
/// would drain its listeners.
pub const RECLAIM: &str = "ISTIO_META_RAYMESH_RECLAIM";
pub const RECLAIM_KEY: &str = "RAYMESH_RECLAIM";

/// The proxy's environment variable that gives it smaller buffers, and the metadata key by which an
/// EnvoyFilter patch matches that variable.
pub const SMALL_BUFFERS: &str = "ISTIO_META_RAYMESH_SMALL_BUFFERS";
pub const SMALL_BUFFERS_KEY: &str = "RAYMESH_SMALL_BUFFERS";

/// The proxy's environment variable that makes it retry a connection which its own Pod refuses, and
/// the metadata key by which an EnvoyFilter patch matches that variable.
pub const RETRY_CONNECT: &str = "ISTIO_META_RAYMESH_RETRY_CONNECT";
pub const RETRY_CONNECT_KEY: &str = "RAYMESH_RETRY_CONNECT";

/// The values of [`RETRY_CONNECT`]. The first retries every undeclared port, and only Pods of an
/// earlier release have it. The second spares [`RAY_PORTS`].
pub const RETRY_EVERY_PORT: &str = "true";
pub const RETRY_EXCEPT_RAY: &str = "except-ray";

/// The proxy's environment variable whose JSON becomes a part of its metadata, and the keys there
/// for Ray's single ports and for the two ends of its worker range.
pub const RAY_PORTS: &str = "ISTIO_METAJSON_RAYMESH";
pub const FIXED_PORTS_KEY: &str = "RAYMESH_FIXED_PORTS";
pub const WORKER_PORTS_KEY: &str = "RAYMESH_WORKER_PORTS";

/// The Pod annotation that says how traffic is captured, and the proxy's environment variable that
/// the injector makes of it.
pub const INTERCEPTION: &str = "sidecar.istio.io/interceptionMode";
pub const INTERCEPTION_MODE: &str = "ISTIO_META_INTERCEPTION_MODE";

/// The interception mode in which a server sees its caller's address.
pub const TPROXY: &str = "TPROXY";

pub fn is_tproxy(proxy: &Container) -> bool {
    proxy.env_literal(INTERCEPTION_MODE) == Some(TPROXY)
}

/// The proxy's environment variable that sets the format of its access log for calls to peers, and
/// the metadata key by which an EnvoyFilter patch matches that variable.
pub const ACCESS_LOG: &str = "ISTIO_META_RAYMESH_ACCESS_LOG";
pub const ACCESS_LOG_KEY: &str = "RAYMESH_ACCESS_LOG";

/// Bash that waits up to two minutes for the proxy to be ready. It avoids curl, which an image may
/// lack.
pub const AWAIT_READY: &str = r"until ((SECONDS > 120)) || (exec 3<>/dev/tcp/127.0.0.1/15021 &&
  printf 'GET /healthz/ready HTTP/1.1\r\nHost: localhost\r\n\r\n' >&3 &&
  read -r -t 5 _ code _ <&3 && [[ $code == 200 ]]) 2>/dev/null; do sleep 1; done";

/// Bash that tells the proxy to exit.
pub const QUIT: &str = r"(exec 3<>/dev/tcp/127.0.0.1/15020 &&
  printf 'POST /quitquitquit HTTP/1.1\r\nHost: localhost\r\nContent-Length: 0\r\n\r\n' >&3 && read -r -t 5 <&3)";

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_setting_that_is_in_force_holds_the_application() {
        for (config, expected) in [
            ("holdApplicationUntilProxyStarts: true", true),
            (
                r#"{"concurrency": 2, "holdApplicationUntilProxyStarts":true}"#,
                true,
            ),
            (
                "# holdApplicationUntilProxyStarts: false\nholdApplicationUntilProxyStarts: true",
                true,
            ),
            (
                "# holdApplicationUntilProxyStarts: true\nconcurrency: 2",
                false,
            ),
            ("holdApplicationUntilProxyStarts: false", false),
            ("{", false),
        ] {
            assert_eq!(holds_the_application(config), expected, "{config}");
        }
    }
}
