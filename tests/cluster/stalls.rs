//! Callers of the webhook that declare a body and send none, beside Pods that come through the API server.

use rig::objects::yaml;
use rig::{Caller, Kind, Sandbox, eventually};

use crate::scene::{Scene, is_stamped, ready_cluster};

/// The longest body that shares its budget with an ordinary Pod's.
const DECLARED: usize = 128 << 10;

#[test]
fn a_pod_is_created_before_any_stalled_caller_times_out() {
    Sandbox::test(|sandbox| {
        let scene = Scene::with_istio(sandbox, &[]);
        ready_cluster(&scene.api, 1);
        let review = scene.relay.as_ref().unwrap().reviews("Pod").pop().unwrap();
        let worker = yaml(&review)["request"]["object"].take();
        let mut body = review.into_bytes();
        body.resize(DECLARED, b' ');

        // Each replica's callers declare more than its budget. Had the Pod waited for their share, the first
        // would have timed out. A busy machine can time it out too, which only costs another attempt.
        eventually("a Pod to overtake bodies that do not come", || {
            let mut stalled = Vec::new();
            for replica in scene.replicas.iter().cycle().take(160) {
                stalled.push(Caller::connect(&replica.webhook_url, &scene.plane.pki));
            }
            for caller in &mut stalled {
                caller.announce(DECLARED);
            }
            let pod = scene.api.call("POST", Kind::POD, "?dryRun=All", &worker)?;
            assert!(is_stamped(&pod), "{pod}");
            stalled.iter_mut().take(2).try_for_each(|first| {
                first.expect(100)?;
                first.send(&body);
                first.expect(200)
            })
        });
    });
}
