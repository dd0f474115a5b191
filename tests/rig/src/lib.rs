//! Real Kubernetes clusters for raymesh's tests and demo.
//!
//! A scenario runs in a [`Sandbox`]: new network and process namespaces with no route out. Its
//! programs can use fixed ports, and all of them end when it does. Failures panic, as tests do.

mod api;
mod balancer;
mod caller;
mod cgroups;
mod chart;
mod control_plane;
mod http;
mod image;
mod istio;
mod kubelet;
mod kuberay;
mod node;
mod pki;
mod pod_processes;
mod process;
mod proxy;
mod raymesh;
mod relay;
mod sandbox;
mod transcript;
mod wait;

pub mod envoy;
pub mod generated;
pub mod objects;
pub mod platform;
pub mod rights;
pub mod shapes;
pub mod tools;
pub mod verdicts;

pub use api::{Api, Kind};
pub use balancer::Balancer;
pub use caller::Caller;
pub use chart::Chart;
pub use control_plane::{ControlPlane, Request};
pub use http::Http;
pub use image::Image;
pub use istio::{AccessLog, Istio, Sidecar};
pub use kubelet::{pretend_running, pretend_running_on, try_pretend_running};
pub use kuberay::KubeRay;
pub use node::{Dns, Node, Size};
pub use pki::Pki;
pub use pod_processes::{EnvoyProcess, pin};
pub use process::{Process, clean};
pub use proxy::{Fault, Proxy};
pub use raymesh::{Admitted, Ran, Raymesh};
pub use relay::Relay;
pub use sandbox::Sandbox;
pub use transcript::{Step, Terminal};
pub use wait::{eventually, until};
