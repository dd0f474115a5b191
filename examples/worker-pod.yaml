# A worker of raycluster.yaml as KubeRay 1.8 creates it, before raymesh. Captured by `make generate`.
apiVersion: v1
kind: Pod
metadata:
  generateName: example-cpu-worker-
  labels:
    app.kubernetes.io/created-by: kuberay-operator
    app.kubernetes.io/name: kuberay
    ray.io/cluster: example
    ray.io/group: cpu
    ray.io/identifier: example-worker
    ray.io/is-ray-node: "yes"
    ray.io/node-type: worker
    ray.io/worker-group-replica-index: "0"
  namespace: ml
  ownerReferences:
  - apiVersion: ray.io/v1
    blockOwnerDeletion: true
    controller: true
    kind: RayCluster
    name: example
    uid: cluster-uid
spec:
  containers:
  - args:
    - >-
      ulimit -n ${RAY_START_ULIMIT_OPEN_FILES:-65536}; ray start 
      --address=example-head-svc.ml.svc.cluster.local:6379  --block  --dashboard-agent-listen-port=52365 
      --memory=2147483648  --metrics-export-port=8080  --num-cpus=2 
    command:
    - /bin/bash
    - -c
    - --
    env:
    - name: RAY_AUTH_MODE
      value: disabled
    - name: FQ_RAY_IP
      value: example-head-svc.ml.svc.cluster.local
    - name: RAY_IP
      value: example-head-svc
    - name: RAY_CLUSTER_NAME
      valueFrom:
        fieldRef:
          apiVersion: v1
          fieldPath: metadata.labels['ray.io/cluster']
    - name: RAY_CLUSTER_NAMESPACE
      valueFrom:
        fieldRef:
          apiVersion: v1
          fieldPath: metadata.namespace
    - name: RAY_CLOUD_INSTANCE_ID
      valueFrom:
        fieldRef:
          apiVersion: v1
          fieldPath: metadata.name
    - name: RAY_NODE_TYPE_NAME
      valueFrom:
        fieldRef:
          apiVersion: v1
          fieldPath: metadata.labels['ray.io/group']
    - name: KUBERAY_GEN_RAY_START_CMD
      value: >-
        ray start  --address=example-head-svc.ml.svc.cluster.local:6379  --block 
        --dashboard-agent-listen-port=52365  --memory=2147483648  --metrics-export-port=8080 
        --num-cpus=2 
    - name: RAY_PORT
      value: "6379"
    - name: RAY_ADDRESS
      value: example-head-svc.ml.svc.cluster.local:6379
    - name: RAY_USAGE_STATS_KUBERAY_IN_USE
      value: "1"
    - name: RAY_DASHBOARD_ENABLE_K8S_DISK_USAGE
      value: "1"
    image: rayproject/ray:2.52.0
    imagePullPolicy: IfNotPresent
    livenessProbe:
      exec:
        command:
        - bash
        - -c
        - >-
          wget --tries 1 -T 2 -q -O- http://localhost:52365/api/local_raylet_healthz |
          grep success
      failureThreshold: 120
      initialDelaySeconds: 30
      periodSeconds: 5
      successThreshold: 1
      timeoutSeconds: 2
    name: ray
    ports:
    - containerPort: 8080
      name: metrics
      protocol: TCP
    readinessProbe:
      exec:
        command:
        - bash
        - -c
        - >-
          wget --tries 1 -T 2 -q -O- http://localhost:52365/api/local_raylet_healthz |
          grep success
      failureThreshold: 10
      initialDelaySeconds: 10
      periodSeconds: 5
      successThreshold: 1
      timeoutSeconds: 2
    resources:
      limits:
        cpu: "2"
        memory: 2Gi
      requests:
        cpu: "2"
        memory: 2Gi
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: File
    volumeMounts:
    - mountPath: /dev/shm
      name: shared-mem
    - mountPath: /var/run/secrets/kubernetes.io/serviceaccount
      name: kube-api-access
      readOnly: true
  dnsPolicy: ClusterFirst
  enableServiceLinks: true
  initContainers:
  - args:
    - |-

      					SECONDS=0
      					while true; do
      						if (( SECONDS <= 120 )); then
      							if ray health-check --address example-head-svc.ml.svc.cluster.local:6379 > /dev/null 2>&1; then
      								echo "GCS is ready."
      								break
      							fi
      							echo "$SECONDS seconds elapsed: Waiting for GCS to be ready."
      						else
      							if ray health-check --address example-head-svc.ml.svc.cluster.local:6379; then
      								echo "GCS is ready. Any error messages above can be safely ignored."
      								break
      							fi
      							echo "$SECONDS seconds elapsed: Still waiting for GCS to be ready. For troubleshooting, refer to the FAQ at https://docs.ray.io/en/master/cluster/kubernetes/troubleshooting.html."
      						fi
      						sleep 5
      					done
      				
    command:
    - /bin/bash
    - -c
    - --
    env:
    - name: RAY_AUTH_MODE
      value: disabled
    - name: FQ_RAY_IP
      value: example-head-svc.ml.svc.cluster.local
    - name: RAY_IP
      value: example-head-svc
    image: rayproject/ray:2.52.0
    imagePullPolicy: IfNotPresent
    name: wait-gcs-ready
    resources:
      limits:
        cpu: 200m
        memory: 256Mi
      requests:
        cpu: 200m
        memory: 256Mi
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: File
    volumeMounts:
    - mountPath: /var/run/secrets/kubernetes.io/serviceaccount
      name: kube-api-access
      readOnly: true
  preemptionPolicy: PreemptLowerPriority
  priority: 0
  restartPolicy: Always
  schedulerName: default-scheduler
  securityContext: {}
  serviceAccount: default
  serviceAccountName: default
  terminationGracePeriodSeconds: 30
  tolerations:
  - effect: NoExecute
    key: node.kubernetes.io/not-ready
    operator: Exists
    tolerationSeconds: 300
  - effect: NoExecute
    key: node.kubernetes.io/unreachable
    operator: Exists
    tolerationSeconds: 300
  volumes:
  - emptyDir:
      medium: Memory
      sizeLimit: 2Gi
    name: shared-mem
  - name: kube-api-access
    projected:
      defaultMode: 420
      sources:
      - serviceAccountToken:
          expirationSeconds: 3607
          path: token
      - configMap:
          items:
          - key: ca.crt
            path: ca.crt
          name: kube-root-ca.crt
      - downwardAPI:
          items:
          - fieldRef:
              apiVersion: v1
              fieldPath: metadata.namespace
            path: namespace
status: {}
