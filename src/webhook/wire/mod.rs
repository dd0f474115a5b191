//! Requests and responses as they cross the network, and the limits on them.

mod arrivals;
mod body;
mod lane;
mod review;
mod turns;
mod verdict;

pub use body::{Budget, DecodedSize, SMALL};
pub use lane::{LANE_WIDTH, Lane};
pub use review::{DecodeError, Manifest, ObjectVersion, Operation, Request, Subject};
pub use turns::Turns;
pub use verdict::Verdict;
