//! Delays a head's admission until the objects that it is to rely on exist, or are known to be refused.
//!
//! Workers need no such wait, since they take the head's mode, and Ray does not start on them before it
//! answers on the head.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::api::{Access, Level, Refused};
use crate::cache::{Index, Kind, Reader};
use crate::mesh::cluster;
use crate::mesh::mode::Plan;
use crate::mesh::objects::OwnedKind;
use crate::mesh::snapshot::{Snapshot, mesh_service_name};

/// How long a head waits for objects that the controller writes some milliseconds after it sees the cluster.
const PATIENCE: Duration = Duration::from_secs(1);

/// How long the heads of a namespace do not wait, once one has waited in vain. KubeRay reconciles one
/// cluster at a time, so each wait holds up every tenant.
const BETWEEN_VAIN_WAITS: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Prerequisites {
    /// When a head last waited in vain, by namespace.
    vain_waits: Mutex<HashMap<String, Instant>>,
}

impl Prerequisites {
    /// Waits for the objects of this plan's head. Returns whether any was missing, in which case the plan
    /// may be out of date.
    pub async fn wait(&self, reader: &Reader, plan: &Plan) -> bool {
        let missing = missing(reader, plan);
        if missing.is_empty() {
            return false;
        }
        let namespace = &plan.cluster.meta.namespace;
        if self.has_waited_in_vain(namespace) {
            return true;
        }
        let are_known = |index: &Index| {
            let snapshot = index.snapshot(&plan.cluster, &reader.settings);
            missing.iter().all(|&kind| is_known(&snapshot, kind))
        };
        if !reader.await_index(are_known, PATIENCE).await {
            self.vain_waits
                .lock()
                .insert(namespace.clone(), Instant::now());
        }
        true
    }

    fn has_waited_in_vain(&self, namespace: &str) -> bool {
        let mut vain_waits = self.vain_waits.lock();
        vain_waits.retain(|_, when| when.elapsed() < BETWEEN_VAIN_WAITS);
        vain_waits.contains_key(namespace)
    }
}

/// Why the head must not start yet: it would listen without access control, or advertise a name that does
/// not resolve. A late EnvoyFilter only delays the other nodes.
pub fn reason_to_postpone(reader: &Reader, plan: &Plan) -> Option<String> {
    let is_vital = |kind: &OwnedKind| *kind != OwnedKind::EnvoyFilter;
    let kind = Kind::from(missing(reader, plan).into_iter().find(is_vital)?);
    Some(format!("the head waits for {kind} {}", plan.names.service))
}

/// The kinds of the objects that the head relies on, and that the controller is about to write.
fn missing(reader: &Reader, plan: &Plan) -> Vec<OwnedKind> {
    if !reader.has_controller() {
        return Vec::new();
    }
    let mut missing = Vec::new();
    for (kind, is_relied_on) in [
        (
            OwnedKind::AuthorizationPolicy,
            plan.access() != Access::Mesh,
        ),
        (OwnedKind::Service, plan.level() == Level::L7),
        (OwnedKind::EnvoyFilter, plan.transport().has_envoy_filter()),
    ] {
        if is_relied_on && !is_known(&plan.snapshot, kind) {
            missing.push(kind);
        }
    }
    if missing.is_empty() {
        return missing;
    }
    // The controller has not seen this Pod, so plan from the stored Pods, as it does.
    let mut stored = plan.snapshot.clone();
    stored.set_pods(plan.snapshot.pods.clone());
    let desired = cluster::desired(stored, &reader.settings)
        .objects
        .unwrap_or_default();
    missing.retain(|&kind| desired.iter().any(|object| object.owned_ref.kind == kind));
    missing
}

/// Whether the object exists, or is refused so that the head's mode does without it.
fn is_known(snapshot: &Snapshot, kind: OwnedKind) -> bool {
    match kind {
        OwnedKind::AuthorizationPolicy => snapshot.has_access_policy,
        OwnedKind::Service => {
            let name = mesh_service_name(&snapshot.cluster.meta.name);
            snapshot.service_named(&name).is_some() || snapshot.refused == Some(Refused::Service)
        }
        _ => snapshot.has_envoy_filter || snapshot.refused.is_some(),
    }
}
