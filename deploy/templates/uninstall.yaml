{{/* This Job runs after the delete, so that no controller is left to put the status back. It is kept for its log. */}}
{{- $labels := include "raymesh.labels" (list .) }}
{{- $hook := "{helm.sh/hook: post-delete, helm.sh/hook-delete-policy: 'before-hook-creation,hook-succeeded'}" -}}
apiVersion: v1
kind: ServiceAccount
metadata: {name: raymesh-uninstall, namespace: {{ .Release.Namespace | quote }}, labels: {{ $labels }}, annotations: {{ $hook }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: raymesh-uninstall, labels: {{ $labels }}, annotations: {{ $hook }}}
rules:
  - {apiGroups: [""], resources: [namespaces, pods, services], verbs: [list]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
  - {apiGroups: [ray.io], resources: [rayclusters, rayservices], verbs: [list]}
  - {apiGroups: [ray.io], resources: [rayclusters/status], verbs: [patch]}
  - {apiGroups: [raymesh.dev], resources: [raymeshes], verbs: [list, delete]}
  - {apiGroups: [networking.istio.io], resources: [virtualservices], verbs: [get, list, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: raymesh-uninstall, labels: {{ $labels }}, annotations: {{ $hook }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: raymesh-uninstall}
subjects: [{kind: ServiceAccount, name: raymesh-uninstall, namespace: {{ .Release.Namespace | quote }}}]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: raymesh-uninstall
  namespace: {{ .Release.Namespace }}
  labels: {{ $labels }}
  annotations: {helm.sh/hook: post-delete, helm.sh/hook-weight: "1"}
spec:
  backoffLimit: 2
  ttlSecondsAfterFinished: 86400
  template:
    metadata:
      {{- include "raymesh.podMetadata" (list . (dict "app.kubernetes.io/name" "raymesh-uninstall")) | nindent 6 }}
    spec:
      serviceAccountName: raymesh-uninstall
      restartPolicy: Never
      {{- include "raymesh.podSettings" . | nindent 6 }}
      containers:
        - name: uninstall
          args: [uninstall]
          {{- include "raymesh.containerSettings" . | nindent 10 }}
