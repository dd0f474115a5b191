image:
  # The repository that you pushed the image to.
  repository: raymesh
  # The image's tag. If it is empty, the chart's appVersion is used.
  tag: ""
  # A digest such as `sha256:…`, which pins the image whatever its tag.
  digest: ""
  # `Always`, `IfNotPresent` or `Never`. If it is empty, Kubernetes chooses.
  pullPolicy: ""
  # The Secrets to pull the image with, such as `[{name: registry}]`.
  pullSecrets: []

# The number of replicas. Each serves the webhook, and the leader also runs the controller.
replicas: 2

# The container's requests and limits. The cache may take half of the memory limit.
resources:
  requests: {cpu: 20m, memory: 64Mi}
  limits: {memory: 256Mi}

# Labels for every object and Pod of the release. Helm does not template the CRD, so that gets none.
commonLabels: {}
# Further labels for the Pods. They cannot replace the chart's own, which keep the Pods out of the mesh.
podLabels: {}
# Annotations for the Pods.
podAnnotations: {}
# Further environment variables for the container, as in a Pod's `env`.
extraEnv: []
# The Pods' node selector.
nodeSelector: {}
# The Pods' tolerations.
tolerations: []
# The Pods' affinity.
affinity: {}
# The replicas' topology spread constraints. If it is empty, they prefer different nodes and zones.
topologySpreadConstraints: []
# The Pods' PriorityClass.
priorityClassName: ""

# Whether the replicas use their nodes' network, for a CNI on which the API server cannot reach Pods.
# `ports.webhook` must then be changed, since the kubelet listens on 10250.
hostNetwork: false
ports:
  # The webhook's HTTPS port. By default a private GKE control plane can reach Pods only on 443 and 10250.
  webhook: 10250
  # The HTTP port of the probes and the metrics.
  admin: 8080

# A label selector, with `matchLabels` or `matchExpressions`, for the namespaces that the webhooks and the
# controller work in. If it is empty, they work in all.
namespaceSelector: {}

# What happens to an object with an error: `deny`, or `warn`, which suits a first roll-out.
enforcement: deny
# Whether a cluster without an annotation gets `l7` where that can work. If false, a cluster with sidecars gets `mtls`.
preferL7: false
# The highest level that a cluster gets without an annotation: `l7`, `mtls`, `plain` or `"off"`, in quotes.
# It only caps the level, so `l7` here does not choose `l7`.
defaultLevel: l7
# Who may reach a cluster's own ports, unless an annotation is stricter: `mesh`, `namespace` or `cluster`.
defaultAccess: mesh
# The ServiceAccounts of KubeRay's operator, such as `[ray-system/kuberay-operator]`. An isolated RayJob or
# RayService needs it.
operators: []
# If false, raymesh gets no permission to write AuthorizationPolicies, and isolates no cluster.
authorizationPolicies: true
# The cluster's DNS suffix, as istiod and KubeRay know it.
clusterDomain: cluster.local
# Istio's root namespace.
istioNamespace: istio-system
# How long DNS caches keep an answer. A Pod that takes over a hostname waits this long. 0 turns that off.
dnsCacheSeconds: 30
# Whether Ray's Pods ask Istio for a native sidecar: `auto` (from Kubernetes 1.32), `always` or `never`.
nativeSidecars: auto
# `"off"`, in quotes, `error`, `warn`, `info` or `debug`.
logLevel: info
# If false, raymesh creates no EnvoyFilters and gets no permission to, so Ray's random ports are not mTLS.
envoyFilters: true
# The ranges of Pod addresses, such as `[10.244.0.0/16]`. Set it only if every Pod is in the mesh.
podNetworks: []
# How sidecars log the connections between Ray nodes: `text`, `json` or `"off"`, in quotes.
peerAccessLog: text
# Labels for the objects that raymesh makes for each cluster, such as `[team, cost-center=ml]`. A key alone takes its
# value from the RayCluster, or else from its Namespace.
objectLabels: []

tls:
  # A `kubernetes.io/tls` Secret of yours. If it is empty, raymesh manages its own certificate.
  secretName: ""
  # With `secretName`, the CA that signed it, in PEM. cert-manager can inject it instead, by `webhookAnnotations`.
  caBundle: ""
  # A ConfigMap whose `ca.crt` signed the API server's client certificate. If it is set, other callers are refused.
  clientCAConfigMap: ""

# Annotations for the two webhook configurations.
webhookAnnotations: {}

networkPolicy:
  # Whether to create a NetworkPolicy for the replicas.
  enabled: false
  # The API servers' addresses, as CIDRs. If it is empty, anyone may reach the webhook's port.
  apiServerRanges: []

serviceMonitor:
  # Whether to create a ServiceMonitor, which needs the Prometheus operator's CRDs.
  enabled: false
  # Labels by which your Prometheus selects it, such as `{release: kube-prometheus-stack}`.
  labels: {}
prometheusRule:
  # Whether to create a PrometheusRule with the alerts, which needs the Prometheus operator's CRDs.
  enabled: false
  # Labels by which your Prometheus selects it.
  labels: {}
dashboard:
  # Whether to create a ConfigMap for Grafana's dashboard sidecar.
  enabled: false
