# Generated from the chart by `make generate`.
---
# Source: raymesh/templates/webhooks.yaml
# The name sorts before Istio's injector, which has to see what raymesh asks of it.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: 00-raymesh
  labels: {"app.kubernetes.io/name":"raymesh"}
webhooks:
  # Ray nodes with sidecars fail closed: one that missed its patch would stay broken for life.
  - name: nodes-by-namespace.raymesh.dev
    rules: [{apiGroups: [''], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}]
    failurePolicy: Fail
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, "raymesh-system"]}
        - {key: istio-injection, operator: In, values: [enabled]}
    objectSelector:
      matchExpressions:
        - {key: raymesh.dev/skip, operator: NotIn, values: ["true"]}
        - {key: ray.io/node-type, operator: In, values: [head, worker]}
        - {key: sidecar.istio.io/inject, operator: NotIn, values: ['false']}
    clientConfig:
      service: {name: raymesh, namespace: "raymesh-system", path: /mutate}
    reinvocationPolicy: IfNeeded
    timeoutSeconds: 5
    sideEffects: None
    admissionReviewVersions: [v1]
  - name: nodes-by-namespace-revision.raymesh.dev
    rules: [{apiGroups: [''], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}]
    failurePolicy: Fail
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, "raymesh-system"]}
        - {key: istio-injection, operator: DoesNotExist}
        - {key: istio.io/rev, operator: Exists}
    objectSelector:
      matchExpressions:
        - {key: raymesh.dev/skip, operator: NotIn, values: ["true"]}
        - {key: ray.io/node-type, operator: In, values: [head, worker]}
        - {key: sidecar.istio.io/inject, operator: NotIn, values: ['false']}
    clientConfig:
      service: {name: raymesh, namespace: "raymesh-system", path: /mutate}
    reinvocationPolicy: IfNeeded
    timeoutSeconds: 5
    sideEffects: None
    admissionReviewVersions: [v1]
  - name: nodes-by-label.raymesh.dev
    rules: [{apiGroups: [''], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}]
    failurePolicy: Fail
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, "raymesh-system"]}
        - {key: istio-injection, operator: DoesNotExist}
        - {key: istio.io/rev, operator: DoesNotExist}
    objectSelector:
      matchExpressions:
        - {key: raymesh.dev/skip, operator: NotIn, values: ["true"]}
        - {key: ray.io/node-type, operator: In, values: [head, worker]}
        - {key: istio.io/rev, operator: DoesNotExist}
        - {key: sidecar.istio.io/inject, operator: In, values: ['true']}
    clientConfig:
      service: {name: raymesh, namespace: "raymesh-system", path: /mutate}
    reinvocationPolicy: IfNeeded
    timeoutSeconds: 5
    sideEffects: None
    admissionReviewVersions: [v1]
  - name: nodes-by-revision.raymesh.dev
    rules: [{apiGroups: [''], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}]
    failurePolicy: Fail
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, "raymesh-system"]}
        - {key: istio-injection, operator: DoesNotExist}
        - {key: istio.io/rev, operator: DoesNotExist}
    objectSelector:
      matchExpressions:
        - {key: raymesh.dev/skip, operator: NotIn, values: ["true"]}
        - {key: ray.io/node-type, operator: In, values: [head, worker]}
        - {key: istio.io/rev, operator: Exists}
        - {key: sidecar.istio.io/inject, operator: NotIn, values: ['false']}
    clientConfig:
      service: {name: raymesh, namespace: "raymesh-system", path: /mutate}
    reinvocationPolicy: IfNeeded
    timeoutSeconds: 5
    sideEffects: None
    admissionReviewVersions: [v1]
  # Everything else fails open. A node without a sidecar may be in ambient mode, where Ray works unpatched,
  # or have asked for a level by annotation. So these three select every node that the first four do not.
  - name: nodes-opted-out.raymesh.dev
    rules: [{apiGroups: [''], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}]
    failurePolicy: Ignore
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, "raymesh-system"]}
    objectSelector:
      matchExpressions:
        - {key: raymesh.dev/skip, operator: NotIn, values: ["true"]}
        - {key: ray.io/node-type, operator: In, values: [head, worker]}
        - {key: sidecar.istio.io/inject, operator: In, values: ['false']}
    clientConfig:
      service: {name: raymesh, namespace: "raymesh-system", path: /mutate}
    reinvocationPolicy: IfNeeded
    timeoutSeconds: 3
    sideEffects: None
    admissionReviewVersions: [v1]
  - name: nodes-with-injection-disabled.raymesh.dev
    rules: [{apiGroups: [''], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}]
    failurePolicy: Ignore
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, "raymesh-system"]}
        - {key: istio-injection, operator: Exists}
        - {key: istio-injection, operator: NotIn, values: [enabled]}
    objectSelector:
      matchExpressions:
        - {key: raymesh.dev/skip, operator: NotIn, values: ["true"]}
        - {key: ray.io/node-type, operator: In, values: [head, worker]}
        - {key: sidecar.istio.io/inject, operator: NotIn, values: ['false']}
    clientConfig:
      service: {name: raymesh, namespace: "raymesh-system", path: /mutate}
    reinvocationPolicy: IfNeeded
    timeoutSeconds: 3
    sideEffects: None
    admissionReviewVersions: [v1]
  - name: nodes-elsewhere.raymesh.dev
    rules: [{apiGroups: [''], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}]
    failurePolicy: Ignore
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, "raymesh-system"]}
        - {key: istio-injection, operator: DoesNotExist}
        - {key: istio.io/rev, operator: DoesNotExist}
    objectSelector:
      matchExpressions:
        - {key: raymesh.dev/skip, operator: NotIn, values: ["true"]}
        - {key: ray.io/node-type, operator: In, values: [head, worker]}
        - {key: istio.io/rev, operator: DoesNotExist}
        - {key: sidecar.istio.io/inject, operator: NotIn, values: ['true', 'false']}
    clientConfig:
      service: {name: raymesh, namespace: "raymesh-system", path: /mutate}
    reinvocationPolicy: IfNeeded
    timeoutSeconds: 3
    sideEffects: None
    admissionReviewVersions: [v1]
  - name: helpers.raymesh.dev
    rules: [{apiGroups: [''], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}]
    failurePolicy: Ignore
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, "raymesh-system"]}
    objectSelector:
      matchExpressions:
        - {key: raymesh.dev/skip, operator: NotIn, values: ["true"]}
        - {key: raymesh.dev/helper, operator: Exists}
    clientConfig:
      service: {name: raymesh, namespace: "raymesh-system", path: /mutate}
    reinvocationPolicy: IfNeeded
    timeoutSeconds: 3
    sideEffects: None
    admissionReviewVersions: [v1]
  # No one label is on all of KubeRay's Jobs, or on all of its Services.
  - name: submitter-jobs.raymesh.dev
    rules: [{apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [CREATE], scope: Namespaced}]
    failurePolicy: Ignore
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, "raymesh-system"]}
    objectSelector:
      matchExpressions:
        - {key: raymesh.dev/skip, operator: NotIn, values: ["true"]}
        - {key: ray.io/originated-from-crd, operator: Exists}
    clientConfig:
      service: {name: raymesh, namespace: "raymesh-system", path: /mutate}
    reinvocationPolicy: IfNeeded
    timeoutSeconds: 3
    sideEffects: None
    admissionReviewVersions: [v1]
  - name: clean-up-jobs.raymesh.dev
    rules: [{apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [CREATE], scope: Namespaced}]
    failurePolicy: Ignore
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, "raymesh-system"]}
    objectSelector:
      matchExpressions:
        - {key: raymesh.dev/skip, operator: NotIn, values: ["true"]}
        - {key: ray.io/node-type, operator: Exists}
    clientConfig:
      service: {name: raymesh, namespace: "raymesh-system", path: /mutate}
    reinvocationPolicy: IfNeeded
    timeoutSeconds: 3
    sideEffects: None
    admissionReviewVersions: [v1]
  - name: head-services.raymesh.dev
    rules: [{apiGroups: [''], apiVersions: [v1], resources: [services], operations: [CREATE, UPDATE], scope: Namespaced}]
    failurePolicy: Ignore
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, "raymesh-system"]}
    objectSelector:
      matchExpressions:
        - {key: raymesh.dev/skip, operator: NotIn, values: ["true"]}
        - {key: ray.io/node-type, operator: Exists}
    clientConfig:
      service: {name: raymesh, namespace: "raymesh-system", path: /mutate}
    reinvocationPolicy: IfNeeded
    timeoutSeconds: 3
    sideEffects: None
    admissionReviewVersions: [v1]
  - name: serve-services.raymesh.dev
    rules: [{apiGroups: [''], apiVersions: [v1], resources: [services], operations: [CREATE, UPDATE], scope: Namespaced}]
    failurePolicy: Ignore
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, "raymesh-system"]}
    objectSelector:
      matchExpressions:
        - {key: raymesh.dev/skip, operator: NotIn, values: ["true"]}
        - {key: ray.io/serve, operator: Exists}
    clientConfig:
      service: {name: raymesh, namespace: "raymesh-system", path: /mutate}
    reinvocationPolicy: IfNeeded
    timeoutSeconds: 3
    sideEffects: None
    admissionReviewVersions: [v1]
