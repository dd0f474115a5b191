//! raymesh on a real API server, with the real KubeRay operator. No containers run.

mod adoption;
mod conditions;
mod controller;
mod defaults;
mod doctor;
mod golden;
mod hosts;
mod istio;
mod kuberay;
mod leader;
mod membership;
mod metrics;
mod names;
mod neighbours;
mod ownership;
mod peers;
mod ports;
mod scene;
mod selectors;
mod services;
mod shutdown;
mod sidecars;
mod unreadable;
mod upgrade;
mod validation;
mod wakes;
