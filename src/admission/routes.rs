//! The webhook's HTTP routes.

use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::post;

use super::Webhook;
use super::body::Budget;
use super::mutate::mutate;
use super::review::{Request, Subject};
use super::validate::validate;

pub fn router(webhook: Webhook) -> Router {
    Router::new()
        .route("/mutate", post(|webhook, body| answer(Route::Mutate, webhook, body)))
        .route("/validate", post(|webhook, body| answer(Route::Validate, webhook, body)))
        .with_state(Arc::new((webhook, Budget::default())))
}

#[derive(Clone, Copy, PartialEq)]
enum Route {
    Mutate,
    Validate,
}

async fn answer(route: Route, State(shared): State<Arc<(Webhook, Budget)>>, body: Body) -> Response {
    let (webhook, budget) = &*shared;
    let body = budget.read(body).await;
    let started = Instant::now();
    let name = if route == Route::Mutate { "mutate" } else { "validate" };
    let record = |subject: Subject, outcome| {
        webhook.metrics.record(name, subject.label(), outcome, started.elapsed());
    };
    let (body, _share) = match body {
        Ok(read) => read,
        Err(refusal) => {
            record(Subject::Other, "over_limit");
            return refusal.into_response();
        }
    };
    let request = match Request::parse(&body) {
        Ok(request) => request,
        Err(cause) => {
            record(Subject::Other, "bad_request");
            return (StatusCode::BAD_REQUEST, format!("{cause}\n")).into_response();
        }
    };
    let verdict = match route {
        Route::Mutate => mutate(webhook, &request).await,
        Route::Validate => validate(webhook, &request).await,
    };
    let outcome = verdict.label();
    let review = verdict.into_review(&request.uid, request.subject().label());
    record(request.subject(), outcome);
    match review {
        Ok(json) => ([(CONTENT_TYPE, "application/json")], json).into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}
