//! Whether raymesh carries the calls of the Pods that started without it.

use super::hindrance::Hindrance;
use super::legacy;
use super::level::Wish;
use crate::api::{Level, Refused, Transport};
use crate::mesh::snapshot::{Names, RayPod, Settings, Snapshot, Source};
use crate::model::istio::DataPlane;

#[derive(Clone, Debug, PartialEq)]
pub enum Adoption {
    /// No Pod needs it, or the cluster's level has no use for it.
    Unwanted,
    Hindered(Hindrance),
    /// The mesh Service is yet to record it. The EnvoyFilter waits for that, since a running sidecar
    /// would reset its calls while it had the peer chain and not that Service's Envoy cluster.
    Starting,
    /// The mesh Service or the EnvoyFilter records it. It then lasts as long as the adopted Pods,
    /// whatever the cluster asks for, since ending it would close their connections.
    InForce,
}

impl Adoption {
    pub(super) fn of(wish: &Wish, snapshot: &Snapshot, names: &Names, settings: &Settings) -> Self {
        let has_any = snapshot.adoptable().next().is_some();
        if !has_any && !snapshot.pod_summary.has_unadmitted_head {
            return Self::Unwanted;
        }
        let has_living = snapshot.adoptable().any(RayPod::is_living);
        let is_recorded = has_any && snapshot.records_adoption();
        let running = snapshot.pod_summary.level;
        let transport = legacy::running_transport(snapshot, settings);
        if running.is_some_and(|level| level != Level::Mtls)
            || transport.is_some_and(|transport| transport != Transport::Matcher)
        {
            return Self::Unwanted;
        }
        // No adopted Pod relies on an EnvoyFilter that is refused, so the next Pod may do without it.
        let is_relied_on = has_living && snapshot.refused != Some(Refused::EnvoyFilter);
        if is_recorded && (is_relied_on || running.is_some()) {
            return Self::InForce;
        }
        let head = snapshot.placement(&snapshot.cluster.head.node);
        // The EnvoyFilter tells the admitted sidecars from the adopted ones by their mark.
        if !wish.level.pins_ports()
            || head.data_plane() != DataPlane::Sidecar
            || !snapshot.are_admitted_sidecars_marked()
        {
            return Self::Unwanted;
        }
        // Terminating Pods hold no mode, so they stay peers only if the next Pods' mode is theirs.
        let is_draining = is_recorded && wish.level == Level::Mtls;
        if !has_living && !is_draining && !snapshot.pod_summary.has_unadmitted_head {
            return Self::Unwanted;
        }
        match Hindrance::find(snapshot, names, settings) {
            Some(hindrance) => Self::Hindered(hindrance),
            None if is_recorded || snapshot.source == Source::Files => Self::InForce,
            None if has_living => Self::Starting,
            None => Self::Unwanted,
        }
    }

    pub fn carries_pods(&self) -> bool {
        matches!(self, Self::Starting | Self::InForce)
    }
}
