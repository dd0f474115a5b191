# One group for each way in which a container can start Ray. The files beside this one hold what
# each KubeRay version makes of it.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: forms
spec:
  rayVersion: "2.52.0"
  headGroupSpec:
    rayStartParams: {}
    template:
      spec:
        containers:
          - {name: ray, image: "rayproject/ray:2.52.0", resources: {limits: {cpu: "1"}}}
  workerGroupSpecs:
    - groupName: generated
      replicas: 1
      minReplicas: 1
      maxReplicas: 1
      rayStartParams: {resources: '"{\"Custom1\": 1}"', object-manager-port: "7001"}
      template:
        spec:
          containers:
            - {name: ray, image: "rayproject/ray:2.52.0", resources: &resources {limits: {cpu: "2"}}}
    - groupName: after-a-command
      replicas: 1
      minReplicas: 1
      maxReplicas: 1
      rayStartParams: {}
      template:
        spec:
          containers:
            - {name: ray, image: "rayproject/ray:2.52.0", resources: *resources, command: [echo 123], args: ["456"]}
    - groupName: variable
      replicas: 1
      minReplicas: 1
      maxReplicas: 1
      rayStartParams: {}
      template:
        metadata:
          annotations: {ray.io/overwrite-container-cmd: "true"}
        spec:
          containers:
            - name: ray
              image: rayproject/ray:2.52.0
              resources: *resources
              command: [/bin/bash, -c, --]
              args: ["echo ready; $KUBERAY_GEN_RAY_START_CMD"]
    - groupName: evaluated
      replicas: 1
      minReplicas: 1
      maxReplicas: 1
      rayStartParams: {}
      template:
        metadata:
          annotations: {ray.io/overwrite-container-cmd: "true"}
        spec:
          containers:
            - name: ray
              image: rayproject/ray:2.52.0
              resources: *resources
              command: [/bin/bash, -c]
              args: ['eval "$KUBERAY_GEN_RAY_START_CMD --object-manager-port=7001" & wait']
    - groupName: written
      replicas: 1
      minReplicas: 1
      maxReplicas: 1
      rayStartParams: {}
      template:
        spec:
          containers:
            - name: ray
              image: rayproject/ray:2.52.0
              resources: *resources
              command: [/bin/bash, -c]
              args:
                - |
                  # ray start comes last
                  echo "now: ray start"
                  exec ray start --address=$RAY_ADDRESS \
                    --object-manager-port 7001 --block
    - groupName: exec-form
      replicas: 1
      minReplicas: 1
      maxReplicas: 1
      rayStartParams: {}
      template:
        metadata:
          annotations: {ray.io/overwrite-container-cmd: "true"}
        spec:
          containers:
            - {name: ray, image: "rayproject/ray:2.52.0", resources: *resources, command: [ray], args: [start, --block]}
    # KubeRay does not see this `ray start`, and adds its own after it.
    - groupName: exec-form-unannotated
      replicas: 1
      minReplicas: 1
      maxReplicas: 1
      rayStartParams: {}
      template:
        spec:
          containers:
            - {name: ray, image: "rayproject/ray:2.52.0", resources: *resources, command: [ray, start, --block]}
