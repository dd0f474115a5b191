//! Table tests, on a cluster in memory.

mod hosts;
mod policies;
mod retries;
mod source_address;
mod transport;
