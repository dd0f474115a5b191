# Every value of the chart, set to something other than its default.
image:
  repository: registry.example/raymesh
  tag: pinned
  pullSecrets: [{name: registry}]
replicas: 3
resources:
  requests: {cpu: 50m, memory: 96Mi}
  limits: {memory: 512Mi}
nodeSelector: {pool: system}
tolerations: [{key: dedicated, operator: Exists}]
priorityClassName: system-cluster-critical
enforcement: warn
clusterDomain: example.internal
istioNamespace: istio-root
dnsCacheSeconds: 5
nativeSidecars: never
logLevel: debug
envoyFilters: false
tls:
  secretName: webhook-tls
  caBundle: a bundle
  clientCAConfigMap: clients
webhookAnnotations: {cert-manager.io/inject-ca-from: raymesh-system/raymesh}
networkPolicy:
  enabled: true
  apiServerRanges: [10.0.0.0/28]
serviceMonitor:
  enabled: true
prometheusRule:
  enabled: true
dashboard:
  enabled: true
