{{- $ports := .Values.ports }}
{{- if and (not .Values.authorizationPolicies) (ne .Values.defaultAccess "mesh") }}
{{- fail "defaultAccess cannot be enforced with authorizationPolicies: false" }}
{{- end }}
{{- if and .Values.hostNetwork (eq (int $ports.webhook) 10250) }}
{{- fail "with hostNetwork, set ports.webhook to a free port: the kubelet listens on 10250" }}
{{- end }}
{{- if eq (int $ports.webhook) (int $ports.admin) }}
{{- fail "ports.webhook and ports.admin must differ" }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "raymesh.metadata" (list .) | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    {{- if .Values.hostNetwork }}
    # A new replica cannot start on a node where an old one holds the ports, and there may be no other node.
    rollingUpdate: {maxUnavailable: 1, maxSurge: 0}
    {{- else }}
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
    {{- end }}
  selector:
    matchLabels: {app.kubernetes.io/name: raymesh}
  template:
    metadata:
      {{- include "raymesh.podMetadata" (list . (dict "app.kubernetes.io/name" "raymesh")) | nindent 6 }}
    spec:
      serviceAccountName: raymesh
      {{- include "raymesh.podSettings" . | nindent 6 }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      {{- with .Values.topologySpreadConstraints }}
      topologySpreadConstraints: {{ toJson . }}
      {{- else }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {app.kubernetes.io/name: raymesh}}
        {{- end }}
      {{- end }}
      containers:
        - name: raymesh
          {{- include "raymesh.containerSettings" . | nindent 10 }}
          args:
            - serve
            - --listen=0.0.0.0:{{ $ports.webhook }}
            - --admin-listen=0.0.0.0:{{ $ports.admin }}
            - --enforcement={{ .Values.enforcement }}
            {{- if .Values.preferL7 }}
            - --prefer-l7=true
            {{- end }}
            - --default-level={{ .Values.defaultLevel }}
            - --default-access={{ .Values.defaultAccess }}
            {{- with .Values.operators }}
            - --operators={{ join "," . }}
            {{- end }}
            - --authorization-policies={{ .Values.authorizationPolicies }}
            - --cluster-domain={{ .Values.clusterDomain }}
            - --istio-namespace={{ .Values.istioNamespace }}
            - --dns-cache-seconds={{ .Values.dnsCacheSeconds }}
            - --native-sidecars={{ .Values.nativeSidecars }}
            - --envoy-filters={{ .Values.envoyFilters }}
            {{- with .Values.podNetworks }}
            - --pod-networks={{ join "," . }}
            {{- end }}
            - --peer-access-log={{ .Values.peerAccessLog }}
            - --excluded-namespaces=kube-system,{{ .Release.Namespace }}
            {{- with include "raymesh.selectorFlag" . }}
            - {{ printf "--namespace-selector=%s" . | quote }}
            {{- end }}
            {{- with .Values.objectLabels }}
            - {{ printf "--object-labels=%s" (join "," .) | quote }}
            {{- end }}
            - --log-level={{ .Values.logLevel }}
            {{- if .Values.tls.secretName }}
            - --tls-cert=/tls/tls.crt
            - --tls-key=/tls/tls.key
            {{- end }}
            {{- if .Values.tls.clientCAConfigMap }}
            - --client-ca=/tls/client-ca.crt
            {{- end }}
          ports:
            - {name: webhook, containerPort: {{ $ports.webhook }}}
            - {name: admin, containerPort: {{ $ports.admin }}}
          readinessProbe: {httpGet: {path: /readyz, port: admin}, periodSeconds: 2, timeoutSeconds: 2}
          livenessProbe: {httpGet: {path: /healthz, port: admin}, timeoutSeconds: 5, failureThreshold: 6}
      {{- if or .Values.tls.secretName .Values.tls.clientCAConfigMap }}
          volumeMounts: [{name: tls, mountPath: /tls, readOnly: true}]
      volumes:
        - name: tls
          projected:
            sources:
              {{- with .Values.tls.secretName }}
              - secret: {name: {{ quote . }}}
              {{- end }}
              {{- with .Values.tls.clientCAConfigMap }}
              - configMap: {name: {{ quote . }}, items: [{key: ca.crt, path: client-ca.crt}]}
              {{- end }}
      {{- end }}
      # Kubernetes would otherwise set RAYMESH_PORT and the like, beside raymesh's own variables.
      enableServiceLinks: false
---
apiVersion: v1
kind: Service
metadata:
  {{- include "raymesh.metadata" (list .) | nindent 2 }}
  annotations: {networking.istio.io/exportTo: "."}
spec:
  selector: {app.kubernetes.io/name: raymesh}
  ports:
    - {name: https-webhook, port: 443, targetPort: webhook}
    - {name: http-admin, port: 8080, targetPort: admin}
---
apiVersion: policy/{{ if semverCompare "<1.21-0" .Capabilities.KubeVersion.Version }}v1beta1{{ else }}v1{{ end }}
kind: PodDisruptionBudget
metadata:
  {{- include "raymesh.metadata" (list .) | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: raymesh}
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "raymesh.metadata" (list .) | nindent 2 }}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: raymesh}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: admin}]
    - ports: [{port: webhook}]
      {{- with .Values.networkPolicy.apiServerRanges }}
      from:
        {{- range . }}
        - ipBlock: {cidr: {{ quote . }}}
        {{- end }}
      {{- end }}
{{- end }}
