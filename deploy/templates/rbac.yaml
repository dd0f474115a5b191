apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "raymesh.metadata" (list .) | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: raymesh
  labels: {{ include "raymesh.labels" (list .) }}
rules:
  - {apiGroups: [""], resources: [namespaces, pods], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [services], verbs: [list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [limitranges, resourcequotas], verbs: [list]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
  - {apiGroups: [ray.io], resources: [rayclusters, rayjobs, rayservices], verbs: [get, list, watch]}
  - {apiGroups: [ray.io], resources: [rayclusters/status], verbs: [patch]}
  - {apiGroups: [raymesh.dev], resources: [raymeshes], verbs: [list, watch, create, patch, delete]}
  - {apiGroups: [security.istio.io], resources: [peerauthentications, authorizationpolicies], verbs: [list, watch]}
  {{- if .Values.authorizationPolicies }}
  - {apiGroups: [security.istio.io], resources: [authorizationpolicies], verbs: [create, patch, delete]}
  {{- end }}
  - {apiGroups: [networking.istio.io], resources: [sidecars, serviceentries], verbs: [list, watch]}
  - apiGroups: [networking.istio.io]
    resources: [destinationrules, virtualservices{{ if .Values.envoyFilters }}, envoyfilters{{ end }}]
    verbs: [list, watch, create, patch, delete]
  {{- if not .Values.tls.secretName }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [00-raymesh]
    verbs: [get, list, watch, patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: raymesh
  labels: {{ include "raymesh.labels" (list .) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: raymesh}
subjects: [{kind: ServiceAccount, name: raymesh, namespace: {{ .Release.Namespace | quote }}}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "raymesh.metadata" (list .) | nindent 2 }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [raymesh], verbs: [get, update, patch]}
  {{- if not .Values.tls.secretName }}
  - {apiGroups: [""], resources: [secrets], resourceNames: [raymesh-ca], verbs: [get, list, watch, update]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "raymesh.metadata" (list .) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: raymesh}
subjects: [{kind: ServiceAccount, name: raymesh, namespace: {{ .Release.Namespace | quote }}}]
---
# Kubernetes adds this role to `view`, and through that to `edit` and `admin`, so a team can read its own status.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: raymesh-view
  labels: {{ include "raymesh.labels" (list . (dict "rbac.authorization.k8s.io/aggregate-to-view" "true")) }}
rules:
  - {apiGroups: [raymesh.dev], resources: [raymeshes], verbs: [get, list, watch]}
