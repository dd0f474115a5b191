//! The input of one reconcile. It is a copy, so that no lock is held while planning or writing.

use crate::api::Status;
use crate::cache::{Index, Key, StoredCluster};
use crate::mesh::objects::{OwnedRef, StoredObject};
use crate::mesh::snapshot::{Ownership, Settings, Snapshot};

/// One cluster as the cache had it at one moment.
pub struct Observed {
    pub stored: StoredCluster,
    pub snapshot: Snapshot,
    /// Each object that the cluster may own, with what is stored under its name.
    pub owned_refs: Vec<(OwnedRef, Option<StoredObject>)>,
    pub raymesh: Option<StoredObject>,
    /// The status in `raymesh`, unless that object belongs to an earlier cluster of the same name.
    pub previous_status: Option<Status>,
}

impl Observed {
    /// Returns `None` if the cluster or its Namespace is missing. The garbage collector removes what a
    /// deleted cluster owned, and a Namespace that the cache lacks requeues its clusters when it arrives.
    pub fn take(index: &Index, key: &Key, settings: &Settings) -> Option<Self> {
        let stored = index.cluster(&key.namespace, &key.name)?.clone();
        let snapshot = index.snapshot(&stored.cluster, settings);
        snapshot.namespace.as_ref()?;
        let mut owned_refs = Vec::new();
        for owned_ref in OwnedRef::all_of(&key.name) {
            let current = index.stored(&key.namespace, &owned_ref);
            owned_refs.push((owned_ref, current));
        }
        let previous_status = index
            .mesh(&key.namespace, &key.name)
            .filter(|mesh| {
                Ownership::of(&mesh.object.meta, &stored.cluster.meta) == Ownership::Owned
            })
            .and_then(|mesh| mesh.status.clone());
        let raymesh = index.stored(&key.namespace, &OwnedRef::of_status(&key.name));
        Some(Self {
            stored,
            snapshot,
            owned_refs,
            raymesh,
            previous_status,
        })
    }
}
