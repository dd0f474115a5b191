apiVersion: v1
kind: Namespace
metadata:
  name: raymesh-system
  labels: {pod-security.kubernetes.io/enforce: restricted}
