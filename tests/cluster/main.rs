//! raymesh on a real API server, with the real KubeRay operator. No containers run.

mod adoption;
mod controller;
mod golden;
mod istio;
mod names;
mod peers;
mod ports;
mod scene;
mod services;
mod shutdown;
mod validation;
