image:
  # Where you pushed the image that the Dockerfile builds.
  repository: raymesh
  # The chart's appVersion, if empty.
  tag: ""
  pullSecrets: []

replicas: 2

resources:
  requests: {cpu: 20m, memory: 64Mi}
  limits: {memory: 256Mi}

nodeSelector: {}
tolerations: []
priorityClassName: ""

# These become the flags of the same names. See `raymesh serve --help`.
enforcement: deny
# The highest level that a cluster gets without an annotation: l7, mtls, plain or "off", in quotes.
defaultLevel: l7
# Who may reach a cluster's own ports, unless an annotation is stricter: mesh, namespace or cluster.
defaultAccess: mesh
# What KubeRay's operator runs as, such as [ray-system/kuberay-operator]. An isolated RayJob or RayService needs it.
operators: []
# If false, raymesh gets no right to write AuthorizationPolicies, and isolates no cluster.
authorizationPolicies: true
clusterDomain: cluster.local
istioNamespace: istio-system
dnsCacheSeconds: 30
nativeSidecars: auto
logLevel: info
# If false, raymesh also gets no right to EnvoyFilters.
envoyFilters: true
# The ranges of Pod addresses, such as [10.244.0.0/16], only if every Pod is in the mesh.
podNetworks: []
# text, json or "off", in quotes.
peerAccessLog: text

tls:
  # A kubernetes.io/tls Secret of yours. If empty, raymesh manages its own certificate.
  secretName: ""
  # With secretName: the CA that signed it, in PEM. Or have cert-manager inject it, by webhookAnnotations.
  caBundle: ""
  # A ConfigMap whose ca.crt signed the API server's client certificate. If set, no other caller is let in.
  clientCAConfigMap: ""

webhookAnnotations: {}

networkPolicy:
  enabled: false
  # The API servers' addresses, as CIDRs. If empty, anyone may reach the webhook's port.
  apiServerRanges: []

# These need the Prometheus operator's CRDs.
serviceMonitor:
  enabled: false
prometheusRule:
  enabled: false
# A ConfigMap for Grafana's dashboard sidecar.
dashboard:
  enabled: false
