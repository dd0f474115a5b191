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

use super::mutate::mutate;
use super::state::Webhook;
use super::validate::validate;
use super::wire::{Budget, DecodedSize, Lane, Request, SMALL, Subject, Turns, Verdict};

struct Shared {
    webhook: Webhook,
    budget: Budget,
    lane: Lane,
    /// Ordinary Pods have turns of their own, so that they never wait for the lane.
    pods_turns: Turns,
    other_turns: Turns,
}

pub fn router(webhook: Webhook) -> Router {
    Router::new()
        .route(
            "/mutate",
            post(|shared, body| answer(Route::Mutate, shared, body)),
        )
        .route(
            "/validate",
            post(|shared, body| answer(Route::Validate, shared, body)),
        )
        .with_state(Arc::new(Shared {
            webhook,
            budget: Budget::default(),
            lane: Lane::default(),
            pods_turns: Turns::default(),
            other_turns: Turns::default(),
        }))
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
        let span = tracing::info_span!(
            "admission",
            route = self.label(),
            kind = request.subject().label(),
            namespace = request.namespace_or(""),
            object = request.name(),
        );
        let verdict = match self {
            Self::Mutate => mutate(webhook, request).instrument(span.clone()).await,
            Self::Validate => validate(webhook, request).instrument(span.clone()).await,
        };
        span.in_scope(|| verdict.log_if_denied());
        verdict
    }
}

async fn answer(route: Route, State(shared): State<Arc<Shared>>, body: Body) -> Response {
    let Shared {
        webhook,
        budget,
        lane,
        pods_turns,
        other_turns,
    } = &*shared;
    let body = budget.read(body).await;
    let started = Instant::now();
    let record = |subject: Subject, outcome| {
        webhook
            .metrics
            .record(route.label(), subject.label(), outcome, started.elapsed());
    };
    let (body, _share) = match body {
        Ok(read) => read,
        Err(refusal) => {
            record(Subject::Other, "over_limit");
            return refusal.into_response();
        }
    };
    let is_large = body.len() > SMALL;
    let parse = || (Request::parse(&body), DecodedSize::of(&body));
    let (parsed, size) = if is_large {
        lane.run(async { parse() }).await
    } else {
        parse()
    };
    let request = match parsed {
        Ok(request) => request,
        Err(cause) => {
            record(Subject::Other, "bad_request");
            return (StatusCode::BAD_REQUEST, format!("{cause}\n")).into_response();
        }
    };
    let subject = request.subject();
    // A small review of another kind can still be costly: a Service is checked against every cluster it affects.
    let is_ordinary_pod = subject == Subject::Pod && !is_large && size.is_small();
    let turns = if is_ordinary_pod {
        pods_turns
    } else {
        other_turns
    };
    let _turn = match turns.take(request.namespace_or("")).await {
        Ok(turn) => turn,
        Err(refusal) => {
            record(subject, "over_limit");
            return refusal.into_response();
        }
    };
    let _decoded = budget.reserve_decoded(size, is_ordinary_pod).await;
    let verdict = if is_ordinary_pod {
        route.judge(webhook, &request).await
    } else {
        lane.run(route.judge(webhook, &request)).await
    };
    let outcome = verdict.label();
    let review = verdict.into_review(&request.uid, subject.label());
    record(subject, outcome);
    match review {
        Ok(json) => ([(CONTENT_TYPE, "application/json")], json).into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}
