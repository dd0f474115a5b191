//! The state that one pass works from, copied out so that no lock is held while writing.

use std::sync::Arc;

use super::Controller;
use crate::api::Condition;
use crate::index::{IstioEntry, Key, Kind, StoredMesh};
use crate::istio;
use crate::plan::{MeshContext, Plan, RayPod};

/// One cluster as the cache had it at one moment.
pub struct Snapshot {
    pub plan: Plan,
    pub pods: Vec<Arc<RayPod>>,
    pub around: MeshContext,
    /// What stands under each name that one of our Istio objects can have, for the kinds that are served.
    pub configs: Vec<(istio::IstioKind, String, Option<IstioEntry>)>,
    pub mesh: Option<StoredMesh>,
    pub condition: Option<Condition>,
    pub is_waiting_for_us: bool,
}

impl Snapshot {
    /// `None` where there is nothing to do: the garbage collector removes what a deleted cluster owned.
    pub fn take(controller: &Controller, key: &Key) -> Option<Self> {
        let index = controller.reader.index();
        let stored = index.cluster(&key.namespace, &key.name)?.clone();
        let (facts, pods) = (index.facts(&stored.cluster), index.pods(&stored.cluster));
        let mesh = index.mesh(&key.namespace, &key.name).cloned();

        // A Namespace that the cache lacks brings this cluster back when it arrives.
        let is_going = stored.cluster.meta.is_terminating() || facts.namespace.as_ref()?.is_terminating();
        let plan = Plan::new(stored.cluster, facts, &controller.settings);
        let around = index.mesh_context(&plan);
        let [for_mesh, for_head] = plan.names.rule_names();
        let rules = [istio::IstioKind::DestinationRule, istio::IstioKind::VirtualService]
            .map(|kind| [(kind, for_mesh.clone()), (kind, for_head.clone())]);
        let places = rules.into_iter().flatten().chain([(istio::IstioKind::EnvoyFilter, for_mesh)]);
        let configs = places
            .filter(|&(kind, _)| index.serves(Kind::Istio(kind)))
            .map(|(kind, name)| {
                (kind, name.clone(), index.config(kind, &Key::new(&key.namespace, &name)).cloned())
            })
            .collect();
        (!is_going).then_some(Self {
            plan,
            pods,
            around,
            configs,
            mesh,
            condition: stored.condition,
            is_waiting_for_us: stored.is_waiting_for_us,
        })
    }
}
