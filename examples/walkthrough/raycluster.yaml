# An ordinary RayCluster that fits on a small machine. Nothing in it knows of Istio or of raymesh.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: demo
spec:
  rayVersion: 2.61.0
  headGroupSpec:
    # The head offers no CPUs, so every task has to run on the worker.
    rayStartParams: {num-cpus: "0", object-store-memory: "200000000"}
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
      minReplicas: 0
      maxReplicas: 2
      rayStartParams: {num-cpus: "1", object-store-memory: "200000000"}
      template:
        spec:
          containers:
            - name: ray
              image: rayproject/ray:2.61.0
              resources:
                requests: {cpu: 100m, memory: 1Gi}
                limits: {memory: 2Gi}