---
# Source: raymesh/templates/webhooks.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: 00-raymesh
  labels: {"app.kubernetes.io/name":"raymesh"}
webhooks:
  - name: resources.raymesh.dev
    rules: [{apiGroups: [ray.io], apiVersions: [v1, v1alpha1], resources: [rayclusters, rayjobs, rayservices, raycronjobs], operations: [CREATE, UPDATE], scope: Namespaced}]
    failurePolicy: Ignore
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, "raymesh-system"]}
    objectSelector:
      matchExpressions:
        - {key: raymesh.dev/skip, operator: NotIn, values: ["true"]}
    clientConfig:
      service: {name: raymesh, namespace: "raymesh-system", path: /validate}
    timeoutSeconds: 3
    sideEffects: None
    admissionReviewVersions: [v1]
  - name: services.raymesh.dev
    rules: [{apiGroups: [''], apiVersions: [v1], resources: [services], operations: [CREATE, UPDATE], scope: Namespaced}]
    failurePolicy: Ignore
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, "raymesh-system"]}
    objectSelector:
      matchExpressions:
        - {key: raymesh.dev/skip, operator: NotIn, values: ["true"]}
        - {key: app.kubernetes.io/managed-by, operator: NotIn, values: [raymesh]}
    clientConfig:
      service: {name: raymesh, namespace: "raymesh-system", path: /validate}
    timeoutSeconds: 3
    sideEffects: None
    admissionReviewVersions: [v1]
  - name: nodes.raymesh.dev
    rules: [{apiGroups: [''], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}]
    failurePolicy: Ignore
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, "raymesh-system"]}
    objectSelector:
      matchExpressions:
        - {key: raymesh.dev/skip, operator: NotIn, values: ["true"]}
        - {key: ray.io/node-type, operator: In, values: [head, worker]}
    clientConfig:
      service: {name: raymesh, namespace: "raymesh-system", path: /validate}
    timeoutSeconds: 3
    sideEffects: None
    admissionReviewVersions: [v1]
