//! Writes to the cache, and tells the controller which clusters that can affect.

use std::time::Instant;

use futures::channel::mpsc::UnboundedSender;

use crate::cache::index::{Change, Key, Kind, Object, Priority};
use crate::cache::live::Raw;
use crate::cache::reader::Reader;

pub struct Writer<'a> {
    pub reader: &'a Reader,
    pub touched: UnboundedSender<(Key, Priority)>,
}

impl Writer<'_> {
    /// Stores an object. If it cannot be decoded, it still exists, so its last readable version is kept.
    pub fn apply(&self, kind: Kind, raw: &Raw) {
        if let Ok(object) = raw.decode(kind) {
            self.set(kind, &raw.key(), raw.resource_version(), object);
        }
    }

    pub fn remove(&self, kind: Kind, key: &Key) {
        self.set(kind, key, "", None);
    }

    fn set(&self, kind: Kind, key: &Key, version: &str, object: Option<Object>) {
        if kind == Kind::Pod && object.is_none() {
            self.record_release(key);
        }
        let changes = self.reader.index.write().offer(kind, key, version, object);
        for change in changes {
            self.announce(key, &change);
        }
    }

    fn record_release(&self, pod: &Key) {
        let held = self.reader.index().pod(pod).and_then(|pod| {
            Some((
                pod.setup.cluster.clone(),
                pod.hostname.as_deref()?.to_owned(),
            ))
        });
        if let Some((cluster, hostname)) = held {
            self.reader.released_hostnames.lock().record(
                Key::new(&pod.namespace, &cluster),
                hostname,
                Instant::now(),
            );
        }
    }

    /// Nothing is announced until the cache is filled, since the controller then reconciles every cluster anyway.
    pub fn announce(&self, key: &Key, change: &Change) {
        if self.reader.is_filled() {
            let settings = &self.reader.settings;
            let affected = self.reader.index().affected_by(key, change, settings);
            self.send(affected, change.priority());
        }
    }

    pub fn announce_all(&self) {
        if self.reader.is_filled() {
            let clusters = self.reader.index().keys(Kind::RayCluster);
            self.send(clusters, Priority::Normal);
        }
    }

    fn send(&self, clusters: Vec<Key>, priority: Priority) {
        for cluster in clusters {
            _ = self.touched.unbounded_send((cluster, priority));
        }
    }
}
