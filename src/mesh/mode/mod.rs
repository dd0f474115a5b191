//! A cluster's level and transport: what it asks for, and what its living Pods started with.

mod adoption;
pub mod checks;
mod head_service;
mod hindrance;
pub mod legacy;
mod level;
mod no_envoy_filter;
mod obstacle;
mod placeholder;
mod plan;
mod running;
#[cfg(test)]
mod tests;

pub use adoption::Adoption;
pub use head_service::HeadService;
pub use level::{LISTENER_BUDGET, Reason, is_too_large_to_list};
pub use no_envoy_filter::NoEnvoyFilter;
pub use obstacle::Obstacle;
pub use placeholder::PLACEHOLDER_PORT;
pub use plan::{Involvement, Plan};
pub use running::Mode;
