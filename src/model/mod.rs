//! What Kubernetes, Istio, Ray and KubeRay mean. Nothing here knows of raymesh.

pub mod istio;
pub mod k8s;
pub mod kuberay;
pub mod ray;
