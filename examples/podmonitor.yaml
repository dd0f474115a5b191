# Scrapes Ray's metrics in every namespace under STRICT, with the Prometheus operator. See docs/operations.md.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: ray
  namespace: monitoring
  labels: {prometheus: ray}
spec:
  # A PodMonitor cannot name files, so the certificates come from this class of the Prometheus below.
  scrapeClass: istio-mtls
  namespaceSelector: {any: true}
  selector:
    matchLabels: {ray.io/is-ray-node: "yes"}
  podTargetLabels: [ray.io/cluster]
  # HTTP/2 is off because a sidecar offers it even on a TCP port, where Ray then gets a protocol that it cannot read.
  podMetricsEndpoints:
    # KubeRay declares this port on every node.
    - {port: metrics, scheme: https, enableHttp2: false}
    # The head has two more, which no Pod declares: the autoscaler's and the dashboard's.
    - port: metrics
      scheme: https
      enableHttp2: false
      relabelings:
        - {action: keep, sourceLabels: [__meta_kubernetes_pod_label_ray_io_node_type], regex: head}
        - {sourceLabels: [__address__], regex: '(.+):\d+', replacement: "$1:44217", targetLabel: __address__}
    - port: metrics
      scheme: https
      enableHttp2: false
      relabelings:
        - {action: keep, sourceLabels: [__meta_kubernetes_pod_label_ray_io_node_type], regex: head}
        - {sourceLabels: [__address__], regex: '(.+):\d+', replacement: "$1:44227", targetLabel: __address__}
---
# If you run a Prometheus already, give it the fields from `podMetadata` on, and leave out the rest of this file.
apiVersion: monitoring.coreos.com/v1
kind: Prometheus
metadata: {name: ray, namespace: monitoring}
spec:
  serviceAccountName: prometheus-ray
  podMonitorSelector:
    matchLabels: {prometheus: ray}
  podMetadata:
    labels: {sidecar.istio.io/inject: "true"}
    # This sidecar captures no traffic. It only keeps a certificate of the mesh's in a shared volume.
    annotations:
      traffic.sidecar.istio.io/includeInboundPorts: ""
      traffic.sidecar.istio.io/includeOutboundIPRanges: ""
      proxy.istio.io/config: |
        holdApplicationUntilProxyStarts: true
        proxyMetadata: {OUTPUT_CERTS: /etc/istio-certs}
      sidecar.istio.io/userVolumeMount: '[{"name": "istio-certs", "mountPath": "/etc/istio-certs"}]'
  volumes: [{name: istio-certs, emptyDir: {medium: Memory}}]
  volumeMounts: [{name: istio-certs, mountPath: /etc/istio-certs}]
  scrapeClasses:
    - name: istio-mtls
      tlsConfig:
        caFile: /etc/istio-certs/root-cert.pem
        certFile: /etc/istio-certs/cert-chain.pem
        keyFile: /etc/istio-certs/key.pem
        # The certificates name a workload, not an address.
        insecureSkipVerify: true
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: prometheus-ray, namespace: monitoring}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: prometheus-ray}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: prometheus-ray}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: prometheus-ray}
subjects: [{kind: ServiceAccount, name: prometheus-ray, namespace: monitoring}]
