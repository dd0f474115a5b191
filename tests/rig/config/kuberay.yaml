apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: kuberay-operator}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: default, namespace: ray-system}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: kuberay-operator}
spec:
  selector:
    matchLabels: {app.kubernetes.io/component: kuberay-operator}
  template:
    metadata:
      labels: {app.kubernetes.io/component: kuberay-operator}
      annotations: {sidecar.istio.io/nativeSidecar: "true"}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: operator
          image: kuberay/operator:rig
          args: ARGUMENTS
          volumeMounts: [{name: config, mountPath: /etc/kuberay}]
      volumes: [{name: config, configMap: {name: config, optional: true}}]
