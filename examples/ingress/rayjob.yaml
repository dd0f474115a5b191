# A RayJob's cluster at https://nightly.ray.example.com. That cluster's name is random, so the routes lead to
# nightly-head-svc, which KubeRay points at the job's current cluster. raymesh's `operators` must list KubeRay's.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: nightly
  namespace: ml
  annotations:
    raymesh.dev/access: namespace
    raymesh.dev/allow: ray-gateway/ingress
spec:
  entrypoint: python -c "import ray; ray.init(); print(ray.cluster_resources())"
  # The dashboard stays for an hour after the job has ended.
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 3600
  submissionMode: HTTPMode
  rayClusterSpec:
    rayVersion: "2.61.0"
    headGroupSpec:
      rayStartParams: {num-cpus: "1"}
      template:
        spec:
          containers:
            - name: ray
              image: rayproject/ray:2.61.0
              resources:
                requests: {cpu: 100m, memory: 1Gi}
                limits: {memory: 4Gi}
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: nightly, namespace: ml}
spec:
  hosts: [nightly.ray.example.com]
  gateways: [ray-gateway/ray]
  # Retries are off, since Istio would otherwise submit a job twice.
  http:
    - name: ray-client
      match: [{uri: {prefix: /ray.rpc.}}]
      retries: {attempts: 0}
      route: [{destination: {host: nightly-head-svc, port: {number: 10001}}}]
    - name: dashboard-and-jobs
      retries: {attempts: 0}
      route: [{destination: {host: nightly-head-svc, port: {number: 8265}}}]
