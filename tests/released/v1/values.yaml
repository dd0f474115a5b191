# The defaults of the chart.
image:
  repository: raymesh
  tag: ""
  pullSecrets: []
replicas: 2
resources:
  requests: {cpu: 20m, memory: 64Mi}
  limits: {memory: 256Mi}
nodeSelector: {}
tolerations: []
priorityClassName: ""
enforcement: deny
clusterDomain: cluster.local
istioNamespace: istio-system
dnsCacheSeconds: 30
nativeSidecars: auto
logLevel: info
envoyFilters: true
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
prometheusRule:
  enabled: false
dashboard:
  enabled: false
