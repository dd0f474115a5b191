tls:
  secretName: raymesh-tls
webhookAnnotations:
  cert-manager.io/inject-ca-from: raymesh-system/raymesh
