apiVersion: v2
name: raymesh
description: Runs unedited KubeRay workloads in an Istio mesh with STRICT mTLS
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.20.0-0"
