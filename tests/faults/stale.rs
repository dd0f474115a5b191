//! raymesh loses the right to watch Pods, and gets it back.

use rig::objects::{condition, text};
use rig::{Http, Kind, until};
use serde_json::{Value, json};

use crate::scene::Scene;

#[test]
fn a_stale_cache_shows_in_the_status_the_metrics_and_the_log() {
    Scene::run(|scene| {
        let set_resources = |scene: &Scene, resources: &[&str]| {
            let patch =
                json!([{"op": "replace", "path": "/rules/0/resources", "value": resources}]);
            scene.node.plane.kubectl(&[
                "patch",
                "clusterrole",
                "raymesh",
                "--type=json",
                "-p",
                &patch.to_string(),
            ]);
        };
        let replica = scene.replicas().remove(0);
        assert_eq!(stale_seconds(&replica, "pods"), 0.0);
        set_resources(scene, &["namespaces"]);
        // A watch that is open outlives the right to it.
        scene.node.plane.restart_apiserver();

        let condition = |type_| condition(&scene.api.get(Kind::RAY_MESH, "load"), type_).clone();
        let ready = until(
            "the status",
            || condition("Ready"),
            |ready| ready["reason"] == "CacheStale",
        );
        assert!(
            ready["status"] == "False" && text(&ready["message"]).contains("watch pods,"),
            "{ready}"
        );
        assert_eq!(condition("UnpinnedPortsCovered")["reason"], "CacheStale");
        assert!(stale_seconds(&replica, "pods") > 20.0);
        assert_eq!(stale_seconds(&replica, "services"), 0.0);
        let log = || scene.node.logs(&replica, "raymesh");
        let twice = until("a second log line", log, |log| {
            log.matches("the cache is stale").count() >= 2
        });
        assert!(twice.contains("forbidden"), "{twice}");
        // Were it unready, no Ray Pod could be created.
        assert_eq!(admin(&replica, "readyz").0, 200);

        set_resources(scene, &["namespaces", "pods"]);
        // No Istio runs here, so this is what the status says of a current cache.
        until(
            "the status to recover",
            || condition("Ready"),
            |ready| ready["reason"] == "NoSidecar",
        );
        until(
            "the metric to recover",
            || stale_seconds(&replica, "pods"),
            |seconds| *seconds == 0.0,
        );
    });
}

fn admin(replica: &Value, path: &str) -> (u16, String) {
    let url = format!("http://{}:8080/{path}", text(&replica["status"]["podIP"]));
    Http::new(None).send("GET", &url, &[], b"").unwrap()
}

fn stale_seconds(replica: &Value, resource: &str) -> f64 {
    let (_, scrape) = admin(replica, "metrics");
    let series = format!("raymesh_cache_stale_seconds{{resource=\"{resource}\"}} ");
    scrape
        .lines()
        .find_map(|line| line.strip_prefix(&series))
        .unwrap()
        .parse()
        .unwrap()
}
