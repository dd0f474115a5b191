//! `raymesh verify`: evidence from real connections between a running cluster's nodes.
//!
//! A probe runs in each sampled Pod for a few seconds, and the API server, which is outside the mesh, sends
//! the plaintext. A connection counts as mTLS if it got through to a port that refuses plaintext.

mod between_nodes;
mod calls;
mod diagnosis;
mod evidence;
mod plaintext;
mod probe;
mod probed;
mod run;
mod sample;
mod sidecar;

pub use evidence::{Access, Evidence, LateServer, Outcome, Plaintext, Verdict};
pub use run::{VerifyOptions, verify};
