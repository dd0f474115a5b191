//! The decisions, as tables.

mod annotations;
mod evidence;
mod hints;
mod hosts;
mod level;
mod listing;
mod ownership;
mod peers;
mod ports;
mod retries;
mod transport;
