//! The decisions, as tables.

mod hosts;
mod level;
mod listing;
mod ownership;
mod ports;
mod transport;
