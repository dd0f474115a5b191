# A stand-in for Prometheus, set up as in examples/podmonitor.yaml.
apiVersion: v1
kind: Pod
metadata:
  name: scraper
  labels: {app: scraper}
  annotations:
    traffic.sidecar.istio.io/includeOutboundIPRanges: ""
    proxy.istio.io/config: "proxyMetadata: {OUTPUT_CERTS: /etc/istio-certs}"
    sidecar.istio.io/userVolumeMount: '[{"name": "istio-certs", "mountPath": "/etc/istio-certs"}]'
spec:
  volumes:
    - {name: istio-certs, emptyDir: {medium: Memory}}
  containers:
    - name: ray
      image: rayproject/ray:2.61.0
      command: [sleep, infinity]
      volumeMounts: [{name: istio-certs, mountPath: /etc/istio-certs}]
