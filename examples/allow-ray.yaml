# What Ray needs in namespace ml where the mesh denies every call by default. See docs/access.md.
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata: {name: allow-ray, namespace: ml}
spec:
  selector:
    matchLabels: {ray.io/is-ray-node: "yes"}
  # No rule may have an HTTP condition, since Istio would drop that rule on the TCP ports.
  rules:
    # The nodes and the submitter use every port.
    - from: [{source: {namespaces: [ml]}}]
    # KubeRay's operator and the guests use the dashboard and Ray Client.
    - from: [{source: {namespaces: [ray-system, notebooks]}}]
      to: [{operation: {ports: ["8265", "10001"]}}]
    # Serve answers the whole mesh here. The operator checks it too, so keep that among any callers that you list.
    - to: [{operation: {ports: ["8000"]}}]
