{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "raymesh.metadata" (list . .Values.serviceMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: raymesh}
  # Without honorLabels, raymesh's own namespace would replace the `namespace` label of a cluster's series.
  endpoints: [{port: http-admin, honorLabels: true}]
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "raymesh.metadata" (list . .Values.prometheusRule.labels) | nindent 2 }}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: raymesh-dashboard
  namespace: {{ .Release.Namespace }}
  labels: {{ include "raymesh.labels" (list . (dict "grafana_dashboard" "1")) }}
data:
  raymesh.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
