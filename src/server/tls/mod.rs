//! The webhook's certificate: from files, from a CA that the replicas share, or self-signed.

mod authority;
mod config;
mod crypto;
mod files;
mod managed;
mod served;

pub use config::{self_sign, server_config};
pub use files::Files;
pub use managed::Managed;
pub use served::Served;
