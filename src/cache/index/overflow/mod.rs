//! Stores an object within the budget, or records that its namespace has overflowed.

#[cfg(test)]
mod tests;

use crate::cache::index::bounds::cut;
use crate::cache::index::budget::Share;
use crate::cache::index::http_ports::ExportedHttpPorts;
use crate::cache::index::kind::{Key, Kind, Object};
use crate::cache::index::store::{Change, Index};
use crate::mesh::snapshot::{Overflow, Settings};
use crate::model::k8s::Unread;

/// About what an object costs beyond its own bytes: its name and its place in each index.
const OVERHEAD: usize = 512;

impl Index {
    /// Stores a version of an object if it fits, or removes the object if `object` is `None`.
    pub fn offer(
        &mut self,
        kind: Kind,
        key: &Key,
        version: &str,
        object: Option<Object>,
    ) -> Vec<Change> {
        let Some(object) = object else {
            self.budget.release(kind, key);
            return Vec::from_iter(self.set(kind, key, None));
        };
        let bytes = cut::size(&object) + OVERHEAD;
        let share = if kind == Kind::RayMesh {
            Share::Reserve
        } else {
            Share::Usual
        };
        // Namespaces are the platform's, and the clusters of every tenant need theirs.
        if kind == Kind::Namespace || self.budget.charge(kind, key, bytes, share) {
            return Vec::from_iter(self.set(kind, key, Some(object)));
        }

        let mut changes = Vec::from_iter(self.record_overflow(&key.namespace, &object));
        // The controller reconciles only what the cache has, so a stand-in gets the cluster its status.
        if kind == Kind::RayCluster {
            let stand_in = cut::cut(object, Unread::TooLarge);
            let bytes = cut::size(&stand_in) + OVERHEAD;
            if self.budget.charge(kind, key, bytes, Share::Reserve) {
                changes.extend(self.set(kind, key, Some(stand_in)));
            }
        }
        self.budget.leave_out(kind, key, bytes, version);
        changes
    }

    /// Keeps the HTTP ports of a left-out object, since they collide with those of other tenants' clusters.
    fn record_overflow(&mut self, namespace: &str, left_out: &Object) -> Option<Change> {
        let listeners = match left_out {
            Object::Service(service) => ExportedHttpPorts::of(namespace, service),
            Object::CutService(_, listeners) => listeners.clone(),
            Object::Istio(_, entry) => entry.listeners.clone(),
            _ => None,
        };
        let old = self.overflows.get(namespace).cloned().flatten();
        let new = match listeners.filter(|listeners| listeners.reach_beyond(namespace)) {
            Some(listeners) => Some(listeners.widened_by(old.as_ref())),
            None => old.clone(),
        };
        let is_known = self.overflows.insert(namespace.to_owned(), new.clone());
        if is_known.is_some() && new == old {
            return None;
        }
        Some(Change::Overflow(self.replace_http_ports([old, new])))
    }

    /// Ends a namespace's overflow, unless some of its objects are still left out.
    pub fn end_overflow(&mut self, namespace: &str) -> Option<Change> {
        if self.budget.count_left_out(namespace) > 0 {
            return None;
        }
        let listeners = self.overflows.remove(namespace)?;
        Some(Change::Overflow(self.replace_http_ports([listeners, None])))
    }

    pub fn overflowing_namespaces(&self) -> Vec<String> {
        self.overflows.keys().cloned().collect()
    }

    /// The namespace whose overflow keeps raymesh from planning in this one: itself, or Istio's root.
    pub fn overflow_affecting(&self, namespace: &str, settings: &Settings) -> Option<Overflow> {
        [namespace, &settings.istio_namespace]
            .into_iter()
            .find(|&namespace| self.overflows.contains_key(namespace))
            .map(|namespace| Overflow(namespace.to_owned()))
    }
}
