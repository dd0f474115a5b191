//! The Pods that one RayCluster has now.

use std::net::IpAddr;

use crate::api::{Choice, Level, labels};
use crate::istio::PROXY_CONTAINER;
use crate::k8s::Pod;
use crate::ray::{Node, NodeKind, NodeOf, RayPorts, StartCommand};

/// The little that is kept of a live Ray Pod.
#[derive(Clone, Debug, PartialEq)]
pub struct RayPod {
    pub name: String,
    pub cluster: String,
    pub cluster_uid: String,
    pub kind: NodeKind,
    pub group: String,
    /// Its name under the mesh Service.
    pub hostname: Option<String>,
    /// `None` if raymesh did not admit it.
    pub level: Option<Level>,
    pub ray_ports: RayPorts,
    /// The primary one first.
    pub addresses: Vec<IpAddr>,
    /// In RFC 3339, which sorts by time.
    pub created: Option<String>,
    pub has_sidecar: bool,
    pub is_ready: bool,
    pub is_terminating: bool,
    pub is_finished: bool,
}

impl RayPod {
    pub fn read(pod: &Pod) -> Option<Self> {
        let place = NodeOf::pod(pod)?;
        let (_, ray) = Node::ray_container(pod)?;
        let node = Node::read(place.kind, pod, ray, &StartCommand::of(ray).read(), "");
        let is_under_our_service = pod.spec.subdomain == super::mesh_service_name(place.cluster);
        Some(Self {
            name: pod.metadata.name.clone(),
            cluster: place.cluster.to_owned(),
            cluster_uid: place.cluster_uid.to_owned(),
            kind: place.kind,
            group: place.group.to_owned(),
            level: pod.metadata.label(labels::LEVEL).and_then(Level::from_word),
            ray_ports: RayPorts::of(&node, &node.flags),
            hostname: node.hostname.filter(|_| is_under_our_service),
            addresses: pod.addresses(),
            created: pod.metadata.creation_timestamp.clone(),
            has_sidecar: pod.all_containers().any(|container| container.name == PROXY_CONTAINER),
            is_ready: pod.is_ready(),
            is_terminating: pod.metadata.is_terminating(),
            is_finished: pod.is_finished(),
        })
    }

    pub fn ip(&self) -> Option<String> {
        self.addresses.first().map(IpAddr::to_string)
    }

    /// Whether it is neither gone nor going.
    pub fn is_living(&self) -> bool {
        !self.is_terminating && !self.is_finished
    }

    /// False for a leftover of an earlier RayCluster of the same name. Manifests have no uid.
    pub fn belongs_to(&self, cluster_uid: &str) -> bool {
        cluster_uid.is_empty() || self.cluster_uid == cluster_uid
    }

    pub fn holds_a_level(&self) -> bool {
        self.is_living() && self.level.is_some()
    }
}

/// What the live Pods mean for the level.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PodSummary {
    /// The level at which living Pods were admitted.
    pub held_level: Option<Level>,
    pub has_unadmitted_head: bool,
}
