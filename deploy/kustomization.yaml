resources:
  - namespace.yaml
  - crds/raymeshes.yaml
  - base.yaml
