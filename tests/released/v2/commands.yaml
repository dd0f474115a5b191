# The flags of each command. `settings` are those that `serve`, `check`, `render` and `doctor` share.
serve:
  - {flag: listen, env: RAYMESH_LISTEN, default: "0.0.0.0:8443"}
  - {flag: admin-listen, env: RAYMESH_ADMIN_LISTEN, default: "0.0.0.0:8080"}
  - {flag: tls-cert, env: RAYMESH_TLS_CERT}
  - {flag: tls-key, env: RAYMESH_TLS_KEY}
  - {flag: client-ca, env: RAYMESH_CLIENT_CA}
  - {flag: kubeconfig, env: RAYMESH_KUBECONFIG}
  - {flag: standalone, env: RAYMESH_STANDALONE}
  - {flag: enforcement, env: RAYMESH_ENFORCEMENT, default: "deny"}
  - {flag: shutdown-delay-seconds, env: RAYMESH_SHUTDOWN_DELAY_SECONDS, default: "5"}
  - {flag: log-level, env: RAYMESH_LOG_LEVEL, default: "info"}
check:
  - {flag: exclude, env: RAYMESH_EXCLUDE}
  - {flag: namespace, short: "n", env: RAYMESH_NAMESPACE}
  - {flag: output, short: "o", env: RAYMESH_OUTPUT, default: "text"}
  - {flag: fail-on, env: RAYMESH_FAIL_ON, default: "error"}
render:
  - {flag: exclude, env: RAYMESH_EXCLUDE}
  - {flag: namespace, short: "n", env: RAYMESH_NAMESPACE}
  - {flag: diff, env: RAYMESH_DIFF}
  - {flag: fold-ports, env: RAYMESH_FOLD_PORTS}
doctor:
  - {flag: kubeconfig, env: RAYMESH_KUBECONFIG}
  - {flag: namespace, short: "n", env: RAYMESH_NAMESPACE}
  - {flag: require-ready, env: RAYMESH_REQUIRE_READY}
  - {flag: output, short: "o", env: RAYMESH_OUTPUT, default: "text"}
  - {flag: fail-on, env: RAYMESH_FAIL_ON, default: "error"}
verify:
  - {flag: namespace, short: "n", env: RAYMESH_NAMESPACE}
  - {flag: kubeconfig, env: RAYMESH_KUBECONFIG}
  - {flag: output, short: "o", default: "text"}
  - {flag: workers, default: "4"}
  - {flag: timeout, default: "60"}
explain: []
uninstall:
  - {flag: kubeconfig, env: RAYMESH_KUBECONFIG}
crd: []
completions: []
settings:
  - {flag: default-level, env: RAYMESH_DEFAULT_LEVEL, default: "l7"}
  - {flag: default-access, env: RAYMESH_DEFAULT_ACCESS, default: "mesh"}
  - {flag: operators, env: RAYMESH_OPERATORS}
  - {flag: cluster-domain, env: RAYMESH_CLUSTER_DOMAIN, default: "cluster.local"}
  - {flag: istio-namespace, env: RAYMESH_ISTIO_NAMESPACE, default: "istio-system"}
  - {flag: dns-cache-seconds, env: RAYMESH_DNS_CACHE_SECONDS, default: "30"}
  - {flag: native-sidecars, env: RAYMESH_NATIVE_SIDECARS, default: "auto"}
  - {flag: envoy-filters, env: RAYMESH_ENVOY_FILTERS, default: "true"}
  - {flag: authorization-policies, env: RAYMESH_AUTHORIZATION_POLICIES, default: "true"}
  - {flag: pod-networks, env: RAYMESH_POD_NETWORKS}
  - {flag: peer-access-log, env: RAYMESH_PEER_ACCESS_LOG, default: "text"}
  - {flag: excluded-namespaces, env: RAYMESH_EXCLUDED_NAMESPACES, default: "kube-system"}
  - {flag: namespace-selector, env: RAYMESH_NAMESPACE_SELECTOR}
