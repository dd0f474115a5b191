{{/* The labels of an object. It takes the root, and then further maps of labels, of which the first wins. */}}
{{- define "raymesh.labelsWith" -}}
{{- $labels := dict }}
{{- range concat (rest .) (list (first .).Values.commonLabels) | reverse }}
{{- range $key, $value := . }}
{{- $_ := set $labels $key $value }}
{{- end }}
{{- end }}
{{- toJson $labels }}
{{- end }}

{{/* The same, with the label that names raymesh. */}}
{{- define "raymesh.labels" -}}
{{ include "raymesh.labelsWith" (concat (list (first .) (dict "app.kubernetes.io/name" "raymesh")) (rest .)) }}
{{- end }}

{{/* The metadata of a namespaced object that is called raymesh. It takes the same list. */}}
{{- define "raymesh.metadata" -}}
name: raymesh
namespace: {{ (first .).Release.Namespace | quote }}
labels: {{ include "raymesh.labels" . }}
{{- end }}

{{- define "raymesh.image" -}}
{{- $image := .Values.image }}
{{- if $image.digest }}
{{- $image.repository }}{{ with $image.tag }}:{{ . }}{{ end }}@{{ $image.digest }}
{{- else }}
{{- $image.repository }}:{{ $image.tag | default .Chart.AppVersion }}
{{- end }}
{{- end }}

{{/*
A Pod's metadata. It takes the root and the Pod's own labels. The Pod stays out of the mesh, since under STRICT
the API server could not reach a webhook that has a sidecar.
*/}}
{{- define "raymesh.podMetadata" -}}
{{- $root := first . }}
{{- $outsideTheMesh := dict "sidecar.istio.io/inject" "false" "istio.io/dataplane-mode" "none" -}}
labels: {{ include "raymesh.labelsWith" (concat . (list $outsideTheMesh $root.Values.podLabels)) }}
{{- with $root.Values.podAnnotations }}
annotations: {{ toJson . }}
{{- end }}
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
{{- with .Values.affinity }}
affinity: {{ toJson . }}
{{- end }}
{{- with .Values.priorityClassName }}
priorityClassName: {{ . }}
{{- end }}
{{- end }}

{{- define "raymesh.containerSettings" -}}
image: {{ include "raymesh.image" . }}
{{- with .Values.image.pullPolicy }}
imagePullPolicy: {{ . }}
{{- end }}
env:
  - name: RAYMESH_MEMORY_LIMIT_MIB
    valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: 1Mi}}
  {{- range .Values.extraEnv }}
  - {{ toJson . }}
  {{- end }}
resources: {{ toJson .Values.resources }}
securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
{{- end }}

{{/* `namespaceSelector` as a JSON list of label expressions, which the webhooks and the flag are both made from. */}}
{{- define "raymesh.selectorExpressions" -}}
{{- $selector := .Values.namespaceSelector | default dict }}
{{- $expressions := $selector.matchExpressions | default list }}
{{- range $key, $value := $selector.matchLabels }}
{{- $expressions = append $expressions (dict "key" $key "operator" "In" "values" (list (toString $value))) }}
{{- end }}
{{- toJson $expressions }}
{{- end }}

{{/* The same selector in kubectl's syntax, for the controller. */}}
{{- define "raymesh.selectorFlag" -}}
{{- $terms := list }}
{{- range include "raymesh.selectorExpressions" . | fromJsonArray }}
{{- if eq .operator "Exists" }}
{{- $terms = append $terms .key }}
{{- else if eq .operator "DoesNotExist" }}
{{- $terms = append $terms (printf "!%s" .key) }}
{{- else }}
{{- $terms = append $terms (printf "%s %s (%s)" .key (lower .operator) (join "," .values)) }}
{{- end }}
{{- end }}
{{- join "," $terms }}
{{- end }}

{{/* One webhook. "namespaces" and "objects" are lists of label expressions. */}}
{{- define "raymesh.webhook" }}
  - name: {{ .name }}.raymesh.dev
    rules: [{{ .rule }}]
    failurePolicy: {{ .onFailure | default "Ignore" }}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, {{ .root.Release.Namespace | quote }}]}
        {{- range include "raymesh.selectorExpressions" .root | fromJsonArray }}
        - {{ toJson . }}
        {{- end }}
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
