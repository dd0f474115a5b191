# Sidecars of which many fit on two cores. raymesh leaves their size alone, since it is the mesh's own.
apiVersion: install.istio.io/v1alpha1
kind: IstioOperator
spec:
  meshConfig:
    defaultConfig:
      concurrency: 1
  values:
    global:
      proxy:
        resources: {requests: {cpu: 10m, memory: 32Mi}, limits: {cpu: "2", memory: 2Gi}}
