//! The port whose Envoy cluster, and so whose policies, the matcher's calls go through.

/// The port of the discard protocol, on which nothing listens. With the matcher the mesh Service lists
/// it, so that istiod builds an Envoy cluster that no change to a flag or an annotation can remove.
pub const PLACEHOLDER_PORT: u16 = 9;
