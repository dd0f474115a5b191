//! The Istio resource kinds that raymesh reads or creates.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum IstioKind {
    PeerAuthentication,
    DestinationRule,
    VirtualService,
    EnvoyFilter,
    Sidecar,
    ServiceEntry,
    AuthorizationPolicy,
}

impl IstioKind {
    /// The group, the version that the most Istio releases serve, the kind and its plural.
    pub fn coordinates(self) -> [&'static str; 4] {
        match self {
            Self::PeerAuthentication => [
                "security.istio.io",
                "v1beta1",
                "PeerAuthentication",
                "peerauthentications",
            ],
            Self::DestinationRule => [
                "networking.istio.io",
                "v1beta1",
                "DestinationRule",
                "destinationrules",
            ],
            Self::VirtualService => [
                "networking.istio.io",
                "v1beta1",
                "VirtualService",
                "virtualservices",
            ],
            Self::EnvoyFilter => [
                "networking.istio.io",
                "v1alpha3",
                "EnvoyFilter",
                "envoyfilters",
            ],
            Self::Sidecar => ["networking.istio.io", "v1beta1", "Sidecar", "sidecars"],
            Self::ServiceEntry => [
                "networking.istio.io",
                "v1beta1",
                "ServiceEntry",
                "serviceentries",
            ],
            Self::AuthorizationPolicy => [
                "security.istio.io",
                "v1beta1",
                "AuthorizationPolicy",
                "authorizationpolicies",
            ],
        }
    }
}
