//! The sidecar's share of the machine, and the connections by which Ray uses it.

pub mod checks;
mod gcs_wait;
mod patch;
mod size;
#[cfg(test)]
mod tests;

pub use gcs_wait::unthrottle_gcs_wait;
pub use patch::Tuning;
