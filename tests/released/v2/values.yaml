# The defaults of the chart.
image:
  repository: raymesh
  tag: ""
  digest: ""
  pullPolicy: ""
  pullSecrets: []
replicas: 2
resources:
  requests: {cpu: 20m, memory: 64Mi}
  limits: {memory: 256Mi}
commonLabels: {}
podLabels: {}
podAnnotations: {}
extraEnv: []
nodeSelector: {}
tolerations: []
affinity: {}
topologySpreadConstraints: []
priorityClassName: ""
hostNetwork: false
ports:
  webhook: 10250
  admin: 8080
namespaceSelector: {}
enforcement: deny
defaultLevel: l7
defaultAccess: mesh
operators: []
authorizationPolicies: true
clusterDomain: cluster.local
istioNamespace: istio-system
dnsCacheSeconds: 30
nativeSidecars: auto
logLevel: info
envoyFilters: true
podNetworks: []
peerAccessLog: text
tls:
  secretName: ""
  caBundle: ""
  clientCAConfigMap: ""
webhookAnnotations: {}
networkPolicy:
  enabled: false
  apiServerRanges: []
serviceMonitor:
  enabled: false
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
dashboard:
  enabled: false
