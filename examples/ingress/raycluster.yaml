# A team's cluster at https://research.ray.example.com. Only its own namespace and the gateway can reach it.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: research
  namespace: ml
  annotations:
    raymesh.dev/access: namespace
    raymesh.dev/allow: ray-gateway/ingress
spec:
  rayVersion: "2.61.0"
  headGroupSpec:
    rayStartParams: {num-cpus: "0"}
    template:
      spec:
        containers:
          - name: ray
            image: rayproject/ray:2.61.0
            resources:
              requests: {cpu: 100m, memory: 1Gi}
              limits: {memory: 4Gi}
  workerGroupSpecs:
    - groupName: cpu
      replicas: 1
      maxReplicas: 4
      rayStartParams: {num-cpus: "2"}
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
metadata: {name: research, namespace: ml}
spec:
  hosts: [research.ray.example.com]
  gateways: [ray-gateway/ray]
  # Retries are off, since Istio would otherwise submit a job twice.
  http:
    - name: ray-client
      match: [{uri: {prefix: /ray.rpc.}}]
      retries: {attempts: 0}
      route: [{destination: {host: research-head-svc, port: {number: 10001}}}]
    - name: dashboard-and-jobs
      retries: {attempts: 0}
      route: [{destination: {host: research-head-svc, port: {number: 8265}}}]
