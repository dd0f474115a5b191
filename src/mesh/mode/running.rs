//! A cluster's mode: how much raymesh does for it, and how the calls between its nodes are carried.

use super::adoption::Adoption;
use super::legacy;
use super::level::{Reason, Wish};
use super::no_envoy_filter::NoEnvoyFilter;
use crate::api::{Level, Overrides, Refused, Transport};
use crate::mesh::snapshot::{RayPod, Settings, Snapshot};
use crate::model::istio::DataPlane;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mode {
    pub level: Level,
    pub transport: Transport,
    /// Whether the cluster has run, without a break, since before raymesh. Its clients may then hold
    /// connections that a change to KubeRay's Services would close.
    pub is_adopted: bool,
    /// Whether the mesh Service lists each worker port. Otherwise the peer chain carries them as TCP,
    /// so the size of the range costs nothing, and Ray sees its connection to a dead process fail.
    pub lists_worker_ports: bool,
}

impl Mode {
    /// The cluster's mode, and the reason for its level.
    ///
    /// This is the only place where living Pods outrank the wish. Istio never takes a sidecar off a
    /// running Pod, and any other change of mode closes connections, so no edit to a label,
    /// annotation or flag applies while they live.
    pub(super) fn choose(
        wish: &Wish,
        adoption: &Adoption,
        snapshot: &Snapshot,
        overrides: &Overrides,
        settings: &Settings,
    ) -> (Self, Reason) {
        let pods = snapshot.pod_summary;
        if adoption.carries_pods() {
            let has_only_adopted =
                pods.level.is_none() && snapshot.adoptable().any(RayPod::is_living);
            let mode = Self {
                level: Level::Mtls,
                transport: Transport::Matcher,
                is_adopted: pods.has_joined_adopted || has_only_adopted,
                lists_worker_ports: false,
            };
            return match wish.level {
                Level::Mtls => (mode, wish.reason.clone()),
                _ => (mode, Reason::AdoptedPods),
            };
        }
        let is_asked_for = overrides.has_own_level
            && wish.reason == Reason::Asked
            && *adoption == Adoption::Unwanted;
        let (level, reason) = match pods.level {
            Some(running) if running != wish.level => (running, Reason::RunningPods),
            None if pods.has_unadmitted_head && wish.level != Level::Off && !is_asked_for => {
                (Level::Off, Reason::HeadPredates)
            }
            // A node at `l7` cannot start unless its name resolves, whereas one at `mtls` can.
            None if wish.level == Level::L7 && snapshot.refused == Some(Refused::Service) => {
                (Level::Mtls, Reason::ServiceRefused)
            }
            _ => (wish.level, wish.reason.clone()),
        };
        // A cluster whose head is outside the mesh gains nothing from it, so the head's labels
        // decide.
        let head = snapshot.placement(&snapshot.cluster.head.node);
        let transport = match legacy::running_transport(snapshot, settings) {
            // Ambient mode takes up and drops running Pods as soon as a label changes.
            Some(Transport::OutsideMesh | Transport::Ambient) => {
                transport_for(head.data_plane_without_sidecar(), level, snapshot, settings)
            }
            Some(running) => running,
            None => transport_for(head.data_plane(), level, snapshot, settings),
        };
        let mode = Self {
            level,
            transport,
            is_adopted: pods.has_joined_adopted,
            lists_worker_ports: level.pins_ports()
                && (!transport.has_envoy_filter() || legacy::has_grpc_worker_ports(snapshot)),
        };
        (mode, reason)
    }

    pub fn data_plane(self) -> DataPlane {
        match self.transport {
            Transport::OutsideMesh => DataPlane::Outside,
            Transport::Ambient => DataPlane::Ambient,
            _ => DataPlane::Sidecar,
        }
    }

    /// Whether the EnvoyFilter carries the worker ports.
    pub fn has_unlisted_worker_ports(self) -> bool {
        self.transport.has_envoy_filter() && !self.lists_worker_ports
    }

    /// Whether the nodes call each other by address, and only the matcher makes them reachable.
    pub fn relies_on_matcher(self) -> bool {
        self.level == Level::Mtls && self.transport == Transport::Matcher
    }
}

/// The transport of a cluster whose Pods are all yet to start.
fn transport_for(
    data_plane: DataPlane,
    level: Level,
    snapshot: &Snapshot,
    settings: &Settings,
) -> Transport {
    match data_plane {
        DataPlane::Outside => Transport::OutsideMesh,
        DataPlane::Ambient => Transport::Ambient,
        DataPlane::Sidecar if !level.pins_ports() => Transport::Sidecars,
        DataPlane::Sidecar if NoEnvoyFilter::find(snapshot, settings).is_some() => {
            Transport::ListedPorts
        }
        DataPlane::Sidecar if snapshot.outbound_filter().is_some() => Transport::Chains,
        DataPlane::Sidecar => Transport::Matcher,
    }
}
