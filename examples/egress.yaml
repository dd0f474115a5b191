# Lets the Pods of namespace ml reach two hosts outside a REGISTRY_ONLY mesh. See docs/recipes.md.
apiVersion: networking.istio.io/v1
kind: ServiceEntry
metadata: {name: package-index, namespace: ml}
spec:
  hosts: [packages.example.com]
  exportTo: [.]
  resolution: DNS
  ports:
    - {name: tls, number: 443, protocol: TLS}
---
apiVersion: networking.istio.io/v1
kind: ServiceEntry
metadata: {name: object-store, namespace: ml}
spec:
  hosts: ["*.store.example.com"]
  exportTo: [.]
  # A wildcard cannot be resolved, so the sidecar connects to the address that the client chose.
  resolution: NONE
  ports:
    - {name: tls, number: 443, protocol: TLS}
