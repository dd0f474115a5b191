//! One pass over one cluster: compare what is with what should be, and write only the difference.

use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;

use super::Controller;
use super::writes::{Failure, Write};
use crate::api::{Condition, Level, Status};
use crate::cluster::{Config, Key, Kind, StoredMesh};
use crate::istio;
use crate::owned::{self, IstioObject, MeshService, Observed};
use crate::patch::{self, Ops};
use crate::plan::{Maker, Member, Mesh, Plan};
use crate::ray::labels;

#[derive(Default)]
pub struct Outcome {
    pub writes: u32,
    pub failed: bool,
}

/// One cluster as the cache had it at one moment.
struct Snapshot {
    plan: Plan,
    members: Vec<Arc<Member>>,
    around: Mesh,
    /// What stands under each name that one of our Istio objects can have, for the kinds that are served.
    configs: Vec<(istio::Kind, String, Option<Config>)>,
    mesh: Option<StoredMesh>,
    condition: Option<Condition>,
}

pub async fn reconcile(controller: &Controller, key: &Key) -> Outcome {
    let mut outcome = Outcome::default();
    let Some(snapshot) = Snapshot::take(controller, key) else { return outcome };

    // A first failure is most often a race with the cache, and not worth a word.
    let is_repeat = controller.pace.failed_last_time(key);
    let mut send = async |writes: Vec<Write>| {
        let mut first_failure: Option<Failure> = None;
        for write in writes {
            outcome.writes += 1;
            if let Err(failure) = write.send(&controller.client, &snapshot.plan.cluster).await {
                outcome.failed = true;
                first_failure.get_or_insert(failure);
            }
        }
        first_failure.inspect(|failure| {
            if is_repeat {
                tracing::warn!(key.namespace, cluster = key.name, %failure, "a write failed again");
            }
        })
    };

    let service = MeshService::of(&snapshot.plan, &snapshot.members);
    match send(snapshot.object_writes(service.as_ref())).await {
        Some(_) if !is_repeat => {}
        failure => _ = send(snapshot.status_writes(service.as_ref(), failure.as_ref())).await,
    }
    outcome
}

impl Snapshot {
    /// `None` where there is nothing to do: the garbage collector removes what a deleted cluster owned.
    fn take(controller: &Controller, key: &Key) -> Option<Self> {
        let world = controller.source.world();
        let stored = world.cluster(&key.namespace, &key.name)?.clone();
        let (facts, members) = (world.facts(&stored.cluster), world.members(&stored.cluster));
        let mesh = world.mesh(&key.namespace, &key.name).cloned();
        let around = world.mesh_around(&controller.settings.istio_namespace);

        // A Namespace that the cache lacks brings this cluster back when it arrives.
        let is_going = stored.cluster.meta.is_terminating() || facts.namespace.as_ref()?.is_terminating();
        let plan = Plan::new(stored.cluster, facts, &controller.settings);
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
        (!is_going).then_some(Self { plan, members, around, configs, mesh, condition: stored.condition })
    }

    fn object_writes(&self, service: Option<&MeshService>) -> Vec<Write> {
        self.mesh_service_write(service)
            .into_iter()
            .chain(self.kuberay_service_writes())
            .chain(self.istio_writes(service))
            .collect()
    }

    fn istio_writes(&self, service: Option<&MeshService>) -> impl Iterator<Item = Write> {
        let wanted =
            service.map(|service| IstioObject::all(&self.plan, &self.around, service)).unwrap_or_default();
        self.configs.iter().filter_map(move |(istio_kind, name, current)| {
            let wanted = wanted.iter().find(|object| object.kind == *istio_kind && object.name == *name);
            let (kind, name) = (Kind::Istio(*istio_kind), name.clone());
            match (wanted, current) {
                (Some(wanted), Some(Config::Ours(ours)))
                    if ours.is(&self.plan.cluster.meta.uid, &wanted.spec) =>
                {
                    None
                }
                (Some(wanted), Some(Config::Ours(ours))) => {
                    let mut ops = replacement(&wanted.manifest(&self.plan), "spec");
                    ops.require(&["metadata", "uid"], ours.uid.as_str());
                    Some(Write::Patch { kind, name, ops })
                }
                // If the name is somebody else's, this fails, and the status says so.
                (Some(wanted), _) => {
                    Some(Write::Create { kind, name, manifest: wanted.manifest(&self.plan) })
                }
                (None, Some(Config::Ours(ours))) => {
                    Some(Write::Delete { kind, name, uid: Some(ours.uid.clone()) })
                }
                (None, _) => None,
            }
        })
    }

