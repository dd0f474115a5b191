//! How a replica stops.

use rig::{ControlPlane, Kind, Raymesh, Sandbox, until};
use serde_json::Value;

/// Otherwise the replica has to close them, and a review that is on its way fails.
#[test]
fn a_stopping_replica_has_callers_close_their_connections() {
    Sandbox::test(|sandbox| {
        let plane = ControlPlane::start(sandbox);
        let replica = Raymesh::start(&plane, "raymesh", &["--shutdown-delay-seconds=600"]);
        assert!(replica.keeps_connections());
        replica.ask_to_stop();
        until(
            "it to be unready",
            || replica.admin("/readyz").0,
            |status| *status == 503,
        );
        assert!(!replica.keeps_connections());
    });
}

/// Otherwise its successor has to wait for the Lease to expire.
#[test]
fn a_stopping_leader_releases_the_lease() {
    Sandbox::test(|sandbox| {
        let plane = ControlPlane::start(sandbox);
        let replica = Raymesh::start(&plane, "raymesh", &["--shutdown-delay-seconds=600"]);
        let holder = || plane.api.get(Kind::LEASE, "raymesh")["spec"]["holderIdentity"].take();
        until("it to lead", holder, Value::is_string);
        replica.ask_to_stop();
        until("the Lease to be released", holder, Value::is_null);
        until(
            "it to stop leading",
            || replica.metric(&["raymesh_leader"]),
            |leads| *leads == 0.0,
        );
    });
}
