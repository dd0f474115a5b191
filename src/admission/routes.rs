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
use tracing::Instrument;

use super::Webhook;
use super::abridged::Abridged;
use super::body::{Budget, SMALL};
use super::lanes::{Lane, Lanes};
use super::mutate::mutate;
use super::review::{Request, Subject};
use super::validate::validate;
use super::verdict::Verdict;
use crate::ray::NodeOf;

struct Shared {
    webhook: Webhook,
    budget: Budget,
    lanes: Lanes,
}

pub fn router(webhook: Webhook) -> Router {
    Router::new()
        .route("/mutate", post(|shared, body| answer(Route::Mutate, shared, body)))
        .route("/validate", post(|shared, body| answer(Route::Validate, shared, body)))
        .with_state(Arc::new(Shared { webhook, budget: Budget::default(), lanes: Lanes::default() }))
}

#[derive(Clone, Copy)]
enum Route {
    Mutate,
    Validate,
}

impl Route {
    fn label(self) -> &'static str {
        match self {
            Self::Mutate => "mutate",
            Self::Validate => "validate",
        }
    }

    async fn judge(self, webhook: &Webhook, request: &Request<'_>) -> Verdict {
        // Box these futures, since they take kilobytes, which the server would copy at each of its layers.
        let verdict = match self {
            Self::Mutate => Box::pin(mutate(webhook, request)).await,
            Self::Validate => Box::pin(validate(webhook, request)).await,
        };
        verdict.log_if_denied();
        verdict
    }
}

async fn answer(route: Route, State(shared): State<Arc<Shared>>, body: Body) -> Response {
    let Shared { webhook, budget, lanes } = &*shared;
    let body = budget.read(body).await;
    let started = Instant::now();
    let record = |subject: Subject, outcome| {
        webhook.metrics.record(route.label(), subject.label(), outcome, started.elapsed());
    };
    let (body, _share) = match body {
        Ok(read) => read,
        Err(refusal) => {
            record(Subject::Other, "over_limit");
            return refusal.into_response();
        }
    };
    let is_large = body.len() > SMALL;
    let small_body = (!is_large).then(|| Abridged::of(&body));
    let parsed = match &small_body {
        Some(body) => Request::parse(body),
        None => lanes.large_bodies.run(async { Request::parse_envelope(&body) }).await,
    };
    let request = match parsed {
        Ok(request) => request,
        Err(cause) => {
            record(Subject::Other, "bad_request");
            return (StatusCode::BAD_REQUEST, format!("{cause}\n")).into_response();
        }
    };
    let (kind, namespace, object) = (request.subject().label(), request.namespace_or(""), request.name());
    // `parent: None` skips the look-up of the current span, since no other span is open here.
    let span = tracing::info_span!(parent: None, "admission", route = route.label(), kind, namespace, object);
    let judging = route.judge(webhook, &request).instrument(span);
    let verdict = match shared.lane_for(&request, is_large) {
        Some(lane) => lane.run(judging).await,
        None => judging.await,
    };
    let outcome = verdict.label();
    let review = verdict.into_review(&request.uid, kind);
    record(request.subject(), outcome);
    match review {
        Ok(json) => ([(CONTENT_TYPE, "application/json")], json).into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}

impl Shared {
    /// The lane in which a request runs, or `None` for an ordinary Pod, which is handled inline.
    fn lane_for(&self, request: &Request, is_large: bool) -> Option<&Lane> {
        if request.subject() != Subject::Pod {
            return Some(&self.lanes.others);
        }
        let has_costly_cluster = || {
            let pod = request.decoded_pod()?;
            let index = self.webhook.reader.index();
            let stored =
                index.cluster(request.namespace_or(&pod.metadata.namespace), NodeOf::pod(pod)?.cluster)?;
            Some(stored.is_costly)
        };
        (is_large || has_costly_cluster() == Some(true)).then_some(&self.lanes.costly_pods)
    }
}
