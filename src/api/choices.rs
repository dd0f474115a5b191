//! The enums whose values users write and clusters store as fixed strings.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::istio::ImplicitMembership;

/// A value that is one of a few fixed words.
pub trait Choice: Copy + 'static {
    const ALL: &[Self];

    fn word(self) -> &'static str;

    fn from_word(word: &str) -> Option<Self> {
        Self::ALL
            .iter()
            .copied()
            .find(|choice| choice.word() == word)
    }
}

/// How much raymesh does for one RayCluster.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Off,
    Plain,
    Mtls,
    L7,
}

impl Level {
    /// Whether every port is pinned, and declared in the mesh Service.
    pub fn pins_ports(self) -> bool {
        self >= Self::Mtls
    }
}

impl Choice for Level {
    const ALL: &[Self] = &[Self::Off, Self::Plain, Self::Mtls, Self::L7];

    fn word(self) -> &'static str {
        match self {
            Self::Off => "off",
            Self::Plain => "plain",
            Self::Mtls => "mtls",
            Self::L7 => "l7",
        }
    }
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.word())
    }
}

/// Who may reach Ray's own ports. A greater value lets fewer in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    /// Anything in the mesh.
    #[default]
    Mesh,
    Namespace,
    /// The ServiceAccounts of the cluster's nodes and of its submitter.
    Cluster,
}

impl Choice for Access {
    const ALL: &[Self] = &[Self::Mesh, Self::Namespace, Self::Cluster];

    fn word(self) -> &'static str {
        match self {
            Self::Mesh => "mesh",
            Self::Namespace => "namespace",
            Self::Cluster => "cluster",
        }
    }
}

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.word())
    }
}

/// How a cluster's nodes are named.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum NameStyle {
    /// A replacement Pod gets its predecessor's name.
    #[default]
    Stable,
    /// No name is used twice.
    Unique,
    /// The name that CoreDNS makes from the Pod's address.
    DashedIp,
}

impl Choice for NameStyle {
    const ALL: &[Self] = &[Self::Stable, Self::Unique, Self::DashedIp];

    fn word(self) -> &'static str {
        match self {
            Self::Stable => "stable",
            Self::Unique => "unique",
            Self::DashedIp => "dashed-ip",
        }
    }
}

/// The nodes whose servers see their callers' own addresses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum KeepSourceAddress {
    #[default]
    None,
    Head,
    All,
}

impl Choice for KeepSourceAddress {
    const ALL: &[Self] = &[Self::None, Self::Head, Self::All];

    fn word(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Head => "head",
            Self::All => "all",
        }
    }
}

/// What Istio is told that a port speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Tcp,
    Http,
    Grpc,
    /// Left to Istio's sniffing, the only way to get L7 and mTLS for a call to a Pod's address.
    Auto,
}

impl Choice for Protocol {
    const ALL: &[Self] = &[Self::Tcp, Self::Http, Self::Grpc, Self::Auto];

    fn word(self) -> &'static str {
        match self {
            Self::Tcp => "tcp",
            Self::Http => "http",
            Self::Grpc => "grpc",
            Self::Auto => "auto",
        }
    }
}

/// How the calls between a cluster's nodes are carried. Each Pod's stamp records it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    /// No proxy sees the calls.
    OutsideMesh,
    /// ztunnel encrypts every port.
    Ambient,
    /// Sidecars at level `off` or `plain`, which encrypt only what somebody else's Service
    /// declares.
    Sidecars,
    /// Sidecars without an EnvoyFilter, which encrypt the ports that the mesh Service lists.
    ListedPorts,
    /// An EnvoyFilter with a filter chain for each node. It costs the most, and leaves room for a
    /// user's chains.
    Chains,
    /// A matcher beside a mesh Service that lists TCP ports. Only Pods of an earlier release start
    /// it.
    MatcherAndPorts,
    /// An EnvoyFilter with one filter chain, which a matcher picks by address. No listener depends
    /// on a Pod.
    Matcher,
}

impl Transport {
    /// Whether an EnvoyFilter carries the calls between nodes, on any port.
    pub fn has_envoy_filter(self) -> bool {
        self == Self::Chains || self.has_matcher()
    }

    pub fn has_matcher(self) -> bool {
        matches!(self, Self::Matcher | Self::MatcherAndPorts)
    }

    /// Whether raymesh configures the sidecars, with DestinationRules and VirtualServices.
    pub fn has_istio_rules(self) -> bool {
        self == Self::ListedPorts || self.has_envoy_filter()
    }
}

impl Choice for Transport {
    const ALL: &[Self] = &[
        Self::OutsideMesh,
        Self::Ambient,
        Self::Sidecars,
        Self::ListedPorts,
        Self::Chains,
        Self::MatcherAndPorts,
        Self::Matcher,
    ];

    fn word(self) -> &'static str {
        match self {
            Self::OutsideMesh => "outside-mesh",
            Self::Ambient => "ambient",
            Self::Sidecars => "sidecars",
            Self::ListedPorts => "listed-ports",
            Self::Chains => "peer-chains",
            Self::MatcherAndPorts => "peer-matcher",
            Self::Matcher => "peer-matcher-only",
        }
    }
}

/// How a sidecar logs its connections to other nodes. Both formats have the fields of Istio's
/// default log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AccessLog {
    Off,
    Text,
    Json,
}

impl Choice for AccessLog {
    const ALL: &[Self] = &[Self::Off, Self::Text, Self::Json];

    fn word(self) -> &'static str {
        match self {
            Self::Off => "off",
            Self::Text => "text",
            Self::Json => "json",
        }
    }
}

impl Choice for ImplicitMembership {
    const ALL: &[Self] = &[Self::SidecarLabel, Self::AmbientLabel, Self::Injector];

    fn word(self) -> &'static str {
        match self {
            Self::SidecarLabel => "sidecar-label",
            Self::AmbientLabel => "ambient-label",
            Self::Injector => "injector",
        }
    }
}
