{{- define "raymesh.metadata" -}}
name: raymesh
namespace: {{ .Release.Namespace }}
labels: {app.kubernetes.io/name: raymesh}
{{- end }}

{{- define "raymesh.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{/* With a sidecar under STRICT, the API server could not reach the webhook. */}}
{{- define "raymesh.outsideTheMesh" -}}
sidecar.istio.io/inject: "false"
istio.io/dataplane-mode: none
{{- end }}

{{- define "raymesh.podSettings" -}}
securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
{{- with .Values.image.pullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- with .Values.nodeSelector }}
nodeSelector: {{ toJson . }}
{{- end }}
{{- with .Values.tolerations }}
tolerations: {{ toJson . }}
{{- end }}
{{- with .Values.priorityClassName }}
priorityClassName: {{ . }}
{{- end }}
{{- end }}

{{- define "raymesh.containerSettings" -}}
image: {{ include "raymesh.image" . }}
resources: {{ toJson .Values.resources }}
securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
{{- end }}

{{/* One webhook. "namespaces" and "objects" are lists of label expressions. */}}
{{- define "raymesh.webhook" }}
  - name: {{ .name }}.raymesh.dev
    rules: [{{ .rule }}]
    failurePolicy: {{ .onFailure | default "Ignore" }}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, {{ .root.Release.Namespace | quote }}]}
        {{- range .namespaces }}
        - {{ . }}
        {{- end }}
    objectSelector:
      matchExpressions:
        - {key: raymesh.dev/skip, operator: NotIn, values: ["true"]}
        {{- range .objects }}
        - {{ . }}
        {{- end }}
    clientConfig:
      service: {name: raymesh, namespace: {{ .root.Release.Namespace | quote }}, path: /{{ .route }}}
      {{- with .root.Values.tls.caBundle }}
      caBundle: {{ b64enc . }}
      {{- end }}
    {{- if eq .route "mutate" }}
    reinvocationPolicy: IfNeeded
    {{- end }}
    timeoutSeconds: {{ if .onFailure }}5{{ else }}3{{ end }}
    sideEffects: None
    admissionReviewVersions: [v1]
{{- end }}

{{- /* `true` or `false`. The values of an earlier release lack the key, and `default` would take false for that. */}}
{{- define "raymesh.writesPolicies" -}}
{{- $writes := ne (toString .Values.authorizationPolicies) "false" }}
{{- if and (not $writes) (ne (.Values.defaultAccess | default "mesh") "mesh") }}
{{- fail "defaultAccess cannot be enforced with authorizationPolicies: false" }}
{{- end }}
{{- $writes }}
{{- end }}
