//! Pods that never run, but that istiod takes for endpoints.

use std::net::Ipv4Addr;

use rig::objects::items;
use rig::{Kind, pretend_running, until};
use serde_json::{Value, json};

use crate::scene::Scene;

pub fn keep_off_the_node(group: &mut Value) {
    group["template"]["spec"]["nodeSelector"] = json!({"no-such": "node"});
}

pub struct Ghosts<'a> {
    scene: &'a Scene<'a>,
    last_address: Ipv4Addr,
}

impl<'a> Ghosts<'a> {
    pub fn of(scene: &'a Scene<'a>) -> Self {
        Self {
            scene,
            last_address: Ipv4Addr::new(10, 245, 0, 1),
        }
    }

    /// Waits for this many Ray Pods, gives each an address, and waits until these sidecars have heard.
    pub fn appear(&mut self, count: usize, sidecars: &[&Value]) {
        let api = &self.scene.api;
        let mut pods = Vec::new();
        let read = || {
            pods = api.list(Kind::POD, "ray.io/cluster");
            pods.len()
        };
        until("the Pods", read, |now| *now == count);
        for pod in pods.iter().filter(|pod| pod["status"]["podIP"].is_null()) {
            self.give_an_address(pod);
        }
        let endpoints = || {
            let slices = api.list(Kind::ENDPOINT_SLICE, "app.kubernetes.io/managed-by=raymesh");
            slices
                .iter()
                .map(|slice| items(&slice["endpoints"]).len())
                .sum::<usize>()
        };
        until("their endpoints", endpoints, |now| *now == count);
        self.scene.await_push(sidecars);
    }

    /// No two are adjacent, since the matcher would merge those into one range.
    pub fn give_an_address(&mut self, pod: &Value) {
        self.last_address = Ipv4Addr::from_bits(self.last_address.to_bits() + 2);
        pretend_running(&self.scene.api, pod, &self.last_address.to_string());
    }
}

/// Adds the group `ghosts`, with this many replicas.
pub fn with_ghosts(mut cluster: Value, replicas: usize) -> Value {
    let mut ghosts = cluster["spec"]["workerGroupSpecs"][0].clone();
    ghosts["groupName"] = "ghosts".into();
    (ghosts["replicas"], ghosts["maxReplicas"]) = (replicas.into(), replicas.into());
    keep_off_the_node(&mut ghosts);
    cluster["spec"]["workerGroupSpecs"]
        .as_array_mut()
        .unwrap()
        .push(ghosts);
    cluster
}
