apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: CLUSTER-by-host}
spec:
  hosts: [CLUSTER-head-svc]
  http:
    - match: [{authority: {prefix: blue.}}]
      directResponse: {status: 418}
    - route: [{destination: {host: CLUSTER-head-svc}}]
---
apiVersion: security.istio.io/v1
kind: RequestAuthentication
metadata: {name: CLUSTER}
spec:
  selector:
    matchLabels: {ray.io/cluster: CLUSTER}
  jwtRules:
    - issuer: tests
      jwks: '{"keys": [{"kty": "oct", "alg": "HS256", "k": "YS1zZWNyZXQtb2YtdGhpcnR5LXR3by1ieXRlcy0uLi4"}]}'
