//! The conditions that rule out a level.

use std::fmt;

use crate::api::Level;
use crate::mesh::snapshot::{Names, PodOverrides};
use crate::model::kuberay::{Autoscaler, Group, RayCluster};
use crate::model::ray::{Address, Form};

/// A condition that rules out a level. The variants are ordered from most to least severe.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Obstacle {
    HostNetwork,
    AutoscalerV1,
    RayTls,
    PodIpAddress,
    OwnSubdomain,
    HostnameOverride,
    MultiHostTpu,
    SharedHostname,
    StartCommand,
}

impl Obstacle {
    /// The most severe obstacle in the templates or the Pods.
    pub fn find(cluster: &RayCluster, names: &Names, pods: PodOverrides) -> Option<Self> {
        let any = |test: &dyn Fn(&Group) -> bool| cluster.groups().any(test);
        let in_templates = first_that_applies([
            (Self::HostNetwork, any(&|group| group.node.host_network)),
            (
                Self::AutoscalerV1,
                cluster.autoscaler == Some(Autoscaler::V1),
            ),
            (Self::RayTls, any(&|group| group.node.uses_ray_tls)),
            (
                Self::PodIpAddress,
                any(&|group| group.node.address == Address::Ip),
            ),
            (
                Self::OwnSubdomain,
                any(&|group| names.is_foreign_subdomain(&group.node)),
            ),
            (
                Self::HostnameOverride,
                any(&|group| group.node.overrides_hostname),
            ),
            (
                Self::MultiHostTpu,
                any(&|group| group.node.has_tpu && group.hosts > 1),
            ),
            (Self::SharedHostname, any(&Group::shares_a_hostname)),
            (
                Self::StartCommand,
                any(&|group| matches!(group.node.form, Form::NotFound | Form::NotEditable)),
            ),
        ]);
        in_templates
            .into_iter()
            .chain(Self::shown_by(pods, cluster))
            .min()
    }

    pub fn shown_by(pods: PodOverrides, cluster: &RayCluster) -> Option<Self> {
        first_that_applies([
            (
                Self::AutoscalerV1,
                pods.asks_for_autoscaler_v1 && cluster.autoscaler.is_some(),
            ),
            (Self::RayTls, pods.uses_ray_tls),
            (Self::PodIpAddress, pods.advertises_an_ip),
            (Self::OwnSubdomain, pods.has_foreign_subdomain),
            (Self::HostnameOverride, pods.overrides_hostname),
        ])
    }

    /// Whether a resource that asks for a level which this rules out is refused. Scaling can create
    /// a shared hostname and is always allowed, and a start script may run the command that raymesh
    /// edits.
    pub(super) fn is_refused(self) -> bool {
        !matches!(self, Self::SharedHostname | Self::StartCommand)
    }

    pub fn highest_level(self) -> Level {
        if self == Self::HostNetwork {
            Level::Off
        } else {
            Level::Mtls
        }
    }
}

fn first_that_applies(obstacles: impl IntoIterator<Item = (Obstacle, bool)>) -> Option<Obstacle> {
    obstacles
        .into_iter()
        .find(|&(_, applies)| applies)
        .map(|(obstacle, _)| obstacle)
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::HostNetwork => {
                "a group uses hostNetwork, and Istio leaves such Pods out of the mesh"
            }
            Self::AutoscalerV1 => {
                "autoscaler v1 knows nodes by Pod IP, and would never scale down named ones"
            }
            Self::RayTls => "Ray's own TLS is on, and its certificates do not cover node names",
            Self::PodIpAddress => "node-ip-address is set to an IP address",
            Self::OwnSubdomain => "a group has a subdomain of its own",
            Self::HostnameOverride => {
                "hostnameOverride keeps a node's name out of /etc/hosts, and Ray exits if DNS is late"
            }
            Self::SharedHostname => "several Pods of a group have one fixed hostname",
            Self::StartCommand => "a group has no `ray start` to which raymesh can add a name",
            Self::MultiHostTpu => "the TPU webhook names the Pods of a multi-host group",
        })
    }
}
