# Lets the mesh reach TensorBoard on the head of RayCluster demo. See docs/recipes.md.
apiVersion: v1
kind: Service
metadata: {name: demo-tensorboard, namespace: ml}
spec:
  selector: {ray.io/cluster: demo, ray.io/node-type: head}
  ports:
    - {name: http, port: 6006}
