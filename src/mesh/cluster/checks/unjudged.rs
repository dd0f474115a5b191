//! Names the objects that may affect a cluster and of which the cache has only a part.

use crate::api::rules;
use crate::mesh::cluster::plan::ClusterPlan;
use crate::mesh::report::Report;
use crate::mesh::snapshot::ServiceOwner;
use crate::model::istio::{IstioKind, Peer, ResourceMeta};
use crate::model::k8s::{Meta, Unread};

/// The most objects that are named, so that they do not bury the other findings. Those that may cut nodes off
/// are found first.
const MOST_NAMED: usize = 8;

struct Unjudged {
    spares_nodes: bool,
    message: String,
}

#[derive(Default)]
struct Found(Vec<Unjudged>);

/// `is_polled` says whether KubeRay's operator calls the head.
pub fn check(report: &mut Report, cluster_plan: &ClusterPlan, is_polled: bool, path: &str) {
    let mut found = Found::default();
    found.around_the_nodes(cluster_plan);
    if is_polled {
        found.around_the_operators(cluster_plan);
    }
    let rule = &rules::UNJUDGED;
    for unjudged in found.0 {
        report.add_if_certain_or_warn(
            !unjudged.spares_nodes,
            rule,
            path,
            &unjudged.message,
            rule.fix,
        );
    }
}

impl Found {
    fn around_the_nodes(&mut self, ClusterPlan { plan, hosts, .. }: &ClusterPlan) {
        let snapshot = &plan.snapshot;
        let namespace = &plan.cluster.meta.namespace;
        for group in plan.cluster.groups() {
            let labels = &group.node.labels;
            for (kind, policy) in snapshot.policies.unread_on(Peer { namespace, labels }) {
                self.add_policy(kind, policy, false);
            }
        }
        for host in hosts {
            if let Some(rule) = &host.users_destination_rule {
                self.add_policy(IstioKind::DestinationRule, &rule.metadata, false);
            }
        }
        // The controller restores the mesh Service, and what others add to its metadata does not matter.
        for service in &snapshot.services {
            if plan.owner_of(service) != ServiceOwner::Raymesh {
                self.add_object("Service", &service.metadata);
            }
        }
        self.add_object("RayJob", &snapshot.job.meta);
        self.add_object("RayService", &snapshot.serve.meta);
        if let Some(meta) = &snapshot.namespace {
            self.add(meta.unread, false, || format!("Namespace {namespace}"));
        }
        for pod in snapshot.living() {
            self.add(pod.setup.unread, false, || {
                format!("Pod {namespace}/{}", pod.name)
            });
        }
        for host in hosts {
            // raymesh judges no VirtualService's routes, so one that it has read leaves the cluster ready too.
            if let Some(rule) = &host.users_virtual_service {
                self.add_policy(IstioKind::VirtualService, &rule.metadata, true);
            }
        }
    }

    /// Any tenant can give a Pod the operator's label, so none of these makes a cluster unready.
    fn around_the_operators(&mut self, ClusterPlan { plan, .. }: &ClusterPlan) {
        for operator in plan.snapshot.watching_operators() {
            let (namespace, labels) = (&operator.namespace, &operator.labels);
            self.add(operator.unread, true, || {
                format!("Pod {namespace}/{}", operator.name)
            });
            for (kind, policy) in plan.snapshot.policies.unread_on(Peer { namespace, labels }) {
                if kind == IstioKind::Sidecar {
                    self.add_policy(kind, policy, true);
                }
            }
        }
    }

    fn add_policy(&mut self, kind: IstioKind, policy: &ResourceMeta, spares_nodes: bool) {
        let [_, _, kind, _] = kind.coordinates();
        self.add(policy.unread, spares_nodes, || format!("{kind} {policy}"));
    }

    fn add_object(&mut self, kind: &str, meta: &Meta) {
        self.add(meta.unread, false, || {
            format!("{kind} {}/{}", meta.namespace, meta.name)
        });
    }

    fn add(&mut self, unread: Option<Unread>, spares_nodes: bool, name: impl FnOnce() -> String) {
        let cause = match unread {
            Some(Unread::TooLarge) => "is too large for raymesh to read",
            Some(Unread::Undecodable) => "has a field that raymesh cannot decode",
            None => return,
        };
        let message = format!(
            "{} {cause}, so its effect on this cluster is not known.",
            name()
        );
        if self.0.len() < MOST_NAMED && self.0.iter().all(|known| known.message != message) {
            self.0.push(Unjudged {
                spares_nodes,
                message,
            });
        }
    }
}
