# Generated from the chart by `make generate`.
---
# Source: raymesh/templates/secret.yaml
# raymesh stores its CA in this empty Secret. It may not create Secrets, since RBAC cannot limit that to one name.
apiVersion: v1
kind: Secret
metadata:
  name: raymesh-ca
  namespace: raymesh-system
  labels: {"app.kubernetes.io/name":"raymesh"}
