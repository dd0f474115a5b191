//! Stands where a Service would, between the API server and raymesh's replicas.
//!
//! The API server keeps a connection, so a real Service would let one replica answer everything.
//! The relay hands each request to the next replica, and keeps a copy.

use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::http::{StatusCode, Uri};
use axum_server::tls_rustls::RustlsConfig;
use serde_json::{Value, json};

use crate::http::Http;
use crate::objects::text;
use crate::{ControlPlane, Kind, Pki, Raymesh, eventually};

/// The name that the chart gives both webhook configurations.
const CONFIGURATION: &str = "00-raymesh";
const PROBE: &str = "relay-probe";

pub struct Relay {
    requests: Arc<Mutex<Vec<Value>>>,
    /// The URL of each replica.
    replicas: Arc<Mutex<Vec<String>>>,
}

impl Relay {
    /// Registers the webhooks for every Pod, Job and Service, so that raymesh alone decides what it leaves alone.
    pub fn install(plane: &ControlPlane, replicas: &[&Raymesh]) -> Self {
        let relay = Self {
            requests: Arc::default(),
            replicas: Arc::default(),
        };
        relay.route_to(replicas.iter().copied());
        let url = relay.listen(plane);
        let rule = |resource, operations| json!({"apiGroups": ["", "batch"], "apiVersions": ["v1"], "resources": [resource], "operations": operations});
        let configuration = json!({"metadata": {"name": CONFIGURATION}, "webhooks": [{
            "name": "all.raymesh.dev", "admissionReviewVersions": ["v1"], "sideEffects": "None",
            "failurePolicy": "Fail", "reinvocationPolicy": "IfNeeded",
            "clientConfig": {"url": format!("{url}/mutate"), "caBundle": plane.pki.ca_bundle()},
            "rules": [rule("pods", json!(["CREATE"])), rule("jobs", json!(["CREATE"])), rule("services", json!(["CREATE", "UPDATE"]))],
        }]});
        let everything = json!({
            "apiGroups": ["", "ray.io"], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"],
            "resources": ["pods", "services", "rayclusters", "rayjobs", "rayservices", "raycronjobs"],
        });
        let validating = json!({"metadata": {"name": CONFIGURATION}, "webhooks": [{
            "name": "all.raymesh.dev", "admissionReviewVersions": ["v1"], "sideEffects": "None", "failurePolicy": "Ignore",
            "clientConfig": {"url": format!("{url}/validate"), "caBundle": plane.pki.ca_bundle()}, "rules": [everything],
        }]});
        plane.api.create(Kind::VALIDATING_WEBHOOKS, &validating);
        plane.api.create(Kind::MUTATING_WEBHOOKS, &configuration);

        let probe = json!({"metadata": {"name": PROBE}, "spec": {"clusterIP": "None"}});
        let probe = || plane.api.call("POST", Kind::SERVICE, "?dryRun=All", &probe);
        eventually("the API server to use the webhook", || {
            probe()?;
            let requests = relay.requests.lock().unwrap();
            let was_called = |route| requests.iter().any(|request| request["route"] == route);
            (was_called("/mutate") && was_called("/validate"))
                .then_some(())
                .ok_or("it was not called".to_owned())
        });
        relay
    }

    /// Sends later requests to these replicas, as a Service does once its endpoints have changed.
    pub fn route_to<'a>(&self, replicas: impl IntoIterator<Item = &'a Raymesh>) {
        let urls = replicas.into_iter().map(|one| one.webhook_url.clone());
        *self.replicas.lock().unwrap() = urls.collect();
    }

    /// The objects of a kind as they were on their way to being created, before any patch.
    pub fn created(&self, kind: &str) -> Vec<Value> {
        self.first_passes(kind, "object")
    }

    /// The whole reviews of the same objects, as the API server wrote them.
    pub fn reviews(&self, kind: &str) -> Vec<String> {
        self.first_passes(kind, "body")
            .iter()
            .map(|body| text(body).to_owned())
            .collect()
    }

    fn first_passes(&self, kind: &str, field: &str) -> Vec<Value> {
        let requests = self.requests.lock().unwrap();
        let wanted = requests
            .iter()
            .filter(|request| request["kind"]["kind"] == kind && request["operation"] == "CREATE");
        wanted
            .filter(|request| request["name"] != PROBE && request["route"] == "/mutate")
            .map(|request| request[field].clone())
            .collect()
    }

    fn listen(&self, plane: &ControlPlane) -> String {
        let replicas = Arc::clone(&self.replicas);
        let (requests, http) = (Arc::clone(&self.requests), Http::new(Some(&plane.pki)));
        let forward = move |uri: Uri, body: Bytes| {
            let mut requests = requests.lock().unwrap();
            let mut request = serde_json::from_slice::<Value>(&body).unwrap()["request"].take();
            // Second passes take turns of their own, or one replica would get every first pass.
            let is_second_pass =
                request["object"]["metadata"]["annotations"]["raymesh.dev/stamp"].is_string();
            request["route"] = format!(
                "{}{}",
                uri.path(),
                if is_second_pass { ", again" } else { "" }
            )
            .into();
            let turn = requests
                .iter()
                .filter(|earlier| {
                    ["kind", "route"]
                        .iter()
                        .all(|&field| earlier[field] == request[field])
                })
                .count();
            request["body"] = String::from_utf8_lossy(&body).into();
            requests.push(request);
            drop(requests);
            let replicas = replicas.lock().unwrap().clone();
            let url = format!("{}{}", replicas[turn % replicas.len()], uri.path());
            let (status, text) = http
                .send("POST", &url, &[], &body)
                .unwrap_or_else(|error| (502, error));
            (
                StatusCode::from_u16(status).unwrap(),
                [("Content-Type", "application/json")],
                text,
            )
        };

        // Each request has a thread, since a head's admission waits for the creation of other objects.
        let forward = move |uri, body| async move {
            let answer = tokio::task::spawn_blocking(move || forward(uri, body));
            answer.await.unwrap()
        };

        serve_tls(&plane.pki, axum::Router::new().fallback(forward))
    }
}

/// Serves these routes on a new port until the scenario ends, and returns their URL.
pub(crate) fn serve_tls(pki: &Pki, routes: axum::Router) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    let pki = pki.clone();
    let serve = async move {
        let tls = RustlsConfig::from_pem_file(&pki.cert, &pki.key)
            .await
            .unwrap();
        axum_server::from_tcp_rustls(listener, tls)
            .unwrap()
            .serve(routes.into_make_service())
            .await
            .unwrap();
    };
    std::thread::spawn(|| {
        tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap()
            .block_on(serve)
    });
    url
}
