//! The state that one pass works from, copied out so that no lock is held while writing.

use std::sync::Arc;

use super::Controller;
use crate::api::Condition;
use crate::cluster::{Config, Key, Kind, StoredMesh};
use crate::istio;
use crate::plan::{Member, Mesh, Plan};

/// One cluster as the cache had it at one moment.
pub struct Snapshot {
    pub plan: Plan,
    pub members: Vec<Arc<Member>>,
    pub around: Mesh,
    /// What stands under each name that one of our Istio objects can have, for the kinds that are served.
    pub configs: Vec<(istio::Kind, String, Option<Config>)>,
    pub mesh: Option<StoredMesh>,
    pub condition: Option<Condition>,
    pub is_waiting_for_us: bool,
}

impl Snapshot {
    /// `None` where there is nothing to do: the garbage collector removes what a deleted cluster owned.
    pub fn take(controller: &Controller, key: &Key) -> Option<Self> {
        let world = controller.source.world();
        let stored = world.cluster(&key.namespace, &key.name)?.clone();
        let (facts, members) = (world.facts(&stored.cluster), world.members(&stored.cluster));
        let mesh = world.mesh(&key.namespace, &key.name).cloned();

        // A Namespace that the cache lacks brings this cluster back when it arrives.
        let is_going = stored.cluster.meta.is_terminating() || facts.namespace.as_ref()?.is_terminating();
        let plan = Plan::new(stored.cluster, facts, &controller.settings);
        let around = world.mesh_around(&plan);
        let [for_mesh, for_head] = plan.names.rule_names();
        let rules = [istio::Kind::DestinationRule, istio::Kind::VirtualService]
            .map(|kind| [(kind, for_mesh.clone()), (kind, for_head.clone())]);
        let places = rules.into_iter().flatten().chain([(istio::Kind::EnvoyFilter, for_mesh)]);
        let configs = places
            .filter(|&(kind, _)| world.serves(Kind::Istio(kind)))
            .map(|(kind, name)| {
                (kind, name.clone(), world.config(kind, &Key::new(&key.namespace, &name)).cloned())
            })
            .collect();
        (!is_going).then_some(Self {
            plan,
            members,
            around,
            configs,
            mesh,
            condition: stored.condition,
            is_waiting_for_us: stored.is_waiting_for_us,
        })
    }
}
