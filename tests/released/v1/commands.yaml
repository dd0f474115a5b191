# The flags of each command. `values` are those to try, and a switch has none.
serve:
  - {flag: listen, env: RAYMESH_LISTEN, default: "0.0.0.0:8443", values: ["127.0.0.1:9443"]}
  - {flag: admin-listen, env: RAYMESH_ADMIN_LISTEN, default: "0.0.0.0:8080", values: ["127.0.0.1:9080"]}
  - {flag: tls-cert, env: RAYMESH_TLS_CERT, values: ["tls.crt"]}
  - {flag: tls-key, env: RAYMESH_TLS_KEY, values: ["tls.key"]}
  - {flag: client-ca, env: RAYMESH_CLIENT_CA, values: ["ca.crt"]}
  - {flag: kubeconfig, env: RAYMESH_KUBECONFIG, values: ["kubeconfig.yaml"]}
  - {flag: standalone, env: RAYMESH_STANDALONE, values: ["facts.yaml"]}
  - {flag: enforcement, env: RAYMESH_ENFORCEMENT, default: "deny", values: ["deny", "warn"]}
  - {flag: shutdown-delay-seconds, env: RAYMESH_SHUTDOWN_DELAY_SECONDS, default: "5", values: ["10"]}
  - {flag: log-level, env: RAYMESH_LOG_LEVEL, default: "info", values: ["off", "error", "warn", "info", "debug"]}
  - {flag: cluster-domain, env: RAYMESH_CLUSTER_DOMAIN, default: "cluster.local", values: ["example.internal"]}
  - {flag: istio-namespace, env: RAYMESH_ISTIO_NAMESPACE, default: "istio-system", values: ["istio-root"]}
  - {flag: dns-cache-seconds, env: RAYMESH_DNS_CACHE_SECONDS, default: "30", values: ["0"]}
  - {flag: native-sidecars, env: RAYMESH_NATIVE_SIDECARS, default: "auto", values: ["auto", "always", "never"]}
  - {flag: envoy-filters, env: RAYMESH_ENVOY_FILTERS, default: "true", values: ["true", "false"]}
check:
  - {flag: output, short: o, env: RAYMESH_OUTPUT, default: "text", values: ["text", "json", "sarif"]}
  - {flag: fail-on, env: RAYMESH_FAIL_ON, default: "error", values: ["warning", "error"]}
  - {flag: cluster-domain, env: RAYMESH_CLUSTER_DOMAIN, default: "cluster.local", values: ["example.internal"]}
  - {flag: istio-namespace, env: RAYMESH_ISTIO_NAMESPACE, default: "istio-system", values: ["istio-root"]}
  - {flag: dns-cache-seconds, env: RAYMESH_DNS_CACHE_SECONDS, default: "30", values: ["0"]}
  - {flag: native-sidecars, env: RAYMESH_NATIVE_SIDECARS, default: "auto", values: ["auto", "always", "never"]}
  - {flag: envoy-filters, env: RAYMESH_ENVOY_FILTERS, default: "true", values: ["true", "false"]}
render:
  - {flag: diff, env: RAYMESH_DIFF, values: []}
  - {flag: cluster-domain, env: RAYMESH_CLUSTER_DOMAIN, default: "cluster.local", values: ["example.internal"]}
  - {flag: istio-namespace, env: RAYMESH_ISTIO_NAMESPACE, default: "istio-system", values: ["istio-root"]}
  - {flag: dns-cache-seconds, env: RAYMESH_DNS_CACHE_SECONDS, default: "30", values: ["0"]}
  - {flag: native-sidecars, env: RAYMESH_NATIVE_SIDECARS, default: "auto", values: ["auto", "always", "never"]}
  - {flag: envoy-filters, env: RAYMESH_ENVOY_FILTERS, default: "true", values: ["true", "false"]}
doctor:
  - {flag: kubeconfig, env: RAYMESH_KUBECONFIG, values: ["kubeconfig.yaml"]}
  - {flag: namespace, short: n, env: RAYMESH_NAMESPACE, values: ["ml"]}
  - {flag: output, short: o, env: RAYMESH_OUTPUT, default: "text", values: ["text", "json", "sarif"]}
  - {flag: fail-on, env: RAYMESH_FAIL_ON, default: "error", values: ["warning", "error"]}
  - {flag: cluster-domain, env: RAYMESH_CLUSTER_DOMAIN, default: "cluster.local", values: ["example.internal"]}
  - {flag: istio-namespace, env: RAYMESH_ISTIO_NAMESPACE, default: "istio-system", values: ["istio-root"]}
  - {flag: dns-cache-seconds, env: RAYMESH_DNS_CACHE_SECONDS, default: "30", values: ["0"]}
  - {flag: native-sidecars, env: RAYMESH_NATIVE_SIDECARS, default: "auto", values: ["auto", "always", "never"]}
  - {flag: envoy-filters, env: RAYMESH_ENVOY_FILTERS, default: "true", values: ["true", "false"]}
explain: []
uninstall:
  - {flag: kubeconfig, env: RAYMESH_KUBECONFIG, values: ["kubeconfig.yaml"]}
crd: []
completions: []
