{{- if not .Values.tls.secretName -}}
# Empty: raymesh puts its CA here. It may not create Secrets, since that right cannot be limited to one name.
apiVersion: v1
kind: Secret
metadata:
  name: raymesh-ca
  namespace: {{ .Release.Namespace }}
  labels: {app.kubernetes.io/name: raymesh}
{{- end }}
