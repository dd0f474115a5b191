//! Pods that never run, but that istiod takes for endpoints.

use rig::objects::items;
use rig::{Kind, pretend_running, until};
use serde_json::{Value, json};

use crate::scene::Scene;

pub fn keep_off_the_node(group: &mut Value) {
    group["template"]["spec"]["nodeSelector"] = json!({"no-such": "node"});
}

pub struct Ghosts<'a> {
    scene: &'a Scene<'a>,
    next_address: u32,
}

impl<'a> Ghosts<'a> {
    pub fn of(scene: &'a Scene<'a>) -> Self {
        Self { scene, next_address: 1 }
    }

    /// Waits for this many Ray Pods, gives each an address, and waits until these sidecars have heard.
    pub fn appear(&mut self, count: usize, sidecars: &[&Value]) {
        let api = &self.scene.api;
        until("the Pods", || api.list(Kind::POD, "ray.io/cluster").len(), |now| *now == count);
        for pod in api.list(Kind::POD, "ray.io/cluster").iter().filter(|pod| pod["status"]["podIP"].is_null())
        {
            pretend_running(api, pod, &format!("10.245.0.{}", self.next_address));
            self.next_address += 1;
        }
        let endpoints = || {
            let slices = api.list(Kind::ENDPOINT_SLICE, "app.kubernetes.io/managed-by=raymesh");
            slices.iter().map(|slice| items(&slice["endpoints"]).len()).sum::<usize>()
        };
        until("their endpoints", endpoints, |now| *now == count);
        self.scene.await_push(sidecars);
    }
}
