//! `raymesh serve`.

use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use tracing::level_filters::LevelFilter;

use super::input;
use super::input::Input;
use super::settings::SettingFlags;
use crate::server;
use crate::server::tls;
use crate::server::{Backend, ServerOptions};
use crate::webhook::Enforcement;

#[derive(clap::Args)]
pub struct Options {
    /// Where the webhook listens, over HTTPS
    #[arg(
        long,
        env = "RAYMESH_LISTEN",
        value_name = "ADDR",
        default_value = "0.0.0.0:8443"
    )]
    listen: SocketAddr,

    /// Where /healthz, /readyz and /metrics are served, over plain HTTP
    #[arg(
        long,
        env = "RAYMESH_ADMIN_LISTEN",
        value_name = "ADDR",
        default_value = "0.0.0.0:8080"
    )]
    admin_listen: SocketAddr,

    /// The webhook's certificate chain, in PEM [default: one that raymesh manages]
    #[arg(
        long,
        env = "RAYMESH_TLS_CERT",
        value_name = "FILE",
        requires = "tls_key"
    )]
    tls_cert: Option<PathBuf>,

    /// The certificate's key, in PEM
    #[arg(
        long,
        env = "RAYMESH_TLS_KEY",
        value_name = "FILE",
        requires = "tls_cert"
    )]
    tls_key: Option<PathBuf>,

    /// Let in only callers with a certificate from this CA, in PEM
    #[arg(long, env = "RAYMESH_CLIENT_CA", value_name = "FILE")]
    client_ca: Option<PathBuf>,

    /// The cluster to work on [default: $KUBECONFIG, ~/.kube/config, or the one it runs in]
    #[arg(long, env = "RAYMESH_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// Run with no cluster: the objects in the files are all that exists
    #[arg(long, env = "RAYMESH_STANDALONE", value_name = "FILE", num_args = 0.., conflicts_with = "kubeconfig")]
    standalone: Option<Vec<PathBuf>>,

    /// What becomes of an object with an error; warn suits a first roll-out
    #[arg(
        long,
        env = "RAYMESH_ENFORCEMENT",
        value_name = "MODE",
        default_value = "deny"
    )]
    enforcement: Enforcement,

    /// How long to go on serving after SIGTERM, while the API server still has this address
    #[arg(
        long,
        env = "RAYMESH_SHUTDOWN_DELAY_SECONDS",
        value_name = "SECONDS",
        default_value_t = 5
    )]
    shutdown_delay_seconds: u16,

    /// The container's memory limit, half of which the cache may use; the chart sets it
    #[arg(
        long,
        env = "RAYMESH_MEMORY_LIMIT_MIB",
        value_name = "MIB",
        default_value = "256"
    )]
    memory_limit_mib: NonZeroUsize,

    /// off, error, warn, info or debug
    #[arg(
        long,
        env = "RAYMESH_LOG_LEVEL",
        value_name = "LEVEL",
        default_value = "info"
    )]
    log_level: LevelFilter,

    #[command(flatten)]
    settings: SettingFlags,
}

pub fn run(options: Options) -> anyhow::Result<()> {
    let backend = match options.standalone {
        Some(files) => Backend::Standalone(Box::new(
            Input::read(&input::Options::of_paths(files))?.complete_index()?,
        )),
        None => Backend::Cluster {
            kubeconfig: options.kubeconfig,
            memory_limit_mib: options.memory_limit_mib.get(),
        },
    };
    server::run(ServerOptions {
        listen: options.listen,
        admin_listen: options.admin_listen,
        certificate_files: options
            .tls_cert
            .zip(options.tls_key)
            .map(|(cert, key)| tls::Files { cert, key }),
        client_ca: options.client_ca,
        backend,
        enforcement: options.enforcement,
        shutdown_delay: Duration::from_secs(options.shutdown_delay_seconds.into()),
        log_level: options.log_level,
        settings: options.settings.into_settings()?,
    })
}
