//! What the releases offered still works. `tests/cluster/released.rs` has the commands that need a cluster.

mod chart;
mod findings;
mod flags;

use rig::objects::manifest;
use serde_json::Value;

const RELEASES: [&str; 2] = ["v1", "v2"];

fn released(release: &str, file: &str) -> Value {
    manifest(&format!("tests/released/{release}/{file}"))
}
