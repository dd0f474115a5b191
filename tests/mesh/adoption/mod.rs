//! Running clusters that raymesh never admitted. `control.rs` has the one that STRICT has broken.

mod access;
mod harmless;
mod owners;
mod to_strict;

use crate::scene::{SHORT_DRAIN, Setup};

const NATIVE_SIDECARS: &str = "values.pilot.env.ENABLE_NATIVE_SIDECARS=true";

/// A mesh in which stock Ray works, and in which any drain soon closes its connections.
pub fn permissive() -> Setup {
    Setup {
        mtls_mode: "PERMISSIVE",
        ..Setup::with_istio(&[NATIVE_SIDECARS, SHORT_DRAIN])
    }
}
