# Every value that the first release's chart lacked, set to something other than its default.
image:
  digest: sha256:0000000000000000000000000000000000000000000000000000000000000000
  pullPolicy: Always
commonLabels: {owner: platform}
podLabels: {tier: system}
podAnnotations: {example.com/scan: skip}
extraEnv: [{name: RAYMESH_SHUTDOWN_DELAY_SECONDS, value: "9"}]
affinity: {podAntiAffinity: {preferredDuringSchedulingIgnoredDuringExecution: []}}
topologySpreadConstraints: [{topologyKey: rack, maxSkew: 1, whenUnsatisfiable: DoNotSchedule}]
hostNetwork: true
ports: {webhook: 9443, admin: 9080}
namespaceSelector:
  matchLabels: {team: ml}
  matchExpressions: [{key: frozen, operator: DoesNotExist}]
defaultLevel: plain
defaultAccess: namespace
operators: [ray-system/kuberay-operator]
podNetworks: [10.244.0.0/16]
peerAccessLog: json
serviceMonitor:
  enabled: true
  labels: {release: scraping}
prometheusRule:
  enabled: true
  labels: {release: alerting}
