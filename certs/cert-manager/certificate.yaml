# For those who would rather have cert-manager keep the certificate. values.yaml goes with it.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: raymesh-root, namespace: raymesh-system}
spec: {selfSigned: {}}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: raymesh-root, namespace: raymesh-system}
spec:
  isCA: true
  commonName: raymesh
  duration: 87600h
  secretName: raymesh-root
  issuerRef: {name: raymesh-root}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: raymesh, namespace: raymesh-system}
spec: {ca: {secretName: raymesh-root}}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: raymesh, namespace: raymesh-system}
spec:
  dnsNames: [raymesh.raymesh-system.svc]
  secretName: raymesh-tls
  issuerRef: {name: raymesh}
