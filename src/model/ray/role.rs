//! What each of Ray's ports is for, and what it speaks.

use get_size2::GetSize;

use super::flags::Flag;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, GetSize)]
pub enum Role {
    Gcs,
    NodeManager,
    ObjectManager,
    RuntimeEnvAgent,
    AgentGrpc,
    AgentHttp,
    Metrics,
    AutoscalerMetrics,
    DashboardMetrics,
    Dashboard,
    DashboardGrpc,
    Client,
    ServeHttp,
    ServeGrpc,
    HaproxyMetrics,
    Worker,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wire {
    Grpc,
    Http1,
}

impl Role {
    pub fn wire(self) -> Wire {
        match self {
            Self::Gcs
            | Self::NodeManager
            | Self::ObjectManager
            | Self::AgentGrpc
            | Self::DashboardGrpc
            | Self::Client
            | Self::ServeGrpc
            | Self::Worker => Wire::Grpc,
            // Ray's Istio guide calls the runtime env agent gRPC, but it is an aiohttp server.
            Self::RuntimeEnvAgent
            | Self::AgentHttp
            | Self::Metrics
            | Self::AutoscalerMetrics
            | Self::DashboardMetrics
            | Self::HaproxyMetrics
            | Self::Dashboard
            | Self::ServeHttp => Wire::Http1,
        }
    }

    /// The flag that sets this role's one port.
    pub fn flag(self) -> Option<Flag> {
        Some(match self {
            Self::Gcs => Flag::Port,
            Self::NodeManager => Flag::NodeManagerPort,
            Self::ObjectManager => Flag::ObjectManagerPort,
            Self::RuntimeEnvAgent => Flag::RuntimeEnvAgentPort,
            Self::AgentGrpc => Flag::DashboardAgentGrpcPort,
            Self::AgentHttp => Flag::DashboardAgentListenPort,
            Self::Metrics => Flag::MetricsExportPort,
            Self::Dashboard => Flag::DashboardPort,
            Self::DashboardGrpc => Flag::DashboardGrpcPort,
            Self::Client => Flag::RayClientServerPort,
            Self::AutoscalerMetrics
            | Self::DashboardMetrics
            | Self::ServeHttp
            | Self::ServeGrpc
            | Self::HaproxyMetrics
            | Self::Worker => {
                return None;
            }
        })
    }

    /// The port that Ray takes unless told otherwise. `None` if it picks one at random.
    pub fn default_port(self) -> Option<u16> {
        Some(match self {
            Self::Gcs => 6379,
            Self::AgentHttp => 52365,
            Self::AutoscalerMetrics => 44217,
            Self::DashboardMetrics => 44227,
            Self::Dashboard => 8265,
            Self::Client => 10001,
            Self::ServeHttp => 8000,
            Self::ServeGrpc => 9000,
            Self::NodeManager
            | Self::ObjectManager
            | Self::RuntimeEnvAgent
            | Self::AgentGrpc
            | Self::Metrics
            | Self::DashboardGrpc
            | Self::HaproxyMetrics
            | Self::Worker => return None,
        })
    }

    /// Whether Ray needs its other nodes to reach this port.
    pub fn is_called_by_nodes(self) -> bool {
        !matches!(
            self,
            Self::Metrics
                | Self::AutoscalerMetrics
                | Self::DashboardMetrics
                | Self::HaproxyMetrics
                | Self::Client
                | Self::ServeHttp
                | Self::ServeGrpc
        )
    }

    /// Whether only the cluster's own nodes call this port.
    pub fn is_internal(self) -> bool {
        self.is_called_by_nodes() && !matches!(self, Self::Gcs | Self::Dashboard)
    }

    /// Whether the port is left to the user's own policies, whatever the cluster's access.
    pub fn is_serve_or_metrics(self) -> bool {
        !self.is_called_by_nodes() && self != Self::Client
    }

    /// Whether the port serves Ray's users, rather than its other nodes or a scraper.
    pub fn is_user_facing(self) -> bool {
        matches!(
            self,
            Self::Dashboard | Self::Client | Self::ServeHttp | Self::ServeGrpc
        )
    }
}

impl std::fmt::Display for Role {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Gcs => "GCS",
            Self::NodeManager => "node manager",
            Self::ObjectManager => "object manager",
            Self::RuntimeEnvAgent => "runtime env agent",
            Self::AgentGrpc => "agent's gRPC server",
            Self::AgentHttp => "agent's HTTP server",
            Self::Metrics => "metrics exporter",
            Self::AutoscalerMetrics => "autoscaler's metrics exporter",
            Self::DashboardMetrics => "dashboard's metrics exporter",
            Self::Dashboard => "dashboard",
            Self::DashboardGrpc => "dashboard's gRPC server",
            Self::Client => "Ray Client server",
            Self::ServeHttp => "Serve HTTP proxy",
            Self::ServeGrpc => "Serve gRPC proxy",
            Self::HaproxyMetrics => "metrics exporter of Serve's HAProxy",
            Self::Worker => "port of a worker",
        })
    }
}
