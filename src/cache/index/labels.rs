//! An index of objects by label, so that matching a selector does not have to scan a namespace's objects.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

pub type Label<'a> = (&'a str, &'a str);

/// Stores a label's hash instead of its text. A look-up can therefore return false positives, which callers
/// must filter out.
#[derive(Clone, Debug, Default)]
pub struct LabelIndex {
    hasher: RandomState,
    names: BTreeSet<(u64, Arc<str>)>,
}

impl LabelIndex {
    pub fn insert(&mut self, label: Label, name: &Arc<str>) {
        self.names
            .insert((self.hasher.hash_one(label), Arc::clone(name)));
    }

    pub fn remove(&mut self, label: Label, name: &Arc<str>) {
        self.names
            .remove(&(self.hasher.hash_one(label), Arc::clone(name)));
    }

    pub fn is_empty(&self) -> bool {
        self.names.is_empty()
    }

    pub fn names_with(&self, label: Label) -> impl Iterator<Item = &str> + use<'_> {
        let hash = self.hasher.hash_one(label);
        let from_the_first = self.names.range((hash, Arc::default())..);
        from_the_first
            .take_while(move |(other, _)| *other == hash)
            .map(|(_, name)| name.as_ref())
    }
}
