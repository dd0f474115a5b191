//! Finds the cluster to work on, and builds its client with a deadline for every request.

use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::{Request, Response};
use kube::Client;
use kube::client::Body;
use kube::client::retry::RetryPolicy;
use kube::config::{KubeConfigOptions, Kubeconfig};
use tower::retry::Retry;
use tower::{BoxError, ServiceExt, service_fn};

use super::http2::pinging_client;

/// How long a request may take, with its retries. It is the API server's own default limit, since one page of
/// a list can take long in a large cluster. A caller that cannot wait so long sets a shorter one.
const DEADLINE: Duration = Duration::from_mins(1);

/// How long the API server may take to accept a watch. The watcher limits how long it then stays open.
const WATCH_START_DEADLINE: Duration = Duration::from_secs(10);

/// How often a request is repeated after 429, 503 or 504. The retries end well before the deadline, so that
/// the error is the API server's own.
const RETRIES: u32 = 5;
const FIRST_RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(2);

/// The largest response that the server reads, unless it is a page of one object. This stops a tenant's large
/// Pods from filling the memory through one of admission's lists.
const MOST_BYTES_TO_SERVE: MostBytes = MostBytes(4 * 1024 * 1024);

/// The size past which a response is given up. As an extension of a request, it overrides the client's own.
#[derive(Clone, Copy)]
pub(super) struct MostBytes(pub usize);

#[derive(Debug, thiserror::Error)]
#[error("the API server's answer has over {0} bytes")]
pub(super) struct TooLarge(usize);

/// A client for a command, which soon exits.
pub async fn connect(kubeconfig: Option<&Path>) -> anyhow::Result<Client> {
    let client = Client::try_from(client_config(kubeconfig).await?)?;
    with_retries(client, MostBytes(usize::MAX))
}

/// A client for the server, which must outlive its connections. It shares none with another client.
pub async fn connect_to_serve(kubeconfig: Option<&Path>) -> anyhow::Result<Client> {
    let client = pinging_client(&client_config(kubeconfig).await?)?;
    with_retries(client, MOST_BYTES_TO_SERVE)
}

pub(super) fn with_retries(client: Client, most_bytes: MostBytes) -> anyhow::Result<Client> {
    let policy = RetryPolicy::new(FIRST_RETRY, LONGEST_RETRY, RETRIES, true)?;
    Ok(intercept(client, move |client, mut request| {
        request.extensions_mut().get_or_insert(most_bytes);
        send(client, request, policy.clone())
    }))
}

/// A client that is built from this config alone has no retries and no deadline.
pub async fn client_config(kubeconfig: Option<&Path>) -> anyhow::Result<kube::Config> {
    let mut config = match kubeconfig {
        Some(path) => {
            let file = Kubeconfig::read_from(path).context("the --kubeconfig is unusable")?;
            kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?
        }
        None => kube::Config::infer()
            .await
            .context("found no cluster; give --kubeconfig")?,
    };
    config.default_retry = false;
    Ok(config)
}

/// The same client with a shorter deadline, for a library that makes its own requests.
pub fn with_deadline(client: Client, deadline: Duration) -> Client {
    intercept(client, move |client, request| {
        within(deadline, send_once(client, request))
    })
}

/// The same client, which also calls `report` with `false` as it asks for a watch, and with `true` once the
/// API server has accepted it. The watcher has no event for either.
pub fn reporting_watches(client: Client, report: impl Fn(bool) + Clone + Send + 'static) -> Client {
    intercept(client, move |client, request| {
        let report = report.clone();
        async move {
            let is_watch = is_watch(&request);
            report(false);
            let response = client.send(request).await?;
            report(is_watch && response.status().is_success());
            Ok(response)
        }
    })
}

/// A client that hands each request to `send`, along with the client that it wraps.
pub(super) fn intercept<F>(
    client: Client,
    send: impl Fn(Client, Request<Body>) -> F + Send + 'static,
) -> Client
where
    F: Future<Output = Result<Response<Body>, BoxError>> + Send + 'static,
{
    let namespace = client.default_namespace().to_owned();
    Client::new(
        service_fn(move |request| send(client.clone(), request)),
        namespace,
    )
}

async fn send(
    client: Client,
    request: Request<Body>,
    policy: RetryPolicy,
) -> Result<Response<Body>, BoxError> {
    // A watch is not retried here, since its caller must learn that the cache is falling behind.
    if is_watch(&request) {
        return within(WATCH_START_DEADLINE, send_once(client, request)).await;
    }
    let attempt = service_fn(move |request| send_once(client.clone(), request));
    within(DEADLINE, Retry::new(policy, attempt).oneshot(request)).await
}

/// Reads the whole response, so that a deadline also covers its body. Only an accepted watch is streamed.
async fn send_once(client: Client, request: Request<Body>) -> Result<Response<Body>, BoxError> {
    let is_watch = is_watch(&request);
    let most_bytes = request.extensions().get::<MostBytes>();
    let most_bytes = most_bytes.map_or(usize::MAX, |most| most.0);
    let response = client.send(request).await?;
    if is_watch && response.status().is_success() {
        return Ok(response);
    }
    let (head, body) = response.into_parts();
    match Limited::new(body, most_bytes).collect().await {
        Ok(body) => Ok(Response::from_parts(head, body.to_bytes().into())),
        Err(error) if error.is::<LengthLimitError>() => Err(TooLarge(most_bytes).into()),
        Err(error) => Err(error),
    }
}

async fn within<T>(
    deadline: Duration,
    request: impl Future<Output = Result<T, BoxError>>,
) -> Result<T, BoxError> {
    match tokio::time::timeout(deadline, request).await {
        Ok(outcome) => outcome,
        Err(_) => Err(format!(
            "the API server did not answer within {} s",
            deadline.as_secs()
        )
        .into()),
    }
}

fn is_watch(request: &Request<Body>) -> bool {
    request
        .uri()
        .query()
        .is_some_and(|query| query.split('&').any(|pair| pair == "watch=true"))
}
