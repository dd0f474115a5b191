//! The nodes' host names, and the names that they advertise at `l7`.

mod address;
pub mod checks;
pub mod dns_wait;
mod env;
mod hostname;

pub use env::{POD_IP, Variable};
pub use hostname::{Naming, Sequence};
