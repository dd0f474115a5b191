# AuthorizationPolicies, and whom each cuts off from a RayJob's cluster in namespace ml: `nodes` for the GCS or a
# peer's pinned port, `random` for a random port alone, and `operator`.
#
# Real Envoy confirms these verdicts, and the unit tests hold raymesh to them. The nodes run as ml/default and the
# operator as ray-system/default, in the trust domain corp.example. At `mtls` the dashboard is declared as TCP, and
# a row has its own verdict for that where it differs. The random port is 45000.
- name: allow-nothing
  cuts: nodes operator
  spec: {}
- name: allow-nothing-in-the-root-namespace
  cuts: nodes operator
  metadata: {namespace: istio-system}
  spec: {}
- name: allow-everything
  spec: {rules: [{}]}
- name: dry-run
  metadata: {annotations: {istio.io/dry-run: "true"}}
  spec: {}
- name: other-revision
  metadata: {labels: {istio.io/rev: canary}}
  spec: {}
- name: own-revision
  cuts: nodes operator
  metadata: {labels: {istio.io/rev: default}}
  spec: {}
- name: other-pods
  spec: {selector: {matchLabels: {app: web}}}
- name: workers-only
  cuts: nodes
  spec: {selector: {matchLabels: {ray.io/node-type: worker}}}
- name: audit
  spec: {action: AUDIT, rules: [{}]}
- name: allow-own-namespace
  cuts: operator
  spec: {rules: [{from: [{source: {namespaces: [ml]}}]}]}
- name: allow-both-namespaces
  spec: {rules: [{from: [{source: {namespaces: [ml, "ray-*"]}}]}]}
- name: allow-other-namespace-by-wildcard
  cuts: nodes operator
  spec: {rules: [{from: [{source: {principals: ["cluster.local/ns/other/sa/*"]}}]}]}
- name: allow-by-the-usual-trust-domain
  spec: {rules: [{from: [{source: {principals: [cluster.local/ns/ml/sa/default, "*/ns/ray-system/sa/default"]}}]}]}
- name: allow-a-foreign-trust-domain
  cuts: nodes
  spec: {rules: [{from: [{source: {principals: [other.example/ns/ml/sa/default, "corp.example/ns/ray-system/*"]}}]}]}
- name: allow-another-service-account
  cuts: nodes
  spec: {rules: [{from: [{source: {serviceAccounts: [ml/web, ray-system/default]}}]}]}
- name: allow-http-only
  cuts: nodes
  cutsAtMtls: nodes operator
  spec: {rules: [{to: [{operation: {methods: [GET, POST]}}]}]}
- name: allow-with-an-http-clause-beside
  cuts: nodes
  cutsAtMtls: nodes operator
  spec: {rules: [{from: [{source: {principals: ["*"]}}, {source: {requestPrincipals: ["*"]}}]}]}
- name: allow-the-operator-one-path
  cutsAtMtls: operator
  spec:
    rules:
      - from: [{source: {namespaces: [ml]}}]
      - to: [{operation: {paths: ["/api/jobs/*"]}}]
- name: allow-the-operator-the-wrong-method
  cuts: operator
  spec:
    rules:
      - from: [{source: {namespaces: [ml]}}]
      - to: [{operation: {methods: [DELETE]}}]
- name: allow-all-but-a-random-port
  cuts: random
  spec: {rules: [{to: [{operation: {notPorts: ["45000"]}}]}]}
- name: allow-other-addresses
  cuts: nodes operator
  spec: {rules: [{from: [{source: {ipBlocks: [192.0.2.0/24]}}]}]}
- name: allow-the-pod-network
  spec: {rules: [{from: [{source: {ipBlocks: [10.244.0.0/16]}}]}]}
- name: deny-one-path
  cuts: nodes operator
  spec: {action: DENY, rules: [{to: [{operation: {paths: ["/api/jobs*"]}}]}]}
- name: deny-one-path-on-the-dashboard
  cuts: operator
  spec: {action: DENY, rules: [{to: [{operation: {paths: ["/api/jobs*"], ports: ["8265"]}}]}]}
- name: deny-another-path-on-the-dashboard
  cutsAtMtls: operator
  spec: {action: DENY, rules: [{to: [{operation: {paths: ["/logs*"], ports: ["8265"]}}]}]}
- name: deny-without-a-jwt
  cuts: nodes operator
  spec: {action: DENY, rules: [{from: [{source: {notRequestPrincipals: ["*"]}}]}]}
- name: deny-strangers-without-a-jwt
  spec: {action: DENY, rules: [{from: [{source: {notRequestPrincipals: ["*"], notNamespaces: [ml, ray-system]}}]}]}
- name: deny-by-a-claim
  cuts: nodes
  cutsAtMtls: nodes operator
  spec: {action: DENY, rules: [{when: [{key: "request.auth.claims[groups]", values: [interns]}]}]}
- name: deny-other-namespaces
  cuts: operator
  spec: {action: DENY, rules: [{when: [{key: source.namespace, notValues: [ml]}]}]}
- name: deny-the-gcs
  cuts: nodes
  spec: {action: DENY, rules: [{when: [{key: destination.port, values: ["6379"]}]}]}
- name: deny-a-method-on-the-node-manager
  cutsAtMtls: nodes
  spec: {action: DENY, rules: [{to: [{operation: {ports: ["6380"], methods: [DELETE]}}]}]}
- name: deny-plaintext
  spec: {action: DENY, rules: [{from: [{source: {notPrincipals: ["*"]}}]}]}
- name: deny-nothing
  spec: {action: DENY, rules: [{to: [{operation: {ports: ["9999"]}}]}]}
