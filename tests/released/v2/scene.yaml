# The input under which `effects.yaml` was recorded. The RayCluster comes first, since it gets the annotations.
- apiVersion: ray.io/v1
  kind: RayCluster
  metadata: {name: example}
  spec:
    headGroupSpec:
      template:
        spec:
          containers: [{name: ray, image: "rayproject/ray:2.52.0", resources: {limits: {cpu: "1"}}}]
- apiVersion: v1
  kind: Pod
  metadata:
    generateName: example-head-
    labels: {ray.io/cluster: example, ray.io/group: headgroup, ray.io/node-type: head}
    ownerReferences: [{apiVersion: ray.io/v1, kind: RayCluster, name: example, controller: true}]
  spec:
    initContainers: [{name: istio-proxy, image: proxy, restartPolicy: Always}]
    containers:
      - name: ray
        image: rayproject/ray:2.52.0
        command: [/bin/bash, -c, --]
        args: [ray start --head --block]
        env: [{name: KUBERAY_GEN_RAY_START_CMD, value: ray start --head --block}]
- apiVersion: v1
  kind: Pod
  metadata:
    generateName: example-cpu-worker-
    labels: {ray.io/cluster: example, ray.io/group: cpu, ray.io/node-type: worker}
    ownerReferences: [{apiVersion: ray.io/v1, kind: RayCluster, name: example, controller: true}]
  spec:
    containers:
      - name: ray
        image: rayproject/ray:2.52.0
        command: [/bin/bash, -c, --]
        args: [ray start --address=example-head-svc:6379 --block]
        env: [{name: KUBERAY_GEN_RAY_START_CMD, value: "ray start --address=example-head-svc:6379 --block"}]
- {apiVersion: v1, kind: Namespace, metadata: {name: default, labels: {istio-injection: enabled}}}
- apiVersion: security.istio.io/v1
  kind: PeerAuthentication
  metadata: {name: default}
  spec: {mtls: {mode: STRICT}}
