//! The order in which Ray, its sidecar and KubeRay's Jobs start and stop.

pub mod checks;
mod health_check;
mod job;
pub mod sidecar;

pub use health_check::first_health_check_seconds;
pub use job::prepare_job;
pub use sidecar::finish_with_proxy;
