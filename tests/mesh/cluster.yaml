# It holds no mesh setting. The requests are small so that several clusters fit on two cores.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: demo
spec:
  rayVersion: 2.61.0
  headGroupSpec:
    # With no CPUs on the head, all work crosses a sidecar.
    rayStartParams: {num-cpus: "0", object-store-memory: "700000000"}
    template: &template
      spec:
        terminationGracePeriodSeconds: 10
        containers:
          - name: ray
            image: rayproject/ray:2.61.0
            resources:
              requests: {cpu: 50m, memory: 1Gi}
              limits: {memory: 4Gi}
  workerGroupSpecs:
    - groupName: cpu
      replicas: 1
      minReplicas: 0
      maxReplicas: 2
      rayStartParams: {num-cpus: "2", object-store-memory: "700000000"}
      template: *template
