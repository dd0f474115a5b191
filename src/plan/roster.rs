//! The Pods that one RayCluster has now.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use crate::api::{Choice, Level, labels};
use crate::istio::PROXY_CONTAINER;
use crate::ray::manifest::Pod;
use crate::ray::{Listeners, Node, NodeKind, NodeOf, StartCommand};

/// The little that is kept of a live Ray Pod.
#[derive(Clone, Debug, PartialEq)]
pub struct Member {
    pub name: String,
    pub cluster: String,
    pub cluster_uid: String,
    pub kind: NodeKind,
    pub group: String,
    /// Its name under the mesh Service.
    pub hostname: Option<String>,
    /// `None` if raymesh did not admit it.
    pub level: Option<Level>,
    pub listeners: Listeners,
    /// The primary one first.
    pub addresses: Vec<IpAddr>,
    /// In RFC 3339, which sorts by time.
    pub created: Option<String>,
    pub has_sidecar: bool,
    pub is_ready: bool,
    pub is_terminating: bool,
    pub is_finished: bool,
}

impl Member {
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
            listeners: Listeners::of(&node, &node.flags),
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
    pub fn lives(&self) -> bool {
        !self.is_terminating && !self.is_finished
    }

    /// False for a leftover of an earlier RayCluster of the same name. Manifests have no uid.
    pub fn belongs_to(&self, cluster_uid: &str) -> bool {
        cluster_uid.is_empty() || self.cluster_uid == cluster_uid
    }

    fn holds_a_level(&self) -> bool {
        self.lives() && self.level.is_some()
    }
}

/// What the live Pods mean for the level.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Census {
    /// The level at which living Pods were admitted.
    pub held_level: Option<Level>,
    pub has_unadmitted_head: bool,
}

/// The members under one cluster name, indexed so that admission need not scan them.
#[derive(Debug, Default)]
pub struct Roster {
    heads: BTreeMap<String, Arc<Member>>,
    workers: BTreeMap<String, Arc<Member>>,
    /// How many members hold each host name.
    hostnames: BTreeMap<String, usize>,
    holding_a_level: usize,
}

impl Roster {
    pub fn insert(&mut self, member: Arc<Member>) {
        self.remove(&member.name);
        if let Some(hostname) = &member.hostname {
            *self.hostnames.entry(hostname.clone()).or_default() += 1;
        }
        self.holding_a_level += usize::from(member.holds_a_level());
        let shelf = if member.kind == NodeKind::Head { &mut self.heads } else { &mut self.workers };
        shelf.insert(member.name.clone(), member);
    }

    pub fn remove(&mut self, name: &str) {
        let Some(member) = self.heads.remove(name).or_else(|| self.workers.remove(name)) else { return };
        self.holding_a_level -= usize::from(member.holds_a_level());
        let Some(hostname) = &member.hostname else { return };
        match self.hostnames.get_mut(hostname) {
            Some(holders) if *holders > 1 => *holders -= 1,
            _ => _ = self.hostnames.remove(hostname),
        }
    }

    /// Heads first.
    pub fn members(&self) -> impl Iterator<Item = &Arc<Member>> {
        self.heads.values().chain(self.workers.values())
    }

    pub fn len(&self) -> usize {
        self.heads.len() + self.workers.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether any Pod has this name, a terminating or finished one included.
    pub fn holds(&self, hostname: &str) -> bool {
        self.hostnames.contains_key(hostname)
    }

    /// Terminating Pods don't count, or a cluster whose Pods are all replaced could never change level.
    pub fn census(&self, cluster_uid: &str) -> Census {
        let counts = |member: &&Arc<Member>| member.lives() && member.belongs_to(cluster_uid);
        let held_level = || self.members().filter(counts).find_map(|member| member.level);
        Census {
            held_level: (self.holding_a_level > 0).then(held_level).flatten(),
            has_unadmitted_head: self.heads.values().filter(counts).any(|head| head.level.is_none()),
        }
    }
}
