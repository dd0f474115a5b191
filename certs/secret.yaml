# Generated from the chart by `make generate`.
---
# Source: raymesh/templates/secret.yaml
# Empty: raymesh puts its CA here. It may not create Secrets, since that right cannot be limited to one name.
apiVersion: v1
kind: Secret
metadata:
  name: raymesh-ca
  namespace: raymesh-system
  labels: {app.kubernetes.io/name: raymesh}
