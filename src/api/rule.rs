//! The types that declare a kind of finding.

use super::finding::Severity;

#[derive(Debug)]
pub struct Rule {
    pub code: &'static str,
    pub admission: Admission,
    pub effect: Effect,
    pub title: &'static str,
    pub example: Example,
    /// The generic fix. An individual finding may have its own fix, which names the actual values.
    pub fix: &'static str,
}

/// What the validating webhook does to an object that certainly has the fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission {
    Deny,
    /// The cause may lie outside the object, or be mended after it is applied.
    Warn,
    /// It is a fault of the installation, which breaks every cluster and which only `doctor` sees.
    Unseen,
}

impl Rule {
    /// A fault is an error if it is denied, or if the cluster cannot work with it.
    pub fn severity(&self) -> Severity {
        if self.admission != Admission::Warn || self.effect.on_ready(false).is_some() {
            Severity::Error
        } else {
            Severity::Warning
        }
    }
}

/// What a finding does to a cluster's conditions. The text is the reason that the condition gets.
///
/// Only [`Effect::Invalid`] can be ignored. The others describe the traffic, which no annotation
/// changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// The conditions stay as they are.
    Advice,
    /// `Ready` is false, unless the user ignores the finding.
    Invalid,
    /// `Ready` is false.
    NotReady(&'static str),
    /// `UnpinnedPortsCovered` is false.
    Uncovered(&'static str),
    /// Both of those are false.
    Broken(&'static str),
}

impl Effect {
    /// The reason of `Ready`, if this makes it false.
    pub fn on_ready(self, is_ignored: bool) -> Option<&'static str> {
        match self {
            Self::Invalid if !is_ignored => Some("Invalid"),
            Self::NotReady(reason) | Self::Broken(reason) => Some(reason),
            Self::Advice | Self::Invalid | Self::Uncovered(_) => None,
        }
    }

    /// The reason of `UnpinnedPortsCovered`, if this makes it false.
    pub fn on_coverage(self) -> Option<&'static str> {
        match self {
            Self::Uncovered(reason) | Self::Broken(reason) => Some(reason),
            Self::Advice | Self::Invalid | Self::NotReady(_) => None,
        }
    }
}

#[derive(Debug)]
pub enum Example {
    /// The YAML that follows a RayCluster's name. Further documents may come after it.
    Cluster(&'static str),
    /// Like `Cluster`, for a finding that needs `--envoy-filters=false`.
    WithoutEnvoyFilters(&'static str),
    Manifest(&'static str),
    /// A description in words, for a finding that only a running cluster can have.
    Seen(&'static str),
}
