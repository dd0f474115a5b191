//! Starts the parts of `raymesh serve`, and stops them in order.

use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use futures::future::{self, OptionFuture};
use prometheus::Registry;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{oneshot, watch};
use tokio::task::JoinSet;
use tracing::level_filters::LevelFilter;

use super::admin::Admin;
use super::listener::Listener;
use super::threads::Threads;
use super::tls;
use super::{limits, logging};
use crate::cache::{self, Index, Reader};
use crate::controller;
use crate::controller::{Controller, Identity, Leadership};
use crate::mesh::snapshot::Settings;
use crate::webhook::{self, Enforcement, Webhook};

/// How long shutdown waits for requests in flight to finish, and for the Lease to be released.
const DRAIN: Duration = Duration::from_secs(5);

pub struct ServerOptions {
    pub listen: SocketAddr,
    pub admin_listen: SocketAddr,
    /// With `None`, raymesh generates a certificate of its own.
    pub certificate_files: Option<tls::Files>,
    pub client_ca: Option<PathBuf>,
    pub backend: Backend,
    pub enforcement: Enforcement,
    pub shutdown_delay: Duration,
    pub log_level: LevelFilter,
    pub settings: Arc<Settings>,
}

/// Where the server's objects come from.
pub enum Backend {
    Cluster {
        kubeconfig: Option<PathBuf>,
        memory_limit_mib: usize,
    },
    /// Objects that were read from files, and never change.
    Standalone(Box<Index>),
}

pub fn run(options: ServerOptions) -> anyhow::Result<()> {
    logging::start(options.log_level);
    let threads = Threads::start()?;
    threads.watches.block_on(serve(options, &threads))
}

async fn serve(options: ServerOptions, threads: &Threads) -> anyhow::Result<()> {
    let registry = Registry::new();
    let mut tasks = JoinSet::new();

    let certificate = tls::Served::register(&registry)?;
    let tls = tls::server_config(Arc::clone(&certificate), options.client_ca.as_deref())?;
    let has_files = options.certificate_files.is_some();
    if let Some(files) = options.certificate_files {
        files.load(&certificate)?;
        tasks.spawn(files.follow(Arc::clone(&certificate)));
    } else if matches!(options.backend, Backend::Standalone(_)) {
        tls::self_sign(&certificate)?;
    }

    let shutdown_delay = match options.backend {
        Backend::Cluster { .. } => options.shutdown_delay,
        Backend::Standalone(_) => Duration::ZERO,
    };
    let (stop_leading, stopped_leading) = oneshot::channel::<()>();
    let mut lease = None;
    let reader = match options.backend {
        Backend::Standalone(fixed) => Arc::new(Reader::fixed(*fixed, options.settings)),
        Backend::Cluster {
            kubeconfig,
            memory_limit_mib,
        } => {
            // Each thread has its own client. A connection is driven by the thread that opened it, so
            // sharing one would make admission wait for the watches or the controller.
            let connect = || cache::connect_to_serve(kubeconfig.as_deref());
            let (client, writer) = (connect().await?, connect().await?);
            let budget = limits::cache_bytes(memory_limit_mib);
            tracing::info!(budget_mib = budget >> 20, "filling the cache");
            let reader = Arc::new(Reader::live(connect().await?, options.settings, budget));
            cache::register_metrics(&registry, Arc::clone(&reader))?;
            if !has_files {
                tasks.spawn(tls::Managed::new(client.clone(), Arc::clone(&certificate)).run());
            }
            let (touch, touched) = futures::channel::mpsc::unbounded();
            let (set_leader, is_leader) = watch::channel(false);
            let metrics = controller::Metrics::register(&registry, Arc::clone(&reader))?;
            let identity = Identity::unique();
            let leadership = Leadership::new(writer.clone(), identity.clone(), is_leader);
            let controller = Controller::new(writer, Arc::clone(&reader), metrics, leadership);
            let (watched, watcher) = (Arc::clone(&reader), client.clone());
            tasks.spawn(async move { cache::watch(&watched, &watcher, touch).await });
            tasks.spawn_on(controller.run(touched), threads.controller.handle());
            let candidate = Arc::clone(&reader);
            lease = Some(tokio::spawn(async move {
                let mut stop = std::pin::pin!(async { _ = stopped_leading.await });
                // A replica that cannot fill its cache would hold the Lease and write nothing.
                tokio::select! {
                    () = candidate.filled() => controller::lead(client, identity, set_leader, stop).await,
                    () = &mut stop => {}
                }
            }));
            reader
        }
    };

    let webhook = Webhook::new(Arc::clone(&reader), options.enforcement, &registry)?;
    let admin = Admin::new(
        registry,
        reader,
        certificate,
        threads.admission.handle().clone(),
    )?;
    let (listener, admin_listener) = (bind(options.listen)?, bind(options.admin_listen)?);
    let (mut terminate, mut interrupt) = (
        signal(SignalKind::terminate())?,
        signal(SignalKind::interrupt())?,
    );
    tracing::info!(listen = %listener.local_addr()?, admin_listen = %admin_listener.local_addr()?, "serving");

    let (stop_serving, stopped_serving) = oneshot::channel::<()>();
    let https = Listener {
        socket: listener,
        tls: Some(tls.into()),
        routes: webhook::router(webhook),
        max_connections: limits::webhook_connections(),
        is_stopping: Arc::clone(&admin.is_stopping),
    };
    let mut https = threads
        .admission
        .spawn(https.serve(async { _ = stopped_serving.await }));
    let http = Listener {
        socket: admin_listener,
        tls: None,
        routes: admin.router(),
        max_connections: limits::ADMIN_CONNECTIONS,
        is_stopping: Arc::clone(&admin.is_stopping),
    };
    tasks.spawn(async { _ = http.serve(future::pending()).await });

    let delay = tokio::select! {
        _ = terminate.recv() => shutdown_delay,
        _ = interrupt.recv() => Duration::ZERO,
        // Exit if any task ends, since a restart is better than a replica that only partly works.
        ended = tasks.join_next() => bail!("a task ended: {ended:?}"),
        ended = &mut https => bail!("the webhook's server ended: {ended:?}"),
        Some(ended) = OptionFuture::from(lease.as_mut()) => bail!("the leader election ended: {ended:?}"),
    };
    tracing::info!("shutting down");
    admin.start_stopping();
    drop(stop_leading);
    tokio::time::sleep(delay).await;
    drop(stop_serving);
    _ = tokio::time::timeout(DRAIN, future::join(https, OptionFuture::from(lease))).await;
    Ok(())
}

fn bind(address: SocketAddr) -> anyhow::Result<TcpListener> {
    TcpListener::bind(address).with_context(|| format!("cannot listen on {address}"))
}
