//! Signs that `l7` may break a cluster. They steer `auto`, and an explicitly requested level overrides them.

use std::fmt;

use super::snapshot::Snapshot;
use crate::ray::{Autoscaler, Flag, Group, RayCluster, Software};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hint {
    Software(Software),
    Accelerator,
    UncertainAutoscaler,
    UnknownCpus,
}

impl Hint {
    /// The strongest hint, if any. `needs_cpus` says whether an unknown CPU count would cause a
    /// problem that `mtls` avoids.
    pub(super) fn find(cluster: &RayCluster, snapshot: &Snapshot, needs_cpus: bool) -> Option<Self> {
        let pods = snapshot.pod_summary.evidence;
        let in_fields = snapshot.mentions().find_map(|mentions| Some(mentions.software.as_ref()?.0));
        if let Some(software) = in_fields.or(pods.software).or_else(|| cluster.software_in_name().next()) {
            Some(Self::Software(software))
        } else if pods.has_accelerator || cluster.groups().any(|group| group.node.has_accelerator) {
            Some(Self::Accelerator)
        } else if cluster.autoscaler == Some(Autoscaler::ProbablyV2) {
            Some(Self::UncertainAutoscaler)
        } else if needs_cpus && !cluster.is_guessed && cluster.groups().any(has_no_size_for_its_range) {
            Some(Self::UnknownCpus)
        } else {
            None
        }
    }
}

fn has_no_size_for_its_range(Group { node, .. }: &Group) -> bool {
    !node.cpus.are_known() && !node.flags.has(Flag::MaxWorkerPort) && !node.flags.has(Flag::WorkerPortList)
}

impl fmt::Display for Hint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Software(software) => {
                write!(f, "it names {software}, which takes a node's address for an IP")
            }
            Self::Accelerator => {
                f.write_str("it has accelerators, whose software often takes a node's address for an IP")
            }
            Self::UncertainAutoscaler => {
                f.write_str("only rayVersion says that its autoscaler is v2, and v1 knows nodes by Pod IP")
            }
            Self::UnknownCpus => {
                f.write_str("a group's CPUs are not known, so l7 could not size its worker ports")
            }
        }
    }
}
