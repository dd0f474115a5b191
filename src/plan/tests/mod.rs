//! The decisions, as tables.

mod annotations;
mod collisions;
mod evidence;
mod hosts;
mod level;
mod listing;
mod ownership;
mod peers;
mod ports;
mod retries;
mod software;
mod transport;
