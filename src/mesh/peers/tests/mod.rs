//! Table tests, on a cluster in memory.

mod form;
mod hosts;
mod policies;
mod retries;
