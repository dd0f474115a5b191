//! What the mesh costs Ray, with real Ray, Envoy and Istio's stock sidecars.

mod contest;
pub mod levels;
pub mod libraries;
pub mod start;
pub mod tuning;
