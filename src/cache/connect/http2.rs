//! A client that notices a dead connection, by HTTP/2's pings.
//!
//! After a load balancer's fail-over, an old connection can swallow bytes and never close. kube's own client
//! speaks only HTTP/1.1, where that looks like a quiet watch or a slow write. TCP's keep-alive does not help,
//! since the load balancer itself may answer it.

use std::time::Duration;

use anyhow::{Context, ensure};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_timeout::TimeoutConnector;
use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::ConfigExt;
use kube::{Client, Config};
use rustls::pki_types::ServerName;
use tower::{BoxError, ServiceBuilder};

/// How long a connection is quiet before it gets a ping, and how long the answer may take. Their sum leaves
/// time to renew the Lease, and to add a node within the 17 s that Ray gives it.
const PING_AFTER: Duration = Duration::from_secs(2);
const PING_DEADLINE: Duration = Duration::from_secs(3);

/// How many bytes of one response may wait unread.
const STREAM_WINDOW: u32 = 512 * 1024;
/// The same for a connection. It exceeds the sum for every watch, so that unread ones cannot block the rest.
const CONNECTION_WINDOW: u32 = 32 * STREAM_WINDOW;

/// Builds a client with no retries and no deadline. It uses HTTP/1.1, without pings, if the server has no HTTP/2.
pub fn pinging_client(config: &Config) -> anyhow::Result<Client> {
    ensure!(
        config.proxy_url.is_none(),
        "cannot reach the API server through a proxy; unset HTTPS_PROXY and the kubeconfig's proxy-url"
    );
    let mut connector = TimeoutConnector::new(tls_connector(config)?);
    connector.set_connect_timeout(config.connect_timeout);
    let pool = legacy::Client::builder(TokioExecutor::new())
        .timer(TokioTimer::new())
        .pool_timer(TokioTimer::new())
        .http2_keep_alive_interval(PING_AFTER)
        .http2_keep_alive_timeout(PING_DEADLINE)
        .http2_keep_alive_while_idle(true)
        .http2_initial_stream_window_size(STREAM_WINDOW)
        .http2_initial_connection_window_size(CONNECTION_WINDOW)
        .build(connector);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(pool);
    Ok(Client::new(service, &config.default_namespace))
}

fn tls_connector(config: &Config) -> anyhow::Result<HttpsConnector<HttpConnector>> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    // A request is several small frames, which must not wait for each other's acknowledgement.
    tcp.set_nodelay(true);
    let mut tls = HttpsConnectorBuilder::new()
        .with_tls_config(config.rustls_client_config()?)
        .https_or_http();
    if let Some(name) = &config.tls_server_name {
        let name = ServerName::try_from(name.clone())
            .context("the kubeconfig's tls-server-name is unusable")?;
        tls = tls.with_server_name_resolver(FixedServerNameResolver::new(name));
    }
    Ok(tls.enable_all_versions().wrap_connector(tcp))
}
