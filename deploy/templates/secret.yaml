{{- if not .Values.tls.secretName -}}
# raymesh stores its CA in this empty Secret. It may not create Secrets, since RBAC cannot limit that to one name.
apiVersion: v1
kind: Secret
metadata:
  name: raymesh-ca
  namespace: {{ .Release.Namespace }}
  labels: {{ include "raymesh.labels" (list .) }}
{{- end }}
