//! The clients for the API server, which bound the time and the memory that a request can take.

mod client;
mod http2;
mod paging;

pub(super) use client::reporting_watches;
pub use client::{client_config, connect, connect_to_serve, with_deadline};
pub(super) use paging::with_bounded_pages;
