//! `raymesh serve`.

use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use axum::Router;
use axum::middleware::map_response_with_state;
use axum_server::Handle;
use axum_server::accept::NoDelayAcceptor;
use axum_server::tls_rustls::RustlsConfig;
use hyper_util::rt::TokioTimer;
use prometheus::Registry;
use rustls::ServerConfig;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{oneshot, watch};
use tokio::task::JoinSet;
use tracing::level_filters::LevelFilter;

use super::admin::{self, Admin};
use super::settings::SettingFlags;
use super::threads::Threads;
use super::{connect, input, logging};
use crate::admission::{self, Enforcement, Webhook};
use crate::cluster::{self, Source};
use crate::controller::{self, Controller};
use crate::tls;

/// How long requests in flight get to finish, and the Lease to be given up.
const DRAIN: Duration = Duration::from_secs(5);

/// Longer than the API server keeps an idle connection, so that it never picks one that we are closing.
const IDLE: Duration = Duration::from_mins(2);

/// What one connection may hold outside the budget for bodies.
const READ_BUFFER: usize = 32 << 10;

#[derive(clap::Args)]
pub struct Options {
    /// Where the webhook listens, over HTTPS
    #[arg(long, env = "RAYMESH_LISTEN", value_name = "ADDR", default_value = "0.0.0.0:8443")]
    listen: SocketAddr,

    /// Where /healthz, /readyz and /metrics are served, over plain HTTP
    #[arg(long, env = "RAYMESH_ADMIN_LISTEN", value_name = "ADDR", default_value = "0.0.0.0:8080")]
    admin_listen: SocketAddr,

    /// The webhook's certificate chain, in PEM [default: one that raymesh manages]
    #[arg(long, env = "RAYMESH_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,

    /// The certificate's key, in PEM
    #[arg(long, env = "RAYMESH_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,

    /// Let in only callers with a certificate from this CA, in PEM
    #[arg(long, env = "RAYMESH_CLIENT_CA", value_name = "FILE")]
    client_ca: Option<PathBuf>,

    /// The cluster to work on [default: $KUBECONFIG, ~/.kube/config, or the one it runs in]
    #[arg(long, env = "RAYMESH_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// Run with no cluster: the objects in the files are all the facts
    #[arg(long, env = "RAYMESH_STANDALONE", value_name = "FILE", num_args = 0.., conflicts_with = "kubeconfig")]
    standalone: Option<Vec<PathBuf>>,

    /// What becomes of an object with an error; warn suits a first roll-out
    #[arg(long, env = "RAYMESH_ENFORCEMENT", value_name = "MODE", default_value = "deny")]
    enforcement: Enforcement,

    /// How long to go on serving after SIGTERM, while the API server still has this address
    #[arg(long, env = "RAYMESH_SHUTDOWN_DELAY_SECONDS", value_name = "SECONDS", default_value_t = 5)]
    shutdown_delay_seconds: u16,

    /// off, error, warn, info or debug
    #[arg(long, env = "RAYMESH_LOG_LEVEL", value_name = "LEVEL", default_value = "info")]
    log_level: LevelFilter,

    #[command(flatten)]
    settings: SettingFlags,
}

pub fn run(options: Options) -> anyhow::Result<()> {
    logging::start(options.log_level);
    let threads = Threads::start()?;
    threads.watches.block_on(serve(options, &threads))
}

async fn serve(options: Options, threads: &Threads) -> anyhow::Result<()> {
    let settings = options.settings.into_settings();
    let registry = Registry::new();
    let mut tasks = JoinSet::new();

    let certificate = tls::Served::register(&registry)?;
    let tls = tls::server_config(Arc::clone(&certificate), options.client_ca.as_deref())?;
    let has_files = options.tls_cert.is_some();
    if let Some((cert, key)) = options.tls_cert.zip(options.tls_key) {
        let files = tls::Files { cert, key };
        files.load(&certificate)?;
        tasks.spawn(files.follow(Arc::clone(&certificate)));
    } else if options.standalone.is_some() {
        tls::self_sign(&certificate)?;
    }

    let (stop_leading, stopped_leading) = oneshot::channel::<()>();
    let mut lease = None;
    let source = if let Some(files) = &options.standalone {
        Arc::new(Source::fixed(input::Input::read(files).complete_world()?))
    } else {
        let client = connect::client(options.kubeconfig.as_deref()).await?;
        let source = Arc::new(Source::live(client.clone(), &settings));
        if !has_files {
            tasks.spawn(tls::Managed::new(client.clone(), Arc::clone(&certificate)).run());
        }
        let (touch, touched) = futures::channel::mpsc::unbounded();
        let (set_leader, is_leader) = watch::channel(false);
        let metrics = controller::Metrics::register(&registry, Arc::clone(&source))?;
        // A connection is served by the thread that opened it, so the controller must not borrow admission's.
        let writer = connect::client(options.kubeconfig.as_deref()).await?;
        let controller =
            Controller::new(writer, Arc::clone(&source), Arc::clone(&settings), metrics, is_leader);
        let watched = Arc::clone(&source);
        tasks.spawn(async move { cluster::watch(&watched, touch).await });
        tasks.spawn_on(controller.run(touched), threads.controller.handle());
        lease = Some(tokio::spawn(controller::lead(client, set_leader, async { _ = stopped_leading.await })));
        source
    };

    let webhook = Webhook::new(Arc::clone(&source), settings, options.enforcement, &registry)?;
    let is_live = source.is_live();
    let admin = Admin::new(registry, source, certificate)?;
    let (listener, admin_listener) = (bind(options.listen)?, bind(options.admin_listen)?);
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    tracing::info!(listen = %listener.local_addr()?, admin_listen = %admin_listener.local_addr()?, "serving");

    let handle = Handle::new();
    let farewell = map_response_with_state(Arc::clone(&admin), admin::close_when_stopping);
    let routes = admission::router(webhook).layer(farewell);
    let mut https = threads.admission.spawn(serve_https(listener, tls, routes, handle.clone()));
    let http = axum_server::from_tcp(admin_listener)?.serve(admin.router().into_make_service());
    tasks.spawn(async { _ = http.await });

    let delay = tokio::select! {
        _ = terminate.recv() => if is_live { options.shutdown_delay_seconds } else { 0 },
        _ = interrupt.recv() => 0,
        // A replica that has lost a part is better restarted than left half alive.
        ended = tasks.join_next() => bail!("a task ended: {ended:?}"),
        ended = &mut https => bail!("the webhook's server ended: {ended:?}"),
    };
    tracing::info!("shutting down");
    admin.start_stopping();
    drop(stop_leading);
    tokio::time::sleep(Duration::from_secs(delay.into())).await;
    handle.graceful_shutdown(Some(DRAIN));
    _ = tokio::time::timeout(DRAIN, futures::future::join(https, futures::future::OptionFuture::from(lease)))
        .await;
    Ok(())
}

async fn serve_https(
    listener: TcpListener,
    tls: Arc<ServerConfig>,
    routes: Router,
    handle: Handle<SocketAddr>,
) -> std::io::Result<()> {
    let mut server = axum_server::from_tcp_rustls(listener, RustlsConfig::from_config(tls))?
        .map(|acceptor| acceptor.acceptor(NoDelayAcceptor::new()))
        .http1_only()
        .handle(handle);
    server
        .http_builder()
        .http1()
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE)
        .max_buf_size(READ_BUFFER);
    server.serve(routes.into_make_service()).await
}

fn bind(address: SocketAddr) -> anyhow::Result<TcpListener> {
    let listener = TcpListener::bind(address).with_context(|| format!("cannot listen on {address}"))?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}
