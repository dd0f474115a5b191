//! The part of a DestinationRule that says how clients connect.

use get_size2::GetSize;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::model::k8s::decode::nullable;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, GetSize)]
#[serde(default, rename_all = "camelCase")]
pub struct TrafficPolicy {
    tls: Option<ClientTls>,
    #[serde(deserialize_with = "nullable")]
    connection_pool: ConnectionPool,
    /// Set in an entry of `port_level_settings`.
    #[serde(deserialize_with = "nullable")]
    port: PortSelector,
    #[serde(deserialize_with = "nullable")]
    port_level_settings: Vec<TrafficPolicy>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, GetSize)]
#[serde(default)]
struct ClientTls {
    mode: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, GetSize)]
#[serde(default)]
struct ConnectionPool {
    #[serde(deserialize_with = "nullable")]
    tcp: TcpSettings,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, GetSize)]
#[serde(default, rename_all = "camelCase")]
struct TcpSettings {
    #[serde(deserialize_with = "nullable")]
    max_connections: i64,
    #[get_size(ignore)]
    tcp_keepalive: Option<IgnoredAny>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, GetSize)]
#[serde(default)]
struct PortSelector {
    number: u16,
}

impl TrafficPolicy {
    /// The settings for one port. Port-level settings replace the rule's as a whole, and inherit
    /// nothing.
    pub fn on_port(&self, port: u16) -> &Self {
        self.port_level_settings
            .iter()
            .find(|settings| settings.port.number == port)
            .unwrap_or(self)
    }

    /// The port that these settings apply to, or `None` if they apply to the whole rule.
    pub fn port(&self) -> Option<u16> {
        match self.port.number {
            0 => None,
            number => Some(number),
        }
    }

    pub fn requires_mtls(&self) -> bool {
        self.tls
            .as_ref()
            .is_some_and(|tls| tls.mode.as_deref() == Some("ISTIO_MUTUAL"))
    }

    /// Whether clients send anything but Istio's mTLS. An unset mode is `DISABLE`.
    pub fn turns_mtls_off(&self) -> bool {
        self.tls.is_some() && !self.requires_mtls()
    }

    pub fn max_connections(&self) -> Option<i64> {
        match self.connection_pool.tcp.max_connections {
            ..=0 => None,
            limit => Some(limit),
        }
    }

    pub fn has_keepalive(&self) -> bool {
        self.connection_pool.tcp.tcp_keepalive.is_some()
    }
}
