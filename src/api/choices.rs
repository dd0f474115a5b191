//! The enums whose values users write and clusters store as fixed strings.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A value that is one of a few fixed words.
pub trait Choice: Copy + 'static {
    const ALL: &[Self];

    fn word(self) -> &'static str;

    fn from_word(word: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|choice| choice.word() == word)
    }
}

/// How much raymesh does for one RayCluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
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

/// A cluster's transport, as a Pod's stamp records it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransportName {
    OutsideMesh,
    Ambient,
    /// Sidecars, with neither a requirement for peer chains nor a ban on them.
    Sidecars,
    ListedPorts,
    PeerChains,
    PeerMatcher,
    PeerMatcherOnly,
}

impl TransportName {
    /// Whether the Pod started with an EnvoyFilter that carries its calls to any port.
    pub fn has_peers(self) -> bool {
        matches!(self, Self::PeerChains | Self::PeerMatcher | Self::PeerMatcherOnly)
    }
}

impl Choice for TransportName {
    const ALL: &[Self] = &[
        Self::OutsideMesh,
        Self::Ambient,
        Self::Sidecars,
        Self::ListedPorts,
        Self::PeerChains,
        Self::PeerMatcher,
        Self::PeerMatcherOnly,
    ];

    fn word(self) -> &'static str {
        match self {
            Self::OutsideMesh => "outside-mesh",
            Self::Ambient => "ambient",
            Self::Sidecars => "sidecars",
            Self::ListedPorts => "listed-ports",
            Self::PeerChains => "peer-chains",
            Self::PeerMatcher => "peer-matcher",
            Self::PeerMatcherOnly => "peer-matcher-only",
        }
    }
}

/// How a sidecar logs its connections to other nodes. Both forms have the fields of Istio's default log.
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

/// What puts a cluster's Pods in the mesh when neither their template nor their Namespace does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ImplicitMembership {
    /// KubeRay's operator or a webhook gives them a label that asks for a sidecar.
    SidecarLabel,
    /// KubeRay's operator or a webhook gives them a label that asks for ambient mode.
    AmbientLabel,
    /// Istio injects them without any label.
    Injector,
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
