//! The ServiceAccount that a Pod runs as, which is its identity in the mesh.

use std::fmt;

use compact_str::CompactString;
use get_size2::GetSize;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, GetSize)]
pub struct ServiceAccount {
    pub namespace: CompactString,
    pub name: CompactString,
}

impl ServiceAccount {
    const DEFAULT: &str = "default";

    /// An empty `name` is the namespace's default, as in a Pod's spec.
    pub fn new(namespace: &str, name: &str) -> Self {
        Self {
            namespace: namespace.into(),
            name: if name.is_empty() { Self::DEFAULT } else { name }.into(),
        }
    }

    /// Whether this is the namespace's default ServiceAccount, which every Pod that names no other
    /// shares.
    pub fn is_default(&self) -> bool {
        self.name == Self::DEFAULT
    }
}

impl fmt::Display for ServiceAccount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}
