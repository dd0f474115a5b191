//! What the user's NetworkPolicies, added together, may let a group's Pods do.

use crate::mesh::snapshot::Snapshot;
use crate::model::k8s::{Direction, Endpoint, Label, NetworkPolicy, PortSet};
use crate::model::kuberay::{DNS, Group, ISTIOD, labels};

/// The port that some distributions' DNS Pods listen on, which is the one that a policy sees.
const UNPRIVILEGED_DNS: u16 = 5353;

/// The domains of the labels that a Pod may get after its template.
const ADDED_LATER: [&str; 3] = [labels::DOMAIN, "istio.io/", "raymesh.dev/"];

/// The policies for one direction of a group's traffic.
pub struct Network<'a> {
    namespace: &'a str,
    direction: Direction,
    /// Whether KubeRay's own policy limits this direction.
    has_kuberays: bool,
    /// The first policy that certainly selects the group.
    pub limiting: Option<&'a NetworkPolicy>,
    /// Every policy that may select it.
    allowing: Vec<&'a NetworkPolicy>,
}

impl<'a> Network<'a> {
    pub fn of(snapshot: &'a Snapshot, group: &Group, direction: Direction) -> Self {
        let mut network = Self {
            namespace: &snapshot.cluster.meta.namespace,
            direction,
            has_kuberays: match direction {
                Direction::Ingress => group.denied.limits_ingress,
                Direction::Egress => group.denied.limits_egress,
            },
            limiting: None,
            allowing: Vec::new(),
        };
        for policy in &snapshot.network_policies {
            match policy.limits(direction, |key| label_of(group, key)) {
                Some(false) => continue,
                Some(true) => network.limiting = network.limiting.or(Some(policy)),
                None => {}
            }
            network.allowing.push(policy);
        }
        network
    }

    /// Whether a rule of the user's may allow calls to DNS, wherever that runs.
    pub fn may_allow_dns(&self) -> bool {
        let dns = Endpoint {
            namespace: None,
            label: &label_outside_ray,
        };
        let ports = self.ports("UDP", dns);
        ports.contains(DNS) || ports.contains(UNPRIVILEGED_DNS)
    }

    pub fn may_allow_istiod(&self, istio_namespace: &str) -> bool {
        let istiod = Endpoint {
            namespace: Some(istio_namespace),
            label: &|key| match key {
                "app" => Label::Is("istiod"),
                "k8s-app" => Label::Absent,
                _ => label_outside_ray(key),
            },
        };
        self.ports("TCP", istiod).contains(ISTIOD)
    }

    /// Whether a rule of the user's may allow this TCP port for any peer.
    pub fn may_allow_port(&self, port: u16) -> bool {
        [None, Some(self.namespace)].into_iter().any(|namespace| {
            let label = &|_: &str| Label::Unknown;
            self.ports("TCP", Endpoint { namespace, label })
                .contains(port)
        })
    }

    /// The TCP ports that may be open to or from another group of the cluster.
    pub fn ports_with(&self, peer: &Group) -> PortSet {
        if self.has_kuberays || self.limiting.is_none() {
            return PortSet::all();
        }
        let peer = Endpoint {
            namespace: Some(self.namespace),
            label: &|key| label_of(peer, key),
        };
        self.ports("TCP", peer)
    }

    fn ports(&self, protocol: &str, peer: Endpoint) -> PortSet {
        let policies = self.allowing.iter();
        policies
            .map(|policy| policy.ports(self.direction, protocol, peer))
            .sum()
    }
}

fn label_of<'a>(group: &'a Group, key: &str) -> Label<'a> {
    match group.node.labels.get(key) {
        Some(value) => Label::Is(value),
        None if ADDED_LATER.iter().any(|domain| key.contains(domain)) => Label::Unknown,
        None => Label::Absent,
    }
}

fn label_outside_ray<'a>(key: &str) -> Label<'a> {
    if key.starts_with(labels::DOMAIN) {
        Label::Absent
    } else {
        Label::Unknown
    }
}
