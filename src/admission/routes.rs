//! The webhook's HTTP routes.

use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::post;

use super::Webhook;
use super::mutate::mutate;
use super::review::{Request, Subject};
use super::validate::validate;

/// The API server takes objects of 3 MiB, and a review can hold two.
const MAX_BODY: usize = 7 << 20;

pub fn router(webhook: Webhook) -> Router {
    Router::new()
        .route("/mutate", post(|webhook, body| answer(Route::Mutate, webhook, body)))
        .route("/validate", post(|webhook, body| answer(Route::Validate, webhook, body)))
        .layer(DefaultBodyLimit::max(MAX_BODY))
        .with_state(Arc::new(webhook))
}

#[derive(Clone, Copy, PartialEq)]
enum Route {
    Mutate,
    Validate,
}

async fn answer(route: Route, State(webhook): State<Arc<Webhook>>, body: Bytes) -> Response {
    let started = Instant::now();
    let name = if route == Route::Mutate { "mutate" } else { "validate" };
    let record = |subject: Subject, outcome| {
        webhook.metrics.record(name, subject.label(), outcome, started.elapsed());
    };
    let request = match Request::parse(&body) {
        Ok(request) => request,
        Err(cause) => {
            record(Subject::Other, "bad_request");
            return (StatusCode::BAD_REQUEST, format!("{cause}\n")).into_response();
        }
    };
    let verdict = match route {
        Route::Mutate => mutate(&webhook, &request).await,
        Route::Validate => validate(&webhook, &request).await,
    };
    let outcome = verdict.label();
    let review = verdict.into_review(&request.uid, request.subject().label());
    record(request.subject(), outcome);
    match review {
        Ok(json) => ([(CONTENT_TYPE, "application/json")], json).into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}
