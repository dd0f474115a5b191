//! Compares a cluster's objects with what they should be.

use std::sync::Arc;

use super::diff::diff;
use super::observed::Observed;
use super::status::PendingStatus;
use crate::api::Refused;
use crate::cache::{Kind, StaleKinds};
use crate::controller::writes::Write;
use crate::mesh::cluster::{self, ServicePatch};
use crate::mesh::objects::OwnedObject;
use crate::mesh::snapshot::Settings;

pub struct Pass {
    /// The writes to the cluster's objects. None depends on another.
    pub changes: Vec<Change>,
    /// The status, which also depends on how those writes end.
    pub status: PendingStatus,
}

/// A write to one of a cluster's objects, or to one of KubeRay's Services.
pub struct Change {
    pub write: Write,
    pub target: Target,
    /// What an owned object is to become. `None` for a deletion, and for KubeRay's Services.
    pub wanted: Option<OwnedObject>,
    /// A hash that is equal for writes with the same aim.
    pub fingerprint: u64,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Target {
    pub kind: Kind,
    pub name: String,
    pub part: Part,
}

/// What is wrong with an object.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    /// Its existence or its spec, which decide the traffic.
    Contents,
    /// Only its labels, annotations or owners.
    Metadata,
}

impl Pass {
    pub fn plan(observed: Observed, settings: &Arc<Settings>, stale: &StaleKinds) -> Self {
        let Observed {
            stored,
            snapshot,
            owned_refs,
            raymesh,
            previous_status,
        } = observed;
        let (is_being_deleted, refused) = (snapshot.is_being_deleted(), snapshot.refused);
        let desired = cluster::desired(snapshot, settings);

        let mut changes = Vec::new();
        if let Some(mut objects) = desired.objects {
            for (owned_ref, current) in owned_refs {
                if desired.frozen.contains(&owned_ref.kind) {
                    continue;
                }
                let position = objects
                    .iter()
                    .position(|object| object.owned_ref == owned_ref);
                let mut wanted = position.map(|position| objects.swap_remove(position));
                if is_being_deleted && let Some(wanted) = &mut wanted {
                    wanted.disown();
                }
                let Some(write) = diff(
                    &stored.cluster.meta,
                    &owned_ref,
                    wanted.as_ref(),
                    current.as_ref(),
                ) else {
                    continue;
                };
                let part = match (&current, &wanted, &write) {
                    (Some(current), Some(wanted), Write::Patch { .. })
                        if current.has_contents_of(wanted) =>
                    {
                        Part::Metadata
                    }
                    _ => Part::Contents,
                };
                changes.push(Change {
                    write,
                    target: Target {
                        kind: owned_ref.kind.into(),
                        name: owned_ref.name,
                        part,
                    },
                    fingerprint: wanted.as_ref().map_or(0, OwnedObject::fingerprint),
                    wanted,
                });
            }
        }
        // With stale Pods nothing is updated or deleted, since another replica may have written newer addresses.
        if stale.contains(Kind::Pod) {
            changes.retain(|change| change.write.is_creation());
        }
        // The garbage collector is deleting the objects, or taking their owner off. Those that are left
        // still follow the Pods, whose addresses can pass to strangers.
        if is_being_deleted {
            changes.retain(|change| matches!(change.write, Write::Patch { .. }));
        }
        changes.extend(desired.service_patches.into_iter().map(Change::of_service));

        let status = PendingStatus {
            stored,
            raymesh,
            previous: previous_status,
            desired: desired.status,
            labels: desired.labels,
            stale: stale.clone(),
            refused,
            is_being_deleted,
        };
        Self { changes, status }
    }
}

impl Change {
    fn of_service(ServicePatch { name, ops }: ServicePatch) -> Self {
        Self {
            target: Target {
                kind: Kind::Service,
                name: name.clone(),
                part: Part::Contents,
            },
            wanted: None,
            fingerprint: 0,
            write: Write::Patch {
                kind: Kind::Service,
                name,
                ops,
            },
        }
    }

    /// The object that this creates, if new Pods must do without it while it is refused.
    pub fn creates(&self) -> Option<Refused> {
        let wanted = self.wanted.as_ref().filter(|_| self.write.is_creation())?;
        wanted.owned_ref.kind.as_refused()
    }
}
