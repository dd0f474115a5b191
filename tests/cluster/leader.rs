//! A leader that is paused for longer than its Lease, and then goes on.

use rig::{Kind, Raymesh, Sandbox, pretend_running, until};
use serde_json::json;

use crate::scene::{Scene, at_level, await_pass, peers, pods, run_pods};

#[test]
fn a_leader_that_resumes_writes_nothing() {
    Sandbox::test(|sandbox| {
        let scene = Scene::with_istio(sandbox, &[]);
        let api = &scene.api;
        api.create(Kind::RAY_CLUSTER, &at_level("mtls", 9));
        let all = pods(api, "example", 10);
        let leads = |replica: &&Raymesh| replica.metric(&["raymesh_leader"]) > 0.0;
        let former = until("a leader", || scene.replicas.iter().position(|one| leads(&one)), Option::is_some);
        let (former, next) = (&scene.replicas[former.unwrap()], &scene.replicas[1 - former.unwrap()]);
        await_pass(api, "example");

        // The second address comes within the pause after the first one's write, so a pass is pending.
        pretend_running(api, &all[0], "10.0.1.1");
        until("the first address", || peers(api, "example"), |now| *now == ["10.0.1.1"]);
        pretend_running(api, &all[1], "10.0.1.3");
        former.process.signal("STOP");
        until("the other replica to take over", || leads(&next), |leads| *leads);
        run_pods(api, "example", 10);
        until("every address", || peers(api, "example"), |now| now.len() == 10 && now[0] == "10.0.0.1");
        await_pass(api, "example");

        let version = || api.get(Kind::ENVOY_FILTER, "example-mesh")["metadata"]["resourceVersion"].take();
        let writes = || {
            Vec::from_iter(former.process.log_lines().into_iter().filter(|line| line["message"] == "writing"))
        };
        let (version_before, writes_before) = (version(), writes());
        former.process.signal("CONT");
        until("it to learn that it does not lead", || leads(&former), |leads| !leads);
        scene.let_time_pass();
        assert_eq!((version(), writes().len()), (version_before, writes_before.len()));
        assert_eq!(
            writes_before[0]["span"],
            json!({"name": "pass", "namespace": "ml", "cluster": "example"})
        );
    });
}