    fn mesh_service_write(&self, wanted: Option<&MeshService>) -> Option<Write> {
        let (kind, name) = (Kind::Service, self.plan.names.service.clone());
        match (wanted, self.plan.facts.service_named(&name)) {
            (None, None) => None,
            (Some(wanted), None) => Some(Write::Create { kind, name, manifest: wanted.manifest() }),
            (_, Some(current))
                if Maker::of(current) != Maker::Raymesh || current.metadata.is_terminating() =>
            {
                None
            }
            (Some(wanted), Some(current)) if current.is_headless() => {
                let mut ops = Some(wanted.repairs(current)).filter(|ops| !ops.is_empty())?;
                ops.require(&["metadata", "uid"], current.metadata.uid.as_str());
                Some(Write::Patch { kind, name, ops })
            }
            // No update makes a Service headless again, so the next pass makes a new one.
            (_, Some(current)) => Some(Write::Delete { kind, name, uid: Some(current.metadata.uid.clone()) }),
        }
    }

    /// For Services from before the cluster was adopted, or made while the webhook was down.
    fn kuberay_service_writes(&self) -> impl Iterator<Item = Write> {
        let cluster = self.plan.cluster.meta.name.as_str();
        let services =
            self.plan.facts.services_by(Maker::KubeRay).filter(|_| self.plan.level() != Level::Off);
        services.filter(move |service| service.selected_cluster() == Some(cluster)).filter_map(
            move |service| {
                let mut ops = Ops::default();
                patch::set_protocols(&mut ops, &self.plan, service);
                if ops.is_empty() {
                    return None;
                }
                // KubeRay may since have pointed it at another cluster, with its ports in another order.
                ops.require(&["spec", "selector", labels::CLUSTER], cluster);
                for (index, port) in service.spec.ports.iter().enumerate() {
                    ops.require(&["spec", "ports", &index.to_string(), "port"], port.port);
                }
                Some(Write::Patch { kind: Kind::Service, name: service.metadata.name.clone(), ops })
            },
        )
    }

    fn status_writes(&self, service: Option<&MeshService>, failure: Option<&Failure>) -> Vec<Write> {
        let cluster = &self.plan.cluster;
        let (kind, name) = (Kind::RayMesh, cluster.meta.name.clone());
        let mut writes = Vec::new();
        if !self.plan.concerns_us() {
            writes.extend(self.mesh.as_ref().map(|_| Write::Delete { kind, name, uid: None }));
            writes.extend(self.condition.as_ref().map(|_| Write::Condition(None)));
            return writes;
        }

        let previous = self
            .mesh
            .as_ref()
            .filter(|mesh| mesh.owner_uid == cluster.meta.uid)
            .and_then(|mesh| mesh.status.as_ref());
        let observed = Observed {
            members: &self.members,
            mesh: &self.around,
            service,
            write_failure: failure.map(ToString::to_string),
            previous,
            previous_on_cluster: self.condition.as_ref(),
            now: &Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string(),
        };
        let status = owned::status(&self.plan, &observed);
        if previous != Some(&status) {
            let manifest = owned::raymesh(cluster, &status);
            writes.push(match self.mesh {
                Some(_) => Write::Patch { kind, name, ops: replacement(&manifest, "status") },
                None => Write::Create { kind, name, manifest },
            });
        }
        writes.extend(self.condition_writes(&status));
        writes
    }

    fn condition_writes(&self, status: &Status) -> Vec<Write> {
        let Some(ready) = status.condition(Condition::READY) else { return Vec::new() };
        let wanted = Condition { type_: Condition::READY_ON_RAYCLUSTER.to_owned(), ..ready.clone() };
        if self.condition.as_ref() == Some(&wanted) {
            return Vec::new();
        }
        let is_news = self.condition.as_ref().is_none_or(|current| current.reason != wanted.reason)
            && owned::is_noteworthy(ready);
        let event = is_news.then(|| {
            let meta = &self.plan.cluster.meta;
            tracing::info!(meta.namespace, cluster = meta.name, level = %status.level, ready = ready.is_true(), ready.reason, "readiness changed");
            Write::Event(ready.clone())
        });
        [Write::Condition(Some(wanted))].into_iter().chain(event).collect()
    }
}

/// Replaces a whole field, so that nothing that somebody else put there lingers.
fn replacement(manifest: &serde_json::Value, field: &str) -> Ops {
    let mut ops = Ops::default();
    ops.add(&[field], manifest.get(field).cloned());
    ops.add(&["metadata", "labels"], manifest.pointer("/metadata/labels").cloned());
    ops.add(&["metadata", "ownerReferences"], manifest.pointer("/metadata/ownerReferences").cloned());
    ops
}
