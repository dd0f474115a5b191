{{- $pods := "{apiGroups: [''], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}" }}
{{- $jobs := "{apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [CREATE], scope: Namespaced}" }}
{{- $services := "{apiGroups: [''], apiVersions: [v1], resources: [services], operations: [CREATE, UPDATE], scope: Namespaced}" }}
{{- $ray := "{apiGroups: [ray.io], apiVersions: [v1, v1alpha1], resources: [rayclusters, rayjobs, rayservices, raycronjobs], operations: [CREATE, UPDATE], scope: Namespaced}" }}
{{- $node := "{key: ray.io/node-type, operator: In, values: [head, worker]}" }}
{{- $notOptedOut := "{key: sidecar.istio.io/inject, operator: NotIn, values: ['false']}" }}
{{- $noInjection := "{key: istio-injection, operator: DoesNotExist}" }}
{{- $noRevision := "{key: istio.io/rev, operator: DoesNotExist}" }}
{{- $revision := "{key: istio.io/rev, operator: Exists}" }}
{{- $mutate := dict "root" $ "route" "mutate" }}
{{- $meshed := dict "root" $ "route" "mutate" "rule" $pods "onFailure" "Fail" }}
{{- $validate := dict "root" $ "route" "validate" -}}
# The name sorts before Istio's injector, which has to see what raymesh asks of it.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: 00-raymesh
  labels: {{ include "raymesh.labels" (list .) }}
  {{- with .Values.webhookAnnotations }}
  annotations: {{ toJson . }}
  {{- end }}
webhooks:
  # Ray nodes with sidecars fail closed: one that missed its patch would stay broken for life.
  {{- include "raymesh.webhook" (merge (dict "name" "nodes-by-namespace" "namespaces" (list "{key: istio-injection, operator: In, values: [enabled]}") "objects" (list $node $notOptedOut)) $meshed) }}
  {{- include "raymesh.webhook" (merge (dict "name" "nodes-by-namespace-revision" "namespaces" (list $noInjection $revision) "objects" (list $node $notOptedOut)) $meshed) }}
  {{- include "raymesh.webhook" (merge (dict "name" "nodes-by-label" "namespaces" (list $noInjection $noRevision) "objects" (list $node $noRevision "{key: sidecar.istio.io/inject, operator: In, values: ['true']}")) $meshed) }}
  {{- include "raymesh.webhook" (merge (dict "name" "nodes-by-revision" "namespaces" (list $noInjection $noRevision) "objects" (list $node $revision $notOptedOut)) $meshed) }}
  # Everything else fails open. A node without a sidecar may be in ambient mode, where Ray works unpatched,
  # or have asked for a level by annotation. So these three select every node that the first four do not.
  {{- include "raymesh.webhook" (merge (dict "name" "nodes-opted-out" "rule" $pods "objects" (list $node "{key: sidecar.istio.io/inject, operator: In, values: ['false']}")) $mutate) }}
  {{- include "raymesh.webhook" (merge (dict "name" "nodes-with-injection-disabled" "rule" $pods "namespaces" (list "{key: istio-injection, operator: Exists}" "{key: istio-injection, operator: NotIn, values: [enabled]}") "objects" (list $node $notOptedOut)) $mutate) }}
  {{- include "raymesh.webhook" (merge (dict "name" "nodes-elsewhere" "rule" $pods "namespaces" (list $noInjection $noRevision) "objects" (list $node $noRevision "{key: sidecar.istio.io/inject, operator: NotIn, values: ['true', 'false']}")) $mutate) }}
  {{- include "raymesh.webhook" (merge (dict "name" "helpers" "rule" $pods "objects" (list "{key: raymesh.dev/helper, operator: Exists}")) $mutate) }}
  # No one label is on all of KubeRay's Jobs, or on all of its Services.
  {{- include "raymesh.webhook" (merge (dict "name" "submitter-jobs" "rule" $jobs "objects" (list "{key: ray.io/originated-from-crd, operator: Exists}")) $mutate) }}
  {{- include "raymesh.webhook" (merge (dict "name" "clean-up-jobs" "rule" $jobs "objects" (list "{key: ray.io/node-type, operator: Exists}")) $mutate) }}
  {{- include "raymesh.webhook" (merge (dict "name" "head-services" "rule" $services "objects" (list "{key: ray.io/node-type, operator: Exists}")) $mutate) }}
  {{- include "raymesh.webhook" (merge (dict "name" "serve-services" "rule" $services "objects" (list "{key: ray.io/serve, operator: Exists}")) $mutate) }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: 00-raymesh
  labels: {{ include "raymesh.labels" (list .) }}
  {{- with .Values.webhookAnnotations }}
  annotations: {{ toJson . }}
  {{- end }}
webhooks:
  {{- include "raymesh.webhook" (merge (dict "name" "resources" "rule" $ray) $validate) }}
  {{- include "raymesh.webhook" (merge (dict "name" "services" "rule" $services "objects" (list "{key: app.kubernetes.io/managed-by, operator: NotIn, values: [raymesh]}")) $validate) }}
  {{- include "raymesh.webhook" (merge (dict "name" "nodes" "rule" $pods "objects" (list $node)) $validate) }}
