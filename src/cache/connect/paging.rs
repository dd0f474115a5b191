//! Bounds the pages of a list by bytes, where the API server can bound them only by count.
//!
//! A page that grows too large is given up, and asked for again with fewer objects. That is safe, because a
//! `continue` token names a position and not a page.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use hyper::body::Body as _;
use hyper::{Request, Response, Uri};
use kube::Client;
use kube::client::Body;
use tower::BoxError;

use super::client::{MostBytes, TooLarge, intercept};

/// The largest page of more than one object. Decoding a page takes three times its size.
const PAGE_BYTES: usize = 4 * 1024 * 1024;

/// By how much the count shrinks after a page was too large. The API server has built that page for nothing,
/// so the count shrinks faster than it grows.
const SHRINK: u32 = 4;

/// The same client, for the lists of one kind. It lowers their `limit` while the objects are large.
pub fn with_bounded_pages(client: Client) -> Client {
    let count = Arc::new(AtomicU32::new(u32::MAX));
    intercept(client, move |client, request| {
        send(client, request, Arc::clone(&count))
    })
}

/// `next_count` is how many objects are expected to fit in a page, to judge by the last one.
async fn send(
    client: Client,
    request: Request<Body>,
    next_count: Arc<AtomicU32>,
) -> Result<Response<Body>, BoxError> {
    let Some(limit) = limit_of(request.uri()) else {
        return Ok(client.send(request).await?);
    };
    loop {
        let count = next_count.load(Ordering::Relaxed).min(limit);
        match client.send(page_request(&request, limit, count)?).await {
            Err(kube::Error::Service(error)) if error.is::<TooLarge>() => {
                next_count.store((count / SHRINK).max(1), Ordering::Relaxed);
            }
            outcome => {
                let page = outcome?;
                let has_room = page.body().size_hint().lower() <= PAGE_BYTES as u64 / 2;
                if has_room && page.status().is_success() {
                    next_count.store(count.saturating_mul(2), Ordering::Relaxed);
                }
                return Ok(page);
            }
        }
    }
}

fn limit_of(uri: &Uri) -> Option<u32> {
    let mut pairs = uri.query()?.split('&');
    pairs.find_map(|pair| pair.strip_prefix("limit=")?.parse().ok())
}

/// Copies a list's request, with `count` in place of its `limit`.
fn page_request(list: &Request<Body>, limit: u32, count: u32) -> Result<Request<Body>, BoxError> {
    // The other values are percent-encoded, so none of them has an equals sign.
    let uri = list.uri().to_string();
    let uri = uri.replacen(&format!("limit={limit}"), &format!("limit={count}"), 1);
    // A single object is read whatever its size, since the list could not go on without it.
    let most_bytes = if count > 1 { PAGE_BYTES } else { usize::MAX };
    let mut page = Request::get(uri)
        .extension(MostBytes(most_bytes))
        .body(Body::empty())?;
    page.headers_mut().clone_from(list.headers());
    Ok(page)
}

#[cfg(test)]
mod tests {
    use kube::Api;
    use kube::api::ListParams;
    use parking_lot::Mutex;
    use serde_json::json;
    use tower::service_fn;

    use super::super::client::with_retries;
    use super::*;
    use crate::cache::Kind;
    use crate::cache::live::Raw;

    /// Lists objects of these sizes in pages of 50. Returns their names, and the `limit` of each request.
    async fn list(sizes: Vec<usize>) -> (Vec<String>, Vec<u32>) {
        let limits = Arc::new(Mutex::new(Vec::new()));
        let seen = Arc::clone(&limits);
        let server = service_fn(move |request: Request<Body>| {
            let limit = limit_of(request.uri()).unwrap();
            seen.lock().push(limit);
            let query = request.uri().query().unwrap();
            let start = query
                .split_once("continue=")
                .map_or(0, |(_, token)| token.parse().unwrap());
            let end = sizes.len().min(start + limit as usize);
            let item = |n: usize| {
                let padding = "x".repeat(sizes[n]);
                format!(r#"{{"metadata": {{"name": "{n}"}}, "padding": "{padding}"}}"#)
            };
            let items = Vec::from_iter((start..end).map(item)).join(",");
            let metadata = json!({"continue": (end < sizes.len()).then(|| end.to_string())});
            let page = format!(r#"{{"metadata": {metadata}, "items": [{items}]}}"#);
            async { Ok::<_, BoxError>(Response::new(Body::from(page.into_bytes()))) }
        });
        let client = with_retries(Client::new(server, "ml"), MostBytes(PAGE_BYTES)).unwrap();
        let api = Api::<Raw>::all_with(with_bounded_pages(client), &Kind::RayJob.resource());
        let (mut params, mut names) = (ListParams::default().limit(50), Vec::new());
        loop {
            let page = api.list(&params).await.unwrap();
            names.extend(page.iter().map(|raw| raw.key().name));
            params.continue_token = page.metadata.continue_;
            if params.continue_token.is_none() {
                return (names, limits.lock().clone());
            }
        }
    }

    #[tokio::test]
    async fn ordinary_objects_take_no_further_request() {
        assert_eq!(list(vec![20_000; 150]).await.1, [50; 3]);
    }

    #[tokio::test]
    async fn pages_shrink_around_a_huge_object_and_grow_again() {
        let sizes = [vec![10; 50], vec![PAGE_BYTES + 1], vec![10; 149]].concat();
        let (names, limits) = list(sizes).await;
        assert_eq!(names, Vec::from_iter((0..200).map(|n| n.to_string())));
        assert_eq!(limits, [50, 50, 12, 3, 1, 1, 2, 4, 8, 16, 32, 50, 50]);
    }
}
