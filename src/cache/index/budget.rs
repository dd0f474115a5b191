//! Shares the cache's memory among the namespaces.
//!
//! A namespace may keep as much as stays free. One alone can therefore take half of the budget, a second one
//! half of the rest, and all of them together never the whole.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};

use super::kind::{Key, Kind};

/// A keyed hash of an object's kind and name, which is a tenth of their size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ObjectId(u64);

/// How far an object may take its namespace.
#[derive(Clone, Copy)]
pub enum Share {
    /// Up to as much as stays free.
    Usual,
    /// Up to twice that, which leaves a full namespace room for its clusters' statuses.
    Reserve,
}

#[derive(Clone, Debug, Default)]
pub struct Budget {
    hasher: RandomState,
    free: usize,
    accounts: BTreeMap<String, Account>,
}

#[derive(Clone, Debug, Default)]
struct Account {
    /// The sum of `kept`.
    bytes: usize,
    kept: HashMap<ObjectId, usize>,
    /// The objects whose latest version did not fit. An earlier version or a stand-in may be in `kept`.
    left_out: HashMap<ObjectId, LeftOut>,
}

#[derive(Clone, Debug)]
struct LeftOut {
    kind: Kind,
    /// The bytes that the object needs, beyond those that are kept of it.
    more_bytes: usize,
    /// The hash of its `resourceVersion`.
    version: u64,
}

impl Account {
    fn kept_of(&self, id: ObjectId) -> usize {
        self.kept.get(&id).copied().unwrap_or_default()
    }

    fn has_room(&self, more_bytes: usize, free: usize, share: Share) -> bool {
        let Some(left) = free.checked_sub(more_bytes) else {
            return false;
        };
        let most = match share {
            Share::Usual => left,
            Share::Reserve => left.saturating_mul(2),
        };
        more_bytes == 0 || self.bytes + more_bytes <= most
    }
}

impl Budget {
    pub fn new(bytes: usize) -> Self {
        Self {
            free: bytes,
            ..Self::default()
        }
    }

    pub fn id(&self, kind: Kind, key: &Key) -> ObjectId {
        ObjectId(self.hasher.hash_one((kind, key)))
    }

    /// Charges an object's bytes in place of its earlier version's. Returns false if they do not fit.
    pub(super) fn charge(&mut self, kind: Kind, key: &Key, bytes: usize, share: Share) -> bool {
        let id = self.id(kind, key);
        let account = self.accounts.entry(key.namespace.clone()).or_default();
        let earlier = account.kept_of(id);
        if !account.has_room(bytes.saturating_sub(earlier), self.free, share) {
            return false;
        }
        account.kept.insert(id, bytes);
        account.left_out.remove(&id);
        account.bytes = account.bytes + bytes - earlier;
        self.free = self.free + earlier - bytes;
        true
    }

    pub(super) fn leave_out(&mut self, kind: Kind, key: &Key, bytes: usize, version: &str) {
        let (id, version) = (self.id(kind, key), self.hasher.hash_one(version));
        let account = self.accounts.entry(key.namespace.clone()).or_default();
        let more_bytes = bytes.saturating_sub(account.kept_of(id));
        let left_out = LeftOut {
            kind,
            more_bytes,
            version,
        };
        account.left_out.insert(id, left_out);
    }

    pub(super) fn release(&mut self, kind: Kind, key: &Key) {
        let id = self.id(kind, key);
        let Some(account) = self.accounts.get_mut(&key.namespace) else {
            return;
        };
        let bytes = account.kept.remove(&id).unwrap_or_default();
        account.left_out.remove(&id);
        account.bytes -= bytes;
        self.free += bytes;
        if account.kept.is_empty() && account.left_out.is_empty() {
            self.accounts.remove(&key.namespace);
        }
    }

    /// Forgets the left-out objects of a kind that a list did not return.
    pub fn forget_unlisted(&mut self, kind: Kind, listed: &HashSet<ObjectId>) {
        self.accounts.retain(|_, account| {
            account
                .left_out
                .retain(|id, object| object.kind != kind || listed.contains(id));
            !account.kept.is_empty() || !account.left_out.is_empty()
        });
    }

    /// Whether this very version of an object was left out.
    pub fn lacks(&self, kind: Kind, key: &Key, version: &str) -> bool {
        let account = self.accounts.get(&key.namespace);
        account
            .and_then(|account| account.left_out.get(&self.id(kind, key)))
            .is_some_and(|object| object.version == self.hasher.hash_one(version))
    }

    /// The kinds of a namespace's left-out objects, if all of those would fit now.
    pub fn kinds_to_refill(&self, namespace: &str) -> BTreeSet<Kind> {
        let Some(account) = self.accounts.get(namespace) else {
            return BTreeSet::new();
        };
        let more_bytes = account.left_out.values().map(|object| object.more_bytes);
        if !account.has_room(more_bytes.sum(), self.free, Share::Usual) {
            return BTreeSet::new();
        }
        account
            .left_out
            .values()
            .map(|object| object.kind)
            .collect()
    }

    pub fn count_left_out(&self, namespace: &str) -> usize {
        let account = self.accounts.get(namespace);
        account.map_or(0, |account| account.left_out.len())
    }

    pub fn bytes_kept(&self) -> usize {
        self.accounts.values().map(|account| account.bytes).sum()
    }
}
