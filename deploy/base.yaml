# Generated from the chart by `make generate`.
---
# Source: raymesh/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: raymesh
  namespace: "raymesh-system"
  labels: {"app.kubernetes.io/name":"raymesh"}
---
# Source: raymesh/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: raymesh
  labels: {"app.kubernetes.io/name":"raymesh"}
rules:
  - {apiGroups: [""], resources: [namespaces, pods], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [services], verbs: [list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [limitranges, resourcequotas], verbs: [list]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
  - {apiGroups: [ray.io], resources: [rayclusters, rayjobs, rayservices], verbs: [get, list, watch]}
  - {apiGroups: [ray.io], resources: [rayclusters/status], verbs: [patch]}
  - {apiGroups: [raymesh.dev], resources: [raymeshes], verbs: [list, watch, create, patch, delete]}
  - {apiGroups: [security.istio.io], resources: [peerauthentications, authorizationpolicies], verbs: [list, watch]}
  - {apiGroups: [security.istio.io], resources: [authorizationpolicies], verbs: [create, patch, delete]}
  - {apiGroups: [networking.istio.io], resources: [sidecars, serviceentries], verbs: [list, watch]}
  - apiGroups: [networking.istio.io]
    resources: [destinationrules, virtualservices, envoyfilters]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [00-raymesh]
    verbs: [get, list, watch, patch]
---
# Source: raymesh/templates/rbac.yaml
# Kubernetes adds this role to `view`, and through that to `edit` and `admin`, so a team can read its own status.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: raymesh-view
  labels: {"app.kubernetes.io/name":"raymesh","rbac.authorization.k8s.io/aggregate-to-view":"true"}
rules:
  - {apiGroups: [raymesh.dev], resources: [raymeshes], verbs: [get, list, watch]}
---
# Source: raymesh/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: raymesh
  labels: {"app.kubernetes.io/name":"raymesh"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: raymesh}
subjects: [{kind: ServiceAccount, name: raymesh, namespace: "raymesh-system"}]
---
# Source: raymesh/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: raymesh
  namespace: "raymesh-system"
  labels: {"app.kubernetes.io/name":"raymesh"}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [raymesh], verbs: [get, update, patch]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [raymesh-ca], verbs: [get, list, watch, update]}
---
# Source: raymesh/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: raymesh
  namespace: "raymesh-system"
  labels: {"app.kubernetes.io/name":"raymesh"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: raymesh}
subjects: [{kind: ServiceAccount, name: raymesh, namespace: "raymesh-system"}]
---
# Source: raymesh/templates/server.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: raymesh
  namespace: "raymesh-system"
  labels: {"app.kubernetes.io/name":"raymesh"}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: raymesh}
---
# Source: raymesh/templates/server.yaml
apiVersion: v1
kind: Service
metadata:
  name: raymesh
  namespace: "raymesh-system"
  labels: {"app.kubernetes.io/name":"raymesh"}
  annotations: {networking.istio.io/exportTo: "."}
spec:
  selector: {app.kubernetes.io/name: raymesh}
  ports:
    - {name: https-webhook, port: 443, targetPort: webhook}
    - {name: http-admin, port: 8080, targetPort: admin}
---
# Source: raymesh/templates/server.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: raymesh
  namespace: "raymesh-system"
  labels: {"app.kubernetes.io/name":"raymesh"}
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: raymesh}
  template:
    metadata:
      labels: {"app.kubernetes.io/name":"raymesh","istio.io/dataplane-mode":"none","sidecar.istio.io/inject":"false"}
    spec:
      serviceAccountName: raymesh
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {app.kubernetes.io/name: raymesh}}
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {app.kubernetes.io/name: raymesh}}
      containers:
        - name: raymesh
          image: raymesh:0.1.0
          env:
            - name: RAYMESH_MEMORY_LIMIT_MIB
              valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: 1Mi}}
          resources: {"limits":{"memory":"256Mi"},"requests":{"cpu":"20m","memory":"64Mi"}}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          args:
            - serve
            - --listen=0.0.0.0:10250
            - --admin-listen=0.0.0.0:8080
            - --enforcement=deny
            - --default-level=l7
            - --default-access=mesh
            - --authorization-policies=true
            - --cluster-domain=cluster.local
            - --istio-namespace=istio-system
            - --dns-cache-seconds=30
            - --native-sidecars=auto
            - --envoy-filters=true
            - --peer-access-log=text
            - --excluded-namespaces=kube-system,raymesh-system
            - --log-level=info
          ports:
            - {name: webhook, containerPort: 10250}
            - {name: admin, containerPort: 8080}
          readinessProbe: {httpGet: {path: /readyz, port: admin}, periodSeconds: 2, timeoutSeconds: 2}
          livenessProbe: {httpGet: {path: /healthz, port: admin}, timeoutSeconds: 5, failureThreshold: 6}
      # Kubernetes would otherwise set RAYMESH_PORT and the like, beside raymesh's own variables.
      enableServiceLinks: false
