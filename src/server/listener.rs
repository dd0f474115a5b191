//! Serves HTTP on one port, with a cap on its connections.
//!
//! At the cap, the connection that has been idle longest is closed to make room for a new one. Refusing the
//! new one would let idle clients lock the API server and the kubelet out.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use axum::Router;
use hyper::header::{CONNECTION, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use hyper_util::service::TowerToHyperService;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{AbortHandle, Id, JoinSet};
use tokio_rustls::TlsAcceptor;

const HANDSHAKE: Duration = Duration::from_secs(10);

/// The idle timeout. It is longer than the API server's, so that the API server never reuses a connection
/// that we are closing.
const IDLE: Duration = Duration::from_mins(2);

/// The size limit of a connection's read buffer, which does not count against the memory budget for bodies.
const READ_BUFFER: usize = 32 << 10;

/// The pause after `accept` fails. It keeps failing while the process is out of file descriptors.
const AFTER_FAILURE: Duration = Duration::from_millis(50);

const BETWEEN_WARNINGS: Duration = Duration::from_mins(1);

pub struct Listener {
    pub socket: std::net::TcpListener,
    pub tls: Option<TlsAcceptor>,
    pub routes: Router,
    pub max_connections: usize,
    /// While this is set, each response has `Connection: close`. If we closed an idle connection instead, the
    /// next review could already be in flight, and the API server does not retry it.
    pub is_stopping: Arc<AtomicBool>,
}

/// A connection's state. It sorts in the order of eviction: idle connections first, and of those the oldest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Activity {
    IdleSince(Instant),
    BusySince(Instant),
}

#[derive(Default)]
struct Connections {
    tasks: JoinSet<()>,
    open: HashMap<Id, (AbortHandle, Arc<Mutex<Activity>>)>,
    last_warning: Option<Instant>,
}

impl Listener {
    /// Serves until `stop` resolves, then finishes the requests in progress and returns.
    pub async fn serve(self, stop: impl Future<Output = ()>) -> std::io::Result<()> {
        self.socket.set_nonblocking(true)?;
        let socket = TcpListener::from_std(self.socket)?;
        let (mut connections, shutdown) = (Connections::default(), GracefulShutdown::new());
        let mut stop = std::pin::pin!(stop);
        loop {
            let accepted = tokio::select! {
                accepted = socket.accept() => accepted,
                Some(()) = connections.reap() => continue,
                () = &mut stop => break,
            };
            let Ok((stream, _)) = accepted else {
                tokio::time::sleep(AFTER_FAILURE).await;
                continue;
            };
            if connections.open.len() >= self.max_connections {
                connections.make_room().await;
            }
            let activity = Arc::new(Mutex::new(Activity::IdleSince(Instant::now())));
            let connection = Connection {
                routes: self.routes.clone(),
                activity: Arc::clone(&activity),
                is_stopping: Arc::clone(&self.is_stopping),
                shutdown: shutdown.watcher(),
            };
            let task = connections
                .tasks
                .spawn(connection.serve(stream, self.tls.clone()));
            connections.open.insert(task.id(), (task, activity));
        }
        drop(socket);
        shutdown.shutdown().await;
        Ok(())
    }
}

impl Connections {
    /// Waits for a connection to end. Returns `None` if none is open.
    async fn reap(&mut self) -> Option<()> {
        let id = match self.tasks.join_next_with_id().await? {
            Ok((id, ())) => id,
            Err(error) => error.id(),
        };
        self.open.remove(&id);
        Some(())
    }

    /// Evicts the connection that has been idle longest, and waits until a socket has really been closed.
    async fn make_room(&mut self) {
        if self
            .last_warning
            .is_none_or(|last| last.elapsed() >= BETWEEN_WARNINGS)
        {
            self.last_warning = Some(Instant::now());
            tracing::warn!(
                limit = self.open.len(),
                "too many connections; closing those idle longest"
            );
        }
        if let Some((task, _)) = self
            .open
            .values()
            .min_by_key(|(_, activity)| *activity.lock())
        {
            task.abort();
        }
        self.reap().await;
    }
}

struct Connection {
    routes: Router,
    activity: Arc<Mutex<Activity>>,
    is_stopping: Arc<AtomicBool>,
    shutdown: Watcher,
}

impl Connection {
    /// Serves one connection. Errors are ignored, since they come from the client and need no action.
    async fn serve(self, stream: TcpStream, tls: Option<TlsAcceptor>) {
        _ = stream.set_nodelay(true);
        let Some(tls) = tls else {
            return self.serve_http(stream).await;
        };
        if let Ok(Ok(stream)) = tokio::time::timeout(HANDSHAKE, tls.accept(stream)).await {
            self.serve_http(stream).await;
        }
    }

    async fn serve_http(self, stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) {
        let Self {
            routes,
            activity,
            is_stopping,
            shutdown,
        } = self;
        let (routes, activity, is_stopping) =
            (&TowerToHyperService::new(routes), &activity, &is_stopping);
        let service = service_fn(move |request| {
            *activity.lock() = Activity::BusySince(Instant::now());
            let response = routes.call(request);
            async move {
                let mut response = response.await?;
                *activity.lock() = Activity::IdleSince(Instant::now());
                if is_stopping.load(Ordering::Relaxed) {
                    response
                        .headers_mut()
                        .insert(CONNECTION, HeaderValue::from_static("close"));
                }
                Ok::<_, Infallible>(response)
            }
        });
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new())
            .header_read_timeout(IDLE)
            .max_buf_size(READ_BUFFER);
        _ = shutdown
            .watch(http.serve_connection(TokioIo::new(stream), service))
            .await;
    }
}
