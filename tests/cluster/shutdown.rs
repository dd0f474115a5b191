//! How a replica stops.

use rig::{ControlPlane, Raymesh, Sandbox, until};

/// Otherwise the replica has to close them, and a review that is on its way fails.
#[test]
fn a_stopping_replica_has_callers_close_their_connections() {
    Sandbox::test(|sandbox| {
        let plane = ControlPlane::start(sandbox);
        let replica = Raymesh::start(&plane, "raymesh", &["--shutdown-delay-seconds=600"]);
        assert!(replica.keeps_connections());
        replica.ask_to_stop();
        until("it to be unready", || replica.admin("/readyz").0, |status| *status == 503);
        assert!(!replica.keeps_connections());
    });
}
