//! The wiring of `raymesh serve`: its threads, its two ports and its logs.

mod admin;
mod limits;
mod listener;
mod logging;
mod serve;
mod threads;
pub mod tls;

pub use serve::{Backend, ServerOptions, run};
