//! The Namespace labels of Pod Security admission.

use super::{Meta, Version};

pub const ENFORCE: &str = "pod-security.kubernetes.io/enforce";
const ENFORCE_VERSION: &str = "pod-security.kubernetes.io/enforce-version";

/// The standard that a Namespace enforces, unless that is `privileged`, which allows everything.
pub fn enforced_standard(namespace: &Meta) -> Option<&str> {
    namespace
        .label(ENFORCE)
        .filter(|&standard| standard != "privileged")
}

/// The release of Kubernetes to whose standards a Namespace is pinned.
pub fn enforced_version(namespace: &Meta) -> Option<Version> {
    Version::parse(namespace.label(ENFORCE_VERSION)?)
}
