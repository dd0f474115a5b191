resources:
  - secret.yaml
