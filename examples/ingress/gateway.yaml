# One gateway for every team's clusters, at https://<cluster>.ray.example.com. The platform team applies this once.
# It needs the TLS Secret ray-example-com in its namespace. See docs/access.md.
apiVersion: v1
kind: Namespace
metadata: {name: ray-gateway}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: ingress, namespace: ray-gateway}
---
# istiod sends a gateway only the certificates that its ServiceAccount may read.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: ingress, namespace: ray-gateway}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: ingress, namespace: ray-gateway}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: ingress}
subjects: [{kind: ServiceAccount, name: ingress, namespace: ray-gateway}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: ingress, namespace: ray-gateway}
spec:
  selector:
    matchLabels: {istio: ray-gateway}
  template:
    metadata:
      annotations: {inject.istio.io/templates: gateway}
      labels: {istio: ray-gateway, sidecar.istio.io/inject: "true"}
    spec:
      serviceAccountName: ingress
      containers:
        # Istio's injector fills in the image.
        - {name: istio-proxy, image: auto, imagePullPolicy: IfNotPresent}
---
apiVersion: v1
kind: Service
metadata: {name: ingress, namespace: ray-gateway}
spec:
  type: LoadBalancer
  selector: {istio: ray-gateway}
  ports: [{name: https, port: 443, targetPort: 8443}]
---
apiVersion: networking.istio.io/v1
kind: Gateway
metadata: {name: ray, namespace: ray-gateway}
spec:
  selector: {istio: ray-gateway}
  servers:
    - port: {number: 443, name: https, protocol: HTTPS}
      # Only these namespaces may claim a host name.
      hosts: ["ml/*.ray.example.com"]
      tls: {mode: SIMPLE, credentialName: ray-example-com}
---
# The gateway checks the token and removes it, since Ray refuses any that is not its own.
apiVersion: security.istio.io/v1
kind: RequestAuthentication
metadata: {name: ray, namespace: ray-gateway}
spec:
  selector:
    matchLabels: {istio: ray-gateway}
  jwtRules:
    # Put your identity provider here.
    - issuer: https://login.example.com
      jwksUri: http://login.auth.svc.cluster.local/jwks.json
      audiences: [ray]
---
# A request that no rule matches is refused, and so is one without a token.
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata: {name: ray, namespace: ray-gateway}
spec:
  selector:
    matchLabels: {istio: ray-gateway}
  rules:
    # Ray Client puts the port in the host.
    - to: [{operation: {hosts: [research.ray.example.com, "research.ray.example.com:443"]}}]
      when: [{key: "request.auth.claims[groups]", values: [researchers]}]
    - to: [{operation: {hosts: [nightly.ray.example.com, "nightly.ray.example.com:443"]}}]
      when: [{key: "request.auth.claims[groups]", values: [pipelines]}]
